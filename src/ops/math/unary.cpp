#include "ops/math/unary.h"

#include <limits>

#include "base/convert.h"
#include "ops/families.h"
#include "ops/math/specs.h"

namespace ferrule {

void UnaryOperator::infer_types(const Inference& node) const {
  node.set_dtype(0, node.check_same_dtype(allowed_));
}

void UnaryOperator::infer_shapes(const Inference& node) const {
  node.set_dims(0, node.dims(0));
}

void UnaryOperator::run(const Call& call) const {
  constexpr double kCostOfAnElement = 4;
  call.workers().for_ranges(call.output().size(), kCostOfAnElement,
                            [&](int64_t first, int64_t last, int) { map(call, first, last); });
}

namespace {

class Not final : public UnaryOperator {
 public:
  Not() : UnaryOperator(DType::Bool) {}

 private:
  void map(const Call& call, int64_t first, int64_t last) const override {
    const auto* x = call.input(0).data<std::uint8_t>();
    auto* y = call.output().data<std::uint8_t>();
    for (int64_t i = first; i < last; ++i) y[i] = x[i] == 0 ? 1 : 0;
  }
};

// IsNaN and IsInf.
class Classify final : public Operator {
 public:
  Classify(const Node& node, bool finds_nan)
      : finds_nan_(finds_nan),
        finds_positive_(!finds_nan && node.attributes.flag("detect_positive")),
        finds_negative_(!finds_nan && node.attributes.flag("detect_negative")) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, types::kFloats | types::kTinyFloats);
    node.set_dtype(0, DType::Bool);
  }

  void infer_shapes(const Inference& node) const override { node.set_dims(0, node.dims(0)); }

  void run(const Call& call) const override {
    const bool is_narrow = types::kTinyFloats.contains(call.input(0).dtype);
    const Tensor widened = is_narrow ? converted(call.input(0), DType::Float32) : Tensor();
    const TensorView x = is_narrow ? TensorView(widened) : call.input(0);
    auto* y = call.output().data<std::uint8_t>();
    dispatch(FloatTypes{}, x.dtype, [&]<class T>(T) {
      for (const T value : x.span<T>()) {
        *y++ = std::isnan(value) ? finds_nan_ : std::isinf(value) && (value > 0 ? finds_positive_ : finds_negative_);
      }
    });
  }

 private:
  bool finds_nan_;
  bool finds_positive_;
  bool finds_negative_;
};

// An omitted bound clips nothing, so infinities pass.
class Clip final : public UnaryOperator {
 public:
  explicit Clip(const Node& node) : UnaryOperator(types::kNumbers) {
    if (node.opset >= 11) return;
    lowest_ = node.attributes.get<float>("min");
    highest_ = node.attributes.get<float>("max");
  }

  void infer_shapes(const Inference& node) const override {
    node.check_scalar(1);
    node.check_scalar(2);
    UnaryOperator::infer_shapes(node);
  }

 private:
  template <class T>
  static T bound(const Call& call, size_t input, float otherwise) {
    if (call.has_input(input)) return *call.input(input).data<T>();
    if constexpr (std::is_integral_v<T>) return saturate_to<T>(otherwise);
    return static_cast<T>(otherwise);
  }

  void map(const Call& call, int64_t first, int64_t last) const override {
    dispatch(NumberTypes{}, call.input(0).dtype, [&]<class T>(T) {
      const T low = bound<T>(call, 1, lowest_);
      const T high = bound<T>(call, 2, highest_);
      const T* x = call.input(0).data<T>();
      T* y = call.output().data<T>();
      for (int64_t i = first; i < last; ++i) y[i] = std::min(std::max(x[i], low), high);
    });
  }

  float lowest_ = -std::numeric_limits<float>::infinity();
  float highest_ = std::numeric_limits<float>::infinity();
};

constexpr auto kSign = []<class T>(T x) { return x > 0 ? T{1} : scalar::is_negative(x) ? static_cast<T>(-1) : x; };

}  // namespace

OperatorFamily unary_operators() {
  return {
      unary<NumberTypes>("Abs", 1, scalar::kAbs),
      unary<SignedTypes>("Neg", 1, scalar::kNegate),
      unary<NumberTypes>("Sign", 9, kSign),
      unary<IntegerTypes>("BitwiseNot", 18, [](auto x) { return ~x; }),
      unary("Ceil", 1, [](auto x) { return std::ceil(x); }),
      unary("Floor", 1, [](auto x) { return std::floor(x); }),
      unary("Round", 11, [](auto x) { return std::rint(x); }),
      unary("Reciprocal", 1, [](auto x) { return 1 / x; }),
      unary("Sqrt", 1, [](auto x) { return std::sqrt(x); }),
      unary("Exp", 1, [](auto x) { return std::exp(x); }),
      unary("Expm1", 29, [](auto x) { return std::expm1(x); }),
      unary("Log", 1, [](auto x) { return std::log(x); }),
      unary("Log1p", 29, [](auto x) { return std::log1p(x); }),
      unary<NumberTypes>("Erf", 9, [](auto x) { return std::erf(x); }),
      unary("Sin", 7, [](auto x) { return std::sin(x); }),
      unary("Cos", 7, [](auto x) { return std::cos(x); }),
      unary("Tan", 7, [](auto x) { return std::tan(x); }),
      unary("Asin", 7, [](auto x) { return std::asin(x); }),
      unary("Acos", 7, [](auto x) { return std::acos(x); }),
      unary("Atan", 7, [](auto x) { return std::atan(x); }),
      unary("Sinh", 9, [](auto x) { return std::sinh(x); }),
      unary("Cosh", 9, [](auto x) { return std::cosh(x); }),
      unary("Tanh", 1, [](auto x) { return std::tanh(x); }),
      unary("Asinh", 9, [](auto x) { return std::asinh(x); }),
      unary("Acosh", 9, [](auto x) { return std::acosh(x); }),
      unary("Atanh", 9, [](auto x) { return std::atanh(x); }),
      {.name = "Not", .make = if_listed("Not", make<Not>)},
      {.name = "IsNaN", .since = 9, .traits = kWidenHalves, .make = if_listed("IsNaN", make<Classify, true>)},
      {.name = "IsInf",
       .since = 10,
       .traits = kWidenHalves,
       .make = if_listed("IsInf", make<Classify, false>),
       .attributes = {"detect_negative:flag=1 detect_positive:flag=1"}},
      {.name = "Clip",
       .inputs = {1, 3},
       .traits = kWidenHalves,
       .make = if_listed("Clip", make<Clip>),
       .older = {.before = 11},
       .attributes = {"max:float=3.4028235e+38@1-10 min:float=-3.4028235e+38@1-10"}},
  };
}

}  // namespace ferrule
