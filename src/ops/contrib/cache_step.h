// What one step of a decoder does to a cache of [batch, heads, capacity, size].
#pragma once

#include <vector>

#include "ops/nn/attend.h"

namespace ferrule::contrib {

// One sequence's step, in positions from its first token.
struct SequenceStep {
  int64_t held;   // tokens before the step
  int64_t added;  // the new keys that are kept
  int64_t first_query;
  int64_t queries;  // the rest are padding
  int64_t unpadded;
  // A windowed cache drops its oldest tokens. These are the positions of its first row.
  int64_t start_before = 0;
  int64_t start_after = 0;

  int64_t length() const { return held + added; }
};

// Rows are dropped capacity - window + 1 at a time, so that the others seldom move.
int64_t windowed_start(int64_t length, int64_t capacity, int64_t window);

// The keys or the values of a step. They lie in the present output, which may be the past's own memory. If the step
// reads rows that it also drops, or has no such output, they lie in a tensor of their own until finish.
class CacheStep {
 public:
  // `form` has the type, the scales and all sizes but the length. Nothing is written yet.
  CacheStep(const CachedHeads& form, const TensorView* past, const TensorView* present,
            std::span<const SequenceStep> steps, bool reads_dropped_rows);

  // It has room for the new rows.
  const CachedHeads& rows() const { return rows_; }
  // The position of a sequence's first row.
  int64_t start(int64_t item) const { return is_staged_ ? step(item).start_before : step(item).start_after; }

  // Brings one head's past to its place.
  void keep_past(int64_t item, int64_t head) const;
  // The bytes that it moves, at most.
  double moved_bytes() const;
  void finish() const;

 private:
  const SequenceStep& step(int64_t item) const { return steps_[static_cast<size_t>(item)]; }

  const TensorView* past_;
  const TensorView* present_;
  std::span<const SequenceStep> steps_;
  bool is_staged_;
  Tensor staging_;
  CachedHeads rows_;
};

}  // namespace ferrule::contrib
