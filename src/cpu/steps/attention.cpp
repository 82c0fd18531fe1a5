// The recognised ScaledAttention, the standard Attention, and the operators with a cache of their own.
#include <array>

#include "cpu/steps/attention_loops.h"
#include "cpu/steps/steps.h"
#include "cpu/steps/tiled_attention.h"
#include "ops/contrib/cached_attention.h"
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

// A decoder's few queries, of rank 4, whose heads read their shared keys together.
class ScaledDecodingPlan final : public Plan {
 public:
  ScaledDecodingPlan(const Machine& machine, Stacks stacks, const AttentionSizes& sizes, kernels::SoftmaxRow softmax,
                     int workers)
      : Plan("attention in tiles"),
        stacks_(std::move(stacks)),
        sizes_(sizes),
        scale_(softmax.scale),
        loops_(machine, sizes, workers, ScratchLayout(*this),
               softmax.zero_if_nan ? TiledAttention::Meaning::SpelledOutWithZeroForNaN
                                   : TiledAttention::Meaning::SpelledOut) {}

  void run(const Call& call, std::byte* scratch) const override {
    const auto heads = [&](Role role, const TensorView& tensor, int64_t count, int64_t length, int64_t size) {
      Heads view({DType::Float32, {sizes_.batch, count, length, size}, tensor.memory}, 0);
      view.batch_stride = stacks_[role].batch_strides[0];
      view.head_stride = stacks_[role].batch_strides[1];
      view.token_stride = role == kKey ? stacks_[role].column_stride : stacks_[role].row_stride;
      return view;
    };
    const AttentionTask task{
        .queries = heads(kQuery, call.input(kQuery), sizes_.heads, sizes_.queries, sizes_.depth),
        .keys = heads(kKey, call.input(kKey), sizes_.key_heads, sizes_.most_keys, sizes_.depth),
        .values = heads(kValue, call.input(kValue), sizes_.key_heads, sizes_.most_keys, sizes_.value_size),
        .output = heads(kResult, call.output(), sizes_.heads, sizes_.queries, sizes_.value_size),
        .scale = scale_,
        .bias = call.find_input(kMask),
    };
    loops_.run(task, [](int64_t /*item*/, int64_t /*query*/) { return KeyRange(); }, call.workers(), scratch);
  }

 private:
  Stacks stacks_;
  AttentionSizes sizes_;
  float scale_;
  TiledAttention loops_;
};

class ScaledAttention final : public TunedOperator {
 public:
  ScaledAttention(const Node& node, const Machine& machine)
      : TunedOperator(node),
        machine_(machine),
        names_("attention", machine),
        group_(node.attributes.get<int64_t>("group")),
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
    const bool decodes = heads.size() == 2 && stacks[kResult].rows * group_ <= TiledAttention::kMostSingleRows &&
                         !call.has_input(kInnerMask) && !call.has_input(kKeep) && stacks[kKey].row_stride == 1 &&
                         stacks[kValue].column_stride == 1 && stacks[kValue].rows == keys;
    if (decodes) {
      const AttentionSizes sizes{heads[0], heads[1],          heads[1] / group_,     stacks[kResult].rows,
                                 keys,     stacks[kKey].rows, stacks[kValue].columns};
      return std::make_unique<ScaledDecodingPlan>(machine_, std::move(stacks), sizes, softmax_, call.worker_count());
    }
    scaled_attention::split_groups(group_, heads, strides);
    return std::make_unique<ScaledPlan>(machine_, names_, std::move(stacks), StridedWalk(heads, strides), softmax_,
                                        call.has_input(kInnerMask), call.worker_count());
  }

 private:
  Machine machine_;
  ComputedStepNames names_;
  int64_t group_;
  kernels::SoftmaxRow softmax_;
  std::array<Ints, kRoles> perms_;
};

// The plain operator joins the past to the keys and says which keys each query sees. These two do the arithmetic.
class TiledPlan final : public Plan {
 public:
  TiledPlan(const AttendingOperator& op, const Machine& machine, const AttentionSizes& sizes, int workers)
      : Plan("attention in tiles"), op_(op), loops_(machine, sizes, workers, ScratchLayout(*this)) {}

  void run(const Call& call, std::byte* scratch) const override {
    op_.run_with(call, [&](const AttentionTask& task, VisibleKeys visible, Workers& workers) {
      loops_.run(task, visible, workers, scratch);
    });
  }

 private:
  const AttendingOperator& op_;
  TiledAttention loops_;
};

// For an encoder, whose queries all see every key, packing the keys pays.
class StandardPlan final : public Plan {
 public:
  StandardPlan(const AttendingOperator& op, const Machine& machine, const ComputedStepNames& names,
               const AttentionLoops::Sizes& sizes, int workers)
      : Plan({}), op_(op), loops_(machine, sizes, workers, ScratchLayout(*this)) {
    kernel = names.of(loops_.is_low_precision());
  }

  void run(const Call& call, std::byte* scratch) const override {
    op_.run_with(call, [&](const AttentionTask& task, VisibleKeys visible, Workers& workers) {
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

bool is_cached_attention(const Node& node) {
  return node.is("GroupQueryAttention", kMicrosoftDomain) || node.is(contrib::cached_attention::kName, kInternalDomain);
}

bool may_be_an_encoder(const Node& node) {
  constexpr size_t kKeyCounts = 6;
  if (!node.is("Attention")) return false;
  const auto is_set = [&](std::string_view name) { return node.attributes.get<int64_t>(name) != -1; };
  return !node.attributes.flag("is_causal") && !is_set("left_window_size") && !is_set("right_window_size") &&
         node.attributes.get<float>("softcap") == 0 && !node.input(kKeyCounts);
}

class StandardAttention final : public TunedOperator {
 public:
  StandardAttention(const Node& node, const Machine& machine)
      : TunedOperator(node), machine_(machine), names_("attention", machine), may_pack_(may_be_an_encoder(node)) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    if (call.output().size() == 0 || call.input(kQuery).size() == 0) return nullptr;
    const auto& op = static_cast<const AttendingOperator&>(plain());
    const AttentionSizes sizes = op.sizes(call);
    if (sizes.most_keys == 0) return nullptr;
    const bool packs = may_pack_ && sizes.queries > TiledAttention::kMostSingleRows &&
                       (!call.has_input(kMask) ||
                        (call.input(kMask).rank() > 0 && call.input(kMask).shape.end()[-1] == sizes.most_keys));
    if (!packs) return std::make_unique<TiledPlan>(op, machine_, sizes, call.worker_count());
    const AttentionLoops::Sizes all{sizes.batch * sizes.heads, sizes.queries, sizes.most_keys, sizes.depth,
                                    sizes.value_size};
    return std::make_unique<StandardPlan>(op, machine_, names_, all, call.worker_count());
  }

 private:
  Machine machine_;
  ComputedStepNames names_;
  bool may_pack_;
};

}  // namespace

Tuned tune_attention(const Node& node, const Lowering& lowering) {
  const bool has_own_cache = node.is("NarrowCacheAttention", kInternalDomain) || is_cached_attention(node);
  if (!is_float(node.input(kQuery)) || !(has_own_cache || is_float(node.input(kValue)))) return nullptr;
  if (node.is("ScaledAttention", kInternalDomain)) return std::make_shared<ScaledAttention>(node, lowering.machine);
  // The fourth output is the scores themselves.
  if (!(has_own_cache || node.is("Attention")) || node.outputs().size() > 3) return nullptr;
  return std::make_shared<StandardAttention>(node, lowering.machine);
}

}  // namespace ferrule::cpu
