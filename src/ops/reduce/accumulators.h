// Each of these gathers values of type T with add(), and gives result(how many there were).
#pragma once

#include <limits>

#include "base/checked.h"
#include "ops/math/scalar.h"

namespace ferrule::accumulators {

template <class T>
using Wide = std::conditional_t<std::is_floating_point_v<T>, double, T>;

template <class T>
T from_double(double value) {
  if constexpr (std::is_integral_v<T>) return saturate_to<T>(value);
  return static_cast<T>(value);
}

template <class T>
struct Sum {
  void add(Wide<T> x) { total = scalar::kAdd(total, x); }
  T result(int64_t /*count*/) const { return static_cast<T>(total); }
  Wide<T> total = 0;
};

template <class T>
struct SumOfMagnitudes : Sum<T> {
  void add(Wide<T> x) { Sum<T>::add(scalar::kAbs(x)); }
};

template <class T>
struct SumOfSquares : Sum<T> {
  void add(Wide<T> x) { Sum<T>::add(scalar::kMultiply(x, x)); }
};

template <class T>
struct Product {
  void add(Wide<T> x) { total = scalar::kMultiply(total, x); }
  T result(int64_t /*count*/) const { return static_cast<T>(total); }
  Wide<T> total = 1;
};

// The mean of integers is exact even where their sum would overflow.
template <class T>
struct Mean {
  void add(T x) { total += x; }
  T result(int64_t count) const { return std::is_integral_v<T> && count == 0 ? 0 : static_cast<T>(total / count); }
  std::conditional_t<std::is_floating_point_v<T>, double, __int128> total = 0;
};

template <class T>
struct Norm : SumOfSquares<double> {
  T result(int64_t /*count*/) const { return from_double<T>(std::sqrt(total)); }
};

template <class T>
struct LogOfSum : Sum<double> {
  T result(int64_t /*count*/) const { return from_double<T>(std::log(total)); }
};

// The sum is kept relative to the largest value, so it cannot overflow.
template <class T>
struct LogSumExp {
  void add(double x) {
    if (x > largest) {
      total = total * std::exp(largest - x) + 1;
      largest = x;
    } else {
      // Equal infinities have no difference.
      total += x == largest ? 1 : std::exp(x - largest);
    }
  }
  T result(int64_t /*count*/) const { return from_double<T>(largest + std::log(total)); }
  double largest = -std::numeric_limits<double>::infinity();
  double total = 0;
};

template <class T>
struct Maximum {
  void add(T x) { best = scalar::kMax(best, x); }
  T result(int64_t /*count*/) const { return best; }
  T best = from_double<T>(-std::numeric_limits<double>::infinity());
};

template <class T>
struct Minimum {
  void add(T x) { best = scalar::kMin(best, x); }
  T result(int64_t /*count*/) const { return best; }
  T best = from_double<T>(std::numeric_limits<double>::infinity());
};

}  // namespace ferrule::accumulators
