// A window that slides over a channels-last image.
#pragma once

#include "kernels/isa.h"

namespace ferrule::kernels {

// One row of the output. Rows of the window that fall into the padding are already left out.
struct WindowRow {
  const float* input = nullptr;  // the first input row of the window
  int64_t input_row_stride = 0;  // to the next one, dilation included
  int64_t window_rows = 0;
  int64_t input_width = 0;
  int64_t channels = 0;

  int64_t window_width = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  // on the left

  float* output = nullptr;
  int64_t output_width = 0;

  // The image may be a ring: from this row of the window on, the input lies so much earlier.
  int64_t wrapped_row = 0;
  int64_t wrap = 0;

  const float* line(int64_t y) const { return input + (y * input_row_stride - (y >= wrapped_row ? wrap : 0)); }
};

}  // namespace ferrule::kernels
