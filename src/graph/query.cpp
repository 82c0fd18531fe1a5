#include "graph/query.h"

#include <numeric>

#include "base/convert.h"

namespace ferrule {

bool is_one_of(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::any_of(types, [&](std::string_view type) { return node.is(type); });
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
  if (!edge || !edge->is_constant() || !types::kIndices.contains(edge->fact.dtype)) return std::nullopt;
  return to_integers(*edge->constant());
}

std::optional<double> number_of(const EdgePtr& edge) {
  if (!edge || !edge->is_constant() || edge->weight().size() != 1) return std::nullopt;
  if (!(types::kNumbers | DType::Bool).contains(edge->fact.dtype)) return std::nullopt;
  return to_doubles(*edge->constant()).front();
}

EdgePtr widened_constant(const EdgePtr& edge) {
  const Node* cast = producer_of(edge, "Cast");
  if (cast == nullptr || edge->fact.dtype != DType::Float32) return nullptr;
  const EdgePtr& narrow = cast->input(0);
  return narrow->is_constant() && types::kHalves.contains(narrow->fact.dtype) ? narrow : nullptr;
}

std::optional<Ints> list_argument(const Node& node, std::string_view attribute, size_t input) {
  return node.input(input) ? integers_of(node.input(input)) : node.attributes.integers(attribute);
}

std::optional<Ints> permutation_of(const Node& transpose) {
  const std::optional<size_t> rank = rank_of(transpose.input(0));
  if (!rank) return std::nullopt;
  Ints perm = transpose.attributes.integers("perm");
  if (!perm.empty()) return perm.size() == *rank ? std::optional(perm) : std::nullopt;
  for (size_t axis = *rank; axis-- > 0;) perm.push_back(static_cast<int64_t>(axis));
  return perm;
}

Ints compose(const Ints& first, const Ints& second) {
  Ints both;
  for (const int64_t axis : second) both.push_back(first.at(static_cast<size_t>(axis)));
  return both;
}

Ints inverse(const Ints& perm) {
  Ints result(perm.size());
  for (size_t axis = 0; axis < perm.size(); ++axis)
    result[static_cast<size_t>(perm[axis])] = static_cast<int64_t>(axis);
  return result;
}

Ints identity_permutation(size_t rank) {
  Ints perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  return perm;
}

void check_permutation(const Ints& perm, std::string_view name) {
  require(perm.size() <= Shape::kMaxRank && std::ranges::is_permutation(perm, identity_permutation(perm.size())),
          "{} must be a permutation of the axes, found {}", name, perm);
}

}  // namespace ferrule
