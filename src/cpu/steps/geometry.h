// Sliding windows over NHWC images.
#pragma once

#include <array>

#include "cpu/steps/step.h"
#include "kernels/window.h"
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
  // Whether each output pixel is computed from the input pixel in its place alone.
  bool is_pointwise() const;
  // The image, and the place along each axis, of an output pixel.
  struct Place {
    int64_t image;
    int64_t z;
    int64_t y;
    int64_t x;
  };
  Place place_of(int64_t pixel) const {
    const int64_t row = pixel / width.output;
    const int64_t plane = row / height.output;
    return {plane / depth.output, plane % depth.output, row % height.output, pixel % width.output};
  }
  // The first pixel of the input row under two taps, or -1 where that is padding.
  int64_t line_under(const Place& place, int64_t tap_z, int64_t tap_y) const {
    const int64_t z = depth.position(place.z, tap_z);
    const int64_t y = height.position(place.y, tap_y);
    if (z < 0 || z >= depth.input || y < 0 || y >= height.input) return -1;
    return ((place.image * depth.input + z) * height.input + y) * width.input;
  }
  Shape output_shape(size_t rank, int64_t output_channels) const;

  // The windows of output row `y`, for at most two spatial axes. Row i of the input is row i % `rows` of `image`.
  kernels::WindowRow row_at(int64_t y, const float* image, int64_t rows, float* output) const;
  // Calls body(row, y) for each row of the output of at most two spatial axes, which has the input's channels.
  void for_each_row(const float* input, float* output, Workers& workers,
                    FunctionRef<void(const kernels::WindowRow&, int64_t y)> body) const;
};

}  // namespace ferrule::cpu
