// Arithmetic on single elements. Integers wrap, and NaN spreads.
#pragma once

#include <cmath>
#include <type_traits>

#include "base/dispatch.h"

namespace ferrule {

// The element types that a kernel for these C++ types serves, given the trait kWidenHalves.
template <class... Ts>
constexpr DTypeSet dtypes_of(TypeList<Ts...> /*types*/) {
  constexpr DTypeSet kExact{dtype_of<Ts>...};
  return kExact.contains(DType::Float32) ? kExact | types::kHalves : kExact;
}

using WideTypes = TypeList<float, double, std::int32_t, std::int64_t, std::uint32_t, std::uint64_t>;

namespace scalar {

// An integer as an unsigned one that C++ does not promote to int, so that overflow is defined.
template <class T>
auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<decltype(+x)>>(+x);
  } else {
    return x;
  }
}

template <class T>
bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

template <class T>
bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

constexpr auto kAdd = []<class T>(T a, T b) { return static_cast<T>(wrapping(a) + wrapping(b)); };
constexpr auto kSubtract = []<class T>(T a, T b) { return static_cast<T>(wrapping(a) - wrapping(b)); };
constexpr auto kMultiply = []<class T>(T a, T b) { return static_cast<T>(wrapping(a) * wrapping(b)); };
constexpr auto kNegate = []<class T>(T x) { return static_cast<T>(-wrapping(x)); };
constexpr auto kMax = []<class T>(T a, T b) { return a < b || is_nan(b) ? b : a; };
constexpr auto kMin = []<class T>(T a, T b) { return b < a || is_nan(b) ? b : a; };
constexpr auto kAbs = []<class T>(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fabs(x);
  } else {
    return is_negative(x) ? kNegate(x) : x;
  }
};

}  // namespace scalar
}  // namespace ferrule
