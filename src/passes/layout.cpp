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
  const Dims target = known_elements(view.input(1)).value_or(Dims());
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

// For each axis of `from`, the run of `to`'s axes that it is split into. Nothing if axes are merged.
std::optional<std::vector<Ints>> split_axes(const Dims& from, const Dims& to) {
  std::vector<Ints> runs(from.size());
  size_t next = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const bool is_last = axis + 1 == from.size();
    Dim size = 1;
    for (; next < to.size() && (is_last || !surely_equal(size, from[axis])); ++next) {
      size = size * to[next];
      runs[axis].push_back(static_cast<int64_t>(next));
    }
    if (!surely_equal(size, from[axis])) return std::nullopt;
  }
  return runs;
}

// view -> Transpose -> view is one Reshape and a Transpose, where the second view merges no axes.
EdgePtr view_before_transpose(const Node& view, const Builder& add) {
  const Node* transpose = producer_of(view.input(0), "Transpose");
  const Node* first = transpose != nullptr ? transpose->input(0)->producer() : nullptr;
  if (first == nullptr || !is_view(*first) || view.input(0)->only_user() != &view) return nullptr;
  const std::optional<Ints> perm = permutation_of(*transpose);
  const Dims& result = *view.output()->fact.dims;
  const auto runs = perm && !perm->empty() ? split_axes(*view.input(0)->fact.dims, result) : std::nullopt;
  if (!runs || result.empty()) return nullptr;
  Dims dims;
  Ints new_perm(result.size());
  for (int64_t source = 0; source < std::ssize(*perm); ++source) {
    for (const int64_t axis : (*runs)[std::ranges::find(*perm, source) - perm->begin()]) {
      new_perm[axis] = std::ssize(dims);
      dims.push_back(result[axis]);
    }
  }
  const std::optional<Ints> target = sure_target(first->input(0)->fact.dims.value_or(Dims()), dims);
  if (!target) return nullptr;
  return add("Transpose", {add("Reshape", {first->input(0), integers_edge(*target)})}, {{"perm", new_perm}});
}

// x[index], for a constant index on the first axis.
struct Pick {
  EdgePtr x;
  int64_t index = 0;
};

// A Gather spells that, and so does a view that drops the first axis of a Slice or a Split.
std::optional<Pick> as_pick(const Node& node) {
  const auto is_on_first_axis = [](const Node& user) { return user.attributes.get<int64_t>("axis") == 0; };
  if (node.is("Gather")) {
    const std::optional<Ints> index = node.input(1)->fact.has_rank(0) ? integers_of(node.input(1)) : std::nullopt;
    return index && is_on_first_axis(node) ? std::optional(Pick{node.input(0), index->front()}) : std::nullopt;
  }
  const EdgePtr& part = node.input(0);
  const Node* cut = part->producer();
  if (cut == nullptr || !is_one_of(*cut, {"Slice", "Split"}) || rank_of(part).value_or(0) == 0) return std::nullopt;
  const Dims& dims = *part->fact.dims;
  if (!dims[0].is(1) || !surely_equal(Dims(dims.begin() + 1, dims.end()), *node.output()->fact.dims))
    return std::nullopt;
  if (cut->is("Slice")) {
    const std::optional<Ints> starts = list_argument(*cut, "starts", 1);
    if (list_argument(*cut, "axes", 3) != Ints{0} || !starts || starts->at(0) < 0) return std::nullopt;
    return !cut->input(4) || is_all(cut->input(4), 1) ? std::optional(Pick{cut->input(0), starts->at(0)})
                                                      : std::nullopt;
  }
  constexpr size_t kMostParts = 8;
  const auto is_one = [](const EdgePtr& output) { return output->fact.dims && output->fact.dims->at(0).is(1); };
  const std::vector<EdgePtr>& parts = cut->outputs();
  if (!is_on_first_axis(*cut) || parts.size() > kMostParts || !std::ranges::all_of(parts, is_one)) return std::nullopt;
  return Pick{cut->input(0), std::ranges::find(parts, part) - parts.begin()};
}

// Transpose(x)[i] = Transpose(Gather(x, i)). Attention then takes in the Transposes of a packed Q, K and V.
EdgePtr pick_before_transpose(const Node& node, const Builder& add) {
  const std::optional<Pick> pick = as_pick(node);
  const Node* transpose = pick ? producer_of(pick->x, "Transpose") : nullptr;
  std::optional<Ints> perm = transpose != nullptr ? permutation_of(*transpose) : std::nullopt;
  if (!perm || perm->size() < 2) return nullptr;
  const int64_t axis = perm->front();
  perm->erase(perm->begin());
  for (int64_t& other : *perm) other -= other > axis ? 1 : 0;
  const EdgePtr picked = add("Gather", {transpose->input(0), scalar_edge(pick->index)}, {{"axis", axis}});
  return add("Transpose", {picked}, {{"perm", *perm}});
}

EdgePtr simplify_view(const Node& node, const Builder& add) {
  if (!node.output()->fact.dims) return nullptr;
  const Node* first = node.input(0)->producer();
  if (first != nullptr && is_view(*first)) {
    if (EdgePtr merged = view_of(first->input(0), node, add)) return merged;
  }
  if (EdgePtr moved = view_before_transpose(node, add)) return moved;
  if (EdgePtr picked = pick_before_transpose(node, add)) return picked;
  const bool has_computed_target = node.is("Reshape") && !node.input(1)->is_constant();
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
  if (node.is("Gather")) return pick_before_transpose(node, add);
  if (node.is("Shape")) return shape_before_transpose(node, add);
  return is_view(node) ? simplify_view(node, add) : nullptr;
}

}  // namespace ferrule::passes
