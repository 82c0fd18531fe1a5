// What changed up to opset 9, and the experimental operators that went with it.
#include <algorithm>

#include "wrap/upgrade/old_node.h"

namespace ferrule::wrapping {
namespace {

void refuse_first_form(OldNode& /*node*/) {
  unsupported("the specification of that time leaves its results open");
}

// The second input's shape started at `axis` of the first one's. Now shapes line up at the back.
void align_at(OldNode& node, int64_t axis) {
  const Fact first = node.fact(0);
  const Fact second = node.fact(1);
  if (!first.dims || !second.dims) unsupported("it broadcasts from axis {}, and its inputs' ranks are unknown", axis);
  Ints added;
  for (int64_t last = std::ssize(*first.dims) - 1; last >= checked_add(axis, std::ssize(*second.dims)); --last) {
    added.push_back(last - axis);
  }
  if (!added.empty()) node.inputs[1] = node.add("Unsqueeze", {node.inputs[1], node.add.integers(added)});
}

void restate_broadcast(OldNode& node) {
  const bool broadcasts = node.take("broadcast").flag("broadcast");
  const int64_t axis = node.take("axis").integer("axis", -1);
  if (broadcasts && axis >= 0) align_at(node, axis);
}

// A list of slopes had one for each channel.
void restate_prelu(OldNode& node) {
  const Fact slope = node.fact(1);
  if (!slope.dims || (slope.has_rank(1) && !slope.dims->front().is(1))) align_at(node, 1);
}

void restate_selu(OldNode& node) {
  if (!node.has("alpha")) node.set("alpha", 1.6732F);
  if (!node.has("gamma")) node.set("gamma", 1.0507F);
}

// Without `spatial`, each element of a sample has statistics of its own.
void restate_spatial(OldNode& node) {
  if (node.take("spatial").flag("spatial", true)) return;
  for (size_t output = 1; output < node.outputs.size(); ++output) {
    if (node.is_read(output)) unsupported("later opsets cannot train with spatial=0");
  }
  NodeList& add = node.add;
  const std::string deviation = add("Sqrt", {add("Add", {node.input(4), node.take_like_input("epsilon", 1e-5F)})});
  const std::string normalized = add("Div", {add("Sub", {node.input(0), node.input(3)}), deviation});
  node.erase("momentum");
  node.op_type = "Add";
  node.inputs = {add("Mul", {normalized, node.input(1)}), node.input(2)};
  node.outputs.resize(1);
}

// An outer Scan now runs over the batch, which was the first axis of every input and output.
void restate_batched_scan(OldNode& node) {
  if (!node.input(0).empty()) unsupported("later opsets have no sequence_lens");
  require(node.inputs.size() > 1, "it has no input");
  node.inputs.erase(node.inputs.begin());
  const Ints directions = node.take("directions").integers("directions");
  if (!directions.empty()) node.set("scan_input_directions", directions);

  Proto body;
  body.set(graph_field::kName, std::string("batch"));
  Proto inner;
  inner.set(node_field::kOpType, node.op_type);
  for (Proto& attribute : node.proto().take(node_field::kAttribute)) {
    inner.add(node_field::kAttribute, std::move(attribute));
  }
  const auto connect = [&](size_t count, Proto::Number of_node, Proto::Number of_graph) {
    for (size_t index = 0; index < count; ++index) {
      const std::string name = node.add.fresh_name("sample");
      inner.add(of_node, name);
      body.add(of_graph, Proto()).set(value_info_field::kName, name);
    }
  };
  connect(node.inputs.size(), node_field::kInput, graph_field::kInput);
  connect(node.outputs.size(), node_field::kOutput, graph_field::kOutput);
  body.add(graph_field::kNode, std::move(inner));

  Proto& attribute = node.proto().add(node_field::kAttribute, Proto());
  attribute.set(attribute_field::kName, std::string("body"));
  attribute.set(attribute_field::kType,
                std::ranges::find(attribute_field::kOfType, attribute_field::kGraph) - attribute_field::kOfType);
  attribute.add(attribute_field::kGraph, std::move(body));
  node.set("num_scan_inputs", std::ssize(node.inputs));
}

void become(OldNode& node, const std::string& op_type, const Strings& inputs) {
  node.op_type = op_type;
  node.inputs = inputs;
}

std::string times(OldNode& node, std::string_view attribute) {
  return node.add("Mul", {node.input(0), node.take_like_input(attribute, 1)});
}

void restate_image_scaler(OldNode& node) {
  Floats bias = node.take("bias").reals("bias");
  if (bias.empty()) bias = {0};
  const std::string shift = node.like_input(node.add.constant(Tensor::from({std::ssize(bias), 1, 1}, bias)));
  become(node, "Add", {times(node, "scale"), shift});
}

void restate_scaled(OldNode& node, const std::string& activation) {
  become(node, "Mul", {node.add(activation, {times(node, "beta")}), node.take_like_input("alpha", 1)});
}

// `border` is left, top, right and bottom. `scale` is the height and width that stay.
void restate_crop(OldNode& node) {
  const Ints border = node.take("border").integers("border");
  const Ints size = node.take("scale").integers("scale");
  require(border.size() == 4 && std::ranges::min(border) >= 0 && (size.empty() || size.size() == 2),
          "expected a border of 4 sizes and a scale of 2, found {} and {}", border, size);
  const auto end = [&](size_t axis) {
    const int64_t margin = border[3 - axis];
    return !size.empty() ? checked_add(border[1 - axis], size[axis]) : margin > 0 ? -margin : INT64_MAX;
  };
  NodeList& add = node.add;
  become(node, "Slice",
         {node.input(0), add.integers({border[1], border[0]}), add.integers({end(0), end(1)}), add.integers({2, 3})});
}

constexpr Change kChanges[] = {
    {2, "GlobalLpPool LpPool Pad", refuse_first_form},
    {2, "Split", [](OldNode& node) { node.inputs.size() > 1 ? refuse_first_form(node) : void(); }},
    {4, "Concat", [](OldNode& node) { node.has("axis") ? void() : node.set("axis", int64_t{1}); }},
    {5, "Reshape", [](OldNode& node) { node.set_input(1, node.add.integers(node.take("shape").integers("shape"))); }},
    {6, "*", [](OldNode& node) { node.erase("consumed_inputs"); }},
    {6, "Cast Tile", refuse_first_form},
    {6, "Selu", restate_selu},
    {7, "Add And Div Equal Greater Less Mul Or Pow Sub Xor", restate_broadcast},
    {7, "BatchNormalization Dropout", [](OldNode& node) { node.erase("is_test"); }},
    {7, "GRU LSTM RNN", [](OldNode& node) { node.erase("output_sequence"); }},
    {7, "Gemm", [](OldNode& node) { node.erase("broadcast"); }},
    {7, "PRelu", restate_prelu},
    {7, "Upsample", refuse_first_form},
    {9, "BatchNormalization", restate_spatial},
    {9, "Scan", restate_batched_scan},
    {9, "Upsample", [](OldNode& node) { node.set_input(1, node.take_as_value("scales")); }},

    {10, "Affine", [](OldNode& node) { become(node, "Add", {times(node, "alpha"), node.take_like_input("beta", 0)}); }},
    {10, "Crop", restate_crop},
    {10, "DynamicSlice", [](OldNode& node) { node.op_type = "Slice"; }},
    {10, "ImageScaler", restate_image_scaler},
    {10, "ParametricSoftplus", [](OldNode& node) { restate_scaled(node, "Softplus"); }},
    {10, "Scale", [](OldNode& node) { become(node, "Mul", {node.input(0), node.take_like_input("scale", 1)}); }},
    {10, "ScaledTanh", [](OldNode& node) { restate_scaled(node, "Tanh"); }},
};

}  // namespace

std::span<const Change> early_changes() {
  return kChanges;
}

}  // namespace ferrule::wrapping
