#include "passes/recognize.h"

#include "base/parts.h"
#include "passes/passes.h"

namespace ferrule::passes {
namespace {

template <std::vector<Rewrite> (*kFamily)()>
bool apply_one_of(Node& node) {
  // Never freed, since other threads may load a model while the process exits.
  static const auto* const rewrites = new std::vector<Rewrite>(kFamily());
  return std::ranges::any_of(*rewrites, [&](const Rewrite& rewrite) { return apply(rewrite, node); });
}

void recognize_in(Graph& graph) {
  rewrite_in_order(graph, [](Node& node) {
    if (is_control_flow(node)) {
      for (const Subgraph& entry : node.subgraphs()) recognize_in(*entry.graph);
    }
    if (!node.op || node.outputs().empty()) return false;
    if (recognize_softmax(node)) return true;
    // A fused operator would round narrower types at other places, and its attributes would round float64's constants.
    if (node.output()->fact.dtype != DType::Float32) return false;
    return (has(BuildPart::ActivationPatterns) && apply_one_of<activation_rewrites>(node)) ||
           (has(BuildPart::NormalizationPatterns) && apply_one_of<normalization_rewrites>(node)) ||
           (has(BuildPart::AttentionPatterns) && apply_one_of<attention_rewrites>(node)) ||
           apply_one_of<dense_rewrites>(node);
  });
}

}  // namespace

void recognize(Graph& graph) {
  recognize_in(graph);
  graph.sweep();
}

}  // namespace ferrule::passes
