// Attention for decoders. It visits only the tiles of keys that a query sees, and reads them once for all the heads
// that share them. Its memory does not grow with the keys, but for a few sums for each 256.
#pragma once

#include "cpu/steps/step.h"
#include "kernels/attention.h"
#include "ops/nn/attend.h"

namespace ferrule::cpu {

class TiledAttention {
 public:
  // A group's queries up to this count are taken one by one, and more in panels.
  static constexpr int64_t kMostSingleRows = 8;

  // Where attention was spelled out, a bias is only added, and a query whose scores are all minus infinity gives NaN.
  enum class Meaning { Standard, SpelledOut, SpelledOutWithZeroForNaN };

  // All sizes are positive.
  TiledAttention(const Machine& machine, const AttentionSizes& sizes, int workers, ScratchLayout scratch,
                 Meaning meaning = Meaning::Standard);

  // As `attend`, for float32 queries and no scores to give out.
  void run(const AttentionTask& task, VisibleKeys visible, Workers& workers, std::byte* scratch) const;

 private:
  class Pass;

  int64_t state_size(int64_t rows) const { return rows * (sizes_.value_size + 2); }

  const Machine& machine_;
  const kernels::AttentionKernels& kernels_;
  AttentionSizes sizes_;
  Meaning meaning_;
  int64_t group_;
  int64_t rows_;       // of a group: its heads for the first query, then for the second, and so on
  int64_t band_rows_;  // that share one pass over the keys
  ScratchPart<> queries_;
  ScratchPart<> states_;
  ScratchPart<> spare_rows_;
  ScratchPart<> widened_keys_;
  ScratchPart<> widened_values_;
  ScratchPart<> terms_;
  ScratchPart<> scores_;
  ScratchPart<std::int32_t> bounds_;
  ScratchPart<KeyRange> ranges_;
  ScratchPart<> chunk_states_;
  ScratchPart<> chunk_weights_;
};

}  // namespace ferrule::cpu
