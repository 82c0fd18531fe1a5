// What the ways to sum products of bytes share. A step multiplies four bytes of each row by four of each column.
#if defined(FERRULE_KERNELS_BYTE_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_BYTE_TILE_INL_H
#undef FERRULE_KERNELS_BYTE_TILE_INL_H
#else
#define FERRULE_KERNELS_BYTE_TILE_INL_H
#endif

#include "kernels/integer.h"
#include "kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

using Integers = hn::RebindToSigned<Floats>;
using IntegerVec = hn::Vec<Integers>;

constexpr int64_t kStepBytes = kPanelWidth * kByteGroup;
// NEON multiplies signed by signed bytes. So there, this is taken from each element of A, and from its zero point.
constexpr int kInputShift = HWY_ARCH_ARM_A64 ? 128 : 0;

HWY_INLINE IntegerVec load_weights(const std::int8_t* strip, int64_t step, int vector) {
  IntegerVec weights;
  std::memcpy(&weights.raw, strip + step * kStepBytes + vector * kLanes * kByteGroup, sizeof(weights.raw));
  return weights;
}

HWY_INLINE IntegerVec broadcast_group(const std::uint8_t* bytes) {
  std::int32_t lane = 0;
  std::memcpy(&lane, bytes, kByteGroup);
  return hn::Set(Integers(), lane);
}

template <int kRows, int kVectors, class Body>
HWY_INLINE void for_each_sum(IntegerVec (&sums)[kRows][kVectors], const Body& body) {
  FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) body(sums[r][v], r, v);
  }
}

// Each tile fetches a share of the next panel, a little in each step.
struct Prefetcher {
  const char* next;
  int64_t step;

  HWY_INLINE void fetch(int64_t steps = 1) {
    __builtin_prefetch(next, 0, 2);
    next += steps * step;
  }
};

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
