// Attention, QAttention and MultiHeadAttention, as the standard Attention, or as CachedAttention on a shared cache.
#include <limits>

#include "ops/contrib/cached_attention.h"
#include "ops/contrib/expansion.h"
#include "ops/families.h"
#include "ops/nn/checks.h"

namespace ferrule::contrib {
namespace {

// Turns a mask, in any of its forms, into a term for the scores:
//
//   [batch]       for each sequence, where its keys end
//   [2 * batch]   the same, and then where they start
//   [batch, keys] or [batch, queries, keys]   0 for padding; a size of 1 broadcasts
//
// The other inputs only give sizes. Their sequence axis is the last but one.
class PaddingBias final : public Operator {
 public:
  enum Input : size_t { kMask, kQuery, kKey, kPastKey };

  explicit PaddingBias(const Node& node) : penalty_(node.attributes.get<float>("mask_filter_value")) {}

  void infer_types(const Inference& node) const override {
    const DType dtype = node.dtype(kMask);
    require(dtype == DType::Int32, "the mask must be int32, found {}", dtype);
    node.set_dtype(0, node.check_dtype(kQuery, types::kFloats));
  }

  void infer_shapes(const Inference& node) const override {
    const auto length = [&](Input index) { return dims_of_rank_at_least(node, index, 3).end()[-2]; };
    const Dim keys = length(kKey) + (node.has_input(kPastKey) ? length(kPastKey) : 0);
    const Dim queries = length(kQuery);
    const Dim& batch = node.dims(kQuery)[0];
    const Dims& mask = node.dims(kMask);
    const auto fits = [](const Dim& found, const Dim& size) { return maybe_equal(found, size) || found.is(1); };
    const bool is_valid = mask.size() == 1 ? maybe_equal(mask[0], batch) || maybe_equal(mask[0], batch * 2)
                                           : (mask.size() == 2 || (mask.size() == 3 && fits(mask[1], queries))) &&
                                                 fits(mask[0], batch) && fits(mask.back(), keys);
    require(is_valid, "the mask must have the shape [{0}], [{1}], [{0}, {3}] or [{0}, {2}, {3}], found {4}", batch,
            batch * 2, queries, keys, mask);
    node.set_dims(0, {batch, 1, mask.size() == 3 ? queries : 1, keys});
  }

  void run(const Call& call) const override {
    const TensorView& mask = call.input(kMask);
    const Shape& shape = call.output().shape;
    const auto* values = mask.data<std::int32_t>();
    const auto is_kept = [&](int64_t item, int64_t query, int64_t key) {
      if (mask.rank() == 1) return key < values[item] && (mask.size() == shape[0] || key >= values[shape[0] + item]);
      // A remainder by a size of 1 broadcasts.
      const int64_t rows = mask.rank() == 3 ? mask.shape[1] : 1;
      const int64_t columns = mask.shape[mask.rank() - 1];
      return values[(item % mask.shape[0] * rows + query % rows) * columns + key % columns] > 0;
    };
    dispatch(FloatTypes{}, call.output().dtype, [&]<class T>(T) {
      T* bias = call.output().data<T>();
      for (int64_t row = 0; row < shape[0] * shape[2]; ++row) {
        for (int64_t key = 0; key < shape[3]; ++key)
          *bias++ = is_kept(row / shape[2], row % shape[2], key) ? 0 : penalty_;
      }
    });
  }

 private:
  float penalty_;
};

// All but the first three may be null.
struct AttentionInputs {
  EdgePtr query, key, value, mask, bias, past_key, past_value;
};

// The bias and the mask as one term. Of the keys only the length counts.
EdgePtr score_terms(const Expansion& add, const AttentionInputs& in, const EdgePtr& keys, const EdgePtr& past_keys) {
  if (!in.mask) return in.bias;
  const Attributes penalty = add.attributes({"mask_filter_value"});
  return add.sum(in.bias,
                 add.node("PaddingBias", {in.mask, in.query, keys, past_keys}, penalty, 1, kInternalDomain).output());
}

// The first `output_count` of: the result, the present keys and values, and the scores before the softmax.
std::vector<EdgePtr> attend(const Expansion& add, const Node& node, const AttentionInputs& in, size_t output_count,
                            bool is_causal) {
  const int64_t heads = count_attribute(node, "num_heads");
  Attributes attributes{{"is_causal", int64_t{is_causal}}};
  if (!in.query->fact.has_rank(4)) {
    attributes.set("q_num_heads", heads);
    attributes.set("kv_num_heads", heads);
  }
  if (output_count == 4) attributes.set("qk_matmul_output_mode", int64_t{2});
  // A scale of 0 asks for the usual one.
  if (const float scale = node.attributes.get<float>("scale"); scale != 0) attributes.set("scale", scale);
  const std::vector inputs{in.query,    in.key,       in.value, score_terms(add, in, in.key, in.past_key),
                           in.past_key, in.past_value};
  return add.node("Attention", inputs, attributes, output_count).outputs();
}

// `projected` holds the queries, keys and values side by side. The past and the present stack keys and values.
void finish_self_attention(const Expansion& add, const Node& node, const EdgePtr& projected, const EdgePtr& mask,
                           const EdgePtr& bias, const EdgePtr& past) {
  add.refuse_flag("do_rotary");
  add.refuse_flag("past_present_share_buffer");
  const Ints sizes = node.attributes.integers("qkv_hidden_sizes");
  Attributes split{{"axis", int64_t{-1}}};
  if (sizes.empty()) split.set("num_outputs", int64_t{3});
  const Node& parts = add.node("Split", {projected, sizes.empty() ? nullptr : integers_edge(sizes)}, split, 3);
  const auto past_part = [&](int64_t index) { return past ? add("Gather", {past, scalar_edge(index)}) : nullptr; };
  const AttentionInputs inputs{parts.output(0), parts.output(1), parts.output(2), mask, bias,
                               past_part(0),    past_part(1)};
  const bool has_present = past || add.wants(1);
  const std::vector results = attend(add, node, inputs, has_present ? 3 : 1, node.attributes.flag("unidirectional"));
  if (!has_present) return add.finish(results);
  const std::vector stacked{add.unsqueeze(results[1], {0}), add.unsqueeze(results[2], {0})};
  add.finish({results[0], add("Concat", stacked, {{"axis", int64_t{0}}})});
}

void attention(Node& node) {
  enum Input : size_t { kX, kWeights, kBias, kMask, kPast, kScoreBias, kPastLength };
  const Expansion add(node);
  add.refuse_input(kPastLength, "past_sequence_length");
  const EdgePtr projected = add.sum(add("MatMul", {add.input(kX), add.input(kWeights)}), add.input(kBias));
  finish_self_attention(add, node, projected, add.input(kMask), add.input(kScoreBias), add.input(kPast));
}

void quantized_attention(Node& node) {
  enum Input : size_t { kX, kWeights, kBias, kXScale, kWeightScale, kMask, kXZero, kWeightZero, kPast };
  const Expansion add(node);
  const EdgePtr scale = add("Mul", {add.input(kXScale), add.input(kWeightScale)});
  const EdgePtr projected = add.integer_product(add.input(kX), add.input(kWeights), add.input(kXZero),
                                                add.input(kWeightZero), scale, add.input(kBias));
  finish_self_attention(add, node, projected, add.input(kMask), nullptr, add.input(kPast));
}

// `unidirectional` hides the keys past a query's position, but nothing from the last query. With as many keys as
// queries that is the standard causal mask. This gives it as a term for the scores, for the other cases.
EdgePtr unidirectional_bias(const Expansion& add, const AttentionInputs& in) {
  const EdgePtr past = in.past_key ? add.size_of(in.past_key, -2) : nullptr;
  const EdgePtr key_count = add.as_scalar(add.sum(add.size_of(in.key, -2), past));
  const EdgePtr one = scalar_edge(int64_t{1});
  const EdgePtr keys = add("Range", {scalar_edge(int64_t{0}), key_count, one});
  const EdgePtr queries = add.unsqueeze(add.positions_along(in.query, -2), {1});
  const EdgePtr is_not_last = add("Less", {add.sum(queries, one), add.size_of(in.query, -2)});
  const EdgePtr is_hidden = add("And", {add("Greater", {keys, add.sum(queries, past)}), is_not_last});
  const EdgePtr hidden = scalar_edge(-std::numeric_limits<float>::infinity());
  return add.cast_like(add("Where", {is_hidden, hidden, scalar_edge(0.0F)}), in.query);
}

// The sequence axis is the last but one.
Dim sequence_length(const EdgePtr& x) {
  return x->fact.dims && x->fact.dims->size() >= 3 ? x->fact.dims->end()[-2] : Dim();
}

// The past has room for the whole sequence, of which `past_length` tokens are there.
void finish_on_shared_cache(const Expansion& add, const Node& node, const AttentionInputs& in,
                            const EdgePtr& past_length, const EdgePtr& beams) {
  using namespace cached_attention;
  const EdgePtr length = add.sum(add.cast(add.reshape(past_length, {1}), DType::Int64), add.size_of(in.key, 1));
  const EdgePtr no_keys =
      add("ConstantOfShape", {add("Concat", {integers_edge({0}), length, integers_edge({0})}, {{"axis", int64_t{0}}})});
  std::vector inputs{in.query, in.key, in.value, in.past_key, in.past_value};
  inputs.resize(kInputCount);
  inputs[kTotal] = add.cast(length, DType::Int32);
  inputs[kLastPositions] =
      add("Expand", {add("Sub", {inputs[kTotal], scalar_edge(std::int32_t{1})}), add.size_of(in.query, 0)});
  inputs[kBias] = score_terms(add, in, no_keys, nullptr);
  inputs[kBeams] = beams;
  Attributes attributes = add.attributes({"num_heads", "scale"});
  attributes.set("kv_num_heads", count_attribute(node, "num_heads"));
  attributes.set("causal", int64_t{node.attributes.flag("unidirectional")});
  add.finish(add.node(kName, inputs, attributes, add.wants(kScores) ? 4 : 3, kInternalDomain).outputs());
}

// All but `in` may be null.
void finish_multi_head(const Expansion& add, const Node& node, AttentionInputs in, const EdgePtr& bias,
                       const EdgePtr& past_length, const EdgePtr& beams) {
  if (!in.key || !in.value) unsupported("packed inputs are not supported: give a key and a value");
  const Dim queries = sequence_length(in.query);
  const Dim keys = sequence_length(in.key);
  // Cross-attention passes the keys and values of an earlier step: split into heads, and with their bias added.
  const bool is_cached = in.key->fact.has_rank(4);
  if (bias && is_cached) {
    in.query = add.sum(in.query, add("Slice", {bias, integers_edge({0}), add.size_of(in.query, -1)}));
  } else if (bias) {
    const std::vector sizes{add.size_of(in.query, -1), add.size_of(in.key, -1), add.size_of(in.value, -1)};
    const Node& parts = add.node("Split", {bias, add("Concat", sizes, {{"axis", int64_t{0}}})}, {}, 3);
    in.query = add.sum(in.query, parts.output(0));
    in.key = add.sum(in.key, parts.output(1));
    in.value = add.sum(in.value, parts.output(2));
  }
  if (in.past_key && past_length) return finish_on_shared_cache(add, node, in, past_length, beams);
  if (is_cached) in.query = add.split_heads(in.query, count_attribute(node, "num_heads"));
  const bool has_present = in.past_key || add.wants(1) || add.wants(2);
  const bool hides = node.attributes.flag("unidirectional") && !queries.is(1);
  const bool is_causal = hides && surely_equal(queries, keys);
  if (hides && !is_causal) in.bias = add.sum(in.bias, unidirectional_bias(add, in));
  std::vector results = attend(add, node, in, add.wants(3) ? 4 : has_present ? 3 : 1, is_causal);
  if (is_cached) results[0] = add.merge_heads(results[0]);
  add.finish(results);
}

void multi_head_attention(Node& node) {
  enum Input : size_t { kQuery, kKey, kValue, kBias, kMask, kScoreBias, kPastKey, kPastValue, kPastLength, kBeams };
  const Expansion add(node);
  finish_multi_head(add, node,
                    {add.input(kQuery), add.input(kKey), add.input(kValue), add.input(kMask), add.input(kScoreBias),
                     add.input(kPastKey), add.input(kPastValue)},
                    add.input(kBias), add.input(kPastLength), add.input(kBeams));
}

// The same for one token, with the inputs in another order. The width of the beams is also in their table's shape.
void decoder_masked_attention(Node& node) {
  enum Input : size_t { kPastLength = 7, kBeams = 9, kBias };
  const Expansion add(node);
  finish_multi_head(add, node,
                    {add.input(0), add.input(1), add.input(2), add.input(3), add.input(4), add.input(5), add.input(6)},
                    add.input(kBias), add.input(kPastLength), add.input(kBeams));
}

}  // namespace

OperatorFamily attention_operators() {
  return {
      expanded("Attention", attention, {2, 7}, {1, 2},
               {"do_rotary:flag mask_filter_value:float num_heads:int! past_present_share_buffer:flag",
                "qkv_hidden_sizes:ints rotary_embedding_dim:int scale:float=0 unidirectional:flag=0"}),
      expanded("DecoderMaskedMultiHeadAttention", decoder_masked_attention, {1, 11}, {1, 4},
               {"mask_filter_value:float num_heads:int! output_qk:flag past_present_share_buffer:flag scale:float=0"}),
      expanded("MultiHeadAttention", multi_head_attention, {1, 10}, {1, 4},
               {"mask_filter_value:float num_heads:int! scale:float=0 unidirectional:flag=0"}),
      expanded("QAttention", quantized_attention, {5, 9}, {1, 2},
               {"do_rotary:flag mask_filter_value:float num_heads:int! past_present_share_buffer:flag",
                "scale:float=0 unidirectional:flag=0"}),
      {.name = "PaddingBias",
       .domain = kInternalDomain,
       .inputs = {3, 4},
       .traits = kWidenHalves,
       .make = make<PaddingBias>,
       .attributes = {"mask_filter_value:float=-10000"}},
  };
}

}  // namespace ferrule::contrib
