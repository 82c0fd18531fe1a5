#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "onnx/outline.h"

namespace ferrule::onnx {
namespace {

constexpr size_t kNoNode = SIZE_MAX;

// Depth first, with a stack of its own, since a chain may be as long as the graph.
std::vector<size_t> run_order(const std::vector<NodeOutline>& nodes, const std::vector<std::vector<size_t>>& needs) {
  enum class State : char { New, Open, Placed };
  std::vector<State> states(nodes.size(), State::New);
  std::vector<size_t> order;
  std::vector<std::pair<size_t, size_t>> stack;  // a node, and how many of its needs have been seen
  const auto visit = [&](size_t node) {
    require(states[node] != State::Open, "the graph has a cycle: {} depends on its own output", nodes[node]);
    if (states[node] == State::Placed) return;
    states[node] = State::Open;
    stack.emplace_back(node, 0);
  };
  for (size_t root = 0; root < nodes.size(); ++root) {
    for (visit(root); !stack.empty();) {
      auto& [node, seen] = stack.back();
      if (seen < needs[node].size()) {
        visit(needs[node][seen++]);
      } else {
        states[node] = State::Placed;
        order.push_back(node);
        stack.pop_back();
      }
    }
  }
  return order;
}

// Gives the names that the graph takes from outside.
std::unordered_set<std::string> sort_and_find_captures(GraphOutline& graph) {
  std::vector<NodeOutline>& nodes = graph.nodes;
  std::unordered_map<std::string_view, size_t> producers(graph.initializers.size() + nodes.size());
  for (const ValueOutline& input : graph.inputs) {
    require(producers.emplace(input.name, kNoNode).second, "two inputs are named {}", quote(input.name));
  }
  for (const InitializerOutline& initializer : graph.initializers) producers.emplace(initializer.name, kNoNode);
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string& output : nodes[index].outputs) {
      if (output.empty() || producers.emplace(output, index).second) continue;
      fail(ErrorCode::InvalidModel, "{}: the name {} is defined twice", nodes[index], quote(output));
    }
  }

  std::unordered_set<std::string> captures;
  std::vector<std::vector<size_t>> needs(nodes.size() + 1);  // the last is for the graph's outputs
  const auto use = [&](size_t user, const std::string& name) {
    if (name.empty()) return;
    const auto found = producers.find(name);
    if (found == producers.end()) {
      captures.insert(name);
    } else if (found->second != kNoNode) {
      needs[user].push_back(found->second);
    }
  };
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string& input : nodes[index].inputs) use(index, input);
    for (const AttributeOutline& attribute : nodes[index].attributes) {
      if (!attribute.graph) continue;
      for (const std::string& name : sort_and_find_captures(*attribute.graph)) use(index, name);
    }
    std::ranges::sort(needs[index]);
  }
  for (const ValueOutline& output : graph.outputs) use(nodes.size(), output.name);

  const std::vector<size_t> order = run_order(nodes, needs);
  if (!std::ranges::is_sorted(order)) {
    std::vector<NodeOutline> sorted;
    sorted.reserve(nodes.size());
    for (const size_t index : order) sorted.push_back(std::move(nodes[index]));
    nodes = std::move(sorted);
  }
  return captures;
}

}  // namespace

void sort_nodes(GraphOutline& graph) {
  sort_and_find_captures(graph);
}

}  // namespace ferrule::onnx
