#include "ops/nn/linear_attention.h"

#include <cmath>

#include "ops/families.h"
#include "ops/nn/checks.h"
#include "ops/nn/heads.h"
#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

constexpr DTypeSet kSingleOrLess = types::kHalves | DType::Float32;

// vector^T * state
void read_state(const Recurrence& head, const float* vector, float* result) {
  std::fill_n(result, head.value_size, 0);
  for (int64_t i = 0; i < head.key_size; ++i) {
    for (int64_t j = 0; j < head.value_size; ++j) result[j] += vector[i] * head.state[i * head.value_size + j];
  }
}

void recur(const Recurrence& head) {
  const int64_t size = head.value_size;
  const Scratch<float> change(size);
  for (int64_t token = 0; token < head.tokens; ++token) {
    for (int64_t i = 0; head.decays.data != nullptr && i < head.key_size; ++i) {
      for (int64_t j = 0; j < size; ++j) head.state[i * size + j] *= head.decays.at(token, i);
    }
    const float* key = &head.keys.at(token, 0);
    const float* value = &head.values.at(token, 0);
    if (head.betas.data != nullptr) {
      read_state(head, key, change.data());
      for (int64_t j = 0; j < size; ++j) change.data()[j] = head.betas.at(token, 0) * (value[j] - change.data()[j]);
      value = change.data();
    }
    for (int64_t i = 0; i < head.key_size; ++i) {
      for (int64_t j = 0; j < size; ++j) head.state[i * size + j] += key[i] * value[j];
    }
    for (int64_t reader = 0; reader < head.readers; ++reader) {
      float* y = &head.outputs.at(token, reader * size);
      read_state(head, &head.queries.at(token, reader * head.key_size), y);
      for (int64_t j = 0; j < size; ++j) y[j] *= head.scale;
    }
  }
}

// In com.microsoft's, kv_num_heads counts the states, and the keys may have fewer heads, which only their shape tells.
class LinearAttention final : public RecurringOperator {
 public:
  explicit LinearAttention(const Node& node)
      : query_heads_(count_attribute(node, "q_num_heads")),
        key_heads_(count_attribute(node, "kv_num_heads")),
        state_heads_(node.attributes.flag("v_num_heads") ? count_attribute(node, "v_num_heads") : key_heads_),
        output_heads_(std::max(query_heads_, state_heads_)),
        scale_(node.attributes.get<float>("scale")),
        infers_key_heads_(!node.domain.empty()) {
    if (node.attributes.flag("state_window"))
      unsupported("the attribute 'state_window' is not supported, unless it is 0");
    if (infers_key_heads_ && query_heads_ < key_heads_) {
      split_evenly(key_heads_, query_heads_, "kv_num_heads");
    } else {
      split_evenly(query_heads_, key_heads_, "q_num_heads");
    }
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
    const Dim key_heads =
        infers_key_heads_ ? split_evenly(node.dims(kKeys, 3)[2], q[3], "the keys' last size") : key_heads_;
    split_evenly(state_heads_, key_heads, "kv_num_heads");
    node.check_dims(kKeys, per_token(q[3] * key_heads));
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

  std::optional<size_t> updated_input(size_t output) const override {
    return output == 1 ? std::optional<size_t>(kPast) : std::nullopt;
  }

  void run(const Call& call) const override {
    run_with(call, [](const Recurrence& head) { recur(head); });
  }

  void run_with(const Call& call, FunctionRef<void(const Recurrence&)> kernel) const override {
    const TensorView& states = call.output(1);
    const int64_t size = states.extent(2, 4);
    const int64_t tokens = call.output().shape[1];
    const Tensor factors = call.has_input(kDecay) ? copy_of(call.input(kDecay)) : Tensor();
    const TensorView decays = call.has_input(kDecay) ? TensorView(factors) : TensorView();
    if (call.has_input(kDecay))
      std::ranges::for_each(decays.span<float>(), [](float& decay) { decay = std::exp(decay); });
    const auto run_heads = [&](int64_t first, int64_t last, int /*worker*/) {
      for (int64_t index = first; index < last; ++index) {
        float* state = states.data<float>() + index * size;
        const float* past = call.has_input(kPast) ? call.input(kPast).data<float>() + index * size : nullptr;
        if (past != state) past != nullptr ? std::copy_n(past, size, state) : std::fill_n(state, size, 0.0F);
        // The third output is the state after each token.
        const int64_t step = call.has_output(2) ? 1 : tokens;
        for (int64_t token = 0; token < tokens; token += step) {
          kernel(recurrence(call, decays, index, token, step));
          const int64_t place = (index / state_heads_ * tokens + token) * state_heads_ + index % state_heads_;
          if (call.has_output(2)) std::copy_n(state, size, call.output(2).data<float>() + place * size);
        }
      }
    };
    call.workers().for_ranges(states.extent(0, 2), static_cast<double>(size) * static_cast<double>(tokens), run_heads);
  }

 private:
  enum Input : size_t { kQueries, kKeys, kValues, kPast, kDecay, kBeta };

  // Some tokens of the state with this index.
  Recurrence recurrence(const Call& call, const TensorView& decays, int64_t index, int64_t first,
                        int64_t tokens) const {
    const TensorView& states = call.output(1);
    const int64_t key_size = states.shape[2];
    // A tensor with fewer heads shares each among neighbouring states, and one with more gives each state several.
    const auto part = [&](const TensorView& tensor, int64_t heads) {
      return Heads(tensor, heads)
          .matrix<float>(index / state_heads_, index % state_heads_ * heads / state_heads_, first);
    };
    const auto input = [&](const TensorView& tensor, int64_t heads) -> Matrix<const float> {
      const Matrix<float> rows = part(tensor, heads);
      return {rows.data, rows.row_stride, &tensor == &decays && tensor.shape[2] == heads ? 0 : 1};
    };
    return {
        .tokens = tokens,
        .key_size = key_size,
        .value_size = states.shape[3],
        .keys = input(call.input(kKeys), call.input(kKeys).shape[2] / key_size),
        .values = input(call.input(kValues), state_heads_),
        .decays = call.has_input(kDecay) ? input(decays, state_heads_) : Matrix<const float>(),
        .betas = call.has_input(kBeta) ? input(call.input(kBeta), call.input(kBeta).shape[2]) : Matrix<const float>(),
        .queries = input(call.input(kQueries), query_heads_),
        .outputs = part(call.output(), output_heads_),
        .readers = output_heads_ / state_heads_,
        .scale = scale_ != 0 ? scale_ : 1 / std::sqrt(static_cast<float>(key_size)),
        .state = states.data<float>() + index * states.extent(2, 4)};
  }

  int64_t query_heads_;
  int64_t key_heads_;
  int64_t state_heads_;
  int64_t output_heads_;
  float scale_;
  bool infers_key_heads_;
};

}  // namespace

OperatorFamily linear_attention_operators() {
  constexpr std::string_view kShared =
      "chunk_size:int=64 kv_num_heads:int! q_num_heads:int! scale:float=0 update_rule:gated_delta|gated|delta|linear";
  return {
      {.name = "LinearAttention",
       .since = 27,
       .inputs = {3, 6},
       .outputs = {2, 3},
       .traits = kWidenHalves,
       .make = make<LinearAttention>,
       .older = {.before = 29, .inputs = {3, 6}, .outputs = {2}},
       .attributes = {kShared, "v_num_heads:int=0@29+"}},
      {.name = "LinearAttention",
       .domain = kMicrosoftDomain,
       .inputs = {3, 6},
       .outputs = {2},
       .traits = kWidenHalves,
       .make = make<LinearAttention>,
       .attributes = {kShared, "state_window:int=0"}},
  };
}

}  // namespace ferrule
