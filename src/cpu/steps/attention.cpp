// ScaledAttention, a band of queries at a time, so that the scores never leave the cache.
#include <array>

#include "cpu/steps/steps.h"
#include "ops/internal/matrix_stack.h"

namespace ferrule::cpu {
namespace {

enum Role : size_t { kQuery, kKey, kValue, kMask, kResult, kRoles };
using Stacks = std::array<MatrixStack, kRoles>;

class AttentionPlan final : public Plan {
 public:
  AttentionPlan(const Machine& machine, Stacks stacks, StridedWalk heads, kernels::SoftmaxRow softmax, int workers)
      : Plan("attention"),
        machine_(machine),
        stacks_(std::move(stacks)),
        heads_(std::move(heads)),
        softmax_(softmax),
        keys_(machine.packed(stacks_[kKey].rows, stacks_[kKey].columns)),
        values_(machine.packed(stacks_[kValue].rows, stacks_[kValue].columns)),
        // One cache line more, so that rows of 1,024 scores do not all fall into the same sets of the cache.
        score_stride_(keys_.padded_columns() + 16) {
    // The scores of a band take about 128 KB, but a band is tall enough to pay for streaming the keys and values.
    const int64_t queries = stacks_[kResult].rows;
    const int64_t tallest = std::clamp<int64_t>(32768 / score_stride_, 24, 144);
    band_rows_ =
        std::min(queries, round_up(ceil_divide(queries, ceil_divide(queries, tallest)), machine.gemm.tile_rows));
    bands_ = ceil_divide(queries, band_rows_);
    ScratchLayout scratch(*this);
    packed_keys_ = scratch.add(keys_.size(), workers);
    packed_values_ = scratch.add(values_.size(), workers);
    scores_ = scratch.add(checked_multiply(band_rows_, score_stride_), workers);
  }

  void run(const Call& call, std::byte* scratch) const override {
    const double cost = static_cast<double>(band_rows_ + 8) * static_cast<double>(keys_.size() + values_.size()) / 8;
    const auto run_bands = [&](int64_t first, int64_t last, int worker) {
      kernels::PackedMatrix keys = keys_;
      kernels::PackedMatrix values = values_;
      keys.data = packed_keys_.in(scratch, worker);
      values.data = packed_values_.in(scratch, worker);
      for (int64_t item = first; item < last; ++item) {
        const int64_t head = item / bands_;
        // Heads of one group share their keys and values.
        const auto pack = [&](Role role, const kernels::PackedMatrix& to) {
          const int64_t offset = heads_.offset(role, head);
          if (item > first && offset == heads_.offset(role, (item - 1) / bands_)) return;
          machine_.gemm.pack(floats(call.input(role)) + offset, stacks_[role].row_stride, stacks_[role].column_stride,
                             to);
        };
        pack(kKey, keys);
        pack(kValue, values);
        run_band(call, head, item % bands_ * band_rows_, keys, values, scores_.in(scratch, worker));
      }
    };
    call.workers().for_ranges(heads_.row_count() * heads_.row_length() * bands_, cost, run_bands);
  }

 private:
  void run_band(const Call& call, int64_t head, int64_t first_row, const kernels::PackedMatrix& keys,
                const kernels::PackedMatrix& values, float* scores) const {
    const int64_t rows = std::min(band_rows_, stacks_[kResult].rows - first_row);
    const auto start = [&](Role role, const TensorView& view) {
      return floats(view) + heads_.offset(role, head) + first_row * stacks_[role].row_stride;
    };
    machine_.gemm.multiply(
        {{rows, start(kQuery, call.input(kQuery)), stacks_[kQuery].row_stride}, keys, scores, score_stride_});
    kernels::SoftmaxRow softmax = softmax_;
    const float* mask = call.has_input(kMask) ? start(kMask, call.input(kMask)) : nullptr;
    for (int64_t row = 0; row < rows; ++row) {
      if (mask != nullptr) softmax.mask = mask + row * stacks_[kMask].row_stride;
      machine_.rows.softmax(scores + row * score_stride_, keys.columns, softmax, scores + row * score_stride_);
    }
    machine_.gemm.multiply(
        {{rows, scores, score_stride_}, values, start(kResult, call.output()), stacks_[kResult].row_stride});
  }

  const Machine& machine_;
  Stacks stacks_;
  StridedWalk heads_;
  kernels::SoftmaxRow softmax_;
  kernels::PackedMatrix keys_;
  kernels::PackedMatrix values_;
  int64_t score_stride_;
  int64_t band_rows_;
  int64_t bands_;
  ScratchPart<> packed_keys_;
  ScratchPart<> packed_values_;
  ScratchPart<> scores_;
};

class Attention final : public TunedOperator {
 public:
  Attention(const Node& node, const Machine& machine)
      : TunedOperator(node),
        machine_(machine),
        softmax_{.scale = node.attributes.real("scale", 1), .zero_if_nan = node.attributes.flag("zero_nan_rows")},
        perms_{node.attributes.integers("q_perm"), node.attributes.integers("k_perm"),
               node.attributes.integers("v_perm"), Ints(), inverse(node.attributes.integers("out_perm"))} {}

  std::unique_ptr<Plan> plan(const Call& call) const override {
    const TensorView& result = call.output();
    Stacks stacks;
    std::vector<Ints> strides;
    for (size_t role = 0; role < kRoles; ++role) {
      const Shape shape = role == kResult ? result.shape : call.has_input(role) ? call.input(role).shape : Shape();
      stacks[role] = MatrixStack(shape, perms_[role], result.rank());
      strides.push_back(stacks[role].batch_strides);
    }
    const auto has_dense_rows = [&](Role role) { return stacks[role].columns == 1 || stacks[role].column_stride == 1; };
    const int64_t keys = stacks[kKey].columns;
    const bool mask_fits = !call.has_input(kMask) || (stacks[kMask].columns == keys && has_dense_rows(kMask));
    if (call.input(kKey).size() == 0 || !mask_fits || !has_dense_rows(kQuery) || !has_dense_rows(kResult))
      return nullptr;
    Ints heads = permuted(result.shape.to_vector(), perms_[kResult]);
    heads.resize(heads.size() - 2);
    return std::make_unique<AttentionPlan>(machine_, std::move(stacks), StridedWalk(heads, strides), softmax_,
                                           call.workers().count());
  }

 private:
  Machine machine_;
  kernels::SoftmaxRow softmax_;
  std::array<Ints, kRoles> perms_;
};

}  // namespace

Tuned tune_attention(Node& node, Lowering& lowering) {
  if (!node.is("ScaledAttention", kInternalDomain) || !is_float(node.output())) return nullptr;
  return std::make_shared<Attention>(node, lowering.machine);
}

}  // namespace ferrule::cpu
