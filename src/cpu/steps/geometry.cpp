#include "cpu/steps/geometry.h"
#include "kernels/window.h"

namespace ferrule::cpu {

Geometry::Geometry(const Shape& input, std::span<const WindowAxis> axes)
    : images(input[0]),
      channels(input[input.rank() - 1]),
      depth(axes.size() > 2 ? axes.end()[-3] : WindowAxis()),
      height(axes.size() > 1 ? axes.end()[-2] : WindowAxis()),
      width(axes.back()) {}

bool Geometry::is_pointwise() const {
  return std::ranges::all_of(std::array{depth, height, width}, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.output == axis.input;
  });
}

Shape Geometry::output_shape(size_t rank, int64_t output_channels) const {
  Ints sizes{images, depth.output, height.output, width.output, output_channels};
  sizes.erase(sizes.begin() + 1, sizes.begin() + 1 + static_cast<int64_t>(sizes.size() - rank));
  return sizes;
}

kernels::WindowRow Geometry::row_at(int64_t y, const float* image, int64_t rows, float* output) const {
  const int64_t row_size = width.input * channels;
  const int64_t first_tap = height.first_tap(y);
  const int64_t window_rows = height.last_tap(y) - first_tap;
  const int64_t top = window_rows > 0 ? height.position(y, first_tap) % rows : 0;
  return {.input = image + top * row_size,
          .input_row_stride = window_rows > 1 ? height.dilation * row_size : 0,
          .window_rows = window_rows,
          .input_width = width.input,
          .channels = channels,
          .window_width = width.kernel,
          .stride = width.stride,
          .dilation = width.dilation,
          .pad = width.pad_begin,
          .output = output,
          .output_width = width.output,
          .wrapped_row = ceil_divide(rows - top, height.dilation),
          .wrap = rows * row_size};
}

void Geometry::for_each_row(const float* input, float* output, Workers& workers,
                            FunctionRef<void(const kernels::WindowRow&, int64_t)> body) const {
  const int64_t input_row = width.input * channels;
  const int64_t output_row = width.output * channels;
  const double cost =
      static_cast<double>(output_row) * static_cast<double>(height.kernel) * static_cast<double>(width.kernel) / 4;
  workers.for_ranges(images * height.output, cost, [&](int64_t first, int64_t last, int /*worker*/) {
    for (int64_t index = first; index < last; ++index) {
      const int64_t y = index % height.output;
      body(row_at(y, input + index / height.output * height.input * input_row, height.input,
                  output + index * output_row),
           y);
    }
  });
}

}  // namespace ferrule::cpu
