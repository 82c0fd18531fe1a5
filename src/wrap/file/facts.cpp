#include "wrap/file/facts.h"

#include <utility>

#include "onnx/reader.h"
#include "passes/passes.h"

namespace ferrule::wrapping {

Fact Facts::of_value(const std::string& name) {
  load();
  const auto found = values_.find(name);
  return found != values_.end() ? found->second : Fact();
}

Fact Facts::of_output(size_t index) {
  load();
  return index < outputs_.size() ? outputs_[index] : Fact();
}

void Facts::load() try {
  if (std::exchange(is_loaded_, true)) return;
  const Model model = onnx::read_model(path_, {operators_});
  // Before expansions reuse the names. A name that two scopes have is null.
  std::unordered_map<std::string, EdgePtr> edges;
  for_each_node(*model.graph, [&](const Node& node) {
    for (const EdgePtr& input : node.inputs()) {
      if (input && edges.try_emplace(input->name, input).first->second != input) edges[input->name] = nullptr;
    }
  });
  passes::expand(*model.graph);
  passes::infer(*model.graph);
  for (const auto& [name, edge] : edges) {
    if (!edge) continue;
    Fact& fact = values_[name] = edge->fact;
    // The weights need not stay in memory.
    if (fact.constant && fact.constant->size() > Shape::kMaxRank) fact.constant.reset();
  }
  for (const EdgePtr& output : model.graph->outputs()) outputs_.push_back(output->fact);
} catch (const UnsupportedError&) {
  return;
}

}  // namespace ferrule::wrapping
