// Transposes and views.
#include "passes/simplify.h"

namespace ferrule::passes {
namespace {

// Whether the elements stay in order, as they do when only axes of size 1 move.
bool keeps_order(const Ints& perm, const Dims& dims) {
  Ints moved;
  for (const int64_t axis : perm) {
    if (!dims[static_cast<size_t>(axis)].is(1)) moved.push_back(axis);
  }
  return std::ranges::is_sorted(moved);
}

EdgePtr simplify_transpose(const Node& node, const Builder& add) {
  const std::optional<Ints> perm = permutation_of(node);
  if (!perm) return nullptr;
  const EdgePtr& input = node.input(0);
  if (std::ranges::is_sorted(*perm)) return input;
  if (const Node* first = producer_of(input, "Transpose")) {
    if (const std::optional<Ints> inner = permutation_of(*first)) {
      return add("Transpose", {first->input(0)}, {{"perm", compose(*inner, *perm)}});
    }
  }
  if (!keeps_order(*perm, *input->fact.dims)) return nullptr;
  const std::optional<Ints> target = sure_target(*input->fact.dims, *node.output()->fact.dims);
  return target ? add("Reshape", {input, integers_edge(*target)}) : nullptr;
}

// Where a Reshape's own target has its -1.
std::optional<size_t> free_axis_of(const Node& view) {
  if (!view.is("Reshape")) return std::nullopt;
  const std::optional<Ints> numbers = integers_of(view.input(1));
  const Dims target = numbers ? to_dims(*numbers) : view.input(1)->fact.elements.value_or(Dims());
  for (size_t axis = 0; axis < target.size(); ++axis) {
    if (target[axis].is(-1)) return axis;
  }
  return std::nullopt;
}

// What `view` gives, as one Reshape of `source`, which has the same elements.
EdgePtr view_of(const EdgePtr& source, const Node& view, const Builder& add) {
  if (have_same_dims(source, view.output())) return source;
  const std::optional<Ints> target =
      sure_target(source->fact.dims.value_or(Dims()), *view.output()->fact.dims, free_axis_of(view));
  return target ? add("Reshape", {source, integers_edge(*target)}) : nullptr;
}

// [..., a, b] -> [n, a, b] -> [n, b, a] -> [..., b, a] is how an exporter swaps the last axes without knowing the rank.
EdgePtr swap_last_axes(const Node& view, const Builder& add) {
  const Node* transpose = producer_of(view.input(0), "Transpose");
  if (transpose == nullptr || permutation_of(*transpose) != Ints{0, 2, 1}) return nullptr;
  const Node* merge = producer_of(transpose->input(0), "Reshape");
  if (merge == nullptr || rank_of(merge->input(0)).value_or(0) < 2) return nullptr;
  Dims dims = *merge->input(0)->fact.dims;
  const Dims& merged = *merge->output()->fact.dims;
  const size_t last = dims.size() - 1;
  std::swap(dims[last - 1], dims[last]);
  if (!surely_equal(dims, *view.output()->fact.dims)) return nullptr;
  if (!surely_equal(merged[1], dims[last]) || !surely_equal(merged[2], dims[last - 1])) return nullptr;
  Ints perm = identity_permutation(dims.size());
  std::swap(perm[last - 1], perm[last]);
  return add("Transpose", {merge->input(0)}, {{"perm", perm}});
}

EdgePtr simplify_view(const Node& node, const Builder& add) {
  if (!node.output()->fact.dims) return nullptr;
  const Node* first = node.input(0)->producer();
  if (first != nullptr && is_view(*first)) {
    if (EdgePtr merged = view_of(first->input(0), node, add)) return merged;
  }
  if (EdgePtr swapped = swap_last_axes(node, add)) return swapped;
  const bool has_computed_target = node.is("Reshape") && node.input(1)->constant() == nullptr;
  return has_computed_target ? view_of(node.input(0), node, add) : nullptr;
}

// Shape(Transpose(x)) = Gather(Shape(x)), so that asking for a size does not keep a Transpose alive.
EdgePtr shape_before_transpose(const Node& node, const Builder& add) {
  const Node* transpose = producer_of(node.input(0), "Transpose");
  const std::optional<Dims>& sizes = node.output()->fact.elements;
  if (transpose == nullptr || !sizes || !transpose->input(0)->fact.dims) return nullptr;
  const Dims& dims = *transpose->input(0)->fact.dims;
  Ints axes;
  for (const Dim& size : *sizes) {
    const auto found = std::ranges::find_if(dims, [&](const Dim& dim) { return surely_equal(dim, size); });
    if (found == dims.end()) return nullptr;
    axes.push_back(found - dims.begin());
  }
  return add("Gather", {add("Shape", {transpose->input(0)}), integers_edge(axes)});
}

}  // namespace

EdgePtr simplify_layout(const Node& node, const Builder& add) {
  if (node.is("Transpose")) return simplify_transpose(node, add);
  if (node.is("Shape")) return shape_before_transpose(node, add);
  return is_view(node) ? simplify_view(node, add) : nullptr;
}

}  // namespace ferrule::passes
