// Exact sums of products of bytes on NEON, with SDOT or without.
#if defined(FERRULE_KERNELS_NEON_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_NEON_SUMS_INL_H
#undef FERRULE_KERNELS_NEON_SUMS_INL_H
#else
#define FERRULE_KERNELS_NEON_SUMS_INL_H
#endif

#include "kernels/byte_tile-inl.h"

#if HWY_ARCH_ARM_A64
HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

// As assembly, SDOT needs no target of its own, only the assembler's leave.
#ifdef __ARM_FEATURE_DOTPROD
#define FERRULE_ALLOW_SDOT ""
#else
#define FERRULE_ALLOW_SDOT ".arch armv8.2-a+dotprod\n\t"
#endif

// Each way has a form of a vector of weights, and of one group of A.
struct WithDotProduct {
  static HWY_INLINE int8x16_t weights(const std::int8_t* from) { return vld1q_s8(from); }

  static HWY_INLINE float group(const std::int8_t* from) {
    float bytes = 0;
    std::memcpy(&bytes, from, kByteGroup);
    return bytes;
  }

  static HWY_INLINE void add(IntegerVec& sum, float group, int8x16_t weights) {
    asm(FERRULE_ALLOW_SDOT "sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sum.raw) : "w"(weights), "w"(group));
  }
};

// A product fits 16 bits, and neighbours are added as 32. The first halves of four columns' groups go together.
struct WithWidening {
  static HWY_INLINE int16x8_t weights(const std::int8_t* from) {
    const int16x4x2_t halves = vld2_s16(reinterpret_cast<const std::int16_t*>(from));
    return vcombine_s16(halves.val[0], halves.val[1]);
  }

  static HWY_INLINE int16x8_t group(const std::int8_t* from) {
    const int16x4x2_t halves = vld2_dup_s16(reinterpret_cast<const std::int16_t*>(from));
    return vcombine_s16(halves.val[0], halves.val[1]);
  }

  // As one statement, or GCC multiplies far ahead of the additions and runs out of registers.
  static HWY_INLINE void add(IntegerVec& sum, int16x8_t group, int16x8_t weights) {
    int16x8_t first;
    int16x8_t second;
    asm("smull %1.8h, %3.8b, %4.8b\n\tsmull2 %2.8h, %3.16b, %4.16b\n\tsadalp %0.4s, %1.8h\n\tsadalp %0.4s, %2.8h"
        : "+w"(sum.raw), "=&w"(first), "=&w"(second)
        : "w"(group), "w"(weights));
  }
};

template <class Way>
class NeonSums {
 public:
  static int64_t scratch_bytes(int64_t rows, int64_t depth) { return rows * round_up(depth, kVectorBytes); }

  explicit NeonSums(const IntegerProduct& product)
      : rows_(reinterpret_cast<std::int8_t*>(product.scratch)),
        depth_(product.b.depth),
        stride_(round_up(depth_, kVectorBytes)) {
    for (int64_t row = 0; row < product.rows; ++row) {
      for (int64_t k = 0; k < depth_; k += kVectorBytes) {
        const uint8x16_t bytes = vld1q_u8(product.a + row * product.a_stride + k);
        vst1q_s8(rows_ + row * stride_ + k, vreinterpretq_s8_u8(vsubq_u8(bytes, vdupq_n_u8(kInputShift))));
      }
    }
  }

  template <int kVectors>
  void start_strip(const std::int8_t* weights) {
    weights_ = weights;
  }

  template <int kRows, int kVectors>
  HWY_INLINE void accumulate(int64_t row, Prefetcher prefetcher, IntegerVec (&sums)[kRows][kVectors]) const {
    const std::int8_t* a = rows_ + row * stride_;
    const std::int8_t* from = weights_;
    for (const std::int8_t* end = a + depth_; a < end; a += kByteGroup, from += kStepBytes) {
      decltype(Way::weights(from)) weights[kVectors];
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = Way::weights(from + v * kVectorBytes);
      prefetcher.fetch();
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
        const auto group = Way::group(a + r * stride_);
        FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) Way::add(sums[r][v], group, weights[v]);
      }
    }
  }

 private:
  static constexpr int64_t kVectorBytes = 16;
  static_assert(kVectorBytes <= kByteRowSlack);

  std::int8_t* rows_;
  int64_t depth_;
  int64_t stride_;
  const std::int8_t* weights_ = nullptr;
};

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
