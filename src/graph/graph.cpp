#include "graph/graph.h"

#include <unordered_map>
#include <unordered_set>

namespace ferrule {

EdgePtr Edge::constant(const Weight& weight, std::string name) {
  auto edge = std::make_shared<Edge>();
  edge->name = std::move(name);
  edge->fact = Fact::of_tensor(weight.dtype(), weight.shape());
  if (weight.is_in_memory()) edge->fact.constant = weight.load();
  edge->weight_ = weight;
  return edge;
}

const Tensor* Edge::constant() const {
  if (fact.constant) return &*fact.constant;
  if (weight_ && !loaded_) loaded_ = weight_->load();
  return loaded_ ? &*loaded_ : nullptr;
}

Graph* Edge::graph() const {
  return producer_ != nullptr ? &producer_->graph() : input_of_;
}

Node* Edge::only_user() const {
  if (uses_.size() != 1) return nullptr;
  Node* user = uses_.front().node;
  return &user->graph() == graph() && user != &graph()->result() ? user : nullptr;
}

Node::~Node() {
  remove();
  for (const EdgePtr& output : outputs_) output->producer_ = nullptr;
}

const EdgePtr& Node::input(size_t index) const {
  static constinit const EdgePtr kOmitted;
  return index < inputs_.size() ? inputs_[index] : kOmitted;
}

void Node::set_input(size_t index, EdgePtr edge) {
  if (index >= inputs_.size()) {
    use_positions_.resize(index + 1);
    inputs_.resize(index + 1);
  }
  if (edge == inputs_[index]) return;
  // The only step that can fail comes first, so that a failure leaves the lists in agreement.
  if (edge) edge->uses_.push_back({this, index});
  if (inputs_[index]) {
    std::vector<Use>& uses = inputs_[index]->uses_;
    const Use last = uses.back();
    uses[use_positions_[index]] = last;
    last.node->use_positions_[last.input] = use_positions_[index];
    uses.pop_back();
  }
  if (edge) use_positions_[index] = edge->uses_.size() - 1;
  inputs_[index] = std::move(edge);
}

EdgePtr Node::add_output() {
  EdgePtr edge = outputs_.emplace_back(std::make_shared<Edge>());
  edge->producer_ = this;
  return edge;
}

Graph& Node::subgraph(std::string_view attribute) const {
  for (const Subgraph& entry : subgraphs_) {
    if (entry.name == attribute) return *entry.graph;
  }
  fail(ErrorCode::InvalidModel, "the graph attribute '{}' is missing", attribute);
}

Graph& Node::add_subgraph(std::string attribute) {
  subgraphs_.push_back({std::move(attribute), std::make_unique<Graph>(this)});
  return *subgraphs_.back().graph;
}

void Node::remove() {
  for (size_t index = 0; index < inputs_.size(); ++index) set_input(index, nullptr);
  inputs_.clear();
  subgraphs_.clear();
  op.reset();
  is_removed_ = true;
}

std::string to_string(const Node& node) {
  const std::string type = escape(node.shown_type());
  if (!node.name.empty() || node.outputs().empty()) return format_text("{} node {}", type, quote(node.name));
  return format_text("{} node with output {}", type, quote(node.output()->name));
}

Graph::~Graph() {
  for (const EdgePtr& input : inputs_) input->input_of_ = nullptr;
}

const OperatorRegistry& Graph::operators() const {
  if (owner_ != nullptr) return owner_->graph().operators();
  require(operators_ != nullptr, "the graph has no operators: call Graph::use_operators first");
  return *operators_;
}

EdgePtr Graph::add_input(std::string input_name, Fact fact) {
  EdgePtr edge = inputs_.emplace_back(std::make_shared<Edge>());
  edge->name = std::move(input_name);
  edge->fact = std::move(fact);
  edge->input_of_ = this;
  return edge;
}

Node& Graph::insert(Node& before, NodeHeader header, const std::vector<EdgePtr>& inputs, size_t output_count) {
  const auto position = nodes_.emplace(position_of(before), *this, std::move(header));
  position->position_ = position;
  for (size_t index = 0; index < inputs.size(); ++index) position->set_input(index, inputs[index]);
  for (size_t index = 0; index < output_count; ++index) position->add_output();
  return *position;
}

void Graph::move(Node& node, Node& before) {
  nodes_.splice(position_of(before), node.graph_->nodes_, node.position_);
  node.graph_ = this;
}

namespace {

bool is_unused(const Node& node) {
  return std::ranges::all_of(node.outputs(), [](const EdgePtr& output) { return output->uses().empty(); });
}

}  // namespace

void Graph::sweep() {
  for (auto position = nodes_.end(); position != nodes_.begin();) {
    --position;
    if (position->is_removed() || is_unused(*position)) {
      position = nodes_.erase(position);
    } else {
      for (const Subgraph& entry : position->subgraphs()) entry.graph->sweep();
    }
  }
}

// `from` is a copy, since callers pass the very inputs that this overwrites.
void replace_edge(EdgePtr from, const EdgePtr& to) {  // NOLINT(performance-unnecessary-value-param)
  if (from == to) return;
  while (!from->uses().empty()) {
    const Use use = from->uses().back();
    use.node->set_input(use.input, to);
  }
  if (from->producer() != nullptr) remove_if_unused(*from->producer());
}

void remove_if_unused(Node& node) {
  std::vector<Node*> candidates{&node};
  while (!candidates.empty()) {
    Node& candidate = *candidates.back();
    candidates.pop_back();
    if (candidate.is_removed() || !is_unused(candidate)) continue;
    for (const EdgePtr& input : candidate.inputs()) {
      if (input && input->producer() != nullptr) candidates.push_back(input->producer());
    }
    candidate.remove();
  }
}

void for_each_node(Graph& graph, FunctionRef<void(Node&)> visit) {
  for (Node& node : graph.nodes()) {
    if (!node.is_removed()) visit(node);
    // By index, since a visit inside the subgraph may grow the list.
    for (size_t index = 0; index < node.subgraphs().size(); ++index) {
      for_each_node(*node.subgraphs()[index].graph, visit);
    }
  }
}

namespace {

class CaptureFinder {
 public:
  std::vector<EdgePtr> captures;

  void scan(const Graph& graph) {
    inside_.insert(&graph);
    for (const Node& node : graph.nodes()) scan(node);
    scan(graph.result());
  }

 private:
  void scan(const Node& node) {
    for (const EdgePtr& input : node.inputs()) {
      if (!input || input->is_constant() || inside_.contains(input->graph())) continue;
      if (seen_.insert(input.get()).second) captures.push_back(input);
    }
    for (const Subgraph& entry : node.subgraphs()) scan(*entry.graph);
  }

  std::unordered_set<const Graph*> inside_;
  std::unordered_set<const Edge*> seen_;
};

class GraphCopier {
 public:
  void copy(const Graph& from, Graph& to) {
    to.name = from.name;
    to.declared_outputs = from.declared_outputs;
    to.declared_inputs = from.declared_inputs;
    for (const EdgePtr& input : from.inputs()) copies_[input.get()] = to.add_input(input->name, input->fact);
    for (const Node& node : from.nodes()) {
      if (!node.is_removed()) copy(node, to);
    }
    for (const EdgePtr& output : from.outputs()) to.add_output(copy_of(output));
  }

 private:
  void copy(const Node& node, Graph& to) {
    std::vector<EdgePtr> inputs;
    for (const EdgePtr& input : node.inputs()) inputs.push_back(copy_of(input));
    Node& twin = to.insert(to.result(), node, inputs, 0);
    twin.spec = node.spec;
    twin.op = node.op;
    for (const Subgraph& entry : node.subgraphs()) copy(*entry.graph, twin.add_subgraph(entry.name));
    for (const EdgePtr& output : node.outputs()) {
      const EdgePtr& edge = copies_[output.get()] = twin.add_output();
      edge->name = output->name;
      edge->fact = output->fact;
    }
  }

  EdgePtr copy_of(const EdgePtr& edge) {
    if (!edge) return nullptr;
    EdgePtr& copy = copies_[edge.get()];
    if (copy) return copy;
    if (!edge->is_constant()) return copy = edge;
    copy = Edge::constant(edge->weight(), edge->name);
    copy->widened_from = edge->widened_from;
    return copy;
  }

  std::unordered_map<const Edge*, EdgePtr> copies_;
};

}  // namespace

std::vector<EdgePtr> captures_of(const Graph& graph) {
  CaptureFinder finder;
  finder.scan(graph);
  return std::move(finder.captures);
}

void copy_graph(const Graph& from, Graph& to) {
  to.use_operators(from.operators());
  GraphCopier().copy(from, to);
}

}  // namespace ferrule
