#include <cmath>

#include "ops/broadcast.h"
#include "ops/families.h"
#include "ops/nn/attend.h"
#include "ops/nn/checks.h"
#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

enum Input : size_t { kQueries, kKeys, kValues, kMask, kPastKeys, kPastValues, kKeyCounts };
enum Output : size_t { kResult, kPresentKeys, kPresentValues, kScores };

// How far a query sees to one side. No tensor is long enough to tell the bound from none.
int64_t reach_of(const Node& node, std::string_view name) {
  const int64_t size = node.attributes.get<int64_t>(name);
  require(size >= -1, "{} must be -1 or more, found {}", name, size);
  return size == -1 ? 2 * Shape::kMaxElements : std::min(size, 2 * Shape::kMaxElements);
}

// The softmax is computed in float32 or better, whatever softmax_precision says.
class Attention final : public AttendingOperator {
 public:
  Attention(const Node& node, bool has_narrow_cache)
      : has_narrow_cache_(has_narrow_cache),
        query_heads_(node.attributes.get<int64_t>("q_num_heads")),
        key_heads_(node.attributes.get<int64_t>("kv_num_heads")),
        left_reach_(reach_of(node, "left_window_size")),
        right_reach_(node.attributes.flag("is_causal") ? 0 : reach_of(node, "right_window_size")),
        softcap_(node.attributes.get<float>("softcap")),
        pads_mask_(node.opset >= 24) {
    if (node.attributes.has("scale")) scale_ = node.attributes.get<float>("scale");
    const int64_t mode = node.attributes.get<int64_t>("qk_matmul_output_mode");
    require(mode >= 0 && mode <= 3, "qk_matmul_output_mode must lie in [0, 3], found {}", mode);
    stage_ = static_cast<ScoreStage>(mode);
    require(!node.input(kPastKeys) == !node.input(kPastValues), "past_key and past_value must be given together");
    require(!node.input(kPastKeys) || !node.input(kKeyCounts), "nonpad_kv_seqlen cannot be given with past_key");
  }

  void infer_types(const Inference& node) const override {
    const DType keys = node.check_same_dtype(types::kFloats, {has_narrow_cache_ ? kKeys : kQueries, kKeys, kPastKeys});
    const DType queries = has_narrow_cache_ ? node.check_dtype(kQueries, DType::Float32) : keys;
    for (const Output output : {kResult, kScores}) node.set_dtype(output, queries);
    node.set_dtype(kPresentKeys, keys);
    node.set_dtype(kPresentValues, node.check_same_dtype(types::kFloats, {kValues, kPastValues}));
    node.check_dtype(kMask, types::kNumbers | DType::Bool);
    node.check_dtype(kKeyCounts, DType::Int64);
  }

  void infer_shapes(const Inference& node) const override {
    const size_t rank = node.dims(kQueries).size();
    const Dims q = head_dims(node.dims(kQueries), query_heads_, "q_num_heads");
    const Dims k = head_dims(node.dims(kKeys, rank), key_heads_, "kv_num_heads");
    const Dims v = head_dims(node.dims(kValues, rank), key_heads_, "kv_num_heads");
    require(maybe_equal(k, {q[0], v[1], v[2], q[3]}) && maybe_equal(q[0], v[0]),
            "as [batch, heads, length, size], the queries {}, keys {} and values {} do not match", q, k, v);
    split_evenly(q[1], k[1], "the number of query heads");
    const Dim past = node.has_input(kPastKeys) ? node.dims(kPastKeys, 4)[2] : 0;
    node.check_dims(kPastKeys, {k[0], k[1], past, k[3]});
    node.check_dims(kPastValues, {v[0], v[1], past, v[3]});
    node.check_dims(kKeyCounts, {q[0]});
    const Dim total = past + k[2];
    if (node.has_input(kMask) && !node.dims(kMask).empty()) {
      const Dim& given = node.dims(kMask).back();
      const bool may_be_short = !given.is_number() || !total.is_number() || given.number() < total.number();
      check_broadcasts_to(node.dims(kMask), {q[0], q[1], q[2], may_be_short ? given : total}, "the mask");
    }
    node.set_dims(kResult, rank == 4 ? Dims{q[0], q[1], q[2], v[3]} : Dims{q[0], q[2], q[1] * v[3]});
    node.set_dims(kPresentKeys, {k[0], k[1], total, k[3]});
    node.set_dims(kPresentValues, {v[0], v[1], total, v[3]});
    node.set_dims(kScores, {q[0], q[1], q[2], total});
  }

  AttentionSizes sizes(const CallShapes& call) const override {
    const Heads queries({DType::Float32, call.input(kQueries).shape, nullptr}, query_heads_);
    const Heads values({DType::Float32, call.input(kValues).shape, nullptr}, key_heads_);
    const int64_t keys = values.length + (call.has_input(kPastKeys) ? call.input(kPastKeys).shape[2] : 0);
    return {queries.batch, queries.count, values.count, queries.length, keys, queries.size, values.size};
  }

  void run_with(const Call& call, FunctionRef<decltype(attend)> kernel) const override {
    const Heads queries(call.input(kQueries), query_heads_);
    const Tensor keys = with_past(call, kKeys, kPastKeys, kPresentKeys);
    const Tensor given_values = with_past(call, kValues, kPastValues, kPresentValues);
    const Tensor values = in_dtype(given_values, has_narrow_cache_ ? given_values.dtype() : queries.dtype);
    const Tensor bias = call.has_input(kMask) ? bias_from_mask(call.input(kMask), queries.dtype) : Tensor();
    const TensorView bias_view = bias;
    const AttentionTask task{
        .queries = queries,
        .keys = Heads(keys, key_heads_),
        .values = Heads(values, key_heads_),
        .output = {call.output(), query_heads_},
        .scale = scale_.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(queries.size, 1)))),
        .softcap = softcap_,
        .bias = call.has_input(kMask) ? &bias_view : nullptr,
        .pads_bias = pads_mask_,
        .scores = call.has_output(kScores) ? &call.output(kScores) : nullptr,
        .stage = stage_,
    };
    const int64_t past = call.has_input(kPastKeys) ? call.input(kPastKeys).shape[2] : 0;
    const Ints counts = call.has_input(kKeyCounts) ? to_integers(call.input(kKeyCounts)) : Ints();
    for (const int64_t count : counts) {
      require(count >= 0 && count <= task.keys.length, "nonpad_kv_seqlen must lie in [0, {}], found {}",
              task.keys.length, count);
    }
    const auto visible = [&](int64_t item, int64_t query) {
      const int64_t count = counts.empty() ? task.keys.length : counts[static_cast<size_t>(item)];
      const int64_t position = query + (counts.empty() ? past : count - queries.length);
      return KeyRange{position - left_reach_, std::min(count, position + right_reach_ + 1)};
    };
    kernel(task, visible, call.workers());
  }

 private:
  // The keys or values after their past. They lie in the present output, where there is one.
  Tensor with_past(const Call& call, Input input, Input past_input, Output present_output) const {
    const TensorView& view = call.input(input);
    if (!call.has_input(past_input) && !call.has_output(present_output)) return in_dtype(view, view.dtype);
    const Heads recent(view, key_heads_);
    const int64_t past = call.has_input(past_input) ? call.input(past_input).shape[2] : 0;
    Tensor all = call.has_output(present_output)
                     ? in_dtype(call.output(present_output), view.dtype)
                     : allocate_tensor(view.dtype, {recent.batch, recent.count, past + recent.length, recent.size});
    const Heads target(all, 0);
    if (past > 0) copy_heads({call.input(past_input), 0}, target.span(0, past));
    copy_heads(recent, target.span(past, recent.length));
    return all;
  }

  bool has_narrow_cache_;
  int64_t query_heads_;
  int64_t key_heads_;
  int64_t left_reach_;
  int64_t right_reach_;
  std::optional<double> scale_;
  double softcap_;
  bool pads_mask_;
  ScoreStage stage_;
};

}  // namespace

OperatorFamily attention_operators() {
  const OperatorSpec standard{
      .name = "Attention",
      .since = 23,
      .inputs = {3, 7},
      .outputs = {1, 4},
      .traits = kWidenHalves,
      .make = make<Attention, false>,
      .older = {.before = 24, .inputs = {3, 6}, .outputs = {1, 4}},
      .attributes = {"is_causal:flag=0 kv_num_heads:int=0 left_window_size:int=-1@25+ q_num_heads:int=0",
                     "qk_matmul_output_mode:int=0 right_window_size:int=-1@25+ scale:float softcap:float=0",
                     "softmax_precision:dtype"}};
  // The same with float32 queries and results, and 16-bit keys and values, so that a cache is only copied.
  OperatorSpec narrow_cache = standard;
  narrow_cache.name = "NarrowCacheAttention";
  narrow_cache.domain = kInternalDomain;
  narrow_cache.traits = kNoTraits;
  narrow_cache.make = make<Attention, true>;
  return {standard, narrow_cache};
}

}  // namespace ferrule
