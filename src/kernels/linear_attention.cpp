#include "kernels/linear_attention.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/linear_attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

constexpr int kStripVectors = 4;

template <int kCount, class Access>
HWY_INLINE void update_strip(const StateUpdate step, int64_t column, Access access) {
  float* const state = step.state + column;
  Vec sums[kCount];
  const auto read = [&](const auto& weight_of) FERRULE_INLINE {
    FERRULE_UNROLL for (Vec& sum : sums) sum = zero();
    for (int64_t row = 0; row < step.rows; ++row) {
      const Vec weight = splat(weight_of(row));
      FERRULE_UNROLL for (int v = 0; v < kCount; ++v) {
        sums[v] = hn::MulAdd(weight, access.load(state + row * step.stride + v * kLanes), sums[v]);
      }
    }
  };
  if (step.value == nullptr) {
    read([&](int64_t row) FERRULE_INLINE { return step.query[row]; });
  } else {
    if (step.beta != nullptr)
      read([&](int64_t row) FERRULE_INLINE { return step.key[row] * step.decays[row * step.decay_stride]; });
    Vec changes[kCount];
    FERRULE_UNROLL for (int v = 0; v < kCount; ++v) {
      changes[v] = access.load(step.value + column + v * kLanes);
      if (step.beta != nullptr) changes[v] = hn::Mul(splat(*step.beta), hn::Sub(changes[v], sums[v]));
      sums[v] = zero();
    }
    for (int64_t row = 0; row < step.rows; ++row) {
      const Vec decay = splat(step.decays[row * step.decay_stride]);
      const Vec key = splat(step.key[row]);
      const Vec query = splat(step.query[row]);
      FERRULE_UNROLL for (int v = 0; v < kCount; ++v) {
        float* place = state + row * step.stride + v * kLanes;
        const Vec updated = hn::MulAdd(key, changes[v], hn::Mul(decay, access.load(place)));
        access.store(updated, place);
        sums[v] = hn::MulAdd(query, updated, sums[v]);
      }
    }
  }
  FERRULE_UNROLL for (int v = 0; v < kCount; ++v) {
    access.store(hn::Mul(sums[v], splat(step.scale)), step.output + column + v * kLanes);
  }
}

void update(const StateUpdate& step) {
  int64_t column = 0;
  for (; column + kStripVectors * kLanes <= step.columns; column += kStripVectors * kLanes)
    update_strip<kStripVectors>(step, column, Whole());
  for (; column < step.columns; column += kLanes)
    update_strip<1>(step, column, Partial{HWY_MIN(kLanes, step.columns - column)});
}

constexpr LinearAttentionKernels kTable{kStripVectors * kLanes, update};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const LinearAttentionKernels& linear_attention_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
