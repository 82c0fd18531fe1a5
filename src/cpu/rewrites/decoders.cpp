// What exporters spell out in a decoder, and that would cost a step more than its arithmetic.
#include "cpu/rewrites/building.h"
#include "ops/internal/scaled_attention.h"

namespace ferrule::cpu {
namespace {

using scaled_attention::Role;

enum : passes::Capture { kProduct, kX, kCosines, kSines, kLower, kUpper };

// x and how often each of its heads is repeated, where `edge` is [b, h, t, d] -> [b, h, 1, t, d] -> [b, h, n, t, d] ->
// [b, h * n, t, d] of it.
std::optional<std::pair<EdgePtr, int64_t>> repeated_heads(const EdgePtr& edge) {
  const Node* merge = producer_of(edge, "Reshape");
  const Node* expand = merge != nullptr ? producer_of(merge->input(0), "Expand") : nullptr;
  const Node* view = expand != nullptr ? expand->input(0)->producer() : nullptr;
  if (view == nullptr || !passes::is_view(*view) || rank_of(view->input(0)) != 4U || rank_of(expand->output()) != 5U)
    return std::nullopt;
  const Dims& x = *view->input(0)->fact.dims;
  const Dim& count = (*expand->output()->fact.dims)[2];
  const bool repeats = count.is_number() && count.number() > 1 && view->output()->fact.dims &&
                       surely_equal(*view->output()->fact.dims, {x[0], x[1], 1, x[2], x[3]}) &&
                       surely_equal(*expand->output()->fact.dims, {x[0], x[1], count, x[2], x[3]}) &&
                       surely_equal(passes::stated_dims(*merge).value_or(Dims()), {x[0], x[1] * count, x[2], x[3]});
  return repeats ? std::optional(std::pair(view->input(0), count.number())) : std::nullopt;
}

bool has_repeated_heads(const Node& node) {
  if (!is_internal(node, "ScaledAttention") || node.attributes.get<int64_t>("group") != 1) return false;
  const auto keeps_heads = [&](std::string_view name) {
    const Ints perm = node.attributes.integers(name);
    return perm.empty() || perm[1] == 1;
  };
  const auto keys = repeated_heads(node.input(Role::kKey));
  const auto values = repeated_heads(node.input(Role::kValue));
  return keys && values && keys->second == values->second && keeps_heads("k_perm") && keeps_heads("v_perm");
}

EdgePtr share_heads(const Match& match, const Builder& add) {
  const Node& node = *match.root;
  std::vector<EdgePtr> inputs = node.inputs();
  Attributes attributes = node.attributes;
  attributes.set("group", repeated_heads(inputs[Role::kKey])->second);
  for (const Role role : {Role::kKey, Role::kValue}) inputs[role] = repeated_heads(inputs[role])->first;
  return add.like(node, inputs, attributes);
}

// Whether it is a Slice of the last of four axes, from `first` to `last`.
bool slices_head(const Node& slice, int64_t first, int64_t last, int64_t size) {
  const Ints starts = list_argument(slice, "starts", 1).value_or(Ints());
  const Ints ends = list_argument(slice, "ends", 2).value_or(Ints());
  const Ints axes = list_argument(slice, "axes", 3).value_or(Ints());
  const std::optional<Ints> steps = list_argument(slice, "steps", 4);
  return starts == Ints{first} && ends.size() == 1 && std::min(ends[0], size) == last &&
         (axes == Ints{3} || axes == Ints{-1}) && (steps == Ints() || steps == Ints{1});
}

// x * cosines + Concat(-upper half, lower half) * sines
bool turns_halves(Match& match) {
  const Node& swapped = match.node(kProduct);
  if (!is_float(match[kX]) || rank_of(match[kX]) != 4U || swapped.inputs().size() != 2) return false;
  const Dim& size = match[kX]->fact.dims->back();
  const auto is_table = [&](const EdgePtr& table) {
    return rank_of(table) == 4U && surely_equal(table->fact.dims->back(), size);
  };
  return size.is_number() && size.number() % 2 == 0 && is_table(match[kCosines]) && is_table(match[kSines]) &&
         checked_axis(swapped.attributes.get<int64_t>("axis"), 4) == 3 &&
         slices_head(match.node(kLower), 0, size.number() / 2, size.number()) &&
         slices_head(match.node(kUpper), size.number() / 2, size.number(), size.number());
}

EdgePtr add_turn(const Match& match, const Builder& add) {
  return add_internal(add, *match.root, "TurnHalves", {match[kX], match[kCosines], match[kSines]}, {});
}

bool multiplies_by_weights(const Node& node) {
  return node.is("MatMulNBits", kMicrosoftDomain) || (node.is("MatMul") && rank_of(node.input(1)) == 2U);
}

bool picks_rows(Match& match) {
  const Node& pick = *match.root;
  const size_t rank = rank_of(match[kProduct]).value_or(0);
  if (rank < 2 || rank_of(match.node(kProduct).input(0)) != rank) return false;
  const bool is_gather = pick.is("Gather");
  // More indices than rows would add work.
  if (is_gather && !(pick.input(1)->fact.dims && product(*pick.input(1)->fact.dims).is(1))) return false;
  const Ints axes =
      is_gather ? Ints{pick.attributes.get<int64_t>("axis")} : list_argument(pick, "axes", 3).value_or(Ints());
  return !axes.empty() &&
         std::ranges::none_of(axes, [&](int64_t axis) { return checked_axis(axis, rank) == rank - 1; });
}

EdgePtr pick_first(const Match& match, const Builder& add) {
  const Node& product = match.node(kProduct);
  std::vector<EdgePtr> picked = match.root->inputs();
  picked[0] = product.input(0);
  std::vector<EdgePtr> operands = product.inputs();
  operands[0] = add.like(*match.root, picked, match.root->attributes);
  return add.like(product, operands, product.attributes);
}

}  // namespace

Rewrites decoder_rewrites() {
  const Pattern x = any(kX);
  const Pattern swapped =
      op("Concat", {op("Neg", {op("Slice", {x}).as(kUpper)}), op("Slice", {x}).as(kLower)}).as(kProduct);
  const Pattern product = op_where(multiplies_by_weights, {}).as(kProduct);
  return {
      {op_where(has_repeated_heads, {}), passes::always, share_heads, "shared heads"},
      {op("Add", {op("Mul", {x, any(kCosines)}), op("Mul", {swapped, any(kSines)})}), turns_halves, add_turn,
       "rotary embedding", "it does not swap the halves of float32 heads of a known size"},
      // Such as the scores of a prompt's last token.
      {either({op("Gather", {product}), op("Slice", {product})}), picks_rows, pick_first, "rows before their product",
       "it picks columns, or several rows by index"},
  };
}

}  // namespace ferrule::cpu
