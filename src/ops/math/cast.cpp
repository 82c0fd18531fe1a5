#include <array>
#include <charconv>
#include <cmath>

#include "base/containers.h"
#include "base/convert.h"
#include "base/parse.h"
#include "ops/families.h"
#include "ops/listed.h"
#include "ops/tensor/elements.h"

namespace ferrule {
namespace {

constexpr DTypeSet kWholeNumbers = types::kIntegers | types::kTinyIntegers | DType::Bool;
constexpr DTypeSet kCastable = kWholeNumbers | types::kFloats | types::kTinyFloats | DType::String;

using TextTypes = TypeList<float, double, std::int64_t, std::uint64_t>;

// The one of TextTypes that holds every value of `dtype`.
DType text_dtype(DType dtype) {
  if (dtype == DType::UInt64 || dtype == DType::Float64) return dtype;
  return kWholeNumbers.contains(dtype) ? DType::Int64 : DType::Float32;
}

// Floats get the fewest digits that read back as the same value.
template <class T>
std::string print_number(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value > 0 ? "INF" : "-INF";
    // The fewest digits that read back as the value, except that a large whole number keeps all of its own.
    const bool is_whole = std::fabs(value) >= 1 / std::numeric_limits<T>::epsilon() && std::fabs(value) < 1e16;
    return format_text(is_whole ? "{:.0f}" : "{}", value);
  } else {
    return std::to_string(value);
  }
}

// Whether a number that no float can hold is too large, rather than too small.
bool is_huge(std::string_view text) {
  const size_t mantissa_end = std::min(text.find_first_of("eE"), text.size());
  const size_t point = std::min(text.find('.'), mantissa_end);
  std::string_view exponent_text = text.substr(std::min(mantissa_end + 1, text.size()));
  if (exponent_text.starts_with('+')) exponent_text.remove_prefix(1);
  int exponent = 0;
  if (parse_prefix(exponent_text, exponent).ec == std::errc::result_out_of_range) {
    return !exponent_text.starts_with('-');
  }
  return static_cast<int64_t>(point) - static_cast<int64_t>(text.find_first_of("123456789")) + exponent > 0;
}

template <class T>
T parse_number(const std::string& whole_text) {
  constexpr std::string_view kSpace = " \t\r\n";
  std::string_view text = whole_text;
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);

  T value = 0;
  const auto [end, error] = parse_prefix(text, value);
  if (error == std::errc() && end == text.data() + text.size()) return value;
  if constexpr (std::is_integral_v<T>) {
    return saturate_to<T>(parse_number<double>(whole_text));
  } else {
    require(error == std::errc::result_out_of_range && end == text.data() + text.size(),
            "expected a number, found the string {}", quote(whole_text));
    value = is_huge(text) ? std::numeric_limits<T>::infinity() : 0;
    return text.starts_with('-') ? -value : value;
  }
}

void print_numbers(const TensorView& from, const TensorView& to) {
  const Tensor numbers = converted(from, text_dtype(from.dtype));
  auto* text = to.data<std::string>();
  dispatch(TextTypes{}, numbers.dtype(), [&]<class T>(T) {
    for (const T number : TensorView(numbers).span<T>()) assign_text(*text++, print_number(number));
  });
}

void parse_numbers(const TensorView& from, const TensorView& to, const ConvertOptions& options) {
  // "0.5" is true, and narrow floats should round only once.
  const bool needs_double = to.dtype == DType::Bool || (types::kHalves | types::kTinyFloats).contains(to.dtype);
  const Tensor numbers = allocate_tensor(needs_double ? DType::Float64 : text_dtype(to.dtype), from.shape);
  const auto* text = from.data<std::string>();
  dispatch(TextTypes{}, numbers.dtype(), [&]<class T>(T) {
    for (T& number : TensorView(numbers).span<T>()) number = parse_number<T>(*text++);
  });
  convert(numbers, to, options);
}

DType target_of(const Node& node) {
  return dtype_from_number(node.attributes.get<int64_t>("to"));
}

// Cast, and CastLike, whose second input gives the type.
class Cast final : public Operator {
 public:
  Cast(const Node& node, bool is_like)
      : to_(is_like ? DType::Undefined : target_of(node)),
        options_{node.attributes.flag("saturate"),
                 node.attributes.choice<ExponentRounding>("round_mode", {"up", "down", "nearest"})} {}

  void infer_types(const Inference& node) const override {
    const DType to = to_ == DType::Undefined ? node.dtype(1) : to_;
    require(kCastable.contains(node.dtype(0)) && kCastable.contains(to), "cannot cast {} to {}", node.dtype(0), to);
    node.set_dtype(0, to);
  }

  void infer_shapes(const Inference& node) const override {
    if (node.input(0).dims) node.set_dims(0, node.dims(0));
  }

  void run(const Call& call) const override {
    const TensorView& from = call.input(0);
    const TensorView& to = call.output();
    if (from.dtype == to.dtype) {
      // Only this type has infinities that saturate.
      if (to.dtype != DType::Float8E5M2) return copy_all(from, to);
      return convert(converted(from, DType::Float32), to, options_);
    }
    if (from.dtype == DType::String) return parse_numbers(from, to, options_);
    if (to.dtype == DType::String) return print_numbers(from, to);
    call.workers().for_ranges(to.size(), 1, [&](int64_t first, int64_t last, int) {
      const auto part = [&](const TensorView& view) {
        return TensorView(view.dtype, {last - first}, view.bytes() + first * element_size(view.dtype));
      };
      convert(part(from), part(to), options_);
    });
  }

 private:
  DType to_;
  ConvertOptions options_;
};

class BitCast final : public Operator {
 public:
  explicit BitCast(const Node& node) : to_(target_of(node)) {}

  void infer_types(const Inference& node) const override {
    require(to_ != DType::String && stored_bits(node.dtype(0)) == stored_bits(to_),
            "expected two types of one width, found {} and {}", node.dtype(0), to_);
    node.set_dtype(0, to_);
  }

  void infer_shapes(const Inference& node) const override { node.set_dims(0, node.dims(0)); }
  void run(const Call& call) const override { copy_all(call.input(0), call.output()); }

 private:
  DType to_;
};

}  // namespace

OperatorFamily cast_operators() {
  return {
      {.name = "Cast",
       .since = 6,
       .make = make<Cast, false>,
       .attributes = {"round_mode:up|down|nearest@24+ saturate:flag=1@19+ to:dtype!"}},
      {.name = "CastLike",
       .since = 15,
       .inputs = {2},
       .traits = kAnyRank,
       .make = make<Cast, true>,
       .attributes = {"round_mode:up|down|nearest@24+ saturate:flag=1@19+"}},
      {.name = "BitCast", .since = 26, .make = if_listed("BitCast", make<BitCast>), .attributes = {"to:dtype!"}},
  };
}

}  // namespace ferrule
