#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/checked.h"
#include "ferrule/shape.h"

namespace ferrule {

// A size, or an element of a tensor that describes a shape: a number, a polynomial over symbols, or unknown.
// A symbol stands for one size, so it is never negative. When a model runs, every Dim is a number.
//
// There is no operator==, since "equal" is two questions: see surely_equal and maybe_equal.
class Dim {
 public:
  Dim() = default;                                            // unknown
  Dim(int64_t number) : is_number_(true), number_(number) {}  // NOLINT(google-explicit-constructor)
  // A size that nothing else is known to equal.
  static Dim fresh_symbol();

  bool is_number() const { return is_number_; }
  bool is_unknown() const { return !is_number_ && !terms_; }
  bool is(int64_t number) const { return is_number_ && number_ == number; }
  int64_t number() const {
    require(is_number_, "a size is not known");
    return number_;
  }
  // A bound that holds whatever the symbols are, if there is one.
  std::optional<int64_t> lower_bound() const;

  // Arithmetic on numbers is checked for overflow.
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  // The quotient where `b` surely divides `a`; otherwise unknown. A symbolic `b` is taken not to be zero.
  friend Dim exact_divide(const Dim& a, const Dim& b);
  friend bool surely_equal(const Dim& a, const Dim& b);
  friend std::string to_string(const Dim& dim);

 private:
  using Monomial = std::vector<std::uint64_t>;  // sorted symbols
  using Terms = std::map<Monomial, int64_t>;
  static Dim from_terms(Terms terms);
  Terms terms() const;

  bool is_number_ = false;
  int64_t number_ = 0;
  std::shared_ptr<const Terms> terms_;
};

using Dims = std::vector<Dim>;

Dim exact_divide(const Dim& a, const Dim& b);
bool surely_equal(const Dim& a, const Dim& b);
bool surely_equal(const Dims& a, const Dims& b);
// False only for two different numbers. This is the test for a shape rule's checks.
bool maybe_equal(const Dim& a, const Dim& b);
bool maybe_equal(const Dims& a, const Dims& b);
// The better known of two sizes that must be equal. The error calls them `what`.
Dim unify(const Dim& a, const Dim& b, std::string_view what);

Dim floor_divide(const Dim& a, int64_t positive_divisor);
Dim ceil_divide(const Dim& a, int64_t positive_divisor);
// The product of dims[first, last).
Dim product(const Dims& dims, size_t first = 0, size_t last = SIZE_MAX);

Dims to_dims(const Shape& shape);
Dims to_dims(const std::vector<int64_t>& numbers);
// Nothing unless all are numbers.
std::optional<std::vector<int64_t>> to_numbers(const Dims& dims);

// "[1, s4, ?]"
std::string to_string(const Dims& dims);

}  // namespace ferrule
