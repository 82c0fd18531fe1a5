// Standard operators of opsets before kOldestOpset. The reader and `wrap` both follow these rules.
#pragma once

#include <optional>

#include "ops/table.h"

namespace ferrule::onnx {

// What a node's inputs need, once its header is of kOldestOpset.
struct InputChanges {
  // One more input, which was an attribute.
  std::optional<Ints> added{};
  // The second input's shape starts at this axis of the first one's. Now shapes line up at the back.
  std::optional<int64_t> broadcast_axis{};
};

// Restates the header in kOldestOpset, or refuses it. `spec` is the operator's in that opset.
InputChanges upgrade_header(NodeHeader& header, const OperatorSpec& spec, size_t input_count,
                            FunctionRef<Fact(size_t)> input_fact);

// The same for a node that is not yet in `graph`, with its inputs. Where it gives true, it has appended nodes that
// reverse the axes of the inputs, and the output's axes must be reversed back.
bool upgrade_node(Graph& graph, NodeHeader& header, const OperatorSpec& spec, std::vector<EdgePtr>& inputs);

EdgePtr reverse_axes(Graph& graph, const EdgePtr& edge);

}  // namespace ferrule::onnx
