// Reading the operands of a product, four elements of the depth at a time. Whatever lies outside them is zero.
#pragma once

#include "cuda/kernels/common.cuh"

namespace ferrule::cuda {

// Where a row of `a` starts. For a convolution that is its image, and its output pixel.
struct RowPlace {
  int offset;  // below 0 past the last row
  int y, x;
};

DEVICE RowPlace place_of_row(const ProductArguments& p, int row) {
  if (row >= p.rows) return {-1, 0, 0};
  if (!p.is_convolution) return {row * p.a_stride, 0, 0};
  const int x = take(row, p.window.x.output);
  const int y = take(row, p.window.y.output);
  return {row * p.window.y.input * p.window.x.input * p.window.channels, y, x};
}

// The input position under a tap, or a number below 0.
DEVICE int position_under(const ImageWindow::Axis& axis, bool is_transposed, int out, int tap) {
  int position = out * axis.stride - axis.pad_begin + tap * axis.dilation;
  if (is_transposed) {
    const int scaled = out + axis.pad_begin - tap * axis.dilation;
    position = scaled % axis.stride == 0 ? scaled / axis.stride : -1;
  }
  return position < axis.input ? position : -1;
}

DEVICE int offset_in_a(const ProductArguments& p, const RowPlace& row, int depth) {
  if (row.offset < 0 || depth >= p.depth) return -1;
  if (!p.is_convolution) return row.offset + depth;
  const int channel = take(depth, p.tap_channels);
  const int x = position_under(p.window.x, p.is_transposed, row.x, take(depth, p.window.x.kernel));
  const int y = position_under(p.window.y, p.is_transposed, row.y, depth);
  return x < 0 || y < 0 ? -1 : row.offset + (y * p.window.x.input + x) * p.window.channels + channel;
}

DEVICE Float4 read_a(const ProductArguments& p, const float* a, const RowPlace& row, int depth) {
  Float4 values{};
  if (p.a_has_vectors) {
    const int offset = offset_in_a(p, row, depth);
    return offset < 0 ? values : load_wide<Float4>(a + offset);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int offset = offset_in_a(p, row, depth + i);
    if (offset >= 0) values.at[i] = a[offset];
  }
  return values;
}

// A column's codes fill whole blocks, so the four lie in one, and in one aligned word.
DEVICE Float4 read_codes(const ProductArguments& p, int offset, int depth) {
  const std::uint32_t word =
      static_cast<const std::uint32_t*>(p.b)[offset / (32 / p.bits)] >> (offset % (32 / p.bits) * p.bits);
  const float scale = p.scales[offset >> p.block_shift];
  const float zero =
      p.zero_points != nullptr ? p.zero_points[offset >> p.block_shift] : static_cast<float>(1 << (p.bits - 1));
  Float4 values{};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const auto code = static_cast<float>((word >> (i * p.bits)) & ((1U << p.bits) - 1));
    if (depth + i < p.depth) values.at[i] = (code - zero) * scale;
  }
  return values;
}

DEVICE Float4 read_b(const ProductArguments& p, int start, int column, int depth) {
  Float4 values{};
  if (column >= p.columns || depth >= p.depth) return values;
  const int offset = start + column * p.b_column_stride + depth * p.b_depth_stride;
  const bool is_half = p.form == WeightForm::Float16;
  if (p.form == WeightForm::Codes) return read_codes(p, offset, depth);
  if (p.b_has_vectors && !is_half) return load_wide<Float4>(static_cast<const float*>(p.b) + offset);
  const std::uint64_t halves =
      p.b_has_vectors ? load_wide<std::uint64_t>(static_cast<const std::uint16_t*>(p.b) + offset) : 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (p.b_has_vectors) {
      values.at[i] = from_half(static_cast<std::uint16_t>(halves >> (16 * i)));
    } else if (depth + i < p.depth) {
      values.at[i] = real_at(p.b, is_half, offset + i * p.b_depth_stride);
    }
  }
  return values;
}

}  // namespace ferrule::cuda
