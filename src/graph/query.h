// Questions that passes and backends ask of a graph.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace ferrule {

// Whether the node is one of these standard operators.
bool is_one_of(const Node& node, std::initializer_list<std::string_view> types);
// The standard node of that type which gives `edge`, or null.
Node* producer_of(const EdgePtr& edge, std::string_view type);
std::optional<size_t> rank_of(const EdgePtr& edge);
// The contents of an integer constant.
std::optional<Ints> integers_of(const EdgePtr& edge);
// The value of a constant that holds one number.
std::optional<double> number_of(const EdgePtr& edge);
// The float16 or bfloat16 constant that `edge` is a Cast to float32 of, or null. Narrow weights have this form.
EdgePtr widened_constant(const EdgePtr& edge);
// A list that older opsets give as an attribute, and newer ones as an input. One that is absent is empty.
std::optional<Ints> list_argument(const Node& node, std::string_view attribute, size_t input);
// A Transpose's permutation, where its input's rank is known to fit.
std::optional<Ints> permutation_of(const Node& transpose);
// The one permutation that does `first` and then `second`.
Ints compose(const Ints& first, const Ints& second);
Ints inverse(const Ints& perm);
Ints identity_permutation(size_t rank);
// Fails unless it is one. The error calls it `name`.
void check_permutation(const Ints& perm, std::string_view name);

// As Transpose orders axes. An empty `perm` changes nothing.
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Ints& perm) {
  if (perm.empty()) return items;
  require(perm.size() == items.size(), "the permutation {} does not fit rank {}", perm, items.size());
  std::vector<T> result;
  for (const int64_t axis : perm) result.push_back(items[static_cast<size_t>(axis)]);
  return result;
}

}  // namespace ferrule
