#include "kernels/nbits.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/nbits.cpp"
#include <hwy/foreach_target.h>

#include "kernels/nbits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

using WordVec = hn::Vec<Bits>;
using Signed = hn::RebindToSigned<Floats>;

HWY_INLINE Vec to_floats(WordVec words) {
  return hn::ConvertTo(Floats(), hn::BitCast(Signed(), words));
}

// A weight is masked where it lies in its half of the word, not shifted down, which saves an instruction for each.
// The row is divided by the same powers of two to make up for it.
void stage_row(const float* a, const BlockMatrix& b, float* staged) {
  constexpr int kPeriod = 8;
  float factors[kPeriod];
  for (int i = 0; i < kPeriod; ++i) factors[i] = 1 / static_cast<float>(1 << (i * b.bits % 16));
  for (int64_t first = 0; first < b.depth; first += b.block_depth) {
    float sums[4] = {};
    for (int64_t k = first; k < first + b.block_depth; k += kPeriod) {
      FERRULE_UNROLL for (int i = 0; i < kPeriod; ++i) {
        sums[i % 4] += a[k + i];
        staged[k + i] = a[k + i] * factors[i];
      }
    }
    staged[b.depth + first / b.block_depth] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
}

// sum(a * (q - z) * s) over a block is s * (sum(a * q) - z * sum(a)).
template <int kBits>
void multiply_panel(const float* staged, const BlockMatrix b, const std::uint32_t* block, float* to) {
  constexpr int kInHalf = 16 / kBits;
  constexpr int kChains = 8 / kPanelVectors < kInHalf ? 8 / kPanelVectors : kInHalf;
  const float* block_sums = staged + b.depth;
  const int64_t word_rows = b.block_depth * kBits / 32;
  Vec totals[kPanelVectors];
  FERRULE_UNROLL for (Vec& total : totals) total = zero();
  for (const float* a = staged; a < staged + b.depth; block += b.block_size(), ++block_sums) {
    Vec sums[kChains][kPanelVectors];
    FERRULE_UNROLL for (auto& chain : sums) {
      FERRULE_UNROLL for (Vec& sum : chain) sum = zero();
    }
    const std::uint32_t* words = block + b.code_offset();
    for (int64_t row = 0; row < word_rows; ++row, words += kPanelWidth, a += 2 * kInHalf) {
      FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        if (v * kLanes % 16 == 0) __builtin_prefetch(words + v * kLanes + kWordsAhead);
        const WordVec whole = hn::LoadU(Bits(), words + v * kLanes);
        const WordVec halves[2] = {whole, hn::ShiftRight<16>(whole)};
        FERRULE_UNROLL for (int i = 0; i < 2 * kInHalf; ++i) {
          const WordVec mask = hn::Set(Bits(), ((1U << kBits) - 1) << (i % kInHalf * kBits));
          sums[i % kChains][v] =
              hn::MulAdd(to_floats(hn::And(halves[i / kInHalf], mask)), splat(a[i]), sums[i % kChains][v]);
        }
      }
    }
    FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      Vec sum = hn::NegMulAdd(zero_points_of(b, block, v * kLanes), splat(*block_sums), sums[0][v]);
      FERRULE_UNROLL for (int chain = 1; chain < kChains; ++chain) sum = hn::Add(sum, sums[chain][v]);
      totals[v] = hn::MulAdd(sum, scales_of(b, block, v * kLanes), totals[v]);
    }
  }
  FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) Whole().store(totals[v], to + v * kLanes);
}

void multiply_row(const float* staged, const BlockMatrix& b, int64_t first, int64_t last, const Epilogue& epilogue,
                  float* c) {
  const Finisher finisher(epilogue, c);
  for (int64_t column = first; column < last; column += kPanelWidth) {
    float totals[kPanelWidth];
    with_bits(b, [&]<int kBits>() FERRULE_INLINE { multiply_panel<kBits>(staged, b, b.panel_of(column), totals); });
    finish_panel_row(finisher, totals, 0, column, HWY_MIN(kPanelWidth, last - column));
  }
}

HWY_INLINE Vec look_up(const float* codebook, WordVec codes) {
#if HWY_TARGET == HWY_AVX3
  return Vec{_mm512_permutexvar_ps(codes.raw, Whole().load(codebook).raw)};
#elif HWY_TARGET == HWY_AVX2
  const auto half = [&](int first) FERRULE_INLINE {
    return Vec{_mm256_permutevar8x32_ps(Whole().load(codebook + first).raw, codes.raw)};
  };
  return hn::IfNegativeThenElse(hn::BitCast(Floats(), hn::ShiftLeft<28>(codes)), half(8), half(0));
#else
  return hn::GatherIndex(Floats(), codebook, hn::BitCast(Signed(), codes));
#endif
}

template <int kBits, bool kHasCodebook = false>
void expand(const BlockMatrix b, const std::uint32_t* block, float* to) {
  constexpr int kInWord = 32 / kBits;
  const WordVec mask = hn::Set(Bits(), (1U << kBits) - 1);
  for (int64_t k = 0; k < b.depth; k += b.block_depth, block += b.block_size()) {
    for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
      const Vec scale = scales_of(b, block, lane);
      const Vec zero_point = zero_points_of(b, block, lane);
      const std::uint32_t* words = block + b.code_offset() + lane;
      for (int64_t row = k; row < k + b.block_depth; row += kInWord, words += kPanelWidth) {
        WordVec rest = hn::LoadU(Bits(), words);
        FERRULE_UNROLL for (int i = 0; i < kInWord; ++i, rest = hn::ShiftRight<kBits>(rest)) {
          const WordVec codes = hn::And(rest, mask);
          const Vec number = kHasCodebook ? look_up(b.codebook, codes) : hn::Sub(to_floats(codes), zero_point);
          Whole().store(hn::Mul(number, scale), to + (row + i) * kPanelWidth + lane);
        }
      }
    }
  }
}

void expand_panel(const BlockMatrix& b, int64_t column, float* to) {
  if (b.codebook != nullptr) return expand<4, true>(b, b.panel_of(column), to);
  with_bits(b, [&]<int kBits>() FERRULE_INLINE { expand<kBits>(b, b.panel_of(column), to); });
}

constexpr BlockKernels kTable{stage_row, multiply_row, expand_panel};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const BlockKernels& nbits_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
