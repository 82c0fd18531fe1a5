#include <unordered_map>

#include "ops/folding.h"
#include "passes/edit.h"
#include "passes/passes.h"
#include "placement/placement.h"

namespace ferrule::placement {
namespace {

std::vector<Node*> expandable_nodes(Graph& graph) {
  std::vector<Node*> nodes;
  for_each_node(graph, [&](Node& node) {
    if (!node.op && !passes::is_control_flow(node)) nodes.push_back(&node);
  });
  return nodes;
}

// Expands a copy of the graph, in which an Identity after each such output keeps hold of what replaces it.
void infer_through_expansions(Graph& graph) {
  const std::vector<Node*> nodes = expandable_nodes(graph);
  if (nodes.empty()) return;
  Graph copy;
  copy_graph(graph, copy);
  const std::vector<Node*> twins = expandable_nodes(copy);
  std::vector<std::pair<Edge*, EdgePtr>> stand_ins;
  for (size_t position = 0; position < nodes.size(); ++position) {
    Node& twin = *twins[position];
    for (size_t index = 0; index < twin.outputs().size(); ++index) {
      const EdgePtr output = twin.output(index);
      const std::vector<Use> uses = output->uses();
      if (uses.empty()) continue;
      Node& identity = Builder(twin).node("Identity", {output});
      twin.graph().move(twin, identity);
      for (const Use& use : uses) use.node->set_input(use.input, identity.output());
      stand_ins.emplace_back(nodes[position]->output(index).get(), identity.output());
    }
  }
  passes::expand(copy);
  passes::infer(copy);
  for (const auto& [edge, stand_in] : stand_ins)
    edge->fact = {.dtype = stand_in->fact.dtype, .dims = stand_in->fact.dims, .container = stand_in->fact.container};
}

// `simplify` leaves these for the CPU's backend, which packs weights from any form.
void fold_weights(Graph& graph) {
  for_each_node(graph, [](Node& node) {
    const auto results = is_one_of(node, {"Cast", "Transpose"}) ? fold_node(node) : std::nullopt;
    if (results) replace_edge(node.output(), Edge::constant(results->front(), node.output()->name));
  });
  graph.sweep();
}

class Namer {
 public:
  explicit Namer(const Model& model) : opset_(standard_opset(model)) {}

  void name(Model& model) {
    Graph& graph = *model.graph;
    for (const EdgePtr& input : graph.inputs()) keep(*input);
    separate_outputs(graph);
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      Edge& output = *graph.outputs()[index];
      output.name = model.info.outputs[index].name;
      // A model may give one of its inputs, or one name twice.
      if (!suffixes_.contains(output.name)) keep(output);
    }
    name(graph);
  }

 private:
  void keep(const Edge& edge) {
    suffixes_.try_emplace(edge.name);
    named_.insert(&edge);
  }

  void name(Edge& edge) {
    if (!named_.insert(&edge).second) return;
    const std::string wanted = edge.name.empty() ? "value" : edge.name;
    for (edge.name = wanted; !suffixes_.try_emplace(edge.name).second;) {
      edge.name = format_text("{}_{}", wanted, ++suffixes_[wanted]);
    }
  }

  void separate_outputs(Graph& graph) const {
    std::unordered_set<const Edge*> seen;
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      const EdgePtr output = graph.outputs()[index];
      if (output->producer() != nullptr && output->graph() == &graph && seen.insert(output.get()).second) continue;
      const EdgePtr copy = Builder(graph.result(), opset_)("Identity", {output});
      copy->name = output->name;
      graph.result().set_input(index, copy);
    }
  }

  void name(Graph& graph) {
    std::unordered_map<EdgePtr, EdgePtr> own_constants;
    for (const EdgePtr& input : graph.inputs()) name(*input);
    for (Node& node : graph.nodes()) {
      for (size_t index = 0; index < node.inputs().size(); ++index) {
        const EdgePtr input = node.input(index);
        if (!input || !input->is_constant()) continue;
        EdgePtr& own = own_constants[input];
        if (!own) own = kept_.emplace_back(Edge::constant(input->weight(), input->name));
        name(*own);
        node.set_input(index, own);
      }
      // An output that the model leaves out stays so.
      for (const EdgePtr& output : node.outputs()) {
        if (!output->name.empty() || !output->uses().empty()) name(*output);
      }
      for (const Subgraph& entry : node.subgraphs()) {
        separate_outputs(*entry.graph);
        name(*entry.graph);
      }
    }
  }

  int64_t opset_;
  std::unordered_map<std::string, size_t> suffixes_;  // the last that was tried for each name
  std::unordered_set<const Edge*> named_;
  std::vector<EdgePtr> kept_;  // so that no address in named_ is used again
};

}  // namespace

int64_t standard_opset(const Model& model) {
  const auto* found = std::ranges::find(model.info.opsets, "ai.onnx", &Opset::domain);
  return found != model.info.opsets.end() ? std::max(found->version, kOldestOpset) : kNewestOpset;
}

void show_as_written(Model& model, bool simplifies) {
  Graph& graph = *model.graph;
  graph.sweep();
  infer_through_expansions(graph);
  passes::infer(graph);
  if (!simplifies) return;
  passes::simplify(graph, standard_opset(model));
  fold_weights(graph);
}

void name_values(Model& model) {
  model.graph->sweep();
  Namer(model).name(model);
}

void for_each_graph(Graph& graph, FunctionRef<void(Graph&)> visit) {
  for (Node& node : graph.nodes()) {
    if (!passes::is_control_flow(node)) continue;
    for (const Subgraph& entry : node.subgraphs()) for_each_graph(*entry.graph, visit);
  }
  visit(graph);
}

}  // namespace ferrule::placement
