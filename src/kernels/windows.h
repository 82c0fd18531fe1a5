// Kernels that slide a window over a channels-last image and keep the channels apart: depthwise convolution and
// pooling.
#pragma once

#include "kernels/epilogue.h"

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
};

struct WindowKernels {
  // The weights are [window_rows][window_width][channels].
  void (*depthwise)(const WindowRow& row, const float* weights, const Epilogue& epilogue);
  void (*max_pool)(const WindowRow& row);
  // Each sum is multiplied by row_scale * column_scales[x].
  void (*sum_pool)(const WindowRow& row, float row_scale, const float* column_scales);
};

const WindowKernels& windows_kernels(Isa isa);

}  // namespace ferrule::kernels
