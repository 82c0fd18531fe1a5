#include "cli/distance.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "cli/command.h"
#include "cli/numbers.h"
#include "cli/terminal.h"

namespace ferrule::cli {

std::string Distance::text() const {
  if (has_other_shape_) return "has another shape";
  std::string unequal = fmt::format("{} of {} elements differ", unequal_, elements_);
  if (expected_squares_ == 0 && error_squares_ == 0) return unequal;
  const double norms = std::sqrt(expected_squares_) * std::sqrt(found_squares_);
  return fmt::format("relative error {:.2g}, largest {:.2g}, cosine {:.7f}{}",
                     std::sqrt(error_squares_ / expected_squares_), largest_error_ / largest_,
                     norms > 0 ? product_ / norms : 0,
                     unequal_ > 0 ? "; besides, " + unequal + " and are not finite" : "");
}

void Distance::add(const Value& expected, const Value& found) {
  if (to_string(expected) != to_string(found)) {
    has_other_shape_ = true;
  } else if (expected.kind() == Kind::Tensor) {
    add_tensors(expected.tensor(), found.tensor());
  } else if (expected.kind() == Kind::Map) {
    add(expected.map_values(), found.map_values());
  } else if (expected.kind() == Kind::Sequence) {
    const List<Value> wanted = expected.items();
    const List<Value> given = found.items();
    for (std::size_t i = 0; i < wanted.size(); ++i) add(wanted[i], given[i]);
  }
}

void Distance::add_tensors(const Tensor& expected, const Tensor& found) {
  constexpr std::size_t kBlock = 1 << 16;
  elements_ += expected.size();
  for (std::size_t first = 0; first < expected.size(); first += kBlock) {
    if (is_floating(expected.dtype())) {
      const Tensor wanted = cast(flat_slice(expected, first, kBlock), DType::Float64);
      const Tensor given = cast(flat_slice(found, first, kBlock), DType::Float64);
      for (std::size_t i = 0; i < wanted.size(); ++i) add_floats(wanted.data<double>()[i], given.data<double>()[i]);
    } else {
      const std::vector<std::string> wanted = element_texts(expected, first, kBlock);
      const std::vector<std::string> given = element_texts(found, first, kBlock);
      for (std::size_t i = 0; i < wanted.size(); ++i) unequal_ += wanted[i] != given[i] ? 1 : 0;
    }
  }
}

void Distance::add_floats(double expected, double found) {
  if (!std::isfinite(expected) || !std::isfinite(found)) {
    unequal_ += expected == found || (std::isnan(expected) && std::isnan(found)) ? 0 : 1;
    return;
  }
  expected_squares_ += expected * expected;
  found_squares_ += found * found;
  error_squares_ += (found - expected) * (found - expected);
  product_ += expected * found;
  largest_ = std::max(largest_, std::abs(expected));
  largest_error_ = std::max(largest_error_, std::abs(found - expected));
}

void compare_outputs(std::string_view sides, const NamedValues& expected, const NamedValues& found, double tolerance) {
  Table rows;
  std::string first;
  for (const NamedValue& output : expected) {
    const Value value = found[output.name];
    const Distance distance(output.value, value);
    const bool fits = to_string(output.value) == to_string(value);
    rows.push_back(
        {output.name,
         fits ? distance.text() : fmt::format("expected {}, found {}", to_string(output.value), to_string(value))});
    if (first.empty() && !distance.is_within(tolerance)) first = quote(output.name);
  }
  print_table(fmt::format("{} {} (the tolerance is {})", sides, first.empty() ? "agree" : "differ", tolerance), rows);
  if (!first.empty()) throw PathsPart(fmt::format("{} differ in the output {}", sides, first));
}

}  // namespace ferrule::cli
