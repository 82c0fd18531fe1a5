// Arithmetic on numbers that a model or a caller chose. A signal cannot be caught, so nothing here can raise one.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/error.h"

namespace ferrule {

using std::int64_t;
using std::size_t;

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail(ErrorCode::LimitExceeded, "{} + {} overflows 64 bits", a, b);
  return sum;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail(ErrorCode::LimitExceeded, "{} * {} overflows 64 bits", a, b);
  return product;
}

// Rounds towards zero. The lowest value over -1 wraps to itself.
template <class T>
T checked_divide(T a, T b) {
  static_assert(std::is_integral_v<T>);
  require(b != 0, "integer division by zero");
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a));
  }
  return static_cast<T>(a / b);
}

// Has the sign of `a`, as C's % has.
template <class T>
T checked_remainder(T a, T b) {
  static_assert(std::is_integral_v<T>);
  require(b != 0, "integer division by zero");
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return 0;
  }
  return static_cast<T>(a % b);
}

// Both take a positive divisor.
constexpr int64_t floor_divide(int64_t a, int64_t b) {
  return a / b - (a % b < 0 ? 1 : 0);
}
constexpr int64_t ceil_divide(int64_t a, int64_t b) {
  return a / b + (a % b > 0 ? 1 : 0);
}
constexpr int64_t round_up(int64_t a, int64_t multiple) {
  return ceil_divide(a, multiple) * multiple;
}

// An index in [-size, size), counted from the front.
inline int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) [[unlikely]] {
    fail(ErrorCode::OutOfRange, "index {} is out of bounds: expected the range [{}, {}]", index, -size, size - 1);
  }
  return index < 0 ? index + size : index;
}

// An axis in [-rank, rank), counted from the front.
inline size_t checked_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

// Rounds towards zero. C++ leaves values outside the integer's range undefined; here they saturate, and NaN gives 0.
template <class Integer, class Float>
Integer saturate_to(Float value) {
  using Limits = std::numeric_limits<Integer>;
  if (__builtin_isnan(value)) return 0;
  if (value <= static_cast<Float>(Limits::min())) return Limits::min();
  if (value >= static_cast<Float>(Limits::max())) return Limits::max();
  return static_cast<Integer>(value);
}

}  // namespace ferrule
