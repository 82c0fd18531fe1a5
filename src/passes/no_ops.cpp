// A node is dropped only where it is sure to be valid. Facts describe the runs that succeed, so they alone cannot tell.
#include "passes/simplify.h"

namespace ferrule::passes {
namespace {

// Whether every value of `from` comes back from `to` unchanged.
bool holds_all_of(DType to, DType from) {
  if (from == DType::Bool) return types::kNumbers.contains(to);
  const bool is_wider = element_size(to) > element_size(from);
  return is_wider && ((types::kFloats.contains(from) && types::kFloats.contains(to)) ||
                      (types::kIntegers.contains(from) && types::kIntegers.contains(to)));
}

EdgePtr skip_cast(const Node& node, const Builder& add) {
  const EdgePtr& input = node.input(0);
  const DType to = node.output()->fact.dtype;
  // Saturation changes the infinities of an 8-bit float.
  if (input->fact.dtype == to && !types::kTinyFloats.contains(to)) return input;
  if (node.is("CastLike")) {
    // Without its second input it can be folded, and keeps no tensor alive.
    Attributes attributes = node.attributes;
    attributes.set("to", static_cast<int64_t>(to));
    return add("Cast", {input}, std::move(attributes));
  }
  const Node* first = producer_of(input, "Cast");
  const bool is_round_trip = first != nullptr && first->input(0)->fact.dtype == to;
  return is_round_trip && holds_all_of(input->fact.dtype, to) ? first->input(0) : nullptr;
}

// Inputs that surely have no elements along the axis, and fit along the others, add nothing.
EdgePtr skip_concat(const Node& node, const Builder& add) {
  const std::optional<size_t> rank = rank_of(node.output());
  const auto has_rank = [&](const EdgePtr& input) { return rank_of(input) == rank; };
  if (!rank || !std::ranges::all_of(node.inputs(), has_rank)) return nullptr;
  const size_t axis = checked_axis(node.attributes.get<int64_t>("axis"), *rank);
  const auto has_elements = [&](const EdgePtr& input) { return !(*input->fact.dims)[axis].is(0); };
  const auto first = std::ranges::find_if(node.inputs(), has_elements);
  if (first == node.inputs().end()) return nullptr;
  Dims empty = *(*first)->fact.dims;
  empty[axis] = 0;
  std::vector<EdgePtr> kept = node.inputs();
  std::erase_if(kept, [&](const EdgePtr& input) { return surely_equal(*input->fact.dims, empty); });
  if (kept.size() == 1) return kept.front();
  return kept.size() == node.inputs().size() ? nullptr : add("Concat", kept, node.attributes);
}

// For floats that is -0, since -0 + 0 is +0.
constexpr double kAddsNothing = -0.0;

EdgePtr skip_arithmetic(const Node& node) {
  const bool commutes = is_one_of(node, {"Add", "Mul"});
  const double neutral = node.is("Add") ? kAddsNothing : node.is("Sub") ? 0 : 1;
  for (size_t index = 0; index < (commutes ? 2U : 1U); ++index) {
    const EdgePtr& kept = node.input(index);
    const EdgePtr& other = node.input(1 - index);
    if (is_all(other, neutral) && (other->fact.has_rank(0) || have_same_dims(kept, node.output()))) return kept;
  }
  return nullptr;
}

bool is_absent_or_single(const EdgePtr& edge) {
  return !edge || (edge->fact.dims && product(*edge->fact.dims).is(1));
}

bool pads_nothing(const Node& node) {
  const std::optional<Ints> pads = list_argument(node, "pads", 1);
  return pads && std::ranges::count(*pads, 0) == std::ssize(*pads) && is_absent_or_single(node.input(2));
}

bool expands_nothing(const Node& node) {
  const std::optional<Dims> target = known_elements(node.input(1));
  const Dims& dims = *node.input(0)->fact.dims;
  const auto fits = [](const Dim& wanted, const Dim& size) { return wanted.is(1) || surely_equal(wanted, size); };
  return target && target->size() <= dims.size() && std::equal(target->rbegin(), target->rend(), dims.rbegin(), fits);
}

bool passes_first_input(const Node& node) {
  if (node.is("Identity")) return true;
  if (is_one_of(node, {"Sum", "Mean", "Min", "Max"})) return node.inputs().size() == 1;
  if (node.is("Dropout")) {
    return is_absent_or_single(node.input(1)) && (!node.input(2) || number_of(node.input(2)) == 0.0);
  }
  if (!node.input(0) || !have_same_dims(node.input(0), node.output())) return false;
  if (node.is("Pad")) return pads_nothing(node);
  if (node.is("Expand")) return expands_nothing(node);
  if (node.is("Tile")) return is_all(node.input(1), 1);
  if (node.is("Slice")) return !node.input(4) || is_all(node.input(4), 1);
  return is_view(node) || node.is("Split");
}

}  // namespace

EdgePtr skip_no_op(const Node& node, const Builder& add) {
  if (is_one_of(node, {"Cast", "CastLike"})) return skip_cast(node, add);
  if (node.is("Concat")) return skip_concat(node, add);
  if (is_one_of(node, {"Add", "Sub", "Mul", "Div", "Pow"})) return skip_arithmetic(node);
  return passes_first_input(node) ? node.input(0) : nullptr;
}

}  // namespace ferrule::passes
