// Scaled dot-product attention, for every operator that is a form of it.
#pragma once

#include <array>
#include <limits>

#include "ops/call_shapes.h"
#include "ops/nn/cache.h"

namespace ferrule {

// The keys [first, last) that a query may see. The range may be empty, and may reach past the keys.
struct KeyRange {
  int64_t first = 0;
  int64_t last = INT64_MAX;
};

// The values of the attribute qk_matmul_output_mode.
enum class ScoreStage { Scaled, Capped, Biased, Normalized };

// Which blocks of keys each block of queries sees, as compressed sparse rows. The heads take the layouts in turn.
struct BlockLayouts {
  int64_t block_size;
  int64_t count;
  Matrix<const std::int32_t> row_starts;
  Matrix<const std::int32_t> columns;

  // Sets to minus infinity the scores of those of `keys` that the query at `position` does not see. Answers whether it
  // sees any.
  template <class T>
  bool hide(int64_t head, int64_t position, KeyRange keys, T* scores) const {
    const std::int32_t* starts = &row_starts.at(head % count, position / block_size);
    const std::span seen(&columns.at(head % count, starts[0]), static_cast<size_t>(starts[1] - starts[0]));
    bool sees_any = false;
    for (int64_t key = keys.first; key < keys.last;) {
      const int64_t end = std::min(keys.last, (key / block_size + 1) * block_size);
      const bool is_seen = std::ranges::find(seen, key / block_size) != seen.end();
      if (!is_seen) std::fill_n(scores + (key - keys.first), end - key, -std::numeric_limits<T>::infinity());
      sees_any |= is_seen;
      key = end;
    }
    return sees_any;
  }
};

// The tensors have one type, float32 or float64, though float32 queries take a cache in any form. The caller's rule has
// checked their sizes. Consecutive heads of the queries share one head of the keys and values.
struct AttentionTask {
  Heads queries;
  CachedHeads keys;
  CachedHeads values;
  Heads output;
  double scale;
  double softcap = 0;  // none unless it is positive
  // Added to the scores, as broadcast to [batch, heads, queries, keys]. Keys past its last size are masked, unless that
  // size is 1 and `pads_bias` is false.
  const TensorView* bias = nullptr;
  bool pads_bias = false;
  // For each batch entry, the column of the bias that belongs to its first key. Empty means 0.
  std::span<const int64_t> first_bias_columns{};
  // For each head, one more score in the softmax, which has no value.
  const float* sinks = nullptr;
  // A query's position is that of the last key in its range.
  const BlockLayouts* layouts = nullptr;
  // Receives the scores at `stage`, in the same shape.
  const TensorView* scores = nullptr;
  ScoreStage stage = ScoreStage::Scaled;
};

// Finds a query's row in a task's bias.
class BiasRows {
 public:
  explicit BiasRows(const AttentionTask& task);

  // How many keys the bias leaves unmasked.
  int64_t key_count() const { return key_count_; }
  int64_t key_stride() const { return strides_[3]; }
  template <class T>
  const T* row(int64_t item, int64_t head, int64_t query) const {
    const int64_t first = task_.first_bias_columns.empty() ? 0 : task_.first_bias_columns[static_cast<size_t>(item)];
    return task_.bias->data<T>() + item * strides_[0] + head * strides_[1] + query * strides_[2] + first * strides_[3];
  }
  KeyRange clamped(KeyRange range) const {
    const int64_t first = std::clamp<int64_t>(range.first, 0, key_count_);
    return {first, std::clamp(range.last, first, key_count_)};
  }

 private:
  const AttentionTask& task_;
  int64_t key_count_;
  std::array<int64_t, 4> strides_{};
};

using VisibleKeys = FunctionRef<KeyRange(int64_t item, int64_t query)>;

// A query that may see no key gives zeros. The memory that it takes grows with the keys, not with their square.
void attend(const AttentionTask& task, VisibleKeys visible, Workers& workers);

struct AttentionSizes {
  int64_t batch;
  int64_t heads;
  int64_t key_heads;
  int64_t queries;
  int64_t most_keys;
  int64_t depth;
  int64_t value_size;
};

// An operator that leaves its arithmetic to `attend`, or to a tuned kernel that stands in for it.
class AttendingOperator : public Operator {
 public:
  virtual AttentionSizes sizes(const CallShapes& call) const = 0;
  virtual void run_with(const Call& call, FunctionRef<decltype(attend)> kernel) const = 0;
  void run(const Call& call) const final {
    run_with(call, [](const AttentionTask& task, auto visible, Workers& workers) { attend(task, visible, workers); });
  }
};

// A mask as a bias of that type: true is 0, false is minus infinity, and numbers stay. It may borrow the elements.
Tensor bias_from_mask(const TensorView& mask, DType dtype);

}  // namespace ferrule
