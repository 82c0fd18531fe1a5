// Reading the scales and the zero points of a BlockMatrix.
#if defined(FERRULE_KERNELS_NBITS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_NBITS_INL_H
#undef FERRULE_KERNELS_NBITS_INL_H
#else
#define FERRULE_KERNELS_NBITS_INL_H
#endif

#include "kernels/nbits.h"
#include "kernels/packed_weights-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

// Words that are so far ahead are fetched, which hides the latency of memory.
constexpr int64_t kWordsAhead = 512;

HWY_INLINE Vec load_row(const std::uint32_t* row, WeightType type, int64_t lane) {
  if (type == WeightType::Float32) return hn::BitCast(Floats(), hn::LoadU(Bits(), row + lane));
  if (type == WeightType::BFloat16) return load_weights(reinterpret_cast<const hwy::bfloat16_t*>(row) + lane);
  return load_weights(reinterpret_cast<const hwy::float16_t*>(row) + lane);
}

HWY_INLINE Vec scales_of(const BlockMatrix& b, const std::uint32_t* block, int64_t lane) {
  return load_row(block, b.scale_type, lane);
}

HWY_INLINE float middle_code(const BlockMatrix& b) {
  return static_cast<float>(1 << (b.bits - 1));
}

HWY_INLINE Vec zero_points_of(const BlockMatrix& b, const std::uint32_t* block, int64_t lane) {
  return b.has_zero_points ? load_row(block + b.zero_point_offset(), b.zero_point_type, lane) : splat(middle_code(b));
}

// Calls body.template operator()<bits>().
template <class Body>
HWY_INLINE void with_bits(const BlockMatrix& b, const Body& body) {
  if (b.bits == 4) return body.template operator()<4>();
  b.bits == 8 ? body.template operator()<8>() : body.template operator()<2>();
}

// Stores the first `count` of a panel's sums in a row of the result.
HWY_INLINE void finish_panel_row(const Finisher& finisher, const float* sums, int64_t offset, int64_t column,
                                 int64_t count) {
  for_vectors(count, [&](int64_t i, auto access) FERRULE_INLINE {
    finisher.store(hn::Add(Whole().load(sums + i), finisher.start(column + i, access)), offset + column + i, access);
  });
}

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
