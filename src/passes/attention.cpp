// MatMul(Softmax(scores), V) becomes ScaledAttention, which takes in the Transposes and scales around it.
#include <cmath>

#include "passes/recognize.h"
#include "passes/scores.h"

namespace ferrule::passes {
namespace {

enum : Capture { kScores, kSoftmax, kGuard, kMix, kAttention };

// Bounds the walk up from Q, K and V.
constexpr int kMostAbsorbed = 6;

// x, where `edge` is [..., a, b] -> [n, a, b] -> [n, b, a] -> [..., b, a] of it; else null.
EdgePtr source_of_swap(const EdgePtr& edge) {
  const Node* split = producer_of(edge, "Reshape");
  const Node* transpose = split != nullptr ? producer_of(split->input(0), "Transpose") : nullptr;
  if (transpose == nullptr || permutation_of(*transpose) != Ints{0, 2, 1}) return nullptr;
  const Node* merge = producer_of(transpose->input(0), "Reshape");
  if (merge == nullptr || rank_of(merge->input(0)) < 2) return nullptr;
  Dims dims = *merge->input(0)->fact.dims;
  const Dims merged = *stated_dims(*merge);
  if (!surely_equal(Dims(dims.end() - 2, dims.end()), Dims(merged.begin() + 1, merged.end()))) return nullptr;
  std::swap(dims[dims.size() - 2], dims.back());
  return surely_equal(dims, stated_dims(*split).value_or(Dims())) ? merge->input(0) : nullptr;
}

Ints swap_of_last_axes(size_t rank) {
  Ints perm = identity_permutation(rank);
  std::swap(perm[rank - 2], perm.back());
  return perm;
}

// Q, K or V, as Transpose(source, perm) * scale.
struct Input {
  EdgePtr source;
  Ints perm;
  double scale = 1;
  bool takes_scales = true;

  Input(EdgePtr edge, bool scales)
      : source(std::move(edge)), perm(identity_permutation(*rank_of(source))), takes_scales(scales) {
    absorb();
  }

  // What is absorbed stays for any other users that it has, such as a cache of keys.
  void absorb() {
    for (int count = 0; count < kMostAbsorbed; ++count) {
      const Node* transpose = producer_of(source, "Transpose");
      const std::optional<Ints> inner = transpose != nullptr ? permutation_of(*transpose) : std::nullopt;
      const std::optional<Scaling> scaling = takes_scales ? scaling_of(source) : std::nullopt;
      if (inner) {
        perm = compose(*inner, perm);
        source = transpose->input(0);
      } else if (scaling) {
        scale *= scaling->factor;
        source = scaling->input;
      } else if (EdgePtr swapped = source_of_swap(source)) {
        perm = compose(swap_of_last_axes(perm.size()), perm);
        source = std::move(swapped);
      } else {
        return;
      }
    }
  }

  // Goes back through a Reshape that merges the axes `batch` into one.
  bool split(const Dims& batch) {
    const Node* merge = producer_of(source, "Reshape");
    if (merge == nullptr || perm.size() != 3 || perm[0] != 0 || rank_of(merge->input(0)) != batch.size() + 2)
      return false;
    const Dims& dims = *merge->input(0)->fact.dims;
    const Dims merged{ferrule::product(batch), dims[batch.size()], dims.back()};
    if (!surely_equal(Dims(dims.begin(), dims.end() - 2), batch) || !surely_equal(*stated_dims(*merge), merged))
      return false;
    source = merge->input(0);
    perm = perm[1] == 2 ? swap_of_last_axes(dims.size()) : identity_permutation(dims.size());
    absorb();
    return true;
  }

  // Some models scale Q before they split it into heads.
  std::optional<Scaling> scaling_before_view() const {
    const Node* view = takes_scales ? producer_of(source, "Reshape") : nullptr;
    return view != nullptr ? scaling_of(view->input(0)) : std::nullopt;
  }

  double whole_scale() const { return scale * scaling_before_view().value_or(Scaling()).factor; }

  EdgePtr add_source(const Builder& add) const {
    const std::optional<Scaling> scaling = scaling_before_view();
    const Node* view = source->producer();
    return scaling ? add.like(*view, {scaling->input, view->input(1)}, view->attributes) : source;
  }
};

struct Attention {
  Scores scores;
  std::array<Input, 3> inputs;

  float scale() const { return static_cast<float>(scores.scale() * inputs[0].whole_scale() * inputs[1].whole_scale()); }
};

bool is_over_last_axis(const Node& softmax) {
  const int64_t axis = softmax.attributes.get<int64_t>("axis");
  const std::optional<size_t> rank = rank_of(softmax.input(0));
  return rank >= 2 && checked_axis(axis, *rank) == *rank - 1;
}

// Older models multiply stacks of [batch * heads] matrices. `split` is the Reshape that takes the result apart again,
// where the attention is to have both axes, and so reach the Transposes beyond.
std::optional<Attention> plan(const Match& match, const Node* split) {
  const Node& mix = match.node(kMix);
  if (!is_over_last_axis(match.node(kSoftmax)) || rank_of(mix.input(1)) < 2) return std::nullopt;
  const std::optional<Scores> scores = Scores::trace(match[kScores], mix.graph());
  if (!scores) return std::nullopt;
  const Node& product = scores->product();
  Attention attention{*scores,
                      {Input(product.input(0), true), Input(product.input(1), true), Input(mix.input(1), false)}};
  std::optional<Dims> batch;
  if (split != nullptr) {
    const Dims dims = stated_dims(*split).value_or(Dims());
    if (dims.size() < 4) return std::nullopt;
    batch = Dims(dims.begin(), dims.end() - 2);
    if (!std::ranges::all_of(attention.inputs, [&](Input& input) { return input.split(*batch); })) return std::nullopt;
    const Dims matrix{(*product.input(0)->fact.dims)[1], mix.input(1)->fact.dims->back()};
    if (!surely_equal(Dims(dims.end() - 2, dims.end()), matrix)) return std::nullopt;
  }
  return scores->has_one_mask(batch) && std::isnormal(attention.scale()) ? std::optional(attention) : std::nullopt;
}

const Node* split_of(const Match& match) {
  return match.root->is("Reshape") ? match.root : nullptr;
}

bool is_attention(Match& match) {
  // The walk comes to that Reshape next, and does better there.
  const Node* user = match.root->output()->only_user();
  if (split_of(match) == nullptr && user != nullptr && user->is("Reshape") && plan(match, user)) return false;
  const std::optional<Attention> attention = plan(match, split_of(match));
  if (!attention) return false;
  for (Node* node : attention->scores.nodes()) match.inner.push_back(node);
  return true;
}

void set_permutation(Attributes& attributes, std::string_view name, const Ints& perm) {
  attributes.erase(name);
  if (!std::ranges::is_sorted(perm)) attributes.set(name, perm);
}

EdgePtr add_attention(const Match& match, const Builder& add) {
  const Attention attention = *plan(match, split_of(match));
  Attributes attributes{{"scale", attention.scale()}};
  if (match[kGuard]) attributes.set("zero_nan_rows", int64_t{1});
  std::vector<EdgePtr> inputs;
  for (const std::string_view name : {"q_perm", "k_perm", "v_perm"}) {
    const Input& input = attention.inputs.at(inputs.size());
    set_permutation(attributes, name, input.perm);
    inputs.push_back(input.add_source(add));
  }
  const Scores::Masks masks = attention.scores.add_masks(add, split_of(match) != nullptr);
  if (masks.mask) inputs.push_back(masks.mask);
  if (masks.keep) inputs.insert(inputs.end(), {nullptr, masks.keep});
  return add.node("ScaledAttention", inputs, std::move(attributes), 1, kInternalDomain).output();
}

Rewrite attention() {
  const Pattern softmax = op("Softmax", {any(kScores)}).as(kSoftmax);
  const Pattern guarded = op("Where", {op("IsNaN", {softmax}), number(0), softmax}).as(kGuard);
  const Pattern mix = op("MatMul", {either({softmax, guarded}), any()}).as(kMix);
  return {either({mix, op("Reshape", {mix})}), is_attention, add_attention, "attention",
          "its scores are not a scaled and masked product of known ranks, with a Softmax over the last axis"};
}

Rewrite absorb_transpose() {
  return {op("Transpose", {op("ScaledAttention", {}).as(kAttention)}),
          [](Match& match) { return permutation_of(*match.root).has_value(); },
          [](const Match& match, const Builder& add) {
            const Node& node = match.node(kAttention);
            Attributes attributes = node.attributes;
            const Ints first = attributes.integers("out_perm");
            const Ints second = *permutation_of(*match.root);
            set_permutation(attributes, "out_perm", first.empty() ? second : compose(first, second));
            return add.like(node, node.inputs(), std::move(attributes));
          },
          "Transpose into attention", "the rank is unknown"};
}

}  // namespace

std::vector<Rewrite> attention_rewrites() {
  return {attention(), absorb_transpose()};
}

}  // namespace ferrule::passes
