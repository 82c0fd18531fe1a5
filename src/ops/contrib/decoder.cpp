// GroupQueryAttention and RotaryEmbedding, which language models use, as their standard counterparts.
#include <algorithm>

#include "ops/contrib/expansion.h"
#include "ops/families.h"
#include "ops/nn/checks.h"

namespace ferrule::contrib {
namespace {

// Appends keys or values to a cache [batch, heads, capacity, size], each sequence at a position of its own. `lengths`
// says how long each is afterwards. The cache grows to `total` if it is smaller, and its unused rows become zeros.
class AppendToCache final : public Operator {
 public:
  enum Input : size_t { kUpdate, kLengths, kTotal, kPast };

  void infer_types(const Inference& node) const override {
    node.check_same_dtype(DType::Int64, {kLengths, kTotal});
    node.set_dtype(0, node.check_same_dtype(types::kFloats, {kUpdate, kPast}));
  }

  void infer_shapes(const Inference& node) const override {
    Dims dims = node.dims(kUpdate, 4);
    require(maybe_equal(node.dims(kLengths), {dims[0]}), "seqlens_k must have the shape [{}], found {}", dims[0],
            node.dims(kLengths));
    node.check_scalar(kTotal);
    dims[2] = Dim();
    const bool has_past = node.has_input(kPast);
    require(!has_past || maybe_equal(node.dims(kPast), dims), "the past must have the shape {}, found {}", dims,
            has_past ? node.dims(kPast) : dims);
    const Dim capacity = has_past ? node.dims(kPast)[2] : 0;
    const std::optional<Ints> total = node.integers(kTotal);
    if (total && total->size() == 1 && capacity.is_number()) dims[2] = std::max(capacity.number(), total->front());
    node.set_dims(0, std::move(dims));
  }

  void run(const Call& call) const override {
    const TensorView& update = call.input(kUpdate);
    const TensorView& present = call.output();
    const TensorView past = call.has_input(kPast) ? call.input(kPast) : TensorView();
    const int64_t heads = update.shape[1];
    const int64_t added = update.shape[2];
    const int64_t cached = call.has_input(kPast) ? past.shape[2] : 0;
    const int64_t capacity = present.shape[2];
    const int64_t row = update.shape[3] * static_cast<int64_t>(element_size(update.dtype));
    for (int64_t head = 0; head < update.shape[0] * heads; ++head) {
      const int64_t length = call.input(kLengths).data<int64_t>()[head / heads];
      const int64_t longest = std::min(capacity, cached + added);
      require(length >= added && length <= longest, "seqlens_k + 1 must lie in [{}, {}], found {}", added, longest,
              length);
      std::byte* const first = present.bytes() + head * capacity * row;
      std::byte* next = std::copy_n(past.bytes() + head * cached * row, (length - added) * row, first);
      next = std::copy_n(update.bytes() + head * added * row, added * row, next);
      std::fill(next, first + capacity * row, std::byte{0});
    }
  }
};

// [batch, sequence] positions that count up from `first`, which is one number or a column of them.
EdgePtr positions_from(const Expansion& add, const EdgePtr& first, const EdgePtr& x, int64_t sequence_axis) {
  const EdgePtr shape = add("Concat", {add.size_of(x, 0), add.size_of(x, sequence_axis)}, {{"axis", int64_t{0}}});
  return add("Expand", {add.sum(first, add.positions_along(x, sequence_axis)), shape});
}

// Positions of rank 2 are those of each token. One of a lower rank is the first token's.
EdgePtr token_positions(const Expansion& add, const EdgePtr& given, const EdgePtr& x) {
  const auto positions = [&](const Expansion& in, bool is_matrix) {
    return std::vector{is_matrix ? given : positions_from(in, in.as_scalar(given), x, -2)};
  };
  if (given->fact.dims) return positions(add, given->fact.dims->size() >= 2).front();
  return add.branch(add.has_rank(given, 2), positions).front();
}

// For [batch, sequence, hidden] without num_heads, where the tables give the size of a head. As a sequence of its own,
// each token needs no transposing.
EdgePtr rotate_unsplit(const Expansion& add, std::vector<EdgePtr> inputs, const Attributes& attributes) {
  const EdgePtr x = inputs[0];
  const EdgePtr size = add("Mul", {add.size_of(inputs[1], 1), integers_edge({2})});
  const EdgePtr count = add("Div", {add.size_of(x, -1), size});
  const EdgePtr shape = add("Concat", {integers_edge({-1}), count, integers_edge({1}), size}, {{"axis", int64_t{0}}});
  inputs[0] = add("Reshape", {x, shape});
  inputs[3] = add.reshape(inputs[3], {-1, 1});
  return add("Reshape", {add("RotaryEmbedding", inputs, attributes), add("Shape", {x})}, {{"allowzero", int64_t{1}}});
}

void rotary_embedding(Node& node) {
  enum Input : size_t { kX, kPositions, kCosines, kSines };
  const Expansion add(node);
  const EdgePtr x = add.input(kX);
  const std::vector inputs{x, add.input(kCosines), add.input(kSines), token_positions(add, add.input(kPositions), x)};
  Attributes attributes = add.attributes({"interleaved", "rotary_embedding_dim", "num_heads"});
  const auto rotate = [&](const Expansion& in, bool knows_heads) {
    return std::vector{knows_heads ? in("RotaryEmbedding", inputs, attributes)
                                   : rotate_unsplit(in, inputs, attributes)};
  };
  if (x->fact.has_rank(4) || node.attributes.get<int64_t>("num_heads") != 0) return add.finish(rotate(add, true));
  if (node.attributes.get<int64_t>("rotary_embedding_dim") != 0) {
    require(!x->fact.dims, "rotary_embedding_dim needs num_heads");
    return add.finish(rotate(add, true));
  }
  add.finish(x->fact.dims ? rotate(add, false) : add.branch(add.has_rank(x, 4), rotate));
}

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Node& node) : add_(node), node_(node) {}

  static void expand(Node& node) { GroupQueryAttention(node).build(); }

 private:
  // clang-format off
  enum Input : size_t {
    kQuery, kKey, kValue, kPastKey, kPastValue, kLastPositions, kTotal, kCosines, kSines, kPositions, kScoreBias,
    kSink, kKeyScale, kValueScale, kQueryNorm, kKeyNorm, kQueryLengths
  };
  // clang-format on

  void build() {
    refuse_extras();
    require(!add_.input(kPastKey) == !add_.input(kPastValue), "past_key and past_value must come together");
    split_into_heads();
    // A first prompt may be padded on the right, and is then stored whole.
    const EdgePtr last = add_.reshape(add_.cast(add_.required(kLastPositions), DType::Int64), {-1});
    const EdgePtr unpadded = add_.sum(last, scalar_edge(int64_t{1}));
    lengths_ = add_("Max", {unpadded, add_.size_of(query_, 2)});
    total_ = add_.as_scalar(add_.cast(add_.required(kTotal), DType::Int64));
    if (node_.attributes.flag("do_rotary")) rotate();
    const EdgePtr keys = append(key_, kPastKey);
    const EdgePtr values = append(value_, kPastValue);
    add_.finish({add_.merge_heads(attend(keys, values, is_causal() ? lengths_ : unpadded)), keys, values});
  }

  void refuse_extras() const {
    add_.refuse_flag("sliding_window_cache");
    add_.refuse_input(kKeyScale, "k_scale, for a quantised cache");
    add_.refuse_input(kValueScale, "v_scale, for a quantised cache");
    add_.refuse_input(kQueryNorm, "q_norm_weight");
    add_.refuse_input(kKeyNorm, "k_norm_weight");
    add_.refuse_input(kQueryLengths, "query_seqlens");
  }

  bool is_causal() const { return node_.attributes.flag("causal"); }

  void split_into_heads() {
    const int64_t heads = count_attribute(node_, "num_heads");
    const int64_t groups = count_attribute(node_, "kv_num_heads");
    if (add_.input(kKey) || add_.input(kValue)) {
      query_ = add_.split_heads(add_.input(kQuery), heads);
      key_ = add_.split_heads(add_.required(kKey), groups);
      value_ = add_.split_heads(add_.required(kValue), groups);
      return;
    }
    const EdgePtr packed = add_.split_heads(add_.input(kQuery), heads + 2 * groups);
    const Node& parts = add_.node("Split", {packed, integers_edge({heads, groups, groups})}, {{"axis", int64_t{1}}}, 3);
    query_ = parts.output(0);
    key_ = parts.output(1);
    value_ = parts.output(2);
  }

  EdgePtr positions() const {
    const EdgePtr count = add_.size_of(query_, 2);
    const EdgePtr given = add_.input(kPositions);
    if (!given) return positions_from(add_, add_.unsqueeze(add_("Sub", {lengths_, count}), {1}), query_, 2);
    // A first prompt counts up from the first of the given positions.
    const EdgePtr first = add_("Gather", {add_.reshape(given, {-1}), scalar_edge(int64_t{0})});
    return add_("Where", {add_("Equal", {count, total_}), positions_from(add_, first, query_, 2), given});
  }

  void rotate() {
    const EdgePtr cosines = add_.required(kCosines);
    Attributes attributes{{"interleaved", int64_t{node_.attributes.flag("rotary_interleaved")}}};
    // Narrow tables rotate only the start of each head.
    if (cosines->fact.has_rank(2) && cosines->fact.dims->back().is_number()) {
      attributes.set("rotary_embedding_dim", (cosines->fact.dims->back() * 2).number());
    }
    const EdgePtr at = positions();
    for (EdgePtr* x : {&query_, &key_})
      *x = add_("RotaryEmbedding", {*x, cosines, add_.required(kSines), at}, attributes);
  }

  EdgePtr append(const EdgePtr& update, Input past) const {
    return add_.node("AppendToCache", {update, lengths_, total_, add_.input(past)}, {}, 1, kInternalDomain).output();
  }

  EdgePtr attend(const EdgePtr& keys, const EdgePtr& values, const EdgePtr& key_counts) const {
    Attributes attributes = add_.attributes({"softcap"});
    attributes.set("is_causal", int64_t{is_causal()});
    if (const float scale = node_.attributes.get<float>("scale"); scale != 0) attributes.set("scale", scale);
    if (const int64_t window = node_.attributes.get<int64_t>("local_window_size"); window != -1) {
      require(window > 0 && is_causal(), "local_window_size must be -1, or positive with causal=1, found {}", window);
      // This window counts the query's own position.
      attributes.set("left_window_size", window - 1);
    }
    const std::vector<EdgePtr> inputs{query_, keys, values, add_.input(kScoreBias), nullptr, nullptr, key_counts};
    const EdgePtr sink = add_.input(kSink);
    if (!sink && node_.attributes.get<int64_t>("smooth_softmax") != 1) return add_("Attention", inputs, attributes);

    // A sink is one more score in the softmax, 0 by default, that has no value. The keys keep a share of
    // sum / (sum + exp(sink)), which is sigmoid(log(sum) - sink).
    attributes.set("qk_matmul_output_mode", int64_t{2});
    const Node& attention = add_.node("Attention", inputs, attributes, 4);
    EdgePtr odds = add_("ReduceLogSumExp", {attention.output(3), integers_edge({-1})});
    if (sink) odds = add_("Sub", {odds, add_.unsqueeze(sink, {1, 2})});
    return add_("Mul", {attention.output(0), add_("Sigmoid", {odds})});
  }

  Expansion add_;
  const Node& node_;
  EdgePtr query_, key_, value_;  // [batch, heads, sequence, size]
  EdgePtr lengths_;              // of each sequence in the cache, after this step
  EdgePtr total_;
};

}  // namespace

OperatorFamily decoder_operators() {
  return {
      expanded("GroupQueryAttention", GroupQueryAttention::expand, {1, 17}, {1, 4},
               {"causal:flag=1 do_rotary:flag k_norm_epsilon:float k_quant_type:string=NONE",
                "kv_cache_bit_width:int kv_num_heads:int! local_window_size:int=-1 num_heads:int!",
                "q_norm_epsilon:float qk_norm_epsilon:float=1e-06 qk_output:int=0 rotary_interleaved:flag",
                "scale:float=0 sliding_window_cache:flag=0 smooth_softmax:int=-1 softcap:float",
                "v_quant_type:string=NONE"}),
      expanded("RotaryEmbedding", rotary_embedding, {4}, {},
               {"interleaved:flag is_packed_batching:flag num_heads:int=0 rotary_embedding_dim:int=0", "scale:float"}),
      {.name = "AppendToCache",
       .domain = kInternalDomain,
       .inputs = {3, 4},
       .shape_inputs = inputs_at(AppendToCache::kTotal),
       .make = make<AppendToCache>},
  };
}

}  // namespace ferrule::contrib
