#include <unordered_set>

#include "ferrule/diagnose.h"
#include "onnx/reader.h"
#include "passes/edit.h"
#include "placement/placement.h"
#include "session/loading.h"

namespace ferrule {
namespace {

// The product of the sizes of the axes from `first` on.
std::optional<double> elements_of(const EdgePtr& edge, size_t first = 0) {
  const std::optional<Shape> shape = edge ? edge->fact.shape() : std::nullopt;
  if (!shape || first > shape->rank()) return std::nullopt;
  return static_cast<double>(TensorInfo{.shape = *shape}.extent(first, shape->rank()));
}

std::optional<double> times(std::optional<double> a, std::optional<double> b) {
  return a && b ? std::optional(*a * *b) : std::nullopt;
}

std::optional<double> last_size(const EdgePtr& edge) {
  return elements_of(edge, std::max<size_t>(rank_of(edge).value_or(1), 1) - 1);
}

// Zero for a node that is no product.
std::optional<double> multiply_adds(const Node& node) {
  const auto is_any_of = [&](std::initializer_list<std::string_view> types) {
    return std::ranges::count(types, node.op_type) > 0;
  };
  const std::optional<double> results = elements_of(node.output());
  if (is_any_of({"Conv", "ConvInteger", "FusedConv"})) return times(results, elements_of(node.input(1), 1));
  if (is_any_of({"QLinearConv"})) return times(results, elements_of(node.input(3), 1));
  if (is_any_of({"ConvTranspose"})) return times(elements_of(node.input(0)), elements_of(node.input(1), 1));
  if (is_any_of({"Gemm", "FusedGemm", "QGemm"})) return times(elements_of(node.input(0)), last_size(node.output()));
  if (is_any_of({"MatMul", "MatMulInteger", "QLinearMatMul", "MatMulNBits", "MatMulBnb4", "DynamicQuantizeMatMul",
                 "MatMulIntegerToFloat"}))
    return times(results, last_size(node.input(0)));
  if (is_any_of({"RNN", "GRU", "LSTM"})) {
    const std::optional<double> rows =
        times(elements_of(node.input(0)), 1 / std::max(last_size(node.input(0)).value_or(1), 1.0));
    const std::optional<double> weights = elements_of(node.input(1));
    const std::optional<double> recurrence = elements_of(node.input(2));
    return weights && recurrence ? times(rows, *weights + *recurrence) : std::nullopt;
  }
  // Their work is mostly products, which their shapes alone do not tell here.
  if (node.op_type.ends_with("Attention") || is_any_of({"Einsum", "FusedMatMul", "MoE", "QMoE"})) return std::nullopt;
  return 0;
}

std::optional<double> operations_of(const Node& node) {
  if (node.outputs().empty() || !node.subgraphs().empty() || passes::is_view(node) || node.spec->has(kShapeOnly))
    return 0;
  const std::optional<double> products = multiply_adds(node);
  if (products != 0.0) return times(products, 2);
  const bool reduces = node.op_type.starts_with("Reduce") || node.op_type.starts_with("Global");
  return elements_of(reduces ? node.input(0) : node.output());
}

List<ValueInfo> described(const std::vector<EdgePtr>& edges) {
  std::vector<ValueInfo> values;
  for (const EdgePtr& edge : edges) {
    if (edge) values.push_back({edge->name, edge->fact.type()});
  }
  return values;
}

}  // namespace

List<NodeInfo> list_nodes(const std::filesystem::path& model,
                          const std::map<std::string, std::int64_t>& dimension_sizes) {
  const SessionOptions options{.dimension_sizes = dimension_sizes};
  Model read = onnx::read_model(model, read_options(options));
  std::unordered_set<const Edge*> with_defaults;
  for (const EdgePtr& input : read.graph->inputs()) {
    if (read.defaults.contains(input->name)) with_defaults.insert(input.get());
  }
  placement::show_as_written(read, false);

  std::unordered_set<const Edge*> counted;
  std::vector<NodeInfo> nodes;
  for_each_node(*read.graph, [&](const Node& node) {
    NodeInfo info{node.name, node.shown_type(),  described(node.inputs()), described(node.outputs()),
                  0,         operations_of(node)};
    for (const EdgePtr& input : node.inputs()) {
      const bool is_stored = input && (input->is_constant() || with_defaults.contains(input.get()));
      if (is_stored && counted.insert(input.get()).second)
        info.parameters += static_cast<std::int64_t>(elements_of(input).value_or(0));
    }
    nodes.push_back(std::move(info));
  });
  return nodes;
}

}  // namespace ferrule
