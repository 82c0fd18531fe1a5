// Pooling of a channels-last image, over a window of pixels or of channels.
#pragma once

#include "kernels/window.h"

namespace ferrule::kernels {

// y = x * (bias + factor * the sum of the squares of `size` neighbouring channels) ^ -power
struct LocalResponse {
  int64_t size;
  float factor;
  float bias;
  float power;
};

struct PoolKernels {
  void (*max)(const WindowRow& row);
  // Each sum is multiplied by row_scale * column_scales[x].
  void (*sum)(const WindowRow& row, float row_scale, const float* column_scales);
  // `squares` has channels + size - 1 zeros before the first call, and may be passed again as it is left.
  void (*local_response)(const float* x, int64_t channels, const LocalResponse& options, float* squares, float* y);
};

const PoolKernels& pool_kernels(Isa isa);

}  // namespace ferrule::kernels
