#include "kernels/attention.h"

#include "base/checked.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"
#include "kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

constexpr int kVectors = HWY_ARCH_ARM_A64 || kLanes == 1 ? 4 : 2;
constexpr int64_t kPanelRows = kVectors * kLanes;
constexpr int kTallest = HWY_TARGET == HWY_AVX3 ? 8 : 6;
// The keys, and the vectors of a value, that one query takes at a time.
constexpr int kTogether = 8;

// Spreads the prefetches of some memory over a loop, so that they overlap with its arithmetic.
class Fetcher {
 public:
  Fetcher(std::span<const std::byte> memory, int64_t steps)
      : memory_(memory), share_(static_cast<size_t>(ceil_divide(std::ssize(memory), steps))) {}

  HWY_INLINE void step() {
    end_ = HWY_MIN(end_ + share_, memory_.size());
    for (; done_ < end_; done_ += 64) __builtin_prefetch(memory_.data() + done_, 0, 2);
  }

 private:
  std::span<const std::byte> memory_;
  size_t share_;
  size_t done_ = 0;
  size_t end_ = 0;
};

HWY_INLINE Vec capped(Vec product, const Scoring& scoring) {
  const Vec score = hn::Mul(product, splat(scoring.scale));
  if (HWY_LIKELY(!(scoring.softcap > 0))) return score;
  return hn::Mul(tanh(hn::Div(score, splat(scoring.softcap))), splat(scoring.softcap));
}

HWY_INLINE Vec with_term(Vec score, Vec term, const Scoring& scoring) {
  const Vec sum = hn::Add(score, term);
  return scoring.terms_hide ? hn::IfThenElse(hn::Eq(term, splat(-kInfinity)), term, sum) : sum;
}

// Stores the sum of each vector's lanes.
HWY_INLINE void store_four_sums(const Vec* sums, float* to) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 4; ++i) to[i] = hn::GetLane(sums[i]);
#else
  const auto merge = [](Vec a, Vec b) FERRULE_INLINE {
    return hn::Add(hn::InterleaveLower(Floats(), a, b), hn::InterleaveUpper(Floats(), a, b));
  };
  const Vec blocks = merge(merge(sums[0], sums[2]), merge(sums[1], sums[3]));
  const auto fold = [](auto v) FERRULE_INLINE {
    const hn::Half<hn::DFromV<decltype(v)>> half;
    return hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v));
  };
  const hn::FixedTag<float, 4> four;
#if HWY_TARGET == HWY_AVX3
  hn::StoreU(fold(fold(blocks)), four, to);
#elif HWY_TARGET == HWY_AVX2
  hn::StoreU(fold(blocks), four, to);
#else
  static_cast<void>(fold);
  hn::StoreU(blocks, four, to);
#endif
#endif
}

// It may write kTogether - 1 scores too many.
HWY_NOINLINE void score_row(const float* query, int64_t depth, const float* keys, int64_t stride, int64_t count,
                            Fetcher& shared_fetcher, float* scores) {
  Fetcher fetcher = shared_fetcher;
  for (int64_t first = 0; first < count; first += kTogether) {
    fetcher.step();
    const float* rows[kTogether];
    Vec sums[kTogether];
    FERRULE_UNROLL for (int i = 0; i < kTogether; ++i) {
      rows[i] = keys + HWY_MIN(first + i, count - 1) * stride;
      sums[i] = zero();
    }
    for_vectors(depth, [&](int64_t at, auto access) FERRULE_INLINE {
      const Vec part = access.load(query + at);
      FERRULE_UNROLL for (int i = 0; i < kTogether; ++i) sums[i] = hn::MulAdd(part, access.load(rows[i] + at), sums[i]);
    });
    FERRULE_UNROLL for (int i = 0; i < kTogether; i += 4) store_four_sums(sums + i, scores + first + i);
  }
  shared_fetcher = fetcher;
}

// Turns products into weights, and gives the factor for the sums so far.
float weigh_row(float* scores, int64_t count, const float* terms, const Scoring& scoring, float& largest,
                float& total) {
  Vec top = splat(largest);
  for_vectors(count, [&](int64_t at, auto access) FERRULE_INLINE {
    Vec score = capped(access.load(scores + at), scoring);
    if (terms != nullptr) score = with_term(score, access.load(terms + at), scoring);
    score = access.fill(score, splat(-kInfinity));
    Whole().store(score, scores + at);
    top = at_least(top, score);
  });
  top = hn::MaxOfLanes(Floats(), top);
  Vec sum = zero();
  for (int64_t at = 0; at < count; at += kLanes) {
    const Vec weight = exp_bounded(hn::Sub(Whole().load(scores + at), top));
    Whole().store(weight, scores + at);
    sum = hn::Add(sum, weight);
  }
  const float factor = hn::GetLane(exp_bounded(hn::Sub(splat(largest), top)));
  largest = hn::GetLane(top);
  total = total * factor + sum_of_lanes(sum);
  return factor;
}

template <int kCount, class Access>
HWY_INLINE void mix_columns(const float* weights, const float* values, int64_t stride, int64_t count, float factor,
                            Access access, Fetcher& fetcher, float* to) {
  Vec sums[kCount];
  FERRULE_UNROLL for (Vec& sum : sums) sum = zero();
  for (int64_t key = 0; key < count;) {
    fetcher.step();
    for (const int64_t end = HWY_MIN(key + kTogether, count); key < end; ++key, values += stride) {
      const Vec weight = splat(weights[key]);
      FERRULE_UNROLL for (int i = 0; i < kCount; ++i) {
        sums[i] = hn::MulAdd(weight, access.load(values + i * kLanes), sums[i]);
      }
    }
  }
  FERRULE_UNROLL for (int i = 0; i < kCount; ++i) {
    access.store(hn::MulAdd(access.load(to + i * kLanes), splat(factor), sums[i]), to + i * kLanes);
  }
}

HWY_NOINLINE void mix_row(const float* weights, const float* values, int64_t stride, int64_t count, int64_t size,
                          float factor, Fetcher& shared_fetcher, float* sums) {
  Fetcher fetcher = shared_fetcher;
  int64_t at = 0;
  const auto take = [&]<int kCount>() FERRULE_INLINE {
    for (; at + kCount * kLanes <= size; at += kCount * kLanes)
      mix_columns<kCount>(weights, values + at, stride, count, factor, Whole(), fetcher, sums + at);
  };
  take.template operator()<kTogether>();
  take.template operator()<4>();
  take.template operator()<2>();
  for (; at < size; at += kLanes)
    mix_columns<1>(weights, values + at, stride, count, factor, Partial{HWY_MIN(kLanes, size - at)}, fetcher,
                   sums + at);
  shared_fetcher = fetcher;
}

void attend_rows(const QueryState& state, const KeyTile& tile, const Scoring& scoring, float* scratch) {
  const int64_t steps = state.rows * ceil_divide(tile.count, kTogether);
  const auto for_rows = [&](const auto& body) FERRULE_INLINE {
    for (int64_t row = 0; row < state.rows; ++row) {
      const int64_t first = scoring.first != nullptr ? scoring.first[row] : 0;
      const int64_t count = (scoring.last != nullptr ? scoring.last[row] : tile.count) - first;
      if (count > 0) body(row, first, count, scratch + row * kScoreStride);
    }
  };
  Fetcher fetcher(tile.after_scores, steps);
  for_rows([&](int64_t row, int64_t first, int64_t count, float* scores) FERRULE_INLINE {
    score_row(state.queries + row * state.depth, state.depth, tile.keys + first * tile.key_stride, tile.key_stride,
              count, fetcher, scores);
  });
  fetcher = Fetcher(tile.after_sums, steps * ceil_divide(state.value_size, kTogether * kLanes));
  for_rows([&](int64_t row, int64_t first, int64_t count, float* scores) FERRULE_INLINE {
    const float* terms = scoring.terms != nullptr ? scoring.terms + row * kScoreStride + first : nullptr;
    const float factor = weigh_row(scores, count, terms, scoring, state.largest[row], state.totals[row]);
    mix_row(scores, tile.values + first * tile.value_stride, tile.value_stride, count, state.value_size, factor,
            fetcher, state.sums + row * state.value_size);
  });
}

// Rows of `a` times a panel. Element (row, k) of `a` is at row * row_stride + k * depth_stride.
struct PanelProduct {
  const float* a;
  int64_t row_stride;
  int64_t depth_stride;
  const float* panel;
  int64_t depth;
  float* c;
  const float* factors;  // for what `c` holds; null replaces it
};

template <int kRows>
HWY_NOINLINE void multiply_tile(const PanelProduct& product, int64_t row) {
  Vec sums[kRows][kVectors];
  FERRULE_UNROLL for (auto& line : sums) {
    FERRULE_UNROLL for (Vec& sum : line) sum = zero();
  }
  const int64_t row_stride = product.row_stride;
  const int64_t depth_stride = product.depth_stride;
  const float* a = product.a + row * row_stride;
  const float* b = product.panel;
  const float* const end = b + product.depth * kPanelRows;
  if (b == end) __builtin_unreachable();
  _Pragma("GCC unroll 2") for (; b != end; a += depth_stride, b += kPanelRows) {
    Vec parts[kVectors];
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) parts[v] = Whole().load(b + v * kLanes);
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vec value = splat(a[r * row_stride]);
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(value, parts[v], sums[r][v]);
    }
  }
  float* c = product.c + row * kPanelRows;
  if (const float* factors = product.factors) {
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vec factor = Whole().load(factors + v * kLanes);
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
        sums[r][v] = hn::MulAdd(Whole().load(c + r * kPanelRows + v * kLanes), factor, sums[r][v]);
      }
    }
  }
  FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) Whole().store(sums[r][v], c + r * kPanelRows + v * kLanes);
  }
}

void multiply(const PanelProduct& product, int64_t rows, std::span<const std::byte> ahead) {
  Fetcher fetcher(ahead, ceil_divide(rows, kTallest));
  int64_t row = 0;
  // Two tiles of four are faster than one of six and one of two.
  for (; rows - row >= kTallest && (kTallest == 8 || rows - row != 8); row += kTallest) {
    fetcher.step();
    multiply_tile<kTallest>(product, row);
  }
  fetcher.step();
  for (; rows - row >= 4; row += 4) multiply_tile<4>(product, row);
  for (; row < rows; ++row) multiply_tile<1>(product, row);
}

// Finishes the scores of one vector's queries, and gives the largest of them and `top`.
HWY_INLINE Vec finish_scores(float* scores, const float* terms, int64_t count, int64_t lane, const Scoring scoring,
                             Vec top) {
  const hn::RebindToSigned<Floats> integers;
  const bool has_ranges = scoring.first != nullptr;
  const Vec first = has_ranges ? hn::ConvertTo(Floats(), hn::LoadU(integers, scoring.first + lane)) : zero();
  const Vec last = has_ranges ? hn::ConvertTo(Floats(), hn::LoadU(integers, scoring.last + lane)) : zero();
  Vec key = zero();
  for (int64_t at = lane; at < count * kPanelRows; at += kPanelRows) {
    Vec score = capped(Whole().load(scores + at), scoring);
    if (scoring.terms != nullptr) score = with_term(score, Whole().load(terms + at), scoring);
    if (has_ranges) {
      score = hn::IfThenElse(hn::And(hn::Ge(key, first), hn::Lt(key, last)), score, splat(-kInfinity));
      key = hn::Add(key, splat(1.0F));
    }
    Whole().store(score, scores + at);
    top = at_least(top, score);
  }
  return top;
}

void attend_panel(const QueryState& state, const KeyTile& tile, const Scoring& scoring, float* scratch) {
  float* scores = scratch;
  float* terms = scratch + kMostTileKeys * kPanelRows;
  multiply({tile.keys, tile.key_stride, 1, state.queries, state.depth, scores, nullptr}, tile.count, tile.after_scores);
  if (scoring.terms != nullptr) transpose_block(scoring.terms, kScoreStride, kPanelRows, tile.count, terms, kPanelRows);
  float factors[kPanelRows];
  for (int64_t lane = 0; lane < kPanelRows; lane += kLanes) {
    const Vec before = Whole().load(state.largest + lane);
    const Vec top = finish_scores(scores, terms, tile.count, lane, scoring, before);
    Vec sum = zero();
    int64_t key = 0;
    const auto weigh = [&]<int kCount>() FERRULE_INLINE {
      for (; key + kCount <= tile.count; key += kCount) {
        float* place = scores + key * kPanelRows + lane;
        Vec weights[kCount];
        FERRULE_UNROLL for (int i = 0; i < kCount; ++i) {
          weights[i] = exp_bounded(hn::Sub(Whole().load(place + i * kPanelRows), top));
        }
        // One at a time, so that a sum does not depend on where its panel's first key lies.
        FERRULE_UNROLL for (int i = 0; i < kCount; ++i) {
          Whole().store(weights[i], place + i * kPanelRows);
          sum = hn::Add(sum, weights[i]);
        }
      }
    };
    weigh.template operator()<4>();
    weigh.template operator()<1>();
    const Vec factor = exp_bounded(hn::Sub(before, top));
    Whole().store(top, state.largest + lane);
    Whole().store(hn::MulAdd(Whole().load(state.totals + lane), factor, sum), state.totals + lane);
    Whole().store(factor, factors + lane);
  }
  multiply({tile.values, 1, tile.value_stride, scores, tile.count, state.sums, factors}, state.value_size,
           tile.after_sums);
}

void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  transpose_block(from, from_stride, rows, columns, to, to_stride);
}

constexpr AttentionKernels kTable{kPanelRows, attend_rows, attend_panel, transpose};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const AttentionKernels& attention_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
