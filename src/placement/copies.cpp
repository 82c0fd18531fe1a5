#include <map>
#include <unordered_map>

#include "base/device_memory.h"
#include "passes/edit.h"
#include "placement/placement.h"

namespace ferrule::placement {
namespace {

using Memory = const DeviceMemory*;

// One of its sides is the host.
class Copy final : public Operator {
 public:
  Copy(Memory from, Memory to) : assignment_{.inputs = {from}, .outputs = {to}} {}

  void infer_types(const Inference& node) const override { node.set_dtype(0, node.dtype(0)); }
  void infer_shapes(const Inference& node) const override { node.set_dims(0, node.dims(0)); }
  void run(const Call& call) const override {
    (input_memory(0) != nullptr ? input_memory(0) : output_memory(0))->copy(call.input(0), call.output());
  }
  const Assignment* assignment() const override { return &assignment_; }

 private:
  Assignment assignment_;
};

const OperatorSpec* copy_spec() {
  // Never freed, since other threads may run a model while the process exits.
  static const auto* const spec = new OperatorSpec{.name = "Copy", .domain = kInternalDomain};
  return spec;
}

bool is_alias(const Node& node) {
  return node.outputs().size() == 1 && dynamic_cast<const ViewOperator*>(node.op.get()) != nullptr;
}

bool reads_elements(const Use& use) {
  return !is_one_of(*use.node, {"Shape", "Size"});
}

class Copier {
 public:
  void run(Model& model) {
    Graph& graph = *model.graph;
    for (const EdgePtr& input : graph.inputs()) {
      model.input_memories.push_back(memories_[input.get()] = wanted_by_all(*input).value_or(nullptr));
    }
    visit(graph);
    for (const EdgePtr& output : graph.outputs()) model.output_memories.push_back(memory_of(output));
  }

  Memory memory_of(const EdgePtr& edge) const {
    const auto found = memories_.find(edge.get());
    return found != memories_.end() ? found->second : nullptr;
  }

 private:
  // The one memory that every reader wants, or the host's where they differ. Nothing where there is no reader.
  static std::optional<Memory> wanted_by_all(const Edge& input) {
    std::optional<Memory> shared;
    for (std::vector<const Edge*> open{&input}; !open.empty();) {
      const Edge* edge = open.back();
      open.pop_back();
      for (const Use& use : edge->uses()) {
        if (is_alias(*use.node) && use.input == 0) {
          open.push_back(use.node->output().get());
        } else if (reads_elements(use)) {
          const Memory wanted = use.node->op ? use.node->op->input_memory(use.input) : nullptr;
          if (shared && *shared != wanted) return nullptr;
          shared = wanted;
        }
      }
    }
    return shared;
  }

  void visit(Graph& graph) {
    for (Node& node : graph.nodes()) {
      if (node.is("If")) {
        visit_if(node);
      } else if (node.is("Loop")) {
        visit_loop(node);
      } else if (node.op) {
        visit_operator(node);
      }
    }
  }

  void visit_operator(Node& node) {
    const bool follows = is_alias(node);
    for (size_t index = follows ? 1 : 0; index < node.inputs().size(); ++index) {
      if (reads_elements({&node, index})) bring(node, index, node.op->input_memory(index));
    }
    for (size_t index = 0; index < node.outputs().size(); ++index) {
      memories_[node.output(index).get()] = follows ? memory_of(node.input(0)) : node.op->output_memory(index);
    }
  }

  void visit_if(Node& node) {
    bring(node, 0, nullptr);
    for (const Subgraph& branch : node.subgraphs()) visit(*branch.graph);
    for (size_t index = 0; index < node.outputs().size(); ++index) {
      Memory chosen = nullptr;
      for (const Subgraph& branch : node.subgraphs()) {
        if (chosen == nullptr) chosen = memory_of(branch.graph->outputs()[index]);
      }
      for (const Subgraph& branch : node.subgraphs()) bring(branch.graph->result(), index, chosen);
      memories_[node.output(index).get()] = chosen;
    }
  }

  // A carried value lies where the body computes it. Scan outputs are collected on the host.
  void visit_loop(Node& node) {
    Graph& body = node.subgraph("body");
    std::vector<Memory> results(body.outputs().size());
    bring(node, 0, nullptr);
    bring(node, 1, nullptr);
    for (size_t index = 2; index < body.inputs().size(); ++index) {
      const Memory memory = results[index - 1] = computed_in(body.outputs()[index - 1]);
      memories_[body.inputs()[index].get()] = memories_[node.output(index - 2).get()] = memory;
      bring(node, index, memory);
    }
    visit(body);
    for (size_t index = 0; index < results.size(); ++index) bring(body.result(), index, results[index]);
  }

  static Memory computed_in(EdgePtr edge) {
    while (edge->producer() != nullptr && is_alias(*edge->producer())) edge = edge->producer()->input(0);
    const Node* producer = edge->producer();
    if (producer == nullptr || !producer->op) return nullptr;
    const auto position = std::ranges::find(producer->outputs(), edge) - producer->outputs().begin();
    return producer->op->output_memory(static_cast<size_t>(position));
  }

  void bring(Node& user, size_t index, Memory memory) {
    if (user.input(index)) user.set_input(index, in_memory(user.input(index), memory, user));
  }

  // One copy serves all readers. It stands outside the loops that it does not depend on, and inside an If that alone
  // needs it.
  EdgePtr in_memory(const EdgePtr& edge, Memory memory, Node& user) {
    const Memory source = memory_of(edge);
    if (source == memory) return edge;
    if (source != nullptr && memory != nullptr) return in_memory(in_memory(edge, nullptr, user), memory, user);
    Node* place = &user;
    for (Node* outer = &user; outer != nullptr; outer = outer->graph().owner()) {
      const auto found = copies_.find({edge.get(), memory, &outer->graph()});
      if (found != copies_.end()) return found->second;
      if (outer != &user && outer->is("Loop")) place = outer;
      if (&outer->graph() == edge->graph()) break;
    }
    Graph& graph = place->graph();
    Node& copy = graph.insert(
        *place, {.op_type = memory != nullptr ? "MemcpyFromHost" : "MemcpyToHost", .domain = kInternalDomain}, {edge});
    copy.spec = copy_spec();
    copy.op = std::make_shared<Copy>(source, memory);
    copy.output()->name = edge->name;
    copy.output()->fact = {.dtype = edge->fact.dtype, .dims = edge->fact.dims};
    memories_[copy.output().get()] = memory;
    return copies_[{edge.get(), memory, &graph}] = copy.output();
  }

  std::unordered_map<const Edge*, Memory> memories_;
  std::map<std::tuple<const Edge*, Memory, const Graph*>, EdgePtr> copies_;
};

}  // namespace

void add_copies(Model& model) {
  model.graph->sweep();
  Copier copier;
  copier.run(model);
  // The copies go with the host's nodes, so that they do not break up the device's runs of launches.
  for_each_graph(*model.graph, [&](Graph& graph) {
    cut_into_parts(graph, [&](const Node& node) {
      const bool is_on_device = is_alias(node) ? copier.memory_of(node.output()) != nullptr : !is_free(node);
      return is_on_device && node.spec != copy_spec() ? std::optional<size_t>(0) : std::nullopt;
    });
  });
}

}  // namespace ferrule::placement
