// What becomes of the exact 32-bit sums of an integer product or a depthwise convolution.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>

#include "kernels/bytes.h"

namespace ferrule::kernels {

enum class SumKind { Integer, Float, Byte };

// So many entries past the last column are read from each array that has one for each column.
constexpr int64_t kColumnSlack = 32;

// The sum of two quantised tensors, in steps of the result: fma(a - a's zero point, own, fma(b, other, constant)).
struct ByteAddition {
  float own = 0;
  float other = 0;
  float constant = 0;
};

// Terms with which that rounds to the same byte as DequantizeLinear, Add and QuantizeLinear give, for all 65,536 pairs.
// Nearly all scales have some.
std::optional<ByteAddition> exact_addition(ByteScale a, ByteScale b, ByteScale result);

// With a for an input and w for a weight, and za and zw for their zero points, a column's sum is
//
//   sum((a - za) * (w - zw)) + bias = sum(a * w) + offset - zw * sum(a), where offset = bias - za * sum(w - zw).
//
// Floats are clamp(sum * factor + bias + residual). Bytes are sum * factor + bias, which counts steps, rounded. With a
// residual, those are rounded as `own` says, and then added to it as `addition` says.
struct SumTarget {
  SumKind kind = SumKind::Integer;
  void* data = nullptr;
  const void* residual = nullptr;  // laid out as the data, which may be the same memory; unsigned if it is bytes
  int64_t stride = 0;

  // For each column.
  const std::int32_t* offsets = nullptr;
  const std::int32_t* zero_points = nullptr;  // null where all are 0
  const float* factors = nullptr;
  const float* biases = nullptr;
  // For each row, where there are zero points.
  const std::int32_t* row_sums = nullptr;

  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  ByteRounding rounding{};
  ByteScale own{};
  ByteAddition addition{};

  int64_t element_size() const { return kind == SumKind::Byte ? 1 : 4; }

  // The part that starts there. The row sums are left as they are.
  SumTarget at(int64_t row, int64_t column) const {
    SumTarget part = *this;
    const int64_t offset = (row * stride + column) * element_size();
    part.data = static_cast<std::byte*>(data) + offset;
    if (residual != nullptr) part.residual = static_cast<const std::byte*>(residual) + offset;
    part.offsets += column;
    if (zero_points != nullptr) part.zero_points += column;
    part.factors += column;
    part.biases += column;
    return part;
  }
};

// Values of sum(a * w) + offset, which are still in the first-level cache. Rows hold whole, aligned vectors.
struct SumBlock {
  std::int32_t* sums;
  int64_t stride;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

}  // namespace ferrule::kernels
