#include "base/convert.h"
#include "ops/families.h"
#include "ops/math/binary.h"
#include "ops/math/specs.h"
#include "ops/shared_attributes.h"

namespace ferrule {

constexpr BinaryFunction kAdd = binary_function<NumberTypes>(scalar::kAdd);
constexpr BinaryFunction kMul = binary_function<NumberTypes>(scalar::kMultiply);
constexpr BinaryFunction kMax = binary_function<NumberTypes>(scalar::kMax);
constexpr BinaryFunction kMin = binary_function<NumberTypes>(scalar::kMin);

namespace {

using scalar::is_negative;

constexpr auto kQuotient = []<class T>(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return checked_divide(a, b);
  } else {
    return a / b;
  }
};

// Has the sign of `a`.
constexpr auto kRemainder = []<class T>(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return checked_remainder(a, b);
  } else {
    return std::fmod(a, b);
  }
};

// Has the sign of `b`.
constexpr auto kModulus = []<class T>(T a, T b) {
  const T rest = kRemainder(a, b);
  if (rest == 0) return std::is_integral_v<T> || b > 0 ? T{0} : static_cast<T>(-0.0);
  return is_negative(rest) == is_negative(b) ? rest : static_cast<T>(rest + b);
};

constexpr BinaryFunction kSub = binary_function<NumberTypes>(scalar::kSubtract);
constexpr BinaryFunction kDiv = binary_function<NumberTypes>(kQuotient);
constexpr BinaryFunction kTruncatedMod = binary_function<NumberTypes>(kRemainder);
constexpr BinaryFunction kFlooredMod = binary_function<NumberTypes>(kModulus);
constexpr BinaryFunction kFloatAdd{types::kFloats, kAdd.kernel_for};
constexpr BinaryFunction kPRelu =
    binary_function<WideTypes>([](auto x, auto slope) { return is_negative(x) ? scalar::kMultiply(x, slope) : x; });

class Mod final : public Binary {
 public:
  explicit Mod(const Node& node) : Binary(node.attributes.flag("fmod") ? &kTruncatedMod : &kFlooredMod) {}
};

class Mean final : public Binary {
 public:
  Mean() : Binary(&kFloatAdd) {}

  void run(const Call& call) const override {
    Binary::run(call);
    int count = 0;
    for (size_t index = 0; index < call.input_count(); ++index) count += call.has_input(index) ? 1 : 0;
    dispatch(FloatTypes{}, call.output().dtype, [&]<class T>(T) {
      for (T& sum : call.output().span<T>()) sum /= static_cast<T>(count);
    });
  }
};

class PRelu final : public Binary {
 public:
  PRelu() : Binary(&kPRelu) {}

  void infer_shapes(const Inference& node) const override {
    check_broadcasts_to(node.dims(1), node.dims(0), "the slope");
    node.set_dims(0, node.dims(0));
  }
};

// A negative exponent gives the reciprocal, rounded towards zero.
template <class Base, class Exponent>
Base integer_power(Base base, Exponent exponent) {
  if (is_negative(exponent)) {
    require(base != 0, "integer division by zero: 0 to the power {}", exponent);
    if (base != 1 && base != -1) return 0;
    return exponent % 2 == 0 ? 1 : base;
  }
  Base power = 1;
  for (; exponent != 0; exponent /= 2, base = scalar::kMultiply(base, base)) {
    if (exponent % 2 != 0) power = scalar::kMultiply(power, base);
  }
  return power;
}

struct Power {
  template <class Base, class Exponent>
  Base operator()(Base base, Exponent exponent) const {
    if constexpr (std::is_floating_point_v<Base>) {
      if (exponent == 2) return base * base;
      if constexpr (std::is_floating_point_v<Exponent>) {
        return static_cast<Base>(std::pow(base, exponent));
      } else {
        // A large odd exponent is even as a double.
        const auto magnitude = static_cast<Base>(std::pow(std::fabs(base), exponent));
        return exponent % 2 == 0 ? magnitude : std::copysign(magnitude, base);
      }
    } else if constexpr (std::is_floating_point_v<Exponent>) {
      const bool is_small_count = exponent >= 0 && exponent < 64 && exponent == std::floor(exponent);
      if (is_small_count) return integer_power(base, static_cast<int64_t>(exponent));
      return saturate_to<Base>(std::pow(base, exponent));
    } else {
      return integer_power(base, exponent);
    }
  }
};

// Its two inputs may differ in type.
class Pow final : public Binary {
 public:
  Pow() : Binary(nullptr) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(1, types::kNumbers);
    node.set_dtype(0, node.check_dtype(0, dtypes_of(BaseTypes{})));
  }

  void run(const Call& call) const override {
    const TensorView& base = call.input(0);
    const bool widens = !dtypes_of(ExponentTypes{}).contains(call.input(1).dtype);
    const Tensor widened = widens ? converted(call.input(1), DType::Int64) : Tensor();
    const TensorView exponent = widens ? TensorView(widened) : call.input(1);
    RowKernel kernel = nullptr;
    dispatch(BaseTypes{}, base.dtype, [&]<class Base>(Base) {
      dispatch(ExponentTypes{}, exponent.dtype,
               [&]<class Exponent>(Exponent) { kernel = combine_row<Power, Base, Exponent>; });
    });
    combine(kernel, base, exponent, call.output(), call.workers());
  }

 private:
  using BaseTypes = TypeList<float, double, std::int32_t, std::int64_t>;
  using ExponentTypes = TypeList<float, double, std::int64_t, std::uint64_t>;
};

}  // namespace

OperatorFamily arithmetic_operators() {
  return {
      binary<kAdd>("Add", 1, {2}, {kOldBroadcastAttributes}),
      binary<kSub>("Sub", 1, {2}, {kOldBroadcastAttributes}),
      binary<kMul>("Mul", 1, {2}, {kOldBroadcastAttributes}),
      binary<kDiv>("Div", 1, {2}, {kOldBroadcastAttributes}),
      binary<kMax>("Max", 1, {1, kVariadic}),
      binary<kMin>("Min", 1, {1, kVariadic}),
      binary<kFloatAdd>("Sum", 1, {1, kVariadic}),
      {.name = "Mean", .inputs = {1, kVariadic}, .traits = kWidenHalves, .make = if_listed("Mean", make<Mean>)},
      {.name = "Mod",
       .since = 10,
       .inputs = {2},
       .traits = kWidenHalves,
       .make = if_listed("Mod", make<Mod>),
       .attributes = {"fmod:flag=0"}},
      {.name = "Pow",
       .inputs = {2},
       .traits = kWidenHalves,
       .make = if_listed("Pow", make<Pow>),
       .attributes = {kOldBroadcastAttributes}},
      {.name = "PRelu", .inputs = {2}, .traits = kWidenHalves, .make = if_listed("PRelu", make<PRelu>)},
  };
}

}  // namespace ferrule
