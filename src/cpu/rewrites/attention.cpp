// Brings a ScaledAttention into the forms that its kernel reads best.
#include <array>

#include "cpu/rewrites/building.h"
#include "ops/internal/scaled_attention.h"

namespace ferrule::cpu {
namespace {

using scaled_attention::Role;

enum : passes::Capture { kOuter, kInner };

bool moves_last_axis(const Node& node, std::string_view attribute) {
  const Ints perm = node.attributes.integers(attribute);
  return !perm.empty() && perm.back() + 1 != std::ssize(perm);
}

// The kernel reads rows of queries and writes rows of the result, so those must be dense.
bool has_strided_rows(const Node& node) {
  return is_internal(node, "ScaledAttention") && is_float(node.output()) &&
         (moves_last_axis(node, "q_perm") || moves_last_axis(node, "out_perm"));
}

EdgePtr transpose_outside(const Match& match, const Builder& add) {
  const Node& node = *match.root;
  Attributes attributes = node.attributes;
  const auto transposed = [&](const EdgePtr& edge, std::string_view name) {
    return moves_last_axis(node, name) ? add("Transpose", {edge}, {{"perm", node.attributes.integers(name)}}) : edge;
  };
  for (const std::string_view name : {"q_perm", "out_perm"}) {
    if (moves_last_axis(node, name)) attributes.erase(name);
  }
  std::vector<EdgePtr> inputs = node.inputs();
  inputs[Role::kQuery] = transposed(inputs[Role::kQuery], "q_perm");
  return transposed(add.like(node, inputs, attributes), "out_perm");
}

bool is_positive(const Dim& size) {
  return size.is_number() && size.number() > 0;
}

// A mask of Reshape(Add([..., h, 1], [..., 1, w])) into [..., h * w], as the position bias of an image's patches is,
// goes to the kernel in its two parts. Their sum would be as large as all the scores.
bool is_sum_of_row_and_column(Match& match) {
  const Node& node = *match.root;
  if (!is_float(node.output()) || !rank_of(node.output()) || node.input(Role::kInnerMask) ||
      rank_of(match[kOuter]) < 2U || rank_of(match[kOuter]) != rank_of(match[kInner])) {
    return false;
  }
  const Dims& outer = *match[kOuter]->fact.dims;
  const Dims& inner = *match[kInner]->fact.dims;
  if (!outer.back().is(1) || !inner.end()[-2].is(1) ||
      !surely_equal(Dims(outer.begin(), outer.end() - 2), Dims(inner.begin(), inner.end() - 2))) {
    return false;
  }
  const Dim& height = outer.end()[-2];
  const Dim& width = inner.back();
  const Dims keys = permuted(node.input(Role::kKey)->fact.dims.value(), node.attributes.integers("k_perm"));
  const Dims& mask = node.input(Role::kMask)->fact.dims.value();
  return !mask.empty() && std::ranges::all_of(std::array{height, width, keys.end()[-2]}, is_positive) &&
         surely_equal(mask.back(), height * width) && surely_equal(keys.back(), mask.back()) &&
         std::ssize(mask) - std::ranges::count_if(mask, is_positive) <= 1;
}

EdgePtr split_mask(const Match& match, const Builder& add) {
  const Node& node = *match.root;
  Ints target;
  for (const Dim& size : *node.input(Role::kMask)->fact.dims) target.push_back(is_positive(size) ? size.number() : -1);
  const auto flattened = [&](const EdgePtr& part, const Dim& length) {
    target.back() = length.number();
    return add("Reshape", {part, integers_edge(target)});
  };
  std::vector<EdgePtr> inputs = node.inputs();
  inputs.resize(std::max<size_t>(inputs.size(), Role::kInnerMask + 1));
  inputs[Role::kMask] = flattened(match[kOuter], match[kOuter]->fact.dims->end()[-2]);
  inputs[Role::kInnerMask] = flattened(match[kInner], match[kInner]->fact.dims->back());
  return add.like(node, inputs, node.attributes);
}

}  // namespace

Rewrites attention_layout_rewrites() {
  const Pattern mask = op("Reshape", {op("Add", {any(kOuter), any(kInner)}).shared()}).shared();
  return {{op_where(has_strided_rows, {}), passes::always, transpose_outside, "dense attention rows"},
          {op("ScaledAttention", {any(), any(), any(), mask}), is_sum_of_row_and_column, split_mask,
           "position bias in two parts", "the mask is not the sum of a row and a column of known sizes"}};
}

}  // namespace ferrule::cpu
