#include "passes/edit.h"
#include "placement/placement.h"

namespace ferrule::placement {
namespace {

// As many as the executor takes into a segment's key.
constexpr int64_t kMostElements = 64;

bool is_small(const EdgePtr& edge) {
  const Dim count = edge->fact.dims ? product(*edge->fact.dims) : Dim();
  return count.is_number() && count.number() <= kMostElements;
}

bool is_integer(const EdgePtr& edge) {
  return (types::kIntegers | DType::Bool).contains(edge->fact.dtype);
}

bool decides_a_shape(const Use& use) {
  const Node& user = *use.node;
  return user.is("Loop") ? use.input < 2 : user.spec != nullptr && user.spec->reads_for_shape(use.input);
}

}  // namespace

NodeSet shape_arithmetic(Graph& graph) {
  std::vector<const Node*> nodes;
  for_each_node(graph, [&](const Node& node) {
    if (node.op && is_free(node) && !node.spec->has(kRandom)) nodes.push_back(&node);
  });

  NodeSet only_for_shapes;
  for (const Node* node : std::views::reverse(nodes)) {
    const auto is_for_a_shape = [&](const Use& use) {
      return decides_a_shape(use) || only_for_shapes.contains(use.node);
    };
    const auto serves_shapes = [&](const EdgePtr& output) {
      return std::ranges::all_of(output->uses(), is_for_a_shape);
    };
    if (!is_one_of(*node, {"Shape", "Size"}) && std::ranges::all_of(node->outputs(), serves_shapes)) {
      only_for_shapes.insert(node);
    }
  }

  NodeSet found;
  for (const Node* node : nodes) {
    const bool is_for_shapes = only_for_shapes.contains(node);
    const auto is_at_hand = [&](const EdgePtr& input) {
      if (!input || input->is_constant() || found.contains(input->producer())) return true;
      return is_for_shapes && input->producer() == nullptr && (is_small(input) || is_integer(input));
    };
    // A list of sizes may have a length that is not known.
    const auto is_sizes = [](const EdgePtr& output) {
      return is_small(output) || (is_integer(output) && rank_of(output).value_or(0) == 0);
    };
    const bool follows_shapes = std::ranges::all_of(node->inputs(), is_at_hand) &&
                                (is_for_shapes || std::ranges::all_of(node->outputs(), is_sizes));
    if (follows_shapes || is_one_of(*node, {"Shape", "Size"})) found.insert(node);
  }
  return found;
}

}  // namespace ferrule::placement
