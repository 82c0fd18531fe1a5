// Attention with an online softmax. Keys and values are read where they lie, a tile at a time, and each query keeps the
// largest score so far, with its sums relative to that.
#pragma once

#include <span>

#include "kernels/isa.h"

namespace ferrule::kernels {

constexpr int64_t kMostTileKeys = 96;
// Of the rows of scores and of terms. It leaves room for a vector past the keys.
constexpr int64_t kScoreStride = kMostTileKeys + 16;

struct KeyTile {
  const float* keys;
  int64_t key_stride;
  const float* values;
  int64_t value_stride;
  int64_t count;
  // Memory that is needed next, to fetch while the scores and while the sums are computed.
  std::span<const std::byte> after_scores{};
  std::span<const std::byte> after_sums{};
};

struct Scoring {
  float scale;
  float softcap;  // none unless it is positive
  // Each query sees the keys [first, last) of the tile. They are null where all see all.
  const std::int32_t* first = nullptr;
  const std::int32_t* last = nullptr;
  // Added to the scores: a row for each query, or null.
  const float* terms = nullptr;
  // Whether a term of minus infinity hides even a score that is NaN.
  bool terms_hide = true;
};

struct QueryState {
  int64_t rows;
  int64_t depth;
  int64_t value_size;
  const float* queries;
  float* largest;
  float* totals;  // of the weights
  float* sums;    // of the weighted values
};

struct AttentionKernels {
  int64_t panel_rows;
  // For a few queries, each a dense row, as are their sums. It is exact about what a query does not see. `scratch`
  // holds kScoreStride floats for each query.
  void (*attend_rows)(const QueryState& state, const KeyTile& tile, const Scoring& scoring, float* scratch);
  // For a panel, whose queries are the columns of `queries` and of `sums`, and so the lanes of the vectors. A value
  // that is not finite spoils the sums of all of them. `scratch` holds 2 * kMostTileKeys * panel_rows floats.
  void (*attend_panel)(const QueryState& state, const KeyTile& tile, const Scoring& scoring, float* scratch);
  void (*transpose)(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                    int64_t to_stride);
};

const AttentionKernels& attention_kernels(Isa isa);

}  // namespace ferrule::kernels
