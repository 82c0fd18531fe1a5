#include "cpu/backend.h"

#include "base/parts.h"
#include "cpu/operators/moments.h"
#include "cpu/rewrites/rewrites.h"
#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

// docs/architecture.md says which kind of rewrite belongs in which stage.
void rewrite(Graph& graph, const Machine& machine, bool joins_nodes) {
  passes::apply_everywhere(graph, canonical_rewrites());
  if (has(BuildPart::Quantized)) {
    unsign_bytes(graph);
    passes::apply_everywhere(graph, quantized_rewrites());
    passes::apply_everywhere(graph, dequantizing_rewrites());
  }
  passes::apply_everywhere(graph, float_product_rewrites(&machine));
  passes::apply_everywhere(graph, widening_rewrites());
  propagate_nhwc(graph);
  if (has(BuildPart::Pooling)) passes::apply_everywhere(graph, lone_pool_rewrites());
  // Before the chains, which would otherwise take the element-wise nodes that epilogues can run for free.
  passes::apply_everywhere(graph, epilogue_rewrites());
  if (has(BuildPart::Quantized)) keep_bytes(graph);
  if (has(BuildPart::Separable) && joins_nodes) passes::apply_everywhere(graph, separable_rewrites());
  fuse_elementwise(graph, joins_nodes);
}

Tuned tuned_operator(const Node& node, const Lowering& lowering) {
  for (const auto tune : {
           tune_product,
           if_built(BuildPart::Separable, tune_separable),
           tune_chain,
           if_built(BuildPart::Attention, tune_attention),
           if_built(BuildPart::Quantized, tune_experts),
           if_built(BuildPart::LinearAttention, tune_linear_attention),
           tune_gather,
           if_built(BuildPart::Recurrent, tune_recurrent),
           if_built(BuildPart::StridedProduct, tune_strided_product),
           if_built(BuildPart::PlanarConvolution, tune_planar_convolution),
           if_built(BuildPart::Resize, tune_sampling),
           tune_movement,
           if_built(BuildPart::Normalization, tune_moments),
           if_built(BuildPart::Normalization, tune_normalization),
           if_built(BuildPart::Pooling, tune_pool),
           if_built(BuildPart::Quantized, tune_quantization),
           if_built(BuildPart::Resize, tune_resize),
           if_built(BuildPart::Ranking, tune_ranking),
           if_built(BuildPart::Reduce, tune_reduce),
           if_built(BuildPart::Softmax, tune_softmax),
           if_built(BuildPart::VectorModels, tune_vector_model),
           if_built(BuildPart::VectorModels, tune_distances),
       }) {
    if (Tuned op = tune != nullptr ? tune(node, lowering) : nullptr) return op;
  }
  return nullptr;
}

}  // namespace

OperatorFamily CpuBackend::operators() const {
  return internal_operators();
}

void CpuBackend::lower(Graph& graph, Workers& workers) const {
  rewrite(graph, Machine(features_, precision_), joins_nodes_);
  tune(graph, workers);
}

void CpuBackend::tune(Graph& graph, Workers& workers) const {
  const Machine machine(features_, precision_);
  WeightStore weights(graph);
  WeightReader reader;
  const Lowering lowering{machine, weights, reader, workers};
  for_each_node(graph, [&](Node& node) {
    if (Tuned op = node.op && node.op->assignment() == nullptr ? tuned_operator(node, lowering) : nullptr)
      install(node, std::move(op));
  });
}

std::string_view default_instruction_set() {
  return kernels::name_of(kernels::chosen_isa());
}

}  // namespace ferrule::cpu
