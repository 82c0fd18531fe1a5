// What changed up to opset 9, and the experimental operators that went with it. Where the engine restates a node when
// it loads a model, its rule is used here too.
#include <algorithm>
#include <unordered_map>

#include "onnx/upgrade.h"
#include "wrap/upgrade/old_node.h"

namespace ferrule::wrapping {
namespace {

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

void restate_as_reader(OldNode& node) {
  if (node.spec() == nullptr) return;
  if (node.op_type == "PRelu" && !node.fact(1).dims)
    unsupported("its meaning depends on the slope's rank, which is unknown");
  NodeHeader header = node.take_header();
  const InputChanges changes =
      upgrade_header(header, *node.spec(), node.inputs.size(), [&](size_t index) { return node.fact(index); });
  for (const auto& [name, value] : header.attributes.entries()) node.set(name, value);
  if (changes.added) node.inputs.push_back(node.add.integers(*changes.added));
  if (changes.broadcast_axis) align_at(node, *changes.broadcast_axis);
}

// Without `spatial`, each element of a sample has statistics of its own.
void restate_spatial(OldNode& node) {
  if (node.take("spatial").flag("spatial")) return;
  for (size_t output = 1; output < node.outputs.size(); ++output) {
    if (node.is_read(output)) unsupported("later opsets cannot train with spatial=0");
  }
  NodeList& add = node.add;
  const std::string deviation = add("Sqrt", {add("Add", {node.input(4), node.take_like_input("epsilon")})});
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

// Its axes were fixed, and it could leave out the division.
void restate_mean_variance(OldNode& node) {
  Ints axes = node.take("across_channels").flag("across_channels") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  if (const Fact x = node.fact(0); x.dims)
    std::erase_if(axes, [&](int64_t axis) { return axis >= std::ssize(*x.dims); });
  if (node.take("normalize_variance").flag("normalize_variance")) return node.set("axes", axes);
  node.op_type = "Sub";
  node.inputs = {node.input(0), node.add("ReduceMean", {node.input(0), node.add.integers(axes)})};
}

// Expands the node in a graph of its own, and takes over the nodes that come of it. The last one replaces it.
void restate_by_expansion(OldNode& node) {
  Graph graph;
  graph.use_operators(node.operators());
  std::unordered_map<EdgePtr, std::string> names{{nullptr, ""}};
  std::vector<EdgePtr> inputs;
  for (const std::string& name : node.inputs) {
    names[inputs.emplace_back(name.empty() ? nullptr : graph.add_input(name, {}))] = name;
  }
  Node& old = graph.insert(graph.result(), node.take_header(), inputs);
  graph.add_output(old.output());
  bind(old);
  old.spec->expand(old);
  graph.sweep();
  for (const Node& made : graph.nodes()) {
    Strings input_names;
    for (const EdgePtr& input : made.inputs()) {
      input_names.push_back(names.contains(input) ? names[input] : node.add.constant(*input->constant()));
    }
    if (made.output() != graph.outputs().front()) {
      names[made.output()] = node.add(made.op_type, input_names, made.attributes);
      continue;
    }
    node.op_type = made.op_type;
    node.inputs = input_names;
    for (const auto& [name, value] : made.attributes.entries()) node.set(name, value);
  }
}

constexpr Change kChanges[] = {
    {kOldestOpset, "*", restate_as_reader},
    {9, "BatchNormalization", restate_spatial},
    {9, "MeanVarianceNormalization", restate_mean_variance},
    {9, "Scan", restate_batched_scan},
    {9, "Upsample", [](OldNode& node) { node.set_input(1, node.take_as_value("scales")); }},
    {10, "Affine Crop DynamicSlice ImageScaler ParametricSoftplus Scale ScaledTanh", restate_by_expansion},
};

}  // namespace

std::span<const Change> early_changes() {
  return kChanges;
}

}  // namespace ferrule::wrapping
