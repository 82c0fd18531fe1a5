#include "onnx/upgrade.h"

#include <numeric>

#include "ops/builder.h"

namespace ferrule::onnx {
namespace {

bool has_changed_meaning(const NodeHeader& header, size_t input_count) {
  const std::string& type = header.op_type;
  if (type == "Upsample") return true;
  if (type == "Cast" || type == "Tile") return header.opset < 6;
  if (type == "Split") return input_count > 1;
  return header.opset < 2 && (type == "Pad" || type == "LpPool" || type == "GlobalLpPool");
}

// The axis of the first input at which the second one's shape starts, where that is not NumPy's rule.
std::optional<int64_t> broadcast_axis(const NodeHeader& header, const std::vector<EdgePtr>& inputs) {
  if (inputs.size() != 2 || !inputs[0] || !inputs[1]) return std::nullopt;
  if (header.op_type == "PRelu") {
    const Fact& slope = inputs[1]->fact;
    const bool is_per_channel = slope.has_rank(1) && !slope.dims->front().is(1) && !inputs[0]->fact.has_rank(1);
    return is_per_channel ? std::optional<int64_t>(1) : std::nullopt;
  }
  const int64_t axis = header.attributes.flag("broadcast") ? header.attributes.integer("axis", -1) : -1;
  require(axis >= -1 && axis < static_cast<int64_t>(Shape::kMaxRank), "cannot broadcast at axis {}", axis);
  return axis >= 0 ? std::optional(axis) : std::nullopt;
}

}  // namespace

EdgePtr reverse_axes(Graph& graph, const EdgePtr& edge) {
  return Builder(graph.result(), kOldestOpset)("Transpose", {edge});
}

bool upgrade_node(Graph& graph, NodeHeader& header, std::vector<EdgePtr>& inputs) {
  if (has_changed_meaning(header, inputs.size())) {
    fail(ErrorCode::UnsupportedVersion, "its form in opset {} is too old; convert the model to opset {} or later",
         header.opset, kOldestOpset);
  }
  Attributes& attributes = header.attributes;
  if (header.op_type == "Reshape" && header.opset < 5) {
    inputs.push_back(integers_edge(attributes.integers("shape")));
    attributes.erase("shape");
  }
  if (header.op_type == "Concat" && header.opset < 4) attributes.set("axis", attributes.integer("axis", 1));
  if (header.op_type == "Selu" && header.opset < 6) {
    attributes.set("alpha", attributes.real("alpha", 1.6732F));
    attributes.set("gamma", attributes.real("gamma", 1.0507F));
  }
  const std::optional<int64_t> axis = broadcast_axis(header, inputs);
  if (attributes.has("broadcast")) attributes.erase("axis");
  for (const char* name : {"broadcast", "consumed_inputs", "is_test", "output_sequence"}) attributes.erase(name);
  header.opset = kOldestOpset;
  if (!axis) return false;

  // With the axes reversed, shapes that line up at the front line up at the back, whatever the ranks turn out to be.
  if (*axis > 0) {
    Ints leading(static_cast<size_t>(*axis));
    std::iota(leading.begin(), leading.end(), 0);
    inputs[1] = Builder(graph.result(), kOldestOpset)("Unsqueeze", {inputs[1]}, {{"axes", leading}});
  }
  for (EdgePtr& input : inputs) input = reverse_axes(graph, input);
  return true;
}

}  // namespace ferrule::onnx
