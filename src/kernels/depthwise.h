// Convolutions of a channels-last image that keep the channels apart, or mix only a few neighbours.
#pragma once

#include "kernels/epilogue.h"
#include "kernels/window.h"

namespace ferrule::kernels {

// The weights are [window_rows][group_size][window_width][channels].
struct DepthwiseKernels {
  int64_t widest_group;
  void (*depthwise)(const WindowRow& row, const float* weights, const Epilogue& epilogue);
  // For a window 3 wide, a stride of 1 or 2, no dilation, and a group size that is a power of two from 2 up.
  void (*grouped)(const WindowRow& row, const float* weights, int64_t group_size, const Epilogue& epilogue);
};

const DepthwiseKernels& depthwise_kernels(Isa isa);

}  // namespace ferrule::kernels
