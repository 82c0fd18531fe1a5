// The rules of the internal matrix products and convolutions.
#include <array>

#include "cpu/operators/nhwc.h"
#include "cpu/operators/operators.h"
#include "ops/broadcast.h"
#include "ops/evaluate.h"
#include "ops/linalg/matmul.h"
#include "ops/shared_attributes.h"

namespace ferrule::cpu {
namespace {

class FusedProduct : public LoweredOperator {
 protected:
  static void add_residual(const Inference& node, Dims dims) {
    if (node.check_dtype(ProductInput::kResidual, DType::Float32) == DType::Float32) {
      dims = broadcast(dims, node.dims(ProductInput::kResidual));
    }
    node.set_dims(0, std::move(dims));
  }
};

// The depth and the columns of a dense product's weights.
Dims matrix_dims(const Node& node) {
  if (is_internal(node, kNBitDense)) {
    return {node.attributes.get<int64_t>("depth"), node.attributes.get<int64_t>("columns")};
  }
  const Dims& stored = node.input(ProductInput::kWeights)->fact.dims.value();
  return node.attributes.flag("transposed_weights") ? Dims{stored[1], stored[0]} : stored;
}

class Dense final : public FusedProduct {
 public:
  explicit Dense(const Node& node) : weights_(matrix_dims(node)) {}

  void infer_shapes(const Inference& node) const override { add_residual(node, matmul_dims(node.dims(0), weights_)); }

 private:
  Dims weights_;
};

class NhwcConv final : public FusedProduct {
 public:
  explicit NhwcConv(const Node& node)
      : rule_(node, is_internal(node, kNhwcConvTranspose) ? "ConvTranspose" : "Conv", node.attributes,
              node.input(ProductInput::kWeights)) {}

  void infer_shapes(const Inference& node) const override { add_residual(node, rule_.output_dims(node.dims(0))); }

 private:
  NhwcRule rule_;
};

class NhwcSeparableConv final : public LoweredOperator {
 public:
  explicit NhwcSeparableConv(const Node& node) {
    const auto add_layer = [&](size_t weights, const Attributes& attributes) {
      if (node.input(weights)) layers_.emplace_back(node, "Conv", attributes, node.input(weights));
    };
    add_layer(SeparableInput::kExpandWeights, {});
    add_layer(SeparableInput::kWeights, node.attributes);
    add_layer(SeparableInput::kProjectWeights, {});
  }

  void infer_shapes(const Inference& node) const override {
    Dims dims = node.dims(0);
    for (const NhwcRule& layer : layers_) dims = layer.output_dims(dims);
    node.check_dtype(SeparableInput::kResidual, DType::Float32);
    node.check_dims(SeparableInput::kResidual, dims);
    node.set_dims(0, std::move(dims));
  }

 private:
  std::vector<NhwcRule> layers_;
};

// It has a plain kernel, since the tuned one leaves very deep products to it.
class TransposedMatMul final : public Operator {
 public:
  explicit TransposedMatMul(const Node& node) : perm_(node.attributes.get<Ints>("b_perm")) {}

  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_same_dtype(DType::Float32)); }

  void infer_shapes(const Inference& node) const override {
    node.set_dims(0, matmul_dims(node.dims(0), permuted(node.dims(1), perm_)));
  }

  void run(const Call& call) const override {
    const TensorView& b = call.input(1);
    const Ints sizes = permuted(b.shape.to_vector(), perm_);
    Tensor transposed = allocate_tensor(DType::Float32, sizes);
    if (b.size() > 0) {
      const StridedWalk walk(sizes, {permuted(strides_of(b.shape), perm_)});
      for (int64_t i = 0; i < b.size(); ++i) transposed.data<float>()[i] = b.data<float>()[walk.offset(0, i)];
    }
    matmul(call.input(0), transposed, call.output(), call.workers());
  }

 private:
  Ints perm_;
};

constexpr std::array kMethodNames{"direct", "depthwise", "winograd"};

}  // namespace

ConvolutionMethod method_of(const Attributes& attributes) {
  return attributes.choice<ConvolutionMethod>("method", {kMethodNames[0], kMethodNames[1], kMethodNames[2]});
}

std::string to_string(ConvolutionMethod method) {
  return kMethodNames.at(static_cast<size_t>(method));
}

bool is_fused_product(const Node& node) {
  return std::ranges::any_of(std::array{kDense, kInt8Dense, kNBitDense, kNhwcConv, kNhwcConvTranspose, kNhwcInt8Conv},
                             [&](const char* type) { return is_internal(node, type); });
}

int64_t columns_of(const Node& product) {
  const Shape weights = product.input(ProductInput::kWeights)->fact.shape().value();
  if (is_internal(product, kNhwcConvTranspose)) return weights[1] * product.attributes.get<int64_t>("group");
  if (is_internal(product, kNhwcConv) || is_internal(product, kNhwcInt8Conv)) return weights[0];
  return matrix_dims(product).back().number();
}

OperatorFamily product_operators() {
  constexpr std::string_view kActivation = "activation:string activation_parameters:floats";
  // `scale` multiplies the product, and is folded into the weights or their scales.
  constexpr std::string_view kMatrix = "transposed_weights:flag scale:float=1";
  const Strings inputs{"input", "weights", "bias", "residual", "weight_scales", "weight_zero_points"};
  return {
      {.name = kDense,
       .inputs = {2, 4},
       .make = make<Dense>,
       .attributes = {kActivation, kMatrix},
       .input_names = inputs},
      // Weights are `packed` as MatMulNBits has them, or are an element each, as DequantizeLinear has them: in `rows`
      // of [depth, columns], or in `columns` of [columns, depth]. Scales and zero points are laid out likewise.
      // `fp4` and `nf4` are MatMulBnb4's. With rounds_rows the input may be rounded to bytes.
      {.name = kNBitDense,
       .inputs = {2, 6},
       .make = make<Dense>,
       .attributes = {kActivation,
                      "depth:int! columns:int! bits:int! block_size:int! layout:packed|rows|columns|fp4|nf4!",
                      "rounds_rows:flag=0"},
       .input_names = inputs},
      {.name = kNhwcConv,
       .inputs = {2, 4},
       .make = make<NhwcConv>,
       .attributes = {kActivation, kConvolutionAttributes, "method:direct|depthwise|winograd!"},
       .input_names = inputs},
      {.name = kNhwcConvTranspose,
       .inputs = {2, 4},
       .make = make<NhwcConv>,
       .attributes = {kActivation, kConvolutionAttributes, "output_padding:ints output_shape:ints"},
       .input_names = inputs},
      {.name = kNhwcSeparableConv,
       .inputs = {2, 8},
       .make = make<NhwcSeparableConv>,
       .attributes = {kActivation, kConvolutionAttributes,
                      "expand_activation:string expand_activation_parameters:floats "
                      "project_activation:string project_activation_parameters:floats"},
       .input_names = {"input", "weights", "bias", "residual", "expand_weights", "expand_bias", "project_weights",
                       "project_bias"}},
      {.name = kTransposedMatMul,
       .inputs = {2},
       .make = make<TransposedMatMul>,
       .attributes = {"b_perm:ints!"},
       .input_names = {"a", "b"}},
  };
}

}  // namespace ferrule::cpu
