#include "kernels/reductions.h"

#include <cmath>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reductions.cpp"
#include <hwy/foreach_target.h>

#include "kernels/fold-inl.h"
#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// Terms of any sign and size may meet here, and small ones must survive beside a large one.
float sum_in_doubles(const float* x, int64_t count) {
  const hn::ScalableTag<double> doubles;
  const hn::Rebind<float, decltype(doubles)> floats;
  constexpr int64_t kCount = hn::MaxLanes(doubles);
  hn::Vec<decltype(doubles)> sums[4] = {hn::Zero(doubles), hn::Zero(doubles), hn::Zero(doubles), hn::Zero(doubles)};
  int64_t i = 0;
  while (i + 4 * kCount <= count) {
    FERRULE_UNROLL for (auto& sum : sums) {
      sum = hn::Add(sum, hn::PromoteTo(doubles, hn::LoadU(floats, x + i)));
      i += kCount;
    }
  }
  double total = hn::GetLane(hn::SumOfLanes(doubles, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]))));
  for (; i < count; ++i) total += x[i];
  return static_cast<float>(total);
}

template <Reduction kReduction>
struct Reducer {
  static constexpr bool kIsSum = kReduction == Reduction::Sum || kReduction == Reduction::SumOfSquares;

  static HWY_INLINE Vec term(Vec x) { return kReduction == Reduction::SumOfSquares ? hn::Mul(x, x) : x; }
  static HWY_INLINE Vec combine(Vec a, Vec b) {
    return kIsSum ? hn::Add(a, b) : kReduction == Reduction::Max ? larger(a, b) : smaller(a, b);
  }

  static float row(const float* x, int64_t count) {
    const auto load = [&](int64_t i, auto access) FERRULE_INLINE { return term(access.load(x + i)); };
    if constexpr (kReduction == Reduction::Sum) return sum_in_doubles(x, count);
    if constexpr (kIsSum) return sum_of(count, load);
    const Vec lanes = fold(count, splat(*x), load, [](Vec a, Vec b) FERRULE_INLINE { return combine(a, b); });
    if (!hn::AllFalse(Floats(), hn::IsNaN(lanes))) return std::numeric_limits<float>::quiet_NaN();
    return hn::GetLane(kReduction == Reduction::Max ? hn::MaxOfLanes(Floats(), lanes)
                                                    : hn::MinOfLanes(Floats(), lanes));
  }

  // A band of rows at a time, so that memory is read nearly in order.
  static void bands(const float* x, int64_t stride, int64_t rows, int64_t columns, float* y) {
    constexpr int64_t kBand = 16;
    for (int64_t first = 0; first < rows; first += kBand) {
      const int64_t last = HWY_MIN(first + kBand, rows);
      for_vectors(columns, [&](int64_t i, auto access) FERRULE_INLINE {
        Vec total = term(access.load(x + first * stride + i));
        for (int64_t row = first + 1; row < last; ++row)
          total = combine(total, term(access.load(x + row * stride + i)));
        access.store(first > 0 ? combine(total, access.load(y + i)) : total, y + i);
      });
    }
  }

  // Sums of many rows go on in doubles, so that their error does not grow with their length.
  static void columns(const float* x, int64_t rows, int64_t columns, float* y) {
    constexpr int64_t kFloatRows = 512;
    constexpr int64_t kStrip = 512;
    if (!kIsSum || rows <= kFloatRows) return bands(x, columns, rows, columns, y);
    for (int64_t left = 0; left < columns; left += kStrip) {
      const int64_t width = HWY_MIN(kStrip, columns - left);
      double totals[kStrip] = {};
      for (int64_t top = 0; top < rows; top += kFloatRows) {
        bands(x + top * columns + left, columns, HWY_MIN(kFloatRows, rows - top), width, y + left);
        for (int64_t i = 0; i < width; ++i) totals[i] += y[left + i];
      }
      for (int64_t i = 0; i < width; ++i) y[left + i] = static_cast<float>(totals[i]);
    }
  }
};

template <class Body>
HWY_INLINE auto with_reducer(Reduction reduction, const Body& body) {
  switch (reduction) {
    case Reduction::Sum: return body(Reducer<Reduction::Sum>());
    case Reduction::SumOfSquares: return body(Reducer<Reduction::SumOfSquares>());
    case Reduction::Max: return body(Reducer<Reduction::Max>());
    case Reduction::Min: break;
  }
  return body(Reducer<Reduction::Min>());
}

float reduce_row(Reduction reduction, const float* x, int64_t count) {
  return with_reducer(reduction, [&](auto reducer) FERRULE_INLINE { return decltype(reducer)::row(x, count); });
}

void reduce_columns(Reduction reduction, const float* x, int64_t rows, int64_t columns, float* y) {
  with_reducer(reduction, [&](auto reducer) FERRULE_INLINE { decltype(reducer)::columns(x, rows, columns, y); });
}

// One largest term, which is 1, stays out of the sum, so that a result near zero keeps its digits.
void log_softmax(const float* x, int64_t count, float* y) {
  // A NaN may be missed here, but it reaches the sum below.
  const Vec peak = hn::MaxOfLanes(
      Floats(), fold(
                    count, splat(-kInfinity), [&](int64_t i, auto access) FERRULE_INLINE { return access.load(x + i); },
                    [](Vec a, Vec b) FERRULE_INLINE { return hn::Max(a, b); }));
  size_t peaks = 0;
  const float others = sum_of(count, [&](int64_t i, auto access) FERRULE_INLINE {
    const Vec distance = access.fill(hn::Sub(access.load(x + i), peak), splat(-1.0F));
    const auto is_peak = hn::Eq(distance, zero());
    peaks += hn::CountTrue(Floats(), is_peak);
    return hn::IfThenZeroElse(is_peak, exp_bounded(distance));
  });
  const Vec logarithm = splat(std::log1p(others + (static_cast<float>(peaks) - 1)));
  map_vectors(x, count, y, [&](Vec value) FERRULE_INLINE { return hn::Sub(hn::Sub(value, peak), logarithm); });
}

Range range(const float* x, int64_t count) {
  // In pieces, so that the second pass finds them in the cache.
  constexpr int64_t kPiece = 2048;
  Vec lows = zero();
  Vec highs = zero();
  for (int64_t first = 0; first < count; first += kPiece) {
    const int64_t size = HWY_MIN(kPiece, count - first);
    const auto load = [&](int64_t i, auto access) FERRULE_INLINE { return access.load(x + first + i); };
    lows = fold(size, lows, load, [](Vec a, Vec b) FERRULE_INLINE { return at_most(a, b); });
    highs = fold(size, highs, load, [](Vec a, Vec b) FERRULE_INLINE { return at_least(a, b); });
  }
  return {hn::GetLane(hn::MinOfLanes(Floats(), lows)), hn::GetLane(hn::MaxOfLanes(Floats(), highs))};
}

void project(const float* x, const float* matrix, int64_t stride, int64_t rows, int64_t columns, float* y) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* line = matrix + row * stride;
    y[row] = sum_of_lanes(fold(
        columns, zero(),
        [&](int64_t i, auto access) FERRULE_INLINE { return hn::Mul(access.load(x + i), access.load(line + i)); },
        [](Vec a, Vec b) FERRULE_INLINE { return hn::Add(a, b); }));
  }
}

// In bands, as Reducer::bands.
void mix(const float* x, const float* matrix, int64_t stride, int64_t rows, int64_t columns, float* y) {
  constexpr int64_t kBand = 8;
  for (int64_t first = 0; first < rows; first += kBand) {
    const int64_t last = HWY_MIN(first + kBand, rows);
    for_vectors(columns, [&](int64_t i, auto access) FERRULE_INLINE {
      Vec total = zero();
      for (int64_t row = first; row < last; ++row)
        total = hn::MulAdd(splat(x[row]), access.load(matrix + row * stride + i), total);
      access.store(first > 0 ? hn::Add(total, access.load(y + i)) : total, y + i);
    });
  }
}

constexpr ReductionKernels kTable{reduce_row, reduce_columns, log_softmax, range, project, mix};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const ReductionKernels& reduction_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
