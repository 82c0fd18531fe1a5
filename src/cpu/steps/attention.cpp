// The recognised ScaledAttention, and the standard Attention.
#include <array>

#include "cpu/steps/attention_loops.h"
#include "cpu/steps/steps.h"
#include "ops/internal/matrix_stack.h"
#include "ops/internal/scaled_attention.h"

namespace ferrule::cpu {
namespace {

using enum scaled_attention::Role;
using scaled_attention::Role;
using Stacks = std::array<MatrixStack, kRoles>;

class ScaledPlan final : public Plan {
 public:
  ScaledPlan(const Machine& machine, const ComputedStepNames& names, Stacks stacks, StridedWalk heads,
             kernels::SoftmaxRow softmax, bool has_two_masks, int workers)
      : Plan({}),
        stacks_(std::move(stacks)),
        heads_(std::move(heads)),
        softmax_(softmax),
        loops_(machine,
               {heads_.row_count() * heads_.row_length(), stacks_[kResult].rows, stacks_[kKey].columns,
                stacks_[kKey].rows, stacks_[kValue].columns, has_two_masks ? stacks_[kInnerMask].columns : 0},
               workers, ScratchLayout(*this)) {
    kernel = names.of(loops_.is_low_precision());
  }

  void run(const Call& call, std::byte* scratch) const override {
    const auto head_at = [&](int64_t head) -> AttentionLoops::Head {
      const auto input = [&](Role role) -> Matrix<const float> {
        if (!call.has_input(role)) return {};
        return {floats(call.input(role)) + heads_.offset(role, head), stacks_[role].row_stride,
                stacks_[role].column_stride};
      };
      Matrix<const std::uint8_t> keep{};
      if (call.has_input(kKeep)) {
        keep = {call.input(kKeep).data<std::uint8_t>() + heads_.offset(kKeep, head), stacks_[kKeep].row_stride,
                stacks_[kKeep].column_stride};
      }
      return {input(kQuery),
              input(kKey),
              input(kValue),
              input(kMask),
              {floats(call.output()) + heads_.offset(kResult, head), stacks_[kResult].row_stride},
              input(kInnerMask),
              keep};
    };
    loops_.run(
        head_at, [](int64_t /*head*/, int64_t /*query*/) { return KeyRange(); }, softmax_, call.workers(), scratch);
  }

 private:
  Stacks stacks_;
  StridedWalk heads_;
  kernels::SoftmaxRow softmax_;
  AttentionLoops loops_;
};

class ScaledAttention final : public TunedOperator {
 public:
  ScaledAttention(const Node& node, const Machine& machine)
      : TunedOperator(node),
        machine_(machine),
        names_("attention", machine),
        softmax_{.scale = node.attributes.get<float>("scale"), .zero_if_nan = node.attributes.flag("zero_nan_rows")},
        perms_{node.attributes.integers("q_perm"),
               node.attributes.integers("k_perm"),
               node.attributes.integers("v_perm"),
               Ints(),
               Ints(),
               Ints(),
               inverse(node.attributes.integers("out_perm"))} {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& result = call.output();
    Stacks stacks;
    std::vector<Ints> strides;
    for (size_t role = 0; role < kRoles; ++role) {
      const Shape shape = role == kResult ? result.shape : call.has_input(role) ? call.input(role).shape : Shape();
      stacks[role] = MatrixStack(shape, perms_[role], result.rank());
      strides.push_back(stacks[role].batch_strides);
    }
    const auto has_dense_rows = [&](Role role) { return stacks[role].columns == 1 || stacks[role].column_stride == 1; };
    const int64_t keys = stacks[kKey].columns;
    const bool mask_fits =
        !call.has_input(kMask) || (stacks[kMask].columns * stacks[kInnerMask].columns == keys && has_dense_rows(kMask));
    const bool keep_fits = stacks[kKeep].columns == 1 || stacks[kKeep].columns == keys;
    if (call.input(kKey).size() == 0 || !mask_fits || !keep_fits || !has_dense_rows(kQuery) || !has_dense_rows(kResult))
      return nullptr;
    Ints heads = permuted(result.shape.to_vector(), perms_[kResult]);
    heads.resize(heads.size() - 2);
    return std::make_unique<ScaledPlan>(machine_, names_, std::move(stacks), StridedWalk(heads, strides), softmax_,
                                        call.has_input(kInnerMask), call.worker_count());
  }

 private:
  Machine machine_;
  ComputedStepNames names_;
  kernels::SoftmaxRow softmax_;
  std::array<Ints, kRoles> perms_;
};

// The plain operator joins the past to the keys and says which keys each query sees. This does the arithmetic.
class StandardPlan final : public Plan {
 public:
  StandardPlan(const AttendingOperator& op, const Machine& machine, const ComputedStepNames& names,
               const AttentionLoops::Sizes& sizes, int workers)
      : Plan({}), op_(op), loops_(machine, sizes, workers, ScratchLayout(*this)) {
    kernel = names.of(loops_.is_low_precision());
  }

  void run(const Call& call, std::byte* scratch) const override {
    op_.run_with(call, [&](const AttentionTask& task, FunctionRef<KeyRange(int64_t, int64_t)> visible,
                           Workers& workers) {
      const int64_t count = task.queries.count;
      const Ints mask =
          task.bias != nullptr
              ? broadcast_strides(task.bias->shape, {task.queries.batch, count, task.queries.length, task.keys.length})
              : Ints();
      const auto head_at = [&](int64_t index) -> AttentionLoops::Head {
        const int64_t item = index / count;
        const int64_t head = index % count;
        const int64_t shared = head / (count / task.keys.count);
        return {task.queries.matrix<const float>(item, head), task.keys.matrix<const float>(item, shared).transposed(),
                task.values.matrix<const float>(item, shared),
                mask.empty() ? Matrix<const float>()
                             : Matrix<const float>{floats(*task.bias) + item * mask[0] + head * mask[1], mask[2]},
                task.output.matrix<float>(item, head)};
      };
      loops_.run(
          head_at, [&](int64_t index, int64_t query) { return visible(index / count, query); },
          {.scale = static_cast<float>(task.scale), .zero_if_masked = true}, workers, scratch);
    });
  }

 private:
  const AttendingOperator& op_;
  AttentionLoops loops_;
};

class StandardAttention final : public TunedOperator {
 public:
  StandardAttention(const Node& node, const Machine& machine)
      : TunedOperator(node),
        machine_(machine),
        names_("attention", machine),
        query_heads_(node.attributes.get<int64_t>("q_num_heads")),
        key_heads_(node.attributes.get<int64_t>("kv_num_heads")) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    constexpr size_t kPastKeys = 4;
    if (call.output().size() == 0 || call.input(kQuery).size() == 0) return nullptr;
    const Heads queries({DType::Float32, call.input(kQuery).shape, nullptr}, query_heads_);
    const Heads values({DType::Float32, call.input(kValue).shape, nullptr}, key_heads_);
    const int64_t keys = values.length + (call.has_input(kPastKeys) ? call.input(kPastKeys).shape[2] : 0);
    const bool mask_fits =
        !call.has_input(kMask) || (call.input(kMask).rank() > 0 && call.input(kMask).shape.end()[-1] == keys);
    if (keys == 0 || !mask_fits) return nullptr;
    const AttentionLoops::Sizes sizes{queries.batch * queries.count, queries.length, keys, queries.size, values.size};
    return std::make_unique<StandardPlan>(static_cast<const AttendingOperator&>(plain()), machine_, names_, sizes,
                                          call.worker_count());
  }

 private:
  Machine machine_;
  ComputedStepNames names_;
  int64_t query_heads_;
  int64_t key_heads_;
};

}  // namespace

Tuned tune_attention(const Node& node, const Lowering& lowering) {
  const bool has_narrow_cache = node.is("NarrowCacheAttention", kInternalDomain);
  if (!is_float(node.input(kQuery)) || !(has_narrow_cache || is_float(node.input(kValue)))) return nullptr;
  if (node.is("ScaledAttention", kInternalDomain)) return std::make_shared<ScaledAttention>(node, lowering.machine);
  // The fourth output is the scores themselves.
  if (!(has_narrow_cache || node.is("Attention")) || node.outputs().size() > 3 ||
      node.attributes.get<float>("softcap") != 0)
    return nullptr;
  return std::make_shared<StandardAttention>(node, lowering.machine);
}

}  // namespace ferrule::cpu
