#include <map>
#include <set>

#include "base/convert.h"
#include "support/comparison.h"

namespace ferrule::testing {
namespace {

class Verifier {
 public:
  void verify(const Graph& graph) {
    for (const EdgePtr& input : graph.inputs()) define(input, graph);
    for (const Node& node : graph.nodes()) {
      require(!node.is_removed() && &node.graph() == &graph && node.spec != nullptr, "{} should not be here", node);
      check_inputs(node);
      for (const Subgraph& entry : node.subgraphs()) verify(*entry.graph);
      for (const EdgePtr& output : node.outputs()) define(output, graph);
    }
    check_inputs(graph.result());
    for (const EdgePtr& input : graph.inputs()) in_scope_.erase(input.get());
    for (const Node& node : graph.nodes()) {
      for (const EdgePtr& output : node.outputs()) in_scope_.erase(output.get());
    }
  }

  void check_uses() const {
    for (const auto& [edge, count] : use_counts_) {
      require(edge->uses().size() == count, "'{}' lists {} uses, but has {}", edge->name, edge->uses().size(), count);
    }
  }

 private:
  void define(const EdgePtr& edge, const Graph& graph) {
    require(edge->graph() == &graph && edge->constant() == nullptr, "'{}' is not its graph's", edge->name);
    in_scope_.insert(edge.get());
    use_counts_[edge.get()] = 0;
    for (const Use& use : edge->uses())
      require(use.node->input(use.input) == edge, "'{}' lists a false use", edge->name);
  }

  void check_inputs(const Node& node) {
    for (const EdgePtr& input : node.inputs()) {
      if (!input || input->constant() != nullptr) continue;
      require(in_scope_.contains(input.get()), "{} uses '{}' where it has no value", node, input->name);
      ++use_counts_[input.get()];
    }
  }

  std::set<const Edge*> in_scope_;
  std::map<const Edge*, size_t> use_counts_;
};

class Lister {
 public:
  std::string text;

  void list(const Graph& graph, const std::string& indent) {
    for (const EdgePtr& input : graph.inputs()) text += format_text("{}{}: {}\n", indent, name(input), input->fact);
    for (const Node& node : graph.nodes()) {
      text += format_text("{}{} = {}({})", indent, names(node.outputs()), node.op_type, names(node.inputs()));
      for (const auto& [key, value] : node.attributes.entries()) text += format_text(" {}={}", key, shown(value));
      text += format_text(": {}\n", node.output()->fact);
      for (const Subgraph& entry : node.subgraphs()) list(*entry.graph, indent + "  ");
    }
    text += format_text("{}return {}\n", indent, names(graph.outputs()));
  }

 private:
  static std::string shown(const Attribute& value) {
    if (const auto* integer = std::get_if<int64_t>(&value)) return format_text("{}", *integer);
    if (const auto* real = std::get_if<float>(&value)) return format_text("{}", *real);
    if (const auto* list = std::get_if<Ints>(&value)) return to_string(*list);
    return std::holds_alternative<std::string>(value) ? std::get<std::string>(value) : "...";
  }

  std::string name(const EdgePtr& edge) {
    if (!edge) return "-";
    const Tensor* tensor = edge->constant();
    if (tensor == nullptr) return format_text("%{}", numbers_.emplace(edge.get(), numbers_.size()).first->second);
    if (tensor->dtype() == DType::Int64) return to_string(to_integers(*tensor));
    return tensor->shape().rank() == 0 ? format_text("{:.7g}", to_doubles(*tensor).front()) : to_string(*tensor);
  }

  std::string names(const std::vector<EdgePtr>& edges) {
    std::string all;
    for (const EdgePtr& edge : edges) all += (all.empty() ? "" : ", ") + name(edge);
    return all;
  }

  std::map<const Edge*, size_t> numbers_;
};

}  // namespace

void verify(const Graph& graph) {
  Verifier verifier;
  verifier.verify(graph);
  verifier.check_uses();
}

std::string listing(const Graph& graph) {
  Lister lister;
  lister.list(graph, "");
  return lister.text;
}

}  // namespace ferrule::testing
