#include "cpu/backend.h"

#include "cpu/operators/moments.h"
#include "cpu/rewrites/rewrites.h"
#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

// docs/architecture.md says which kind of rewrite belongs in which stage.
void rewrite(Graph& graph, const Machine& machine, bool joins_nodes) {
  passes::apply_everywhere(graph, canonical_rewrites());
  unsign_bytes(graph);
  passes::apply_everywhere(graph, quantized_rewrites());
  passes::apply_everywhere(graph, dequantizing_rewrites());
  passes::apply_everywhere(graph, float_product_rewrites(&machine));
  passes::apply_everywhere(graph, widening_rewrites());
  propagate_nhwc(graph);
  passes::apply_everywhere(graph, lone_pool_rewrites());
  // Before the chains, which would otherwise take the element-wise nodes that epilogues can run for free.
  passes::apply_everywhere(graph, epilogue_rewrites());
  keep_bytes(graph);
  if (joins_nodes) passes::apply_everywhere(graph, separable_rewrites());
  fuse_elementwise(graph, joins_nodes);
}

Tuned tuned_operator(const Node& node, const Lowering& lowering) {
  for (const auto tune :
       {tune_product,          tune_separable, tune_chain,     tune_attention,       tune_experts,
        tune_linear_attention, tune_gather,    tune_recurrent, tune_strided_product, tune_planar_convolution,
        tune_sampling,         tune_movement,  tune_moments,   tune_normalization,   tune_pool,
        tune_quantization,     tune_resize,    tune_ranking,   tune_reduce,          tune_softmax}) {
    if (Tuned op = tune(node, lowering)) return op;
  }
  return tune_vector_model(node, lowering);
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
