// The layers of state-space language models, which carry a state from run to run: CausalConvWithState and
// LinearAttention.
#include <cmath>

#include "ops/families.h"
#include "ops/nn/checks.h"
#include "ops/nn/heads.h"
#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

constexpr DTypeSet kSingleOrLess = types::kHalves | DType::Float32;

class CausalConvWithState final : public Operator {
 public:
  explicit CausalConvWithState(const Node& node)
      : dilation_(node.attributes.get<int64_t>("dilation")),
        applies_silu_(node.attributes.choice<bool>("activation", {"none", "silu", "swish"})) {
    require(dilation_ > 0, "dilation must be positive, found {}", dilation_);
  }

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_same_dtype(kSingleOrLess));
    node.set_dtype(1, node.dtype(0));
  }

  void infer_shapes(const Inference& node) const override {
    const Dims& x = node.dims(kX, 3);
    const Dim& taps = node.dims(kWeights, 3)[2];
    require(!taps.is(0), "the kernel is empty");
    const Dims state{x[0], x[1], (taps - 1) * dilation_};
    node.check_dims(kWeights, {x[1], 1, taps});
    node.check_dims(kBias, {x[1]});
    node.check_dims(kPast, state);
    node.set_dims(0, x);
    node.set_dims(1, state);
  }

  void run(const Call& call) const override {
    const TensorView& x = call.input(kX);
    const int64_t length = x.shape[2];
    const int64_t taps = call.input(kWeights).shape[2];
    const int64_t history = call.output(1).shape[2];
    const Scratch<float> lines(call.workers().count(), history + length);
    const double cost = static_cast<double>(length) * static_cast<double>(taps + 10);
    call.workers().for_ranges(x.extent(0, 2), cost, [&](int64_t first, int64_t last, int worker) {
      float* line = lines.row(worker);
      for (int64_t plane = first; plane < last; ++plane) {
        const int64_t channel = plane % x.shape[1];
        std::fill_n(line, history, 0);
        if (call.has_input(kPast)) std::copy_n(call.input(kPast).data<float>() + plane * history, history, line);
        std::copy_n(x.data<float>() + plane * length, length, line + history);
        std::copy_n(line + length, history, call.output(1).data<float>() + plane * history);
        const float* weights = call.input(kWeights).data<float>() + channel * taps;
        const float bias = call.has_input(kBias) ? call.input(kBias).data<float>()[channel] : 0;
        float* y = call.output().data<float>() + plane * length;
        // A few taps are summed well enough in floats, and then for all times at once.
        if (taps <= kFewTaps) {
          std::fill_n(y, length, bias);
          for (int64_t tap = 0; tap < taps; ++tap) {
            const float weight = weights[tap];
            const float* shifted = line + tap * dilation_;
            for (int64_t time = 0; time < length; ++time) y[time] += weight * shifted[time];
          }
        }
        for (int64_t time = 0; taps > kFewTaps && time < length; ++time) {
          double sum = bias;
          for (int64_t tap = 0; tap < taps; ++tap) sum += double{weights[tap]} * line[time + tap * dilation_];
          y[time] = static_cast<float>(sum);
        }
        for (int64_t time = 0; applies_silu_ && time < length; ++time) y[time] /= 1 + std::exp(-y[time]);
      }
    });
  }

 private:
  enum Input : size_t { kX, kWeights, kBias, kPast };
  static constexpr int64_t kFewTaps = 16;

  int64_t dilation_;
  bool applies_silu_;
};

class LinearAttention final : public Operator {
 public:
  explicit LinearAttention(const Node& node)
      : query_heads_(count_attribute(node, "q_num_heads")),
        key_heads_(count_attribute(node, "kv_num_heads")),
        state_heads_(node.attributes.flag("v_num_heads") ? count_attribute(node, "v_num_heads") : key_heads_),
        output_heads_(std::max(query_heads_, state_heads_)),
        scale_(node.attributes.get<float>("scale")) {
    split_evenly(query_heads_, key_heads_, "q_num_heads");
    split_evenly(state_heads_, key_heads_, "v_num_heads");
    require(!node.attributes.flag("v_num_heads") || query_heads_ == key_heads_,
            "with v_num_heads, q_num_heads must equal kv_num_heads");
    enum class Rule { GatedDelta, Gated, Delta, Linear };
    const auto rule = node.attributes.choice<Rule>("update_rule", {"gated_delta", "gated", "delta", "linear"});
    require((node.input(kDecay) != nullptr) == (rule == Rule::GatedDelta || rule == Rule::Gated),
            "decay must be given for the gated update rules, and only for them");
    require((node.input(kBeta) != nullptr) == (rule == Rule::GatedDelta || rule == Rule::Delta),
            "beta must be given for the delta update rules, and only for them");
  }

  void infer_types(const Inference& node) const override {
    const DType dtype = node.check_same_dtype(kSingleOrLess, {kQueries, kKeys, kValues, kDecay, kBeta});
    const DType state = node.has_input(kPast) ? node.check_dtype(kPast, kSingleOrLess) : dtype;
    node.set_dtype(0, dtype);
    node.set_dtype(1, state);
    node.set_dtype(2, state);
  }

  void infer_shapes(const Inference& node) const override {
    const Dims q = head_dims(node.dims(kQueries, 3), query_heads_, "q_num_heads");
    const Dim value_size = head_dims(node.dims(kValues, 3), state_heads_, "v_num_heads")[3];
    require(!q[3].is(0) && !value_size.is(0), "the heads must not be empty");
    const auto per_token = [&](const Dim& size) { return Dims{q[0], q[2], size}; };
    node.check_dims(kKeys, per_token(q[3] * key_heads_));
    node.check_dims(kValues, per_token(value_size * state_heads_));
    const auto check_either = [&](Input input, const Dim& fewer, const Dim& more) {
      if (node.has_input(input))
        node.check_dims(input, per_token(maybe_equal(node.dims(input, 3)[2], fewer) ? fewer : more));
    };
    check_either(kDecay, state_heads_, q[3] * state_heads_);
    check_either(kBeta, 1, state_heads_);
    const Dims state{q[0], state_heads_, q[3], value_size};
    node.check_dims(kPast, state);
    node.set_dims(0, per_token(value_size * output_heads_));
    node.set_dims(1, state);
    node.set_dims(2, {q[0], q[2], state_heads_, q[3], value_size});
  }

  void run(const Call& call) const override {
    const TensorView& states = call.output(1);
    std::ranges::fill(states.span<float>(), 0);
    if (call.has_input(kPast)) convert(call.input(kPast), states);
    const Scratch<float> updates(call.workers().count(), states.shape[3]);
    const double cost = 4 * static_cast<double>(states.extent(2, 4)) * static_cast<double>(call.output().shape[1]);
    call.workers().for_ranges(states.extent(0, 2), cost, [&](int64_t first, int64_t last, int worker) {
      for (int64_t index = first; index < last; ++index) {
        run_head(call, index / state_heads_, index % state_heads_, states.data<float>() + index * states.extent(2, 4),
                 updates.row(worker));
      }
    });
  }

 private:
  enum Input : size_t { kQueries, kKeys, kValues, kPast, kDecay, kBeta };

  // vector^T * state, for a state of [key_size, value_size].
  static void read(const float* vector, const float* state, int64_t key_size, int64_t value_size, float* result) {
    std::fill_n(result, value_size, 0);
    for (int64_t i = 0; i < key_size; ++i) {
      for (int64_t j = 0; j < value_size; ++j) result[j] += vector[i] * state[i * value_size + j];
    }
  }

  void run_head(const Call& call, int64_t item, int64_t head, float* state, float* update) const {
    const Heads queries(call.input(kQueries), query_heads_);
    const Heads keys(call.input(kKeys), key_heads_);
    const Heads values(call.input(kValues), state_heads_);
    const Heads outputs(call.output(), output_heads_);
    const float scale = scale_ != 0 ? scale_ : 1 / std::sqrt(static_cast<float>(keys.size));
    const int64_t readers = output_heads_ / state_heads_;
    for (int64_t token = 0; token < keys.length; ++token) {
      const int64_t row = item * keys.length + token;
      if (call.has_input(kDecay)) {
        const Heads decays(call.input(kDecay), state_heads_);
        const float* decay = decays.matrix<const float>(item, head, token).data;
        for (int64_t i = 0; i < keys.size; ++i) {
          const float factor = std::exp(decay[decays.size == 1 ? 0 : i]);
          for (int64_t j = 0; j < values.size; ++j) state[i * values.size + j] *= factor;
        }
      }
      const float* key = keys.matrix<const float>(item, head / (state_heads_ / key_heads_), token).data;
      const float* value = values.matrix<const float>(item, head, token).data;
      if (const TensorView* betas = call.find_input(kBeta)) {
        const float beta = betas->data<float>()[betas->shape[2] == 1 ? row : row * state_heads_ + head];
        read(key, state, keys.size, values.size, update);
        for (int64_t j = 0; j < values.size; ++j) update[j] = beta * (value[j] - update[j]);
        value = update;
      }
      for (int64_t i = 0; i < keys.size; ++i) {
        for (int64_t j = 0; j < values.size; ++j) state[i * values.size + j] += key[i] * value[j];
      }
      for (int64_t reader = head * readers; reader < (head + 1) * readers; ++reader) {
        float* y = outputs.matrix<float>(item, reader, token).data;
        read(queries.matrix<const float>(item, reader / (output_heads_ / query_heads_), token).data, state, keys.size,
             values.size, y);
        for (int64_t j = 0; j < values.size; ++j) y[j] *= scale;
      }
      if (!call.has_output(2)) continue;
      const int64_t size = keys.size * values.size;
      std::copy_n(state, size, call.output(2).data<float>() + (row * state_heads_ + head) * size);
    }
  }

  int64_t query_heads_;
  int64_t key_heads_;
  int64_t state_heads_;
  int64_t output_heads_;
  float scale_;
};

}  // namespace

OperatorFamily stateful_operators() {
  return {
      {.name = "CausalConvWithState",
       .since = 27,
       .inputs = {2, 4},
       .outputs = {2},
       .traits = kWidenHalves,
       .make = make<CausalConvWithState>,
       .attributes = {"activation:none|silu|swish dilation:int=1@29+"}},
      {.name = "LinearAttention",
       .since = 27,
       .inputs = {3, 6},
       .outputs = {2, 3},
       .traits = kWidenHalves,
       .make = make<LinearAttention>,
       .older = {.before = 29, .inputs = {3, 6}, .outputs = {2}},
       .attributes = {"chunk_size:int=64 kv_num_heads:int! q_num_heads:int! scale:float=0",
                      "update_rule:gated_delta|gated|delta|linear v_num_heads:int=0@29+"}},
  };
}

}  // namespace ferrule
