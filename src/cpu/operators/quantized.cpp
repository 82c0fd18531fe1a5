// The rules of the internal operators on bytes.
#include "cpu/operators/quantized.h"

#include <cmath>

#include "cpu/operators/functions.h"
#include "cpu/operators/nhwc.h"
#include "ops/broadcast.h"
#include "ops/linalg/matmul.h"
#include "ops/shared_attributes.h"

namespace ferrule::cpu {
namespace {

DType dtype_of(const kernels::ByteScale& scale) {
  return scale.is_signed ? DType::Int8 : DType::UInt8;
}

DType dtype_of(const Node& node, const std::string& role) {
  const std::optional<kernels::ByteScale> scale = scale_of(node.attributes, role);
  return scale ? dtype_of(*scale) : DType::Float32;
}

class Int8Product final : public LoweredOperator {
 public:
  explicit Int8Product(const Node& node)
      : input_(dtype_of(node, "input")),
        residual_(dtype_of(node, "residual")),
        output_(dtype_of(node, "output")),
        takes_channels_first_(node.attributes.flag("takes_channels_first")),
        gives_channels_first_(node.attributes.flag("gives_channels_first")) {
    const EdgePtr& weights = node.input(ProductInput::kWeights);
    if (is_internal(node, kNhwcInt8Conv)) {
      convolution_.emplace(node, "Conv", node.attributes, weights);
    } else {
      matrix_ = permuted(weights->fact.dims.value(), node.attributes.flag("transposed_weights") ? Ints{1, 0} : Ints());
    }
  }

  void infer_types(const Inference& node) const override {
    node.check_dtype(ProductInput::kInput, DTypeSet{input_, DType::Float32});
    node.check_dtype(ProductInput::kResidual, residual_);
    node.set_dtype(0, output_);
  }

  void infer_shapes(const Inference& node) const override {
    Dims dims = node.dims(0);
    if (takes_channels_first_) dims = permuted(dims, to_nhwc(dims.size()));
    dims = convolution_ ? convolution_->output_dims(dims) : matmul_dims(dims, matrix_);
    if (node.has_input(ProductInput::kResidual)) dims = broadcast(dims, node.dims(ProductInput::kResidual));
    node.set_dims(0, gives_channels_first_ ? permuted(dims, to_nchw(dims.size())) : dims);
  }

 private:
  DType input_;
  DType residual_;
  DType output_;
  bool takes_channels_first_;
  bool gives_channels_first_;
  std::optional<NhwcRule> convolution_;
  Dims matrix_;
};

class ScaledProduct final : public LoweredOperator {
 public:
  explicit ScaledProduct(const Node& node) : convolves_(is_internal(node, kScaledConvInteger)) {
    // It is in no graph's list, and lives only until its operator is made.
    Node standard(node.graph(),
                  {convolves_ ? "ConvInteger" : "MatMulInteger", node.attributes, "", kNewestOpset, node.name});
    for (size_t i = 0; i < ScaledInput::kFactors; ++i) standard.set_input(i, node.input(i));
    standard.add_output();
    bind(standard);
    standard_ = standard.op;
  }

  void infer_types(const Inference& node) const override {
    standard_->infer_types(node);
    node.check_dtype(ScaledInput::kBias, DType::Int32);
    node.set_dtype(0, node.check_dtype(ScaledInput::kFactors, DType::Float32));
  }

  void infer_shapes(const Inference& node) const override {
    standard_->infer_shapes(node);
    const Dims& weights = node.dims(ScaledInput::kWeights);
    const Dim& columns = convolves_ ? weights.front() : weights.back();
    for (const size_t index : {ScaledInput::kFactors, ScaledInput::kBias}) {
      if (node.has_input(index) && !maybe_equal(product(node.dims(index)), columns)) node.check_scalar(index);
    }
  }

 private:
  bool convolves_;
  std::shared_ptr<const Operator> standard_;
};

class Int8Binary final : public LoweredOperator {
 public:
  explicit Int8Binary(const Node& node)
      : a_(dtype_of(node, "a")), b_(dtype_of(node, "b")), output_(dtype_of(node, "output")) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, a_);
    node.check_dtype(1, b_);
    node.set_dtype(0, output_);
  }
  void infer_shapes(const Inference& node) const override { node.set_dims(0, broadcast(node.dims(0), node.dims(1))); }

 private:
  DType a_;
  DType b_;
  DType output_;
};

// The table is indexed by the bits of the input.
class Int8Table final : public LoweredOperator {
 public:
  void infer_types(const Inference& node) const override {
    node.check_dtype(0, types::kBytes);
    node.set_dtype(0, node.check_dtype(1, types::kBytes));
  }
  void infer_shapes(const Inference& node) const override {
    node.check_dims(1, {256});
    node.set_dims(0, node.dims(0));
  }
};

class Int8Mean final : public LoweredOperator {
 public:
  explicit Int8Mean(const Node& node)
      : axes_(node.attributes.get<int64_t>("axes")), output_(dtype_of(node, "output")) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, types::kBytes);
    node.set_dtype(0, output_);
  }
  void infer_shapes(const Inference& node) const override {
    Dims dims = node.dims(0);
    std::fill_n(dims.rbegin(), std::min<int64_t>(axes_, std::ssize(dims)), 1);
    node.set_dims(0, std::move(dims));
  }

 private:
  int64_t axes_;
  DType output_;
};

class Int8Pool final : public LoweredOperator {
 public:
  explicit Int8Pool(const Node& node)
      : takes_max_(is_internal(node, kNhwcInt8MaxPool)),
        output_(dtype_of(node, "output")),
        rule_(node, takes_max_ ? "MaxPool" : "AveragePool", node.attributes) {}

  void infer_types(const Inference& node) const override {
    const DType input = node.check_dtype(0, types::kBytes);
    node.set_dtype(0, takes_max_ ? input : output_);
  }
  void infer_shapes(const Inference& node) const override { node.set_dims(0, rule_.output_dims(node.dims(0))); }

 private:
  bool takes_max_;
  DType output_;
  NhwcRule rule_;
};

}  // namespace

std::optional<kernels::ByteScale> scale_of(const Attributes& attributes, const std::string& role) {
  if (!attributes.has(role + "_scale")) return std::nullopt;
  return kernels::ByteScale{attributes.get<float>(role + "_scale"),
                            static_cast<int>(attributes.get<int64_t>(role + "_zero_point")),
                            attributes.flag(role + "_is_signed")};
}

void set_scale(Attributes& attributes, const std::string& role, kernels::ByteScale scale) {
  attributes.set(role + "_scale", scale.scale);
  attributes.set(role + "_zero_point", int64_t{scale.zero_point});
  attributes.set(role + "_is_signed", int64_t{scale.is_signed ? 1 : 0});
}

kernels::ByteRounding rounding_of(const Attributes& attributes) {
  kernels::ByteRounding rounding{scale_of(attributes, "output").value()};
  if (const std::optional<UnaryFunction> clamp = activation_of(attributes)) {
    const auto byte_of = [&](float bound) {
      const float steps = std::rint(bound / rounding.scale);
      return static_cast<int>(std::clamp(steps + static_cast<float>(rounding.zero_point), 0.0F, 255.0F));
    };
    rounding.low = byte_of(clamp->parameters.alpha);
    rounding.high = byte_of(clamp->parameters.beta);
  }
  return rounding;
}

OperatorFamily quantized_operators() {
  constexpr std::string_view kInput = "input_scale:float input_zero_point:int input_is_signed:flag";
  // With these the result is bytes.
  constexpr std::string_view kOutput =
      "output_scale:float output_zero_point:int output_is_signed:flag activation:string activation_parameters:floats";
  // A product with no input scale takes floats, and quantises them as DynamicQuantizeLinear does. Before a residual of
  // bytes is added, the product is rounded with a scale of its own.
  constexpr std::string_view kResidual =
      "residual_scale:float residual_zero_point:int residual_is_signed:flag "
      "product_scale:float product_zero_point:int product_is_signed:flag";
  const Strings inputs{"input", "weights", "bias", "residual", "weight_scales", "weight_zero_points"};
  const Strings scaled{"input", "weights", "input_zero_point", "weight_zero_points", "factors", "bias"};
  return {
      // `scale` multiplies the product, and is folded into the weights' scales.
      {.name = kInt8Dense,
       .inputs = {2, 6},
       .make = make<Int8Product>,
       .attributes = {kInput, kOutput, kResidual, "transposed_weights:flag scale:float=1"},
       .input_names = inputs},
      {.name = kNhwcInt8Conv,
       .inputs = {2, 6},
       .make = make<Int8Product>,
       .attributes = {kInput, kOutput, kResidual, kConvolutionAttributes,
                      "takes_channels_first:flag gives_channels_first:flag"},
       .input_names = inputs},
      {.name = kScaledConvInteger,
       .inputs = {2, 6},
       .make = make<ScaledProduct>,
       .attributes = {kConvolutionAttributes},
       .input_names = scaled},
      {.name = kScaledMatMulInteger, .inputs = {2, 6}, .make = make<ScaledProduct>, .input_names = scaled},
      {.name = kInt8Binary,
       .inputs = {2},
       .make = make<Int8Binary>,
       .attributes = {kOutput, "function:Add|Sub|Mul! a_scale:float a_zero_point:int a_is_signed:flag",
                      "b_scale:float b_zero_point:int b_is_signed:flag"},
       .input_names = {"a", "b"}},
      {.name = kInt8Table, .inputs = {2}, .make = make<Int8Table>, .input_names = {"input", "table"}},
      {.name = kInt8Mean, .make = make<Int8Mean>, .attributes = {kInput, kOutput, "axes:int!"}},
      {.name = kNhwcInt8MaxPool,
       .make = make<Int8Pool>,
       .attributes = {kPoolAttributes, "ceil_mode:flag dilations:ints"}},
      {.name = kNhwcInt8AveragePool,
       .make = make<Int8Pool>,
       .attributes = {kInput, kOutput, kPoolAttributes, "ceil_mode:flag count_include_pad:flag dilations:ints"}},
  };
}

}  // namespace ferrule::cpu
