// Layer normalisation with a residual sum or embedding look-ups before it.
#include "ops/contrib/expansion.h"
#include "ops/families.h"

namespace ferrule::contrib {
namespace {

Attributes epsilon_of(const Node& node) {
  return {{"epsilon", node.attributes.get<float>("epsilon")}};
}

// 1 / sqrt(mean(x * x) + epsilon) over the axes from `axis` on, which RMSNormalization does not give out.
EdgePtr inverse_root_mean_square(const Expansion& add, const EdgePtr& x, const Attributes& attributes) {
  const int64_t axis = attributes.integer("axis", -1);
  const EdgePtr last = axis < 0 ? scalar_edge(int64_t{0}) : add("Size", {add("Shape", {x})});
  const EdgePtr axes = add("Range", {scalar_edge(axis), last, scalar_edge(int64_t{1})});
  const EdgePtr wide = add.cast(x, DType::Float32);
  const EdgePtr mean = add("ReduceMean", {add("Mul", {wide, wide}), axes});
  return add("Reciprocal", {add("Sqrt", {add.sum(mean, scalar_edge(attributes.get<float>("epsilon")))})});
}

void simplified_norm(Node& node) {
  const Expansion add(node);
  Attributes attributes = epsilon_of(node);
  const int64_t axis = node.attributes.get<int64_t>("axis");
  require(axis >= -static_cast<int64_t>(Shape::kMaxRank), "axis {} is out of range", axis);
  attributes.set("axis", axis);
  const EdgePtr x = add.input(0);
  add.finish({add("RMSNormalization", {x, add.input(1)}, attributes),
              add.wants(1) ? inverse_root_mean_square(add, x, attributes) : nullptr});
}

// The bias comes first, so that it can join the product that usually gives the input.
EdgePtr skip_sum(const Expansion& add, size_t bias) {
  return add.sum(add.sum(add.input(0), add.input(bias)), add.input(1));
}

void skip_norm(Node& node) {
  const Expansion add(node);
  const EdgePtr sum = skip_sum(add, 4);
  const size_t count = add.wants(1) || add.wants(2) ? 3 : 1;
  std::vector outputs =
      add.node("LayerNormalization", {sum, add.input(2), add.input(3)}, epsilon_of(node), count).outputs();
  outputs.resize(3);
  outputs.push_back(sum);
  add.finish(outputs);
}

void skip_simplified_norm(Node& node) {
  const Expansion add(node);
  const EdgePtr sum = skip_sum(add, 3);
  add.finish({add("RMSNormalization", {sum, add.input(2)}, epsilon_of(node)), nullptr,
              add.wants(2) ? inverse_root_mean_square(add, sum, epsilon_of(node)) : nullptr, sum});
}

enum EmbeddingInput : size_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kGamma, kBeta, kMask, kPositionIds };

// The count of tokens that are not padding, which Attention takes as its mask. Zeros where there is no mask.
EdgePtr token_counts(const Expansion& add) {
  const EdgePtr mask = add.input(kMask);
  if (!mask) return add("Expand", {scalar_edge(std::int32_t{0}), add.size_of(add.input(kIds), 0)});
  const EdgePtr is_token = add.cast(add("Equal", {mask, scalar_edge(std::int32_t{1})}), DType::Int32);
  return add("ReduceSum", {is_token, integers_edge({1})}, {{"keepdims", int64_t{0}}});
}

// In the quantised form, the inputs from kWords to kBeta have scales and zero points after the mask.
template <bool kQuantized>
void embed_norm(Node& node) {
  constexpr size_t kToScale = 6;
  constexpr size_t kToZeroPoint = 11;
  const Expansion add(node);
  const auto real = [&](size_t index, const EdgePtr& values) {
    return kQuantized ? add.dequantize(values, add.required(index + kToScale), add.input(index + kToZeroPoint))
                      : values;
  };
  const auto look_up = [&](size_t table, const EdgePtr& ids) {
    return real(table, add("Gather", {add.required(table), ids}));
  };
  const bool has_positions = !kQuantized && add.input(kPositionIds);
  const EdgePtr positions = has_positions ? add.input(kPositionIds) : add.positions_along(add.input(kIds), 1);
  const EdgePtr words = look_up(kWords, add.input(kIds));
  EdgePtr sum = add.sum(words, look_up(kPositions, positions));
  if (add.input(kSegmentIds)) sum = add.sum(sum, look_up(kSegments, add.input(kSegmentIds)));
  const std::vector inputs{sum, real(kGamma, add.required(kGamma)), real(kBeta, add.required(kBeta))};
  add.finish({add("LayerNormalization", inputs, epsilon_of(node)), add.wants(1) ? token_counts(add) : nullptr, sum});
}

}  // namespace

OperatorFamily normalization_operators() {
  return {
      expanded("EmbedLayerNormalization", embed_norm<false>, {1, 9}, {1, 3},
               {"epsilon:float=1e-12 mask_index_type:int"}),
      expanded("QEmbedLayerNormalization", embed_norm<true>, {1, 18}, {1, 2}, {"epsilon:float=1e-12"}),
      expanded("SkipLayerNormalization", skip_norm, {3, 5}, {1, 4}, {"epsilon:float=1e-12"}),
      expanded("SkipSimplifiedLayerNormalization", skip_simplified_norm, {3, 4}, {1, 4}, {"epsilon:float=1e-12"}),
      // ONNX Runtime puts this one in the standard domain.
      {.name = "SimplifiedLayerNormalization",
       .inputs = {2},
       .outputs = {1, 2},
       .expand = simplified_norm,
       .attributes = {"axis:int=-1 epsilon:float=1e-05 stash_type:dtype=1"}},
  };
}

}  // namespace ferrule::contrib
