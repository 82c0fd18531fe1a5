// Comparing the results of two runs.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "ferrule/ferrule.h"

namespace ferrule::cli {

// How far one output lies from the expected one, over all the tensors in it.
class Distance {
 public:
  Distance(const Value& expected, const Value& found) { add(expected, found); }

  // Floats may differ by this share of the largest one. All else must be equal.
  bool is_within(double tolerance) const {
    return !has_other_shape_ && unequal_ == 0 && largest_error_ <= tolerance * largest_;
  }
  std::string text() const;

 private:
  void add(const Value& expected, const Value& found);
  void add_tensors(const Tensor& expected, const Tensor& found);
  void add_floats(double expected, double found);

  bool has_other_shape_ = false;
  std::size_t elements_ = 0;
  std::size_t unequal_ = 0;  // among those that are not finite floats
  double expected_squares_ = 0;
  double found_squares_ = 0;
  double error_squares_ = 0;
  double product_ = 0;
  double largest_ = 0;
  double largest_error_ = 0;
};

// Prints each expected output's distance. Throws PathsPart if one is past the tolerance. `sides` names the two.
void compare_outputs(std::string_view sides, const NamedValues& expected, const NamedValues& found, double tolerance);

}  // namespace ferrule::cli
