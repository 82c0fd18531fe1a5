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

float sum(const float* x, int64_t count) {
  return sum_of(count, [&](int64_t i, auto access) FERRULE_INLINE { return access.load(x + i); });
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
    return hn::IfThenZeroElse(is_peak, exp2_bounded(at_least(hn::Mul(distance, splat(kLog2E)), splat(-127.0F))));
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

// A band of rows at a time, so that memory is read nearly in order.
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

constexpr ReductionKernels kTable{sum, log_softmax, range, project, mix};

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
