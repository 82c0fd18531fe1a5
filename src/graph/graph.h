// The intermediate representation. Every edit takes constant time, apart from the uses that it moves.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "graph/attributes.h"
#include "graph/fact.h"
#include "graph/load_budget.h"
#include "graph/weight.h"

namespace ferrule {

class Graph;
class Node;
class Operator;
class OperatorRegistry;
struct OperatorSpec;

struct Use {
  Node* node;
  size_t input;
};

// A value in a graph: a node's output, a graph's input or a constant. A subgraph uses outer edges directly, so `uses`
// covers subgraphs too. A constant belongs to no graph, and is freed with its last use.
class Edge {
 public:
  std::string name;  // for messages; not unique
  Fact fact;
  // For a constant that was widened from a 16-bit float, that type. A pattern's numbers are rounded as much in it.
  DType widened_from = DType::Undefined;

  // The Fact has the contents only if they are in memory.
  static std::shared_ptr<Edge> constant(const Weight& weight, std::string name = {});

  Node* producer() const { return producer_; }
  // Null for a constant.
  Graph* graph() const;
  const std::vector<Use>& uses() const { return uses_; }
  // The node that holds the only use, if it is in the edge's own graph and is not that graph's result; else null.
  Node* only_user() const;

  // Neither reads anything. The second is only for a constant.
  bool is_constant() const { return weight_.has_value(); }
  const Weight& weight() const { return weight_.value(); }
  // Null unless it is a constant. A large one is read now, and stays in memory for as long as the edge lives.
  const Tensor* constant() const;

 private:
  friend class Node;
  friend class Graph;
  Node* producer_ = nullptr;
  Graph* input_of_ = nullptr;
  std::vector<Use> uses_;
  std::optional<Weight> weight_;
  mutable std::optional<Tensor> loaded_;
};

using EdgePtr = std::shared_ptr<Edge>;

// Says what a new node is.
struct NodeHeader {
  std::string op_type{};
  Attributes attributes{};
  std::string domain{};  // empty for the standard operators
  int64_t opset = 0;     // the version of the domain that gives the node its meaning
  std::string name{};
  // Set on a backend's own node: the type of the model's node that it stands for, which messages and profiles show.
  std::string written_type{};
  // What the model says of the outputs of a foreign operator, whose rule may not know their types.
  std::vector<Type> declared_outputs{};

  const std::string& shown_type() const { return written_type.empty() ? op_type : written_type; }
};

struct Subgraph {
  std::string name;  // of the attribute, such as "then_branch"
  std::unique_ptr<Graph> graph;
};

class Node : public NodeHeader {
 public:
  // Both are set by bind() in ops/table.h. `op` stays null for control flow, and for a node that is to be expanded.
  const OperatorSpec* spec = nullptr;
  std::shared_ptr<const Operator> op;

  // Use Graph::insert.
  Node(Graph& graph, NodeHeader header) : NodeHeader(std::move(header)), graph_(&graph) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  Graph& graph() const { return *graph_; }
  bool is(std::string_view type, std::string_view in_domain = {}) const {
    return op_type == type && domain == in_domain && !is_removed_;
  }
  bool is_removed() const { return is_removed_; }

  // An omitted input is null, and so is one past the end.
  const std::vector<EdgePtr>& inputs() const { return inputs_; }
  const EdgePtr& input(size_t index) const;
  void set_input(size_t index, EdgePtr edge);
  // Never null: an output that the model leaves unnamed is an edge with no name and no use.
  const std::vector<EdgePtr>& outputs() const { return outputs_; }
  const EdgePtr& output(size_t index = 0) const { return outputs_.at(index); }
  EdgePtr add_output();

  const std::vector<Subgraph>& subgraphs() const { return subgraphs_; }
  Graph& subgraph(std::string_view attribute) const;
  Graph& add_subgraph(std::string attribute);

  // Drops its inputs and subgraphs at once. It stays in the list, so that loops go on, until Graph::sweep.
  void remove();

 private:
  friend class Graph;
  Graph* graph_;
  std::list<Node>::iterator position_;
  std::vector<EdgePtr> inputs_;
  std::vector<size_t> use_positions_;  // where each input lists this node
  std::vector<EdgePtr> outputs_;
  std::vector<Subgraph> subgraphs_;
  bool is_removed_ = false;
};

// "Conv node 'stem'"; a node without a name is called by its first output.
std::string to_string(const Node& node);

// Nodes in an order in which they can run.
class Graph {
 public:
  std::string name;
  // What a loop's body says of its outputs, if anything. It counts only where no turn is made, and no Fact tells.
  std::vector<Type> declared_outputs;
  // What a subgraph says of its inputs. A search makes its decoder's first caches from that.
  std::vector<Type> declared_inputs;

  explicit Graph(Node* owner = nullptr) : owner_(owner), result_(*this, {.op_type = "Return", .domain = "ferrule"}) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  Type declared_input(size_t index) const { return index < declared_inputs.size() ? declared_inputs[index] : Type(); }
  Type declared_output(size_t index) const {
    return index < declared_outputs.size() ? declared_outputs[index] : Type();
  }

  // The node that this is a subgraph of, or null.
  Node* owner() const { return owner_; }

  // Where its nodes' operators are looked up. A subgraph has its owner's, and a copy its original's. The registry must
  // outlive the graph and whatever is compiled from it.
  const OperatorRegistry& operators() const;
  void use_operators(const OperatorRegistry& registry) { operators_ = &registry; }

  const std::vector<EdgePtr>& inputs() const { return inputs_; }
  EdgePtr add_input(std::string input_name, Fact fact);

  // The outputs are the inputs of a node that is not in the list, so that they count as uses.
  Node& result() { return result_; }
  const Node& result() const { return result_; }
  const std::vector<EdgePtr>& outputs() const { return result_.inputs(); }
  void add_output(EdgePtr edge) { result_.set_input(outputs().size(), std::move(edge)); }

  // A subgraph has its owner's. A copy starts afresh.
  LoadBudget& load_budget() { return owner_ != nullptr ? owner_->graph().load_budget() : load_budget_; }

  // May hold removed nodes. Inserting and removing keep iterators valid.
  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }

  // Inserts before `before`, which is one of this graph's nodes, or result() to append.
  Node& insert(Node& before, NodeHeader header, const std::vector<EdgePtr>& inputs, size_t output_count = 1);
  // Moves a node of any graph to just before `before`.
  void move(Node& node, Node& before);

  // Erases removed nodes and those whose outputs nothing uses, here and in subgraphs.
  void sweep();

 private:
  std::list<Node>::iterator position_of(Node& node) { return &node == &result_ ? nodes_.end() : node.position_; }

  Node* owner_;
  const OperatorRegistry* operators_ = nullptr;
  std::vector<EdgePtr> inputs_;
  std::list<Node> nodes_;
  Node result_;
  LoadBudget load_budget_;
};

// Points every use of `from` at `to`, and then removes the nodes that only served `from`.
void replace_edge(EdgePtr from, const EdgePtr& to);

// Removes `node` if nothing uses its outputs, and so on up through its inputs.
void remove_if_unused(Node& node);

// Visits the live nodes in order, each before the nodes of its subgraphs. `visit` may edit the graph.
void for_each_node(Graph& graph, FunctionRef<void(Node&)> visit);

// The edges, constants apart, that `graph` or its subgraphs take from enclosing graphs.
std::vector<EdgePtr> captures_of(const Graph& graph);

// Appends copies of the inputs, nodes and outputs of `from`. Tensors and operators are shared, and captures stay.
void copy_graph(const Graph& from, Graph& to);

}  // namespace ferrule
