#include "graph/dim.h"

#include <algorithm>
#include <atomic>
#include <iterator>

namespace ferrule {
namespace {

// Larger polynomials become unknown, so that no graph can make them grow without bound.
constexpr size_t kMostTerms = 16;
constexpr size_t kHighestDegree = 8;

}  // namespace

Dim Dim::fresh_symbol() {
  static std::atomic<std::uint64_t> next = 0;
  return from_terms({{{next++}, 1}});
}

Dim Dim::from_terms(Terms terms) {
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  if (terms.empty()) return 0;
  if (terms.size() == 1 && terms.begin()->first.empty()) return terms.begin()->second;
  const auto is_too_high = [](const auto& term) { return term.first.size() > kHighestDegree; };
  Dim dim;
  if (terms.size() <= kMostTerms && std::ranges::none_of(terms, is_too_high)) {
    dim.terms_ = std::make_shared<const Terms>(std::move(terms));
  }
  return dim;
}

Dim::Terms Dim::terms() const {
  return terms_ ? *terms_ : Terms{{{}, number_}};
}

std::optional<int64_t> Dim::lower_bound() const {
  if (is_number_) return number_;
  if (!terms_) return std::nullopt;
  int64_t constant = 0;
  for (const auto& [symbols, factor] : *terms_) {
    if (symbols.empty()) {
      constant = factor;
    } else if (factor < 0) {
      return std::nullopt;
    }
  }
  return constant;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_number_ && b.is_number_) return checked_add(a.number_, b.number_);
  if (a.is_unknown() || b.is_unknown()) return {};
  Dim::Terms sum = a.terms();
  for (const auto& [symbols, factor] : b.terms()) {
    int64_t& total = sum[symbols];
    if (__builtin_add_overflow(total, factor, &total)) return {};
  }
  return Dim::from_terms(std::move(sum));
}

Dim operator-(const Dim& a, const Dim& b) {
  return a + b * -1;
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_number_ && b.is_number_) return checked_multiply(a.number_, b.number_);
  if (a.is(0) || b.is(0)) return 0;
  if (a.is_unknown() || b.is_unknown()) return {};
  Dim::Terms result;
  const Dim::Terms right = b.terms();
  for (const auto& [a_symbols, a_factor] : a.terms()) {
    for (const auto& [b_symbols, b_factor] : right) {
      Dim::Monomial symbols;
      std::ranges::merge(a_symbols, b_symbols, std::back_inserter(symbols));
      int64_t factor = 0;
      int64_t& total = result[symbols];
      if (__builtin_mul_overflow(a_factor, b_factor, &factor) || __builtin_add_overflow(total, factor, &total)) {
        return {};
      }
    }
  }
  return Dim::from_terms(std::move(result));
}

Dim exact_divide(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown() || b.is(0)) return {};
  if (a.is_number_ && b.is_number_) {
    return checked_remainder(a.number_, b.number_) == 0 ? checked_divide(a.number_, b.number_) : Dim();
  }
  if (surely_equal(a, b)) return 1;
  const Dim::Terms divisor = b.terms();
  if (divisor.size() != 1) return {};
  const auto& [divisor_symbols, divisor_factor] = *divisor.begin();
  Dim::Terms quotient;
  for (const auto& [symbols, factor] : a.terms()) {
    if (checked_remainder(factor, divisor_factor) != 0 || !std::ranges::includes(symbols, divisor_symbols)) return {};
    Dim::Monomial rest;
    std::ranges::set_difference(symbols, divisor_symbols, std::back_inserter(rest));
    quotient[rest] = checked_divide(factor, divisor_factor);
  }
  return Dim::from_terms(std::move(quotient));
}

bool surely_equal(const Dim& a, const Dim& b) {
  if (a.is_number_) return b.is(a.number_);
  return a.terms_ && b.terms_ && (a.terms_ == b.terms_ || *a.terms_ == *b.terms_);
}

bool surely_equal(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return surely_equal(x, y); });
}

bool maybe_equal(const Dim& a, const Dim& b) {
  return !a.is_number() || !b.is_number() || a.number() == b.number();
}

bool maybe_equal(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return maybe_equal(x, y); });
}

Dim unify(const Dim& a, const Dim& b, std::string_view what) {
  require(maybe_equal(a, b), "{} must be equal, found {} and {}", what, a, b);
  return b.is_number() || a.is_unknown() ? b : a;
}

Dim floor_divide(const Dim& a, int64_t positive_divisor) {
  require(positive_divisor > 0, "cannot divide a size by {}", positive_divisor);
  return a.is_number() ? floor_divide(a.number(), positive_divisor) : exact_divide(a, positive_divisor);
}

Dim ceil_divide(const Dim& a, int64_t positive_divisor) {
  require(positive_divisor > 0, "cannot divide a size by {}", positive_divisor);
  return a.is_number() ? ceil_divide(a.number(), positive_divisor) : exact_divide(a, positive_divisor);
}

Dim product(const Dims& dims, size_t first, size_t last) {
  Dim result = 1;
  for (size_t axis = first; axis < std::min(last, dims.size()); ++axis) result = result * dims[axis];
  return result;
}

Dims to_dims(const Shape& shape) {
  return {shape.begin(), shape.end()};
}

Dims to_dims(const std::vector<int64_t>& numbers) {
  return {numbers.begin(), numbers.end()};
}

std::optional<std::vector<int64_t>> to_numbers(const Dims& dims) {
  std::vector<int64_t> numbers;
  numbers.reserve(dims.size());
  for (const Dim& dim : dims) {
    if (!dim.is_number()) return std::nullopt;
    numbers.push_back(dim.number());
  }
  return numbers;
}

std::string to_string(const Dim& dim) {
  if (dim.is_unknown()) return "?";
  std::string sum;
  for (const auto& [symbols, factor] : dim.terms()) {
    std::string term = factor == 1 && !symbols.empty() ? "" : std::to_string(factor);
    for (const std::uint64_t symbol : symbols) term += format_text("{}s{}", term.empty() ? "" : "*", symbol);
    sum += (sum.empty() ? "" : "+") + term;
  }
  return sum;
}

std::string to_string(const Dims& dims) {
  std::string text;
  for (const Dim& dim : dims) text += (text.empty() ? "" : ", ") + to_string(dim);
  return "[" + text + "]";
}

}  // namespace ferrule
