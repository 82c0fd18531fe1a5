// The product on Arm's BFMMLA, which multiplies two rows by two columns over four of the depth. A step of the weights
// holds those four for each column in turn, and a step of a pair of rows holds them for each of the two.
#include "kernels/low_precision.h"
#include "kernels/targets.h"

#if HWY_ARCH_ARM_A64

#include "kernels/low_precision-inl.h"

// As assembly, these instructions need no target of their own, only the assembler's leave.
#ifdef __ARM_FEATURE_BF16
#define FERRULE_ALLOW_BF16 ""
#else
#define FERRULE_ALLOW_BF16 ".arch armv8.2-a+bf16\n\t"
#endif

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kStepDepth = 4;
constexpr int64_t kPairBytes = 16;
constexpr int kColumnPairs = kPanelWidth / 2;
constexpr int kRowPairs = kTileRows / 2;

HWY_INLINE void store_rounded(Vec x, std::byte* to) {
  uint16x8_t halves;
  asm(FERRULE_ALLOW_BF16 "bfcvtn %0.4h, %1.4s" : "=w"(halves) : "w"(x.raw));
  vst1_u16(reinterpret_cast<std::uint16_t*>(to), vget_low_u16(halves));
}

// Each vector of sums is two columns of one row, and then the same of the next row.
template <int kPairs>
HWY_NOINLINE void multiply_tile(const BlockProduct& product, int64_t top) {
  const int64_t pair_stride = product.rows.block_depth * 4;
  const std::byte* a = product.rows.data + top / 2 * pair_stride;
  const std::byte* b = product.weights;
  float* rows = product.sums + top * kPanelWidth;
  const auto for_each_sum = [&](const auto& body) FERRULE_INLINE {
    FERRULE_UNROLL for (int r = 0; r < kPairs; ++r) {
      FERRULE_UNROLL for (int c = 0; c < kColumnPairs; ++c) body(r, c, rows + 2 * (r * kPanelWidth + c));
    }
  };
  float32x4_t sums[kPairs][kColumnPairs];
  const bool has_sums = product.has_sums;
  for_each_sum([&](int r, int c, const float* at) FERRULE_INLINE {
    sums[r][c] = has_sums ? vcombine_f32(vld1_f32(at), vld1_f32(at + kPanelWidth)) : vdupq_n_f32(0);
  });
  for (int64_t left = product.depth; left > 0; left -= kStepDepth, a += kPairBytes, b += kColumnPairs * kPairBytes) {
    WordVec pairs[kPairs];
    FERRULE_UNROLL for (int r = 0; r < kPairs; ++r) pairs[r] = load_words(a + r * pair_stride);
    FERRULE_UNROLL for (int c = 0; c < kColumnPairs; ++c) {
      const WordVec weights = load_words(b + c * kPairBytes);
      FERRULE_UNROLL for (int r = 0; r < kPairs; ++r) {
        asm(FERRULE_ALLOW_BF16 "bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums[r][c]) : "w"(pairs[r].raw), "w"(weights.raw));
      }
    }
  }
  for_each_sum([&](int r, int c, float* at) FERRULE_INLINE {
    vst1_f32(at, vget_low_f32(sums[r][c]));
    vst1_f32(at + kPanelWidth, vget_high_f32(sums[r][c]));
  });
}

struct ArmBFloat16 {
  static constexpr int64_t kTileRows = HWY_NAMESPACE::kTileRows;
  static constexpr int64_t kColumns = kPanelWidth;
  static constexpr int64_t kDeepestBlock = 512;
  static constexpr int64_t kRowBytes = 2;
  static constexpr int64_t kWeightBytes = 2;
  static constexpr int64_t kWorkspaceBytes = 0;
  static constexpr bool kIsScaled = false;
  static constexpr bool kHasIrregularRows = false;

  static bool convert(const FloatBlock& from, const Layout& to, int64_t block) {
    for (int64_t column = 0; column < to.panels * kColumns; column += kLanes) {
      auto* step = reinterpret_cast<std::uint32_t*>(to.block(block, column / kColumns)) + column % kColumns * 2;
      const auto pair_at = [&](int64_t k) FERRULE_INLINE {
        return hn::Or(hn::ShiftRight<16>(rounded_to_bfloat16(from.load(k, column))),
                      high_halves(rounded_to_bfloat16(from.load(k + 1, column))));
      };
      for (int64_t k = 0; k < from.depth; k += kStepDepth, step += kColumns * 2) {
        hn::StoreInterleaved2(pair_at(k), pair_at(k + 2), Words(), step);
      }
    }
    return true;
  }

  static bool round_rows(const RowBlock& from, const RoundedRows& to) {
    float buffer[kDeepestBlock];
    for (int64_t row = 0; row < from.rows.count; ++row) {
      std::byte* first = to.data + row / 2 * to.block_depth * 4 + row % 2 * kPairBytes / 2;
      for_vector_pairs(from.values(row, buffer), from.depth, kStepDepth,
                       [&](int64_t k, Vec low, Vec high) FERRULE_INLINE {
                         store_rounded(low, first + k * 4);
                         store_rounded(high, first + k * 4 + kPairBytes);
                       });
    }
    return false;
  }

  static void multiply(const BlockProduct& product) {
    static_assert(kRowPairs == 3);
    for (int64_t top = 0; top < product.row_count; top += kTileRows) {
      const int64_t rows = HWY_MIN(kTileRows, product.row_count - top);
      (rows > 4 ? multiply_tile<3> : rows > 2 ? multiply_tile<2> : multiply_tile<1>)(product, top);
      if (product.is_last) product.finish<kColumns>(top, top + rows);
    }
  }
};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

namespace ferrule::kernels {

const LowPrecisionKernels* arm_bfloat16_kernels() {
#if HWY_ARCH_ARM_A64
  return &HWY_NAMESPACE::kLowPrecisionTable<HWY_NAMESPACE::ArmBFloat16>;
#else
  return nullptr;
#endif
}

}  // namespace ferrule::kernels
