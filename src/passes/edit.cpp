#include "passes/edit.h"

#include <cstring>
#include <numeric>

#include "base/convert.h"

namespace ferrule::passes {

void rewrite_in_order(Graph& graph, FunctionRef<bool(Node&)> visit) {
  std::list<Node>& nodes = graph.nodes();
  auto settled = nodes.end();
  for (auto position = nodes.begin(); position != nodes.end();) {
    if (position->is_removed() || !visit(*position)) settled = position;
    position = settled == nodes.end() ? nodes.begin() : std::next(settled);
  }
}

bool try_replacing(Node& node, FunctionRef<EdgePtr()> make) {
  EdgePtr result;
  try {
    result = make();
  } catch (const Error&) {
    return false;
  }
  if (result) replace_edge(node.output(), result);
  return result != nullptr;
}

bool is_one_of(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::any_of(types, [&](std::string_view type) { return node.is(type); });
}

bool is_control_flow(const Node& node) {
  return is_one_of(node, {"If", "Loop"});
}

bool is_view(const Node& node) {
  return is_one_of(node, {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"});
}

Node* producer_of(const EdgePtr& edge, std::string_view type) {
  Node* producer = edge ? edge->producer() : nullptr;
  return producer != nullptr && producer->is(type) ? producer : nullptr;
}

std::optional<size_t> rank_of(const EdgePtr& edge) {
  if (!edge || !edge->fact.dims) return std::nullopt;
  return edge->fact.dims->size();
}

std::optional<Ints> integers_of(const EdgePtr& edge) {
  if (!edge || edge->constant() == nullptr || !types::kIndices.contains(edge->fact.dtype)) return std::nullopt;
  return to_integers(*edge->constant());
}

std::optional<double> number_of(const EdgePtr& edge) {
  if (!edge || edge->constant() == nullptr || edge->constant()->size() != 1) return std::nullopt;
  if (!(types::kNumbers | DType::Bool).contains(edge->fact.dtype)) return std::nullopt;
  return to_doubles(*edge->constant()).front();
}

std::optional<Ints> list_argument(const Node& node, std::string_view attribute, size_t input) {
  return node.input(input) ? integers_of(node.input(input)) : node.attributes.integers(attribute);
}

bool is_all(const EdgePtr& edge, double value) {
  const Tensor* tensor = edge ? edge->constant() : nullptr;
  if (tensor == nullptr || !types::kNumbers.contains(tensor->dtype())) return false;
  const Tensor expected = converted(Tensor::scalar(value), tensor->dtype());
  const TensorView found = *tensor;
  for (size_t offset = 0; offset < found.byte_size(); offset += expected.byte_size()) {
    if (std::memcmp(found.bytes() + offset, expected.raw_data(), expected.byte_size()) != 0) return false;
  }
  return true;
}

bool have_same_dims(const EdgePtr& a, const EdgePtr& b) {
  return a->fact.dims && b->fact.dims && surely_equal(*a->fact.dims, *b->fact.dims);
}

std::optional<Ints> sure_target(const Dims& from, const Dims& to, std::optional<size_t> free_axis) {
  Ints target;
  std::vector<size_t> copied;
  std::vector<size_t> rest;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const bool is_literal = to[axis].is_number() && !to[axis].is(0);
    const bool is_copied = !is_literal && axis < from.size() && surely_equal(to[axis], from[axis]);
    target.push_back(is_literal ? to[axis].number() : is_copied ? 0 : -1);
    if (!is_literal) (is_copied ? copied : rest).push_back(axis);
  }
  const bool is_sure = rest.empty() || (rest.size() == 1 && (copied.empty() || rest.front() == free_axis));
  return is_sure ? std::optional(target) : std::nullopt;
}

std::optional<Ints> permutation_of(const Node& transpose) {
  const std::optional<size_t> rank = rank_of(transpose.input(0));
  if (!rank) return std::nullopt;
  Ints perm = transpose.attributes.integers("perm");
  if (!perm.empty()) return perm.size() == *rank ? std::optional(perm) : std::nullopt;
  for (size_t axis = *rank; axis-- > 0;) perm.push_back(static_cast<int64_t>(axis));
  return perm;
}

Ints identity_permutation(size_t rank) {
  Ints perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  return perm;
}

Ints compose(const Ints& first, const Ints& second) {
  Ints both;
  for (const int64_t axis : second) both.push_back(first.at(static_cast<size_t>(axis)));
  return both;
}

}  // namespace ferrule::passes
