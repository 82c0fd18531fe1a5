// Sliding windows over channels-last images.
#pragma once

#include <array>

#include "cpu/steps/step.h"
#include "ops/window.h"

namespace ferrule::cpu {

// One, two and three spatial axes alike: the missing ones come first, with size 1.
struct Geometry {
  Geometry(const Shape& input, std::span<const WindowAxis> axes);
  Geometry(const Window& window, const Shape& input, const Ints& kernel)
      : Geometry(input, window.resolve({input.begin() + 1, input.end() - 1}, kernel)) {}

  int64_t images;
  int64_t channels;  // of the input
  WindowAxis depth;
  WindowAxis height;
  WindowAxis width;

  int64_t output_pixels() const { return images * depth.output * height.output * width.output; }
  Shape output_shape(size_t rank, int64_t output_channels) const;

  // Calls body(row, y) for each row of the output of at most two spatial axes, which has the input's channels.
  void for_each_row(const float* input, float* output, Workers& workers,
                    FunctionRef<void(const kernels::WindowRow&, int64_t y)> body) const;
};

}  // namespace ferrule::cpu
