// Standard operators of opsets before kOldestOpset.
#pragma once

#include "graph/graph.h"

namespace ferrule::onnx {

// Restates a node that is not yet in `graph` in kOldestOpset, or refuses it. Where it gives true, it has appended
// nodes that reverse the axes of the inputs, and the output's axes must be reversed back.
bool upgrade_node(Graph& graph, NodeHeader& header, std::vector<EdgePtr>& inputs);

EdgePtr reverse_axes(Graph& graph, const EdgePtr& edge);

}  // namespace ferrule::onnx
