// Exact sums of products of bytes on NEON, with USMMLA, with SDOT or with neither.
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

// These sums work on a dense copy of the rows.
template <int64_t kDepthMultiple, int kShift>
class CopiedRows {
 public:
  static constexpr ByteLayout kLayout{kPanelWidth, kLanes, kDepthMultiple, kTileRows, kShift};

  static int64_t scratch_bytes(int64_t rows, int64_t depth) { return rows * depth; }
  static void prepare(const ByteRows& rows, int64_t depth, std::byte* scratch) {
    gather_rows(rows, kShift, reinterpret_cast<std::uint8_t*>(scratch), depth);
  }

  explicit CopiedRows(const IntegerProduct& product)
      : rows_(reinterpret_cast<const std::int8_t*>(product.scratch)), depth_(product.depth) {}

  template <int kVectors>
  void start_strip(const std::int8_t* weights) {
    weights_ = weights;
  }

 protected:
  const std::int8_t* rows_;
  int64_t depth_;
  const std::int8_t* weights_ = nullptr;
};

template <class Way>
class NeonSums : public CopiedRows<kByteGroup, kInputShift> {
 public:
  using CopiedRows::CopiedRows;

  template <int kRows, int kVectors>
  HWY_INLINE void accumulate(int64_t row, Prefetcher prefetcher, IntegerVec (&sums)[kRows][kVectors]) const {
    const std::int8_t* a = rows_ + row * depth_;
    const std::int8_t* from = weights_;
    for (const std::int8_t* end = a + depth_; a < end; a += kByteGroup, from += kVectors * kGroupVectorBytes) {
      decltype(Way::weights(from)) weights[kVectors];
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = Way::weights(from + v * kGroupVectorBytes);
      prefetcher.fetch();
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
        const auto group = Way::group(a + r * depth_);
        FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) Way::add(sums[r][v], group, weights[v]);
      }
    }
  }
};

#ifdef __ARM_FEATURE_MATMUL_INT8
#define FERRULE_ALLOW_USMMLA ""
#else
#define FERRULE_ALLOW_USMMLA ".arch armv8.2-a+dotprod+i8mm\n\t"
#endif

// USMMLA multiplies two rows by two columns, over eight of the depth.
class I8mmSums : public CopiedRows<2 * kByteGroup, 0> {
 public:
  using CopiedRows::CopiedRows;

  // Of two steps with four columns in each vector, the first gets two of the columns and the second the others.
  static void reorder(std::int8_t* panel, int64_t width, int64_t depth) {
    for (int64_t k = 0; k < depth; k += 2 * kByteGroup) {
      for (int64_t column = 0; column < width; column += kLanes) {
        std::int8_t* first = panel + k * width + column * kByteGroup;
        std::int8_t* second = first + width * kByteGroup;
        const int32x4x2_t zipped = vzipq_s32(load_groups(first).raw, load_groups(second).raw);
        vst1q_s8(first, vreinterpretq_s8_s32(zipped.val[0]));
        vst1q_s8(second, vreinterpretq_s8_s32(zipped.val[1]));
      }
    }
  }

  // 3 x 8 squares of sums, 3 pairs of rows and a vector of weights take 28 registers.
  template <int kRows, int kVectors>
  HWY_INLINE void accumulate(int64_t row, Prefetcher prefetcher, IntegerVec (&sums)[kRows][kVectors]) const {
    constexpr int kPairs = (kRows + 1) / 2;
    const auto second = [](int pair) { return HWY_MIN(2 * pair + 1, kRows - 1); };
    IntegerVec squares[kPairs][2 * kVectors];
    for_each_sum(squares, [&](IntegerVec& square, int pair, int v) FERRULE_INLINE {
      square = halves(sums[2 * pair][v % kVectors], sums[second(pair)][v % kVectors], v / kVectors);
    });
    const std::int8_t* a = rows_ + row * depth_;
    const std::int8_t* from = weights_;
    for (const std::int8_t* end = a + depth_; a < end; a += 2 * kByteGroup, from += 2 * kVectors * kGroupVectorBytes) {
      int8x16_t pairs[kPairs];
      FERRULE_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
        pairs[pair] = vcombine_s8(vld1_s8(a + 2 * pair * depth_), vld1_s8(a + second(pair) * depth_));
      }
      prefetcher.fetch(2);
      FERRULE_UNROLL for (int v = 0; v < 2 * kVectors; ++v) {
        const int8x16_t weights = vld1q_s8(from + v * kGroupVectorBytes);
        FERRULE_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
          asm(FERRULE_ALLOW_USMMLA "usmmla %0.4s, %1.16b, %2.16b"
              : "+w"(squares[pair][v].raw)
              : "w"(pairs[pair]), "w"(weights));
        }
      }
    }
    for_each_sum(sums, [&](IntegerVec& sum, int r, int v)
                           FERRULE_INLINE { sum = halves(squares[r / 2][v], squares[r / 2][kVectors + v], r % 2); });
  }

 private:
  // The lower halves of both, or the upper ones.
  static HWY_INLINE IntegerVec halves(IntegerVec a, IntegerVec b, int half) {
    return half == 0 ? hn::ConcatLowerLower(Integers(), b, a) : hn::ConcatUpperUpper(Integers(), b, a);
  }
};

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
