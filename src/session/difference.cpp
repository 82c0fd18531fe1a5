#include "session/difference.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/convert.h"

namespace ferrule {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();

std::string place_of(int64_t element, const Shape& shape) {
  std::vector<int64_t> indices = strides_of(shape);
  for (int64_t& index : indices) index = std::exchange(element, element % index) / index;
  return to_string(indices);
}

// The optimised path keeps more digits between steps, so a narrow type may round the other way: by one step for bytes,
// and by a few for floats, which round at each of the steps that were fused.
double rounding_of(DType dtype, double largest) {
  if (types::kBytes.contains(dtype)) return 1;
  return dtype == DType::Float16 ? largest * 0x1p-8 : dtype == DType::BFloat16 ? largest * 0x1p-5 : 0;
}

// Tiny floats are stored one to a byte, as a sign and a magnitude, so neighbours' bytes differ by one.
bool are_neighbours(const Tensor& a, const Tensor& b, size_t index) {
  const auto code = [&](const Tensor& tensor) {
    return int{static_cast<const std::uint8_t*>(tensor.raw_data())[index]};
  };
  return std::abs(code(a) - code(b)) == 1;
}

Difference between_tensors(const Tensor& plain, const Tensor& optimized, bool is_quantized) {
  const DType dtype = plain.dtype();
  if (identical(plain, optimized)) return {};
  if (!(types::kNumbers | types::kTinyFloats | types::kTinyIntegers | DType::Bool).contains(dtype)) {
    return {kInfinite, format_text("it is {}, with other elements than on the plain path", plain)};
  }
  const bool may_round = is_quantized || !types::kIntegers.contains(dtype) || types::kBytes.contains(dtype);
  const std::vector<double> expected = to_doubles(plain);
  const std::vector<double> found = to_doubles(optimized);
  double largest = 0;
  for (const double value : expected) largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);

  const double rounding = is_quantized && !types::kTinyFloats.contains(dtype) ? 1 : rounding_of(dtype, largest);

  Difference worst;
  size_t worst_index = 0;
  for (size_t index = 0; index < found.size(); ++index) {
    if (found[index] == expected[index] || (std::isnan(found[index]) && std::isnan(expected[index]))) continue;
    if (is_quantized && types::kTinyFloats.contains(dtype) && are_neighbours(plain, optimized, index)) continue;
    const double gap = std::abs(found[index] - expected[index]) - rounding;
    const double size = gap <= 0 ? 0 : may_round && std::isfinite(gap) && largest > 0 ? gap / largest : kInfinite;
    if (size <= worst.size) continue;
    worst.size = size;
    worst_index = index;
  }
  worst.description = format_text("element {} of {} is {:.9g}, but {:.9g} on the plain path",
                                  place_of(static_cast<int64_t>(worst_index), plain.shape()), plain, found[worst_index],
                                  expected[worst_index]);
  return worst;
}

}  // namespace

Difference difference_between(const Value& plain, const Value& optimized, bool is_quantized) {
  if (to_string(plain) != to_string(optimized)) {
    return {kInfinite, format_text("it is {}, but {} on the plain path", optimized, plain)};
  }
  if (plain.kind() == Kind::Tensor) return between_tensors(plain.tensor(), optimized.tensor(), is_quantized);
  const auto parts_of = [](const Value& value) {
    if (value.kind() == Kind::Map) return List<Value>{value.map_keys(), value.map_values()};
    return value.kind() == Kind::Sequence ? value.items() : List<Value>();
  };
  const List<Value> expected = parts_of(plain);
  const List<Value> found = parts_of(optimized);
  Difference worst;
  for (size_t index = 0; index < expected.size(); ++index) {
    Difference part = difference_between(expected[index], found[index]);
    if (part.size > worst.size) worst = std::move(part);
  }
  return worst;
}

}  // namespace ferrule
