// The step of every fused product: a layer's loops, with the residual.
#include <array>

#include "base/parts.h"
#include "cpu/operators/quantized.h"
#include "cpu/steps/depthwise.h"
#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

constexpr size_t kResidual = ProductInput::kResidual;

class FusedPlan final : public Plan {
 public:
  FusedPlan(const ProductLayer& layer, const KernelChain& tail, const CallShapes& call)
      : Plan(layer.kernel()), epilogue_(layer.epilogue()) {
    const Shape& input = call.input(0).shape;
    const Shape& output = call.output().shape;
    const Shape product = call.has_input(kResidual) ? layer.product_shape(input) : output;
    ScratchLayout scratch(*this);
    loops_ = layer.loops(input, product, call.worker_count(), scratch);
    if (!call.has_input(kResidual)) return;
    const Shape& residual = call.input(kResidual).shape;
    if (residual.element_count() == output.element_count() && product.element_count() == output.element_count()) {
      in_place = inputs_at(kResidual);
      return;
    }
    product_ = scratch.add(product.element_count());
    tail_.emplace(tail, std::array{product, residual}, output, call.worker_count(), scratch);
  }

  void run(const Call& call, std::byte* scratch) const override {
    const float* input = floats(call.input(0));
    float* output = floats(call.output());
    kernels::Epilogue epilogue = epilogue_;
    if (call.has_input(kResidual)) epilogue.residual = floats(call.input(kResidual));
    if (!tail_) return loops_->run(input, output, epilogue, call.workers(), scratch);
    float* product = product_.in(scratch);
    loops_->run(input, product, {.bias = epilogue.bias}, call.workers(), scratch);
    tail_->run(std::array<const void*, 2>{product, epilogue.residual}, output, call.workers(), scratch);
  }

 private:
  kernels::Epilogue epilogue_;
  std::unique_ptr<ProductLoops> loops_;
  ScratchPart<> product_;
  std::optional<ChainLoops> tail_;
};

class FusedProduct final : public TunedOperator {
 public:
  FusedProduct(const Node& node, std::unique_ptr<ProductLayer> layer, const Machine& machine)
      : TunedOperator(node, inputs_at(ProductInput::kWeights, ProductInput::kBias, ProductInput::kWeightScales,
                                      ProductInput::kWeightZeroPoints)),
        layer_(std::move(layer)) {
    Chain tail{{kernels::Binary::Add, {true, 0}, {true, 1}}};
    if (const std::optional<UnaryFunction> activation = activation_of(node.attributes)) tail.push_back({*activation});
    tail_ = with_kernels(tail, machine);
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    return std::make_unique<FusedPlan>(*layer_, tail_, call);
  }

 private:
  std::unique_ptr<ProductLayer> layer_;
  // The residual and the activation as a pass of their own, for a residual of another shape than the product.
  KernelChain tail_;
};

std::unique_ptr<ProductLayer> make_layer(const Node& node, const Lowering& lowering) {
  const LayerSpec spec{node.attributes,
                       node.input(ProductInput::kWeights),
                       node.input(ProductInput::kBias),
                       node.input(kResidual) != nullptr,
                       node.input(ProductInput::kWeightScales),
                       node.input(ProductInput::kWeightZeroPoints)};
  if (is_internal(node, kDense)) return make_dense(spec, lowering);
  // A build without a part has none of the rewrites that make its operators.
  if (has(BuildPart::Quantized) && is_internal(node, kNBitDense)) return make_nbit_dense(spec, lowering);
  if (has(BuildPart::TransposedConvolution) && is_internal(node, kNhwcConvTranspose))
    return make_transposed_convolution(spec, lowering);
  const ConvolutionMethod method = method_of(node.attributes);
  if (has(BuildPart::Depthwise) && method == ConvolutionMethod::Depthwise)
    return std::make_unique<Depthwise>(spec, lowering);
  if (has(BuildPart::Winograd) && method == ConvolutionMethod::Winograd)
    return make_winograd_convolution(spec, lowering);
  return std::make_unique<DirectConvolution>(spec, lowering);
}

}  // namespace

Tuned tune_product(const Node& node, const Lowering& lowering) {
  if (!is_fused_product(node) || is_int8_product(node)) return nullptr;
  return std::make_shared<FusedProduct>(node, make_layer(node, lowering), lowering.machine);
}

}  // namespace ferrule::cpu
