// How far the optimised path's value lies from the plain path's.
#pragma once

#include <string>

#include "ferrule/value.h"

namespace ferrule {

struct Difference {
  // As a share of the largest plain element, less what rounding to the type explains. It is infinite where the kinds,
  // types or shapes differ, or an element that is text, a wide integer or not finite.
  double size = 0;
  std::string description{};
};

// With `is_quantized`, the value was just rounded to steps, and may be off by one of them whatever its type.
Difference difference_between(const Value& plain, const Value& optimized, bool is_quantized = false);

}  // namespace ferrule
