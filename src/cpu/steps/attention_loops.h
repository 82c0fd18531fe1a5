// Attention, a band of queries at a time, so that the scores never leave the cache.
#pragma once

#include "cpu/steps/computed_operand.h"
#include "kernels/rows.h"
#include "ops/nn/attend.h"

namespace ferrule::cpu {

class AttentionLoops {
 public:
  // All are positive.
  struct Sizes {
    int64_t heads;  // of all batch entries together
    int64_t queries;
    int64_t keys;
    int64_t depth;
    int64_t value_size;
    int64_t mask_width = 0;  // of a mask in two parts, and otherwise 0
  };

  // Keys are [depth, keys] and values [keys, value_size], with any strides. The others' rows are dense.
  struct Head {
    Matrix<const float> queries;
    Matrix<const float> keys;
    Matrix<const float> values;
    Matrix<const float> mask;  // its data may be null
    Matrix<float> result;
    // A mask in two parts is mask[query, i] + inner_mask[query, j] for the key i * mask_width + j.
    Matrix<const float> inner_mask{};
    // Where it is 0, the score is the mask alone, whatever the key holds. Its data may be null, and its column stride
    // 0.
    Matrix<const std::uint8_t> keep{};
  };

  AttentionLoops(const Machine& machine, const Sizes& sizes, int workers, ScratchLayout scratch);

  bool is_low_precision() const { return keys_.is_low_precision() || values_.is_low_precision(); }

  // A query that may see no key gives zeros. Keys and values that it may not see count for nothing, even if they are
  // NaN. With zero_if_masked, neither does a key whose mask is minus infinity.
  void run(FunctionRef<Head(int64_t head)> head_at, FunctionRef<KeyRange(int64_t head, int64_t query)> visible,
           const kernels::SoftmaxRow& softmax, Workers& workers, std::byte* scratch) const;

 private:
  KeyRange clamped(KeyRange range) const;

  // Turns a row of scores into weights, which the returned factor would make sum to 1.
  float weigh(float* scores, KeyRange range, kernels::SoftmaxRow softmax) const;

  // Where `range` leaves keys out, computes one query's result again without them. The values' rows are then dense.
  void mix_visible(const float* weights, const Matrix<const float>& values, KeyRange range, float* result) const;

  // A worker's packed keys or values. The bands of a head, and the heads of a group, share them.
  struct Packed {
    const ComputedOperand& operand;
    std::byte* scratch;
    int worker;
    const float* source = nullptr;
    kernels::PackedMatrix matrix{};
  };

  // c = a * b, where b has `depth` rows.
  void multiply_band(const kernels::Rows& a, const Matrix<const float>& b, int64_t depth, Packed& packed,
                     const kernels::Target& c) const;

  const Machine& machine_;
  Sizes sizes_;
  int64_t score_stride_;
  int64_t band_rows_;
  ComputedOperand keys_;
  ComputedOperand values_;
  ScratchPart<> scores_;
  ScratchPart<> mask_row_;
  ScratchPart<> factors_;
};

}  // namespace ferrule::cpu
