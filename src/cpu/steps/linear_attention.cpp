// The columns of a state do not affect one another, so a strip of them stays in the cache for all tokens.
#include "kernels/linear_attention.h"

#include "cpu/steps/steps.h"
#include "ops/nn/linear_attention.h"

namespace ferrule::cpu {
namespace {

void recur(const kernels::LinearAttentionKernels& kernels, const Recurrence& head) {
  // Rows that lie far apart would crowd a few sets of the cache, so a long sequence works on a dense copy.
  constexpr int64_t kMostCopied = 8192;
  constexpr float kNoDecay = 1;
  alignas(kAlignment) float copy[kMostCopied];
  const bool has_decay = head.decays.data != nullptr;
  const bool copies = head.tokens > 4 && head.key_size * kernels.strip_width <= kMostCopied;
  const int64_t width = head.tokens > 1 ? kernels.strip_width : head.value_size;
  for (int64_t first = 0; first < head.value_size; first += width) {
    const int64_t columns = std::min(width, head.value_size - first);
    const Matrix<float> stored{head.state + first, head.value_size};
    const Matrix<float> state = copies ? Matrix<float>{copy, width} : stored;
    for (int64_t row = 0; copies && row < head.key_size; ++row)
      std::copy_n(&stored.at(row, 0), columns, &state.at(row, 0));
    for (int64_t token = 0; token < head.tokens; ++token) {
      for (int64_t reader = 0; reader < head.readers; ++reader) {
        kernels.update({.state = state.data,
                        .stride = state.row_stride,
                        .rows = head.key_size,
                        .columns = columns,
                        .key = &head.keys.at(token, 0),
                        .value = reader == 0 ? &head.values.at(token, first) : nullptr,
                        .decays = has_decay ? &head.decays.at(token, 0) : &kNoDecay,
                        .decay_stride = has_decay ? head.decays.column_stride : 0,
                        .beta = head.betas.data != nullptr ? &head.betas.at(token, 0) : nullptr,
                        .query = &head.queries.at(token, reader * head.key_size),
                        .scale = head.scale,
                        .output = &head.outputs.at(token, reader * head.value_size + first)});
      }
    }
    for (int64_t row = 0; copies && row < head.key_size; ++row)
      std::copy_n(&state.at(row, 0), columns, &stored.at(row, 0));
  }
}

class LinearAttention final : public TunedOperator {
 public:
  LinearAttention(const Node& node, const Machine& machine)
      : TunedOperator(node), kernels_(kernels::linear_attention_kernels(machine.isa)) {}

  std::unique_ptr<Plan> plan(const CallShapes& /*call*/) const override {
    return make_plan("linear attention", 0, [this](const Call& call) {
      static_cast<const RecurringOperator&>(plain()).run_with(call,
                                                              [&](const Recurrence& head) { recur(kernels_, head); });
    });
  }

 private:
  const kernels::LinearAttentionKernels& kernels_;
};

}  // namespace

Tuned tune_linear_attention(const Node& node, const Lowering& lowering) {
  const auto is_wide = [](const EdgePtr& edge) { return !edge || is_float(edge); };
  if (dynamic_cast<const RecurringOperator*>(node.op.get()) == nullptr || !std::ranges::all_of(node.inputs(), is_wide))
    return nullptr;
  return std::make_shared<LinearAttention>(node, lowering.machine);
}

}  // namespace ferrule::cpu
