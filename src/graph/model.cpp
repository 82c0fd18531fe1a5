#include "graph/model.h"

#include "graph/weight_store.h"

namespace ferrule {
namespace {

void load_inputs(Node& node) {
  for (const EdgePtr& input : node.inputs()) {
    if (input && input->is_constant() && !input->weight().is_in_memory()) {
      replace_edge(input, Edge::constant(shared_tensor(input->weight()), input->name));
    }
  }
}

}  // namespace

void load_weights(Model& model) {
  for (auto& entry : model.defaults) entry.second = shared_tensor(entry.second);
  load_inputs(model.graph->result());
  for_each_node(*model.graph, [](Node& node) {
    load_inputs(node);
    for (const Subgraph& entry : node.subgraphs()) load_inputs(entry.graph->result());
  });
  model.files.reset();
}

}  // namespace ferrule
