#include "ops/evaluate.h"
#include "passes/edit.h"
#include "passes/passes.h"
#include "placement/placement.h"

namespace ferrule::placement {
namespace {

Ints channels_to_last(size_t rank) {
  Ints perm = identity_permutation(rank);
  std::rotate(perm.begin() + 1, perm.begin() + 2, perm.end());
  return perm;
}

// Has the node's first output come in the order `perm`, with a Transpose back for its readers.
void transpose_output(Node& node, const Ints& perm, int64_t opset) {
  const EdgePtr output = node.output();
  const std::vector<Use> uses = output->uses();
  if (output->fact.dims) output->fact = {.dtype = output->fact.dtype, .dims = permuted(*output->fact.dims, perm)};
  Node& back = Builder(node, opset).node("Transpose", {output}, {{"perm", inverse(perm)}});
  node.graph().move(node, back);
  for (const Use& use : uses) use.node->set_input(use.input, back.output());
}

bool is_elementwise(const Node& node) {
  return is_one_of(node, {"Abs",         "Add",       "Cast",      "Clip", "Div", "Elu", "Erf",  "Exp",   "Gelu",
                          "HardSigmoid", "HardSwish", "LeakyRelu", "Max",  "Min", "Mul", "Neg",  "Pow",   "PRelu",
                          "Relu",        "Sigmoid",   "Softplus",  "Sqrt", "Sub", "Sum", "Tanh", "Concat"});
}

// Turns f(Transpose(a), Transpose(b), constant) into Transpose(f(a, b, the constant in their order)).
void sink_transposes(Node& node, int64_t opset) {
  const std::optional<size_t> rank = is_free(node) && is_elementwise(node) ? rank_of(node.output()) : std::nullopt;
  if (rank.value_or(0) < 3) return;
  const Ints perm = channels_to_last(*rank);
  const auto is_transposed = [&](const EdgePtr& input) {
    const Node* transpose = input ? producer_of(input, "Transpose") : nullptr;
    return transpose != nullptr && permutation_of(*transpose) == inverse(perm);
  };
  const auto can_follow = [&](const EdgePtr& input) { return !input || input->is_constant() || is_transposed(input); };
  if (std::ranges::none_of(node.inputs(), is_transposed) || !std::ranges::all_of(node.inputs(), can_follow)) return;
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const EdgePtr input = node.input(index);
    if (is_transposed(input)) {
      node.set_input(index, input->producer()->input(0));
    } else if (input && input->weight().size() != 1) {
      Ints sizes = input->weight().shape().to_vector();
      sizes.insert(sizes.begin(), *rank - sizes.size(), 1);
      const EdgePtr full = Edge::constant(input->weight().reshaped(sizes));
      const Node& transpose = Builder(node, opset).node("Transpose", {full}, {{"perm", perm}});
      node.set_input(
          index, Edge::constant(evaluate(transpose, std::array{Value(*full->constant())})[0].tensor(), input->name));
    }
  }
  if (node.is("Concat")) {
    node.attributes.set("axis", inverse(perm)[checked_axis(node.attributes.get<int64_t>("axis"), *rank)]);
    bind(node);
  }
  transpose_output(node, perm, opset);
}

}  // namespace

void make_channels_last(Model& model, const std::vector<Node*>& nodes, std::string_view domain,
                        FunctionRef<void(Node&)> rebind) {
  const int64_t opset = standard_opset(model);
  for (Node* node : nodes) {
    const Ints perm = channels_to_last(rank_of(node->input(0)).value());
    node->set_input(0, Builder(*node, opset)("Transpose", {node->input(0)}, {{"perm", perm}}));
    transpose_output(*node, perm, opset);
    node->domain = domain;
    rebind(*node);
  }
  for_each_node(*model.graph, [&](Node& node) { sink_transposes(node, opset); });
  passes::simplify(*model.graph, opset);
}

}  // namespace ferrule::placement
