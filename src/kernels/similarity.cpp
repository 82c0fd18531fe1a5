#include "kernels/similarity.h"

#include "base/checked.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/similarity.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// Terms that one float32 sum takes, so that a long row does not drift.
constexpr int64_t kRun = 256;
// Independent sums, which hide the latency of a multiply-add.
constexpr int kSums = 8;

template <bool kIsDistance>
HWY_INLINE Vec add_term(Vec a, Vec b, Vec sum) {
  if (kIsDistance) a = b = hn::Sub(a, b);
  return hn::MulAdd(a, b, sum);
}

// A tile is several rows by one panel, or one row by several panels. Each result is summed alike in either.
template <bool kIsDistance, int kRows, int kPanels>
HWY_INLINE void compare_tile(const SimilarityJob& job, int64_t row, int64_t column) {
  const int64_t length = job.length;
  const float* rows = job.rows + row * length;
  const float* panels = job.vectors + column * length;
  for (int64_t first = 0; first < length; first += kRun) {
    Vec sums[kRows * kPanels];
    FERRULE_UNROLL for (Vec& sum : sums) sum = zero();
    for (int64_t k = first; k < HWY_MIN(length, first + kRun); ++k) {
      FERRULE_UNROLL for (int i = 0; i < kRows * kPanels; ++i) {
        const Vec vector = Whole().load(panels + (i % kPanels * length + k) * kLanes);
        sums[i] = add_term<kIsDistance>(splat(rows[i / kPanels * length + k]), vector, sums[i]);
      }
    }
    FERRULE_UNROLL for (int i = 0; i < kRows * kPanels; ++i) {
      const int64_t start = column + i % kPanels * kLanes;
      float* to = job.results + (row + i / kPanels) * job.vector_count + start;
      const auto store = [&](auto access) FERRULE_INLINE {
        access.store(first == 0 ? sums[i] : hn::Add(sums[i], access.load(to)), to);
      };
      start + kLanes <= job.vector_count ? store(Whole()) : store(Partial{job.vector_count - start});
    }
  }
}

template <bool kIsDistance>
void compare_tiles(const SimilarityJob& job) {
  const int64_t tiled_rows = job.row_count / kSums * kSums;
  for (int64_t column = 0; tiled_rows > 0 && column < job.vector_count; column += kLanes) {
    for (int64_t row = 0; row < tiled_rows; row += kSums) compare_tile<kIsDistance, kSums, 1>(job, row, column);
  }
  constexpr int kPanels = 4;
  for (int64_t row = tiled_rows; row < job.row_count; ++row) {
    int64_t column = 0;
    for (; column + kPanels * kLanes <= job.vector_count; column += kPanels * kLanes) {
      compare_tile<kIsDistance, 1, kPanels>(job, row, column);
    }
    for (; column < job.vector_count; column += kLanes) compare_tile<kIsDistance, 1, 1>(job, row, column);
  }
}

void compare_panels(const SimilarityJob& job) {
  (job.is_distance ? compare_tiles<true> : compare_tiles<false>)(job);
}

template <bool kIsDistance>
HWY_INLINE double sum_terms(const float* a, const float* b, int64_t count) {
  double total = 0;
  for (int64_t first = 0; first < count; first += kRun * kLanes) {
    const int64_t end = HWY_MIN(count, first + kRun * kLanes);
    Vec even = zero();
    Vec odd = zero();
    int64_t at = first;
    for (; at + 2 * kLanes <= end; at += 2 * kLanes) {
      even = add_term<kIsDistance>(Whole().load(a + at), Whole().load(b + at), even);
      odd = add_term<kIsDistance>(Whole().load(a + at + kLanes), Whole().load(b + at + kLanes), odd);
    }
    for_vectors(end - at, [&](int64_t i, auto access) FERRULE_INLINE {
      even = add_term<kIsDistance>(access.load(a + at + i), access.load(b + at + i), even);
    });
    total += sum_of_lanes(hn::Add(even, odd));
  }
  return total;
}

double dot(const float* a, const float* b, int64_t count) {
  return sum_terms<false>(a, b, count);
}

void compare_few(const SimilarityJob& job) {
  float* to = job.results;
  for (int64_t row = 0; row < job.row_count; ++row) {
    for (int64_t index = 0; index < job.vector_count; ++index) {
      const float* a = job.rows + row * job.length;
      const float* b = job.vectors + index * job.length;
      *to++ = static_cast<float>(job.is_distance ? sum_terms<true>(a, b, job.length) : dot(a, b, job.length));
    }
  }
}

void exponential(float* x, int64_t count, float gamma, float offset) {
  map_vectors(x, count, x, [&](Vec v) FERRULE_INLINE { return exp(hn::MulAdd(v, splat(gamma), splat(offset))); });
}

void hyperbolic_tangent(float* x, int64_t count, float gamma, float offset) {
  map_vectors(x, count, x, [&](Vec v) FERRULE_INLINE { return tanh(hn::MulAdd(v, splat(gamma), splat(offset))); });
}

void power(float* x, int64_t count, float gamma, float offset, unsigned degree) {
  map_vectors(x, count, x, [&](Vec v) FERRULE_INLINE {
    Vec square = hn::MulAdd(v, splat(gamma), splat(offset));
    Vec result = (degree & 1U) != 0 ? square : splat(1);
    for (unsigned rest = degree >> 1U; rest != 0; rest >>= 1U) {
      square = hn::Mul(square, square);
      if ((rest & 1U) != 0) result = hn::Mul(result, square);
    }
    return result;
  });
}

constexpr SimilarityKernels kTable{kLanes, compare_panels, compare_few, dot, exponential, hyperbolic_tangent, power};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

void SimilarityKernels::pack(const float* vectors, int64_t count, int64_t length, float* panels) const {
  for (int64_t index = 0; index < round_up(count, panel_width); ++index) {
    float* lane = panels + index / panel_width * length * panel_width + index % panel_width;
    for (int64_t k = 0; k < length; ++k) lane[k * panel_width] = index < count ? vectors[index * length + k] : 0;
  }
}

const SimilarityKernels& similarity_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
