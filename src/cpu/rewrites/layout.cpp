// Each NHWC node has a Transpose on either side. A node that reads the second one moves to NHWC in the same way, taking
// what went into that Transpose, and Transposes that meet cancel. So they are left only where a convolutional part of
// the graph begins or ends:
//
//   NhwcConv -> Transpose -> Relu -> Transpose -> NhwcConv    becomes    NhwcConv -> Relu -> NhwcConv
#include <map>

#include "base/parts.h"
#include "cpu/operators/nhwc.h"
#include "cpu/rewrites/building.h"
#include "cpu/rewrites/elementwise.h"
#include "cpu/rewrites/nhwc_norms.h"
#include "cpu/steps/quantized.h"
#include "passes/declines.h"

namespace ferrule::cpu {
namespace {

// The NHWC value that `edge` is a Transpose of, or null.
EdgePtr nhwc_source(const EdgePtr& edge, size_t rank) {
  const Node* transpose = producer_of(edge, "Transpose");
  if (transpose == nullptr || transpose->attributes.integers("perm") != to_nchw(rank)) return nullptr;
  return transpose->input(0);
}

// Where each of `axes` goes, or nothing if one is out of range.
std::optional<Ints> moved_axes(Ints axes, size_t rank) {
  const Ints places = to_nchw(rank);
  for (int64_t& axis : axes) {
    if (axis < -std::ssize(places) || axis >= std::ssize(places)) return std::nullopt;
    axis = places[checked_axis(axis, rank)];
  }
  return axes;
}

// A constant that holds one or more lists with an entry for each axis, with each list in NHWC order.
EdgePtr moved_lists(const EdgePtr& edge, size_t rank) {
  if (!edge || edge->constant()->size() % rank != 0) return edge;
  const TensorView from = *edge->constant();
  const Tensor moved = allocate_tensor(from.dtype, from.shape);
  const size_t width = element_size(from.dtype);
  const Ints perm = to_nhwc(rank);
  for (size_t i = 0; i < moved.size(); ++i) {
    const size_t source = i / rank * rank + static_cast<size_t>(perm[i % rank]);
    copy_elements(from.dtype, from.bytes() + source * width, TensorView(moved).bytes() + i * width, 1);
  }
  return Edge::constant(moved);
}

// A node as it would be in NHWC.
struct NhwcForm {
  NodeHeader header;
  std::vector<EdgePtr> inputs;
  size_t image_count = 1;  // the leading inputs that change their layout
  bool keeps_rank = true;  // if not, the output is the same in both layouts

  bool move_axis_attribute(size_t rank) {
    const std::optional<Ints> axis = moved_axes({header.attributes.get<int64_t>("axis")}, rank);
    if (axis) header.attributes.set("axis", axis->front());
    return axis.has_value();
  }

  // For axes that are either an attribute or an input.
  bool move_axes(const std::optional<Ints>& axes, size_t input, bool is_input, size_t rank) {
    const std::optional<Ints> moved = axes && !axes->empty() ? moved_axes(*axes, rank) : std::nullopt;
    if (!moved) return false;
    if (!is_input) {
      header.attributes.set("axes", *moved);
      return true;
    }
    inputs.resize(std::max(inputs.size(), input + 1));
    inputs[input] = integers_edge(*moved);
    return true;
  }

  bool move_lists(size_t first, size_t last, size_t rank) {
    for (size_t i = first; i < std::min(last, inputs.size()); ++i) {
      if (inputs[i] && !inputs[i]->is_constant()) return false;
      inputs[i] = moved_lists(inputs[i], rank);
    }
    return true;
  }
};

bool adapt_reduction(const Node& node, NhwcForm& form, size_t rank) {
  const std::optional<Ints> axes = list_argument(node, "axes", 1);
  if (!form.move_axes(axes, 1, node.input(1) != nullptr, rank)) return false;
  if (node.attributes.flag("keepdims")) return true;
  // Without keepdims the other axes keep their order if the channels, or all the spatial axes, are gone.
  form.keeps_rank = false;
  std::vector<bool> is_reduced(rank);
  for (const int64_t axis : *axes) is_reduced[checked_axis(axis, rank)] = true;
  return is_reduced[1] || std::all_of(is_reduced.begin() + 2, is_reduced.end(), std::identity());
}

bool adapt_resize(const Node& node, NhwcForm& form, size_t rank) {
  if (node.attributes.has("axes")) return form.move_axes(node.attributes.integers("axes"), 0, false, rank);
  if (node.opset < 10) return false;
  const EdgePtr& sizes = node.input(3);
  if (!sizes || sizes->is_constant()) return form.move_lists(1, 4, rank);
  // Sizes that are only known in a run stay as they are, and `axes` says which is which.
  if (!sizes->fact.dims || !surely_equal(*sizes->fact.dims, {static_cast<int64_t>(rank)})) return false;
  form.header.opset = std::max<int64_t>(node.opset, 18);
  form.header.attributes.set("axes", to_nchw(rank));
  return node.attributes.get<std::string>("coordinate_transformation_mode") != "tf_half_pixel_for_nn";
}

// Changes what refers to axes. False if the node cannot work on another layout.
bool adapt(const Node& node, NhwcForm& form, size_t rank) {
  if (is_one_of(node, {"QuantizeLinear", "DequantizeLinear"})) return is_single(node.input(1));
  if (node.is("Concat") || is_elementwise(node)) {
    form.image_count = node.is("Clip") ? 1 : node.inputs().size();
    return !node.is("Concat") || form.move_axis_attribute(rank);
  }
  if (node.is("Split")) return form.move_axis_attribute(rank);
  if (node.is("Softmax")) return node.opset >= 13 && form.move_axis_attribute(rank);
  if (node.is("Slice")) return form.move_axes(list_argument(node, "axes", 3), 3, node.input(3) != nullptr, rank);
  if (node.is("Pad")) {
    return node.input(3) ? form.move_axes(integers_of(node.input(3)), 3, true, rank) : form.move_lists(1, 2, rank);
  }
  if (is_one_of(node, {"ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "ReduceSumSquare"}))
    return adapt_reduction(node, form, rank);
  return is_one_of(node, {"Resize", "Upsample"}) &&
         (node.opset == 9 ? form.move_lists(1, 2, rank) : adapt_resize(node, form, rank));
}

class LayoutPropagator {
 public:
  void visit(Node& node) {
    if (!node.op || node.outputs().empty()) return;
    if (!is_float(node.output()) && !types::kBytes.contains(node.output()->fact.dtype)) return;
    if (node.is("Transpose")) return merge_transposes(node);
    if (const std::optional<ImageNorm> norm = has(BuildPart::Normalization) ? as_image_norm(node) : std::nullopt) {
      const EdgePtr source = nhwc_source(norm->image, *rank_of(norm->image));
      if (source && rank_of(source) == rank_of(norm->image)) return move_to_nhwc(node, *norm, source);
    }
    if (node.is("Reshape")) return move_shuffle(node);
    // A node follows only where an input is NHWC already.
    const size_t rank = is_elementwise(node) ? rank_of(node.output()).value_or(0) : rank_of(node.input(0)).value_or(0);
    if (rank < 3) return;
    const auto has_source = [&](const EdgePtr& edge) { return nhwc_source(edge, rank) != nullptr; };
    if (std::ranges::none_of(node.inputs(), has_source)) return;
    NhwcForm form{node, node.inputs()};
    if (!adapt(node, form, rank))
      return passes::note_decline("NHWC layout", node, "it has no NHWC form, so its input is transposed back");
    const auto can_move = [&](const EdgePtr& edge) { return rank_of(edge).value_or(SIZE_MAX) <= rank; };
    const std::span images = std::span(node.inputs()).first(form.image_count);
    if (std::ranges::all_of(images, can_move) && std::ranges::any_of(images, has_source)) replace(node, form, rank);
  }

 private:
  void merge_transposes(Node& node) {
    const Node* inner = producer_of(node.input(0), "Transpose");
    const Ints first = inner != nullptr ? inner->attributes.integers("perm") : Ints();
    const Ints second = node.attributes.integers("perm");
    if (first.empty() || first.size() != second.size()) {
      if (second.size() >= 3 && second == to_nhwc(second.size())) share_transpose(node, second.size());
      return;
    }
    const Ints both = compose(first, second);
    const EdgePtr source = inner->input(0);
    const bool cancels = std::ranges::is_sorted(both) && rank_of(source) == both.size();
    replace_edge(node.output(), cancels ? source : Builder(node)("Transpose", {source}, {{"perm", both}}));
  }

  void share_transpose(Node& node, size_t rank) {
    std::weak_ptr<Edge>& known = moved_[{node.input(0), &node.graph(), rank}];
    if (const EdgePtr moved = known.lock(); moved && !moved->uses().empty()) return replace_edge(node.output(), moved);
    known = node.output();
  }

  // A shuffle splits the channels into groups, swaps those two axes, and joins them again.
  static void move_shuffle(Node& join) {
    const Node* swap = producer_of(join.input(0), "Transpose");
    const Node* split = swap != nullptr ? producer_of(swap->input(0), "Reshape") : nullptr;
    const EdgePtr source = split != nullptr ? nhwc_source(split->input(0), 4) : nullptr;
    if (!source || permutation_of(*swap) != Ints{0, 2, 1, 3, 4} || !split->input(0)->fact.has_rank(4)) return;
    const Dims& image = *split->input(0)->fact.dims;
    const Dims& groups = *split->output()->fact.dims;
    const auto is_positive = [](const Dim& size) { return size.is_number() && size.number() > 0; };
    if (!is_positive(groups[1]) || !is_positive(groups[2]) || !join.output()->fact.dims ||
        !surely_equal(image, *join.output()->fact.dims) ||
        !surely_equal(image, {groups[0], groups[1] * groups[2], groups[3], groups[4]})) {
      return;
    }
    const Builder add(join);
    const EdgePtr parts = add("Reshape", {source, integers_edge({0, 0, 0, groups[1].number(), groups[2].number()})});
    const EdgePtr swapped = add("Transpose", {parts}, {{"perm", Ints{0, 1, 2, 4, 3}}});
    const EdgePtr shuffled = add("Reshape", {swapped, integers_edge({0, 0, 0, image[1].number()})});
    replace_edge(join.output(), add("Transpose", {shuffled}, {{"perm", to_nchw(4)}}));
  }

  EdgePtr in_nhwc(const EdgePtr& edge, size_t rank, Node& user) {
    if (EdgePtr source = nhwc_source(edge, rank)) return source;
    const bool is_lower = rank_of(edge).value_or(rank) < rank;
    if (is_lower && product(*edge->fact.dims).is(1)) return edge;
    std::weak_ptr<Edge>& known = moved_[{edge, &user.graph(), rank}];
    if (EdgePtr moved = known.lock(); moved && !moved->uses().empty()) return moved;

    const Builder add(user);
    Ints leading;
    for (size_t axis = 0; is_lower && axis < rank - *rank_of(edge); ++axis)
      leading.push_back(static_cast<int64_t>(axis));
    const EdgePtr full = is_lower ? folded(add("Unsqueeze", {edge, integers_edge(leading)})) : edge;
    EdgePtr moved = folded(add("Transpose", {full}, {{"perm", to_nhwc(rank)}}));
    known = moved;
    return moved;
  }

  void replace(Node& node, NhwcForm& form, size_t rank) {
    for (size_t i = 0; i < form.image_count; ++i) form.inputs[i] = in_nhwc(form.inputs[i], rank, node);
    const std::vector<EdgePtr> outputs = node.outputs();
    Node& added = node.graph().insert(node, form.header, form.inputs, outputs.size());
    bind(added);
    std::vector<EdgePtr> results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      EdgePtr result = added.output(i);
      result->name = outputs[i]->name;
      result->fact = outputs[i]->fact;
      if (form.keeps_rank) {
        const Dims dims = result->fact.has_rank(rank) ? *result->fact.dims : Dims(rank);
        result->fact.dims = permuted(dims, to_nhwc(rank));
        result = Builder(node)("Transpose", {result}, {{"perm", to_nchw(rank)}});
      }
      results.push_back(result);
    }
    for (size_t i = 0; i < outputs.size(); ++i) replace_edge(outputs[i], results[i]);
  }

  // Each value is transposed once for a graph, however many nodes read it.
  std::map<std::tuple<EdgePtr, const Graph*, size_t>, std::weak_ptr<Edge>> moved_;
};

}  // namespace

void propagate_nhwc(Graph& graph) {
  LayoutPropagator propagator;
  for_each_node(graph, [&](Node& node) { propagator.visit(node); });
  graph.sweep();
}

}  // namespace ferrule::cpu
