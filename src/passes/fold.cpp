#include "ops/folding.h"
#include "passes/infer.h"
#include "passes/simplify.h"

namespace ferrule::passes {
namespace {

// Fewer 16-bit weights than this are simply widened.
constexpr int64_t kFewestNarrowWeights = 1024;

// A backend packs a product's weights from either order, so folding would only cost time and a second copy.
bool transposes_weights(const Node& node) {
  if (!node.is("Transpose") || node.output()->fact.dtype != DType::Float32 || permutation_of(node) != Ints{1, 0}) {
    return false;
  }
  return std::ranges::all_of(node.output()->uses(), [](const Use& use) {
    return use.node->is("MatMul") && use.input == 1 && !use.node->input(0)->is_constant();
  });
}

// A backend keeps 16-bit weights narrow, and widens them as it multiplies.
bool widens_weights(const Node& node) {
  const EdgePtr narrow = node.is("Cast") ? widened_constant(node.output()) : nullptr;
  if (!narrow || narrow->weight().size() < kFewestNarrowWeights) return false;
  return std::ranges::any_of(node.output()->uses(), [](const Use& use) {
    return (use.input == 1 && is_one_of(*use.node, {"Conv", "ConvTranspose", "Gemm", "MatMul"})) ||
           transposes_weights(*use.node);
  });
}

bool fold_elements(Node& node) {
  bool has_folded = false;
  for (const EdgePtr& output : node.outputs()) {
    const std::optional<Tensor> contents = output->uses().empty() ? std::nullopt : known_contents(output->fact);
    if (contents) replace_edge(output, Edge::constant(*contents, output->name));
    has_folded |= contents.has_value();
  }
  return has_folded;
}

// It reads nothing, and costs no memory.
bool fold_view(Node& node) {
  const EdgePtr& input = node.input(0);
  const auto is_constant = [](const EdgePtr& edge) { return !edge || edge->is_constant(); };
  const std::optional<Shape> shape = node.output()->fact.shape();
  if (!shape || !std::ranges::all_of(node.inputs(), is_constant) || shape->element_count() != input->weight().size()) {
    return false;
  }
  const EdgePtr view =
      node.is("Identity") ? input : Edge::constant(input->weight().reshaped(*shape), node.output()->name);
  view->widened_from = input->widened_from;
  replace_edge(node.output(), view);
  return true;
}

}  // namespace

bool fold_constants(Node& node) {
  if (fold_elements(node) || (is_view(node) && fold_view(node))) return true;
  // The backend keeps quantised weights small too, and multiplies them as they are.
  if (node.op_type == "DequantizeLinear" || transposes_weights(node) || widens_weights(node)) return false;
  const EdgePtr narrow = node.is("Cast") ? widened_constant(node.output()) : nullptr;
  const std::optional<std::vector<Tensor>> results = fold_node(node);
  if (!results) return false;
  // The last replacement removes the node, which frees the constants that only it used.
  for (size_t index = 0; index < results->size(); ++index) {
    const EdgePtr constant = Edge::constant((*results)[index], node.output(index)->name);
    if (narrow) constant->widened_from = narrow->fact.dtype;
    replace_edge(node.output(index), constant);
  }
  return true;
}

}  // namespace ferrule::passes
