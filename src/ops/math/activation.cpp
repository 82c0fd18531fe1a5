// Element-wise activations. Comparisons are written so that NaN comes out as NaN.
#include <algorithm>
#include <numbers>

#include "ops/families.h"
#include "ops/math/specs.h"
#include "ops/math/unary.h"

namespace ferrule {
namespace {

constexpr auto kSigmoid = [](auto x) {
  // The exponent is never positive, so small results keep their precision.
  const auto small = std::exp(-std::fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
};

constexpr auto kSoftplus = []<class T>(T x) { return std::max(x, T{0}) + std::log1p(std::exp(-std::fabs(x))); };

template <class T>
T clamp_to_unit(T x) {
  return std::clamp(x, T{0}, T{1});
}

struct LeakyRelu {
  explicit LeakyRelu(const Node& node) : alpha(node.attributes.get<float>("alpha")) {}
  auto operator()(auto x) const { return x < 0 ? alpha * x : x; }
  float alpha;
};

struct ThresholdedRelu {
  explicit ThresholdedRelu(const Node& node) : alpha(node.attributes.get<float>("alpha")) {}
  // The specification gives 0 unless x is greater, so for NaN too.
  auto operator()(auto x) const { return x > alpha ? x : 0; }
  float alpha;
};

struct Elu {
  explicit Elu(const Node& node) : alpha(node.attributes.get<float>("alpha")) {}
  auto operator()(auto x) const { return x < 0 ? alpha * std::expm1(x) : x; }
  float alpha;
};

struct Selu {
  explicit Selu(const Node& node)
      : alpha(node.attributes.get<float>("alpha")), gamma(node.attributes.get<float>("gamma")) {}
  auto operator()(auto x) const { return gamma * (x > 0 ? x : alpha * std::expm1(x)); }
  float alpha;
  float gamma;
};

struct Celu {
  explicit Celu(const Node& node) : alpha(node.attributes.get<float>("alpha")) {}
  auto operator()(auto x) const { return x > 0 ? x : alpha * std::expm1(x / alpha); }
  float alpha;
};

struct HardSigmoid {
  explicit HardSigmoid(const Node& node)
      : alpha(node.attributes.get<float>("alpha")), beta(node.attributes.get<float>("beta")) {}
  auto operator()(auto x) const { return clamp_to_unit(alpha * x + beta); }
  float alpha;
  float beta;
};

struct Swish {
  explicit Swish(const Node& node) : alpha(node.attributes.get<float>("alpha")) {}
  auto operator()(auto x) const { return x * kSigmoid(alpha * x); }
  float alpha;
};

struct Gelu {
  explicit Gelu(const Node& node) : uses_tanh(node.attributes.choice<bool>("approximate", {"none", "tanh"})) {}

  // 1 + erf(x) and 1 + tanh(x) cancel for negative x. erfc(-x) and 2 sigmoid(2x) equal them, and do not.
  template <class T>
  T operator()(T x) const {
    constexpr T kRootOfHalf = std::numbers::sqrt2_v<T> / 2;
    constexpr T kRootOfTwoOverPi = std::numbers::sqrt2_v<T> * std::numbers::inv_sqrtpi_v<T>;
    if (!uses_tanh) return x / 2 * std::erfc(-x * kRootOfHalf);
    return x * kSigmoid(2 * kRootOfTwoOverPi * (x + static_cast<T>(0.044715) * x * x * x));
  }

  bool uses_tanh;
};

struct Shrink {
  explicit Shrink(const Node& node)
      : bias(node.attributes.get<float>("bias")), lambda(node.attributes.get<float>("lambd")) {}

  template <class T>
  T operator()(T x) const {
    const auto value = static_cast<double>(x);
    const bool is_below = value < -lambda;
    if (!is_below && !(value > lambda)) return 0;
    const double shift = is_below ? bias : -bias;
    if constexpr (std::is_integral_v<T>) {
      // x + shift, rounded towards zero, without x passing through a float.
      const double whole = value + shift < 0 ? std::ceil(shift) : std::floor(shift);
      return scalar::kAdd(x, static_cast<T>(saturate_to<int64_t>(whole)));
    }
    return static_cast<T>(value + shift);
  }

  float bias;
  float lambda;
};

// GeGLU and SwiGLU: activation(a) * b.
template <class Activation>
class Gated final : public UnaryOperator {
 public:
  explicit Gated(const Node& node) : UnaryOperator(types::kFloats), activation_(node) {}

  void infer_shapes(const Inference& node) const override {
    node.check_dims(1, node.dims(0));
    UnaryOperator::infer_shapes(node);
  }

 private:
  void map(const Call& call, int64_t first, int64_t last) const override {
    dispatch(FloatTypes{}, call.input(0).dtype, [&]<class T>(T) {
      const T* gate = call.input(0).data<T>();
      const T* value = call.input(1).data<T>();
      T* y = call.output().data<T>();
      for (int64_t i = first; i < last; ++i) y[i] = activation_(gate[i]) * value[i];
    });
  }

  Activation activation_;
};

}  // namespace

OperatorFamily activation_operators() {
  return {
      unary<SignedTypes>("Relu", 1, [](auto x) { return x < 0 ? 0 : x; }),
      unary("Sigmoid", 1, kSigmoid),
      unary("Softplus", 1, kSoftplus),
      unary("Softsign", 1, [](auto x) { return x / (1 + std::fabs(x)); }),
      unary("HardSwish", 14, [](auto x) { return x * clamp_to_unit(x / 6 + 0.5F); }),
      unary("Mish", 18, [](auto x) { return x * std::tanh(kSoftplus(x)); }),
      unary<LeakyRelu>("LeakyRelu", 1, {"alpha:float=0.01"}),
      // Standard from opset 10. Exporters used it as an experimental operator before that.
      unary<ThresholdedRelu>("ThresholdedRelu", 1, {"alpha:float=1"}),
      unary<Elu>("Elu", 1, {"alpha:float=1"}),
      unary<Selu>(
          "Selu", 1,
          {"alpha:float=1.6732@1-5 alpha:float=1.6732632@6+ gamma:float=1.0507@1-5", "gamma:float=1.050701@6+"}),
      unary<Celu>("Celu", 12, {"alpha:float=1"}),
      unary<HardSigmoid>("HardSigmoid", 1, {"alpha:float=0.2 beta:float=0.5"}),
      unary<Swish>("Swish", 24, {"alpha:float=1"}),
      unary<Gelu>("Gelu", 20, {"approximate:none|tanh"}),
      unary<Shrink, NumberTypes>("Shrink", 9, {"bias:float=0 lambd:float=0.5"}),
      {.name = "SwiGLU",
       .since = 28,
       .inputs = {2},
       .traits = kWidenHalves,
       .make = if_listed("SwiGLU", make<Gated<Swish>>),
       .attributes = {"alpha:float=1"}},
      {.name = "GeGLU",
       .since = 29,
       .inputs = {2},
       .traits = kWidenHalves,
       .make = if_listed("GeGLU", make<Gated<Gelu>>),
       .attributes = {"approximate:none|tanh"}},
  };
}

}  // namespace ferrule
