#include "passes/recognize.h"

#include "passes/passes.h"

namespace ferrule::passes {
namespace {

const std::vector<Rewrite>& all_rewrites() {
  // Never freed, since other threads may load a model while the process exits.
  static const auto* const rewrites = [] {
    auto* all = new std::vector<Rewrite>;
    for (const auto family : {activation_rewrites, normalization_rewrites, attention_rewrites, dense_rewrites}) {
      for (Rewrite& rewrite : family()) all->push_back(std::move(rewrite));
    }
    return all;
  }();
  return *rewrites;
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
    return std::ranges::any_of(all_rewrites(), [&](const Rewrite& rewrite) { return apply(rewrite, node); });
  });
}

}  // namespace

void recognize(Graph& graph) {
  recognize_in(graph);
  graph.sweep();
}

}  // namespace ferrule::passes
