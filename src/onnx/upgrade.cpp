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

std::optional<int64_t> broadcast_axis(const NodeHeader& header, FunctionRef<Fact(size_t)> input_fact) {
  // A list of slopes had one for each channel.
  if (header.op_type == "PRelu") {
    const Fact slope = input_fact(1);
    const bool is_per_channel = slope.has_rank(1) && !slope.dims->front().is(1) && !input_fact(0).has_rank(1);
    return is_per_channel ? std::optional<int64_t>(1) : std::nullopt;
  }
  const int64_t axis = header.attributes.flag("broadcast") ? header.attributes.integer("axis", -1) : -1;
  require(axis >= -1 && axis < static_cast<int64_t>(Shape::kMaxRank), "cannot broadcast at axis {}", axis);
  return axis >= 0 ? std::optional(axis) : std::nullopt;
}

// Drops the attributes that ended before kOldestOpset, and writes out the defaults that have changed, such as Selu's.
void upgrade_attributes(NodeHeader& header, const AttributeSpecs& specs) {
  header.attributes.erase("consumed_inputs");
  for (const AttributeSpec& old : specs) {
    if (old.last_opset >= kOldestOpset) continue;
    if (!specs.find(old.name, kOldestOpset)->is_in(kOldestOpset)) {
      header.attributes.erase(old.name);
    } else if (old.is_in(header.opset) && old.default_value && !header.attributes.has(old.name)) {
      header.attributes.set(old.name, *old.default_value);
    }
  }
}

}  // namespace

EdgePtr reverse_axes(Graph& graph, const EdgePtr& edge) {
  return Builder(graph.result(), kOldestOpset)("Transpose", {edge});
}

InputChanges upgrade_header(NodeHeader& header, const OperatorSpec& spec, size_t input_count,
                            FunctionRef<Fact(size_t)> input_fact) {
  if (has_changed_meaning(header, input_count)) {
    fail(ErrorCode::UnsupportedVersion, "its form in opset {} is too old; convert the model to opset {} or later",
         header.opset, kOldestOpset);
  }
  InputChanges changes;
  if (header.op_type == "Reshape" && header.opset < 5) changes.added = header.attributes.integers("shape");
  if (input_count == 2) changes.broadcast_axis = broadcast_axis(header, input_fact);
  upgrade_attributes(header, spec.attributes);
  header.opset = kOldestOpset;
  return changes;
}

bool upgrade_node(Graph& graph, NodeHeader& header, const OperatorSpec& spec, std::vector<EdgePtr>& inputs) {
  const auto [added, axis] = upgrade_header(header, spec, inputs.size(),
                                            [&](size_t index) { return inputs[index] ? inputs[index]->fact : Fact(); });
  if (added) inputs.push_back(integers_edge(*added));
  if (!axis || !inputs[0]) return false;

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
