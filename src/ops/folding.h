// Computing nodes at load. A small file can ask for any amount of that, so each load has a budget of work and of
// memory. Both are estimated from shapes before anything is computed, so the same model always folds the same way.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace ferrule {

// Whether the edge is a constant, or a Cast that widens one.
bool is_known_at_load(const EdgePtr& edge);

// The outputs of a node whose inputs are all known at load. Nothing where they are not, where the budget does not
// allow it, or where the node fails: the node then stays, and a run computes it or reports the failure.
std::optional<std::vector<Tensor>> fold_node(const Node& node);

// For a rewrite that makes a constant itself. `work` counts elements, and `bytes` is how much the graph's constants
// grow. It answers false, and takes nothing, where the budget does not allow that.
bool spend_on_folding(Graph& graph, double work, double bytes);

}  // namespace ferrule
