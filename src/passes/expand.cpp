#include "passes/edit.h"
#include "passes/infer.h"
#include "passes/passes.h"

namespace ferrule::passes {
namespace {

bool is_expandable(const Node& node) {
  return node.spec != nullptr && node.spec->expand != nullptr;
}

bool has_expandable(Graph& graph) {
  bool found = false;
  for_each_node(graph, [&](const Node& node) { found |= is_expandable(node); });
  return found;
}

void expand_node(Node& node) {
  const std::string description = to_string(node);
  try {
    node.spec->expand(node);
    remove_if_unused(node);
    // An operator that has a kernel may decline.
    require(node.is_removed() || node.op, "an output was left without a value");
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", description, error.what());
  }
}

void expand_graph(Graph& graph, OnFailure on_failure) {
  rewrite_in_order(graph, [&](Node& node) {
    if (is_expandable(node)) {
      expand_node(node);
      if (node.is_removed()) return true;
    }
    // A Loop's facts are settled first, since an expansion must not build on an assumption that is then dropped.
    infer_node(node, on_failure);
    bool has_changed = false;
    for (const Subgraph& entry : node.subgraphs()) {
      if (!has_expandable(*entry.graph)) continue;
      expand_graph(*entry.graph, OnFailure::Forget);
      has_changed = true;
    }
    if (has_changed) infer_node(node, on_failure);
    return false;
  });
}

}  // namespace

void expand(Graph& graph) {
  if (!has_expandable(graph)) return;
  expand_graph(graph, OnFailure::Throw);
  graph.sweep();
}

}  // namespace ferrule::passes
