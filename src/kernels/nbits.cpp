#include "kernels/nbits.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/nbits.cpp"
#include <hwy/foreach_target.h>

#include "kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToUnsigned<Floats>;
using WordVec = hn::Vec<Words>;

HWY_INLINE Vec to_floats(WordVec words) {
  return hn::ConvertTo(Floats(), hn::BitCast(hn::RebindToSigned<Floats>(), words));
}

HWY_INLINE Vec load_floats(const std::uint32_t* words) {
  return hn::BitCast(Floats(), hn::LoadU(Words(), words));
}

HWY_INLINE Vec zero_points(const BlockMatrix& b, const std::uint32_t* block) {
  return b.has_zero_points ? load_floats(block + kPanelWidth) : splat(static_cast<float>(1 << (b.bits - 1)));
}

// A weight is masked where it lies in its half of the word, not shifted down, which saves an instruction for each.
// The row is divided by the same powers of two to make up for it.
void stage_row(const float* a, const BlockMatrix& b, float* staged) {
  constexpr float kNibbles[4] = {1, 0x1p-4F, 0x1p-8F, 0x1p-12F};
  constexpr float kBytes[4] = {1, 0x1p-8F, 1, 0x1p-8F};
  const float* factors = b.bits == 4 ? kNibbles : kBytes;
  for (int64_t first = 0; first < b.depth; first += b.block_depth) {
    float sums[4] = {};
    for (int64_t k = first; k < first + b.block_depth; k += 4) {
      FERRULE_UNROLL for (int i = 0; i < 4; ++i) {
        sums[i] += a[k + i];
        staged[k + i] = a[k + i] * factors[i];
      }
    }
    staged[b.depth + first / b.block_depth] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
}

// sum(a * (q - z) * s) over a block is s * (sum(a * q) - z * sum(a)).
template <int kBits>
void multiply_panel(const float* staged, const BlockMatrix& b, const std::uint32_t* block,
                    Vec (&totals)[kPanelVectors]) {
  constexpr int kInHalf = 16 / kBits;
  constexpr int kChains = 8 / kPanelVectors < kInHalf ? 8 / kPanelVectors : kInHalf;
  // Far enough ahead to hide the latency of memory.
  constexpr int64_t kAhead = 512;
  const float* block_sums = staged + b.depth;
  const int64_t word_rows = b.block_depth * kBits / 32;
  for (const float* a = staged; a < staged + b.depth; block += b.rows_in_block() * kPanelWidth, ++block_sums) {
    Vec sums[kChains][kPanelVectors];
    FERRULE_UNROLL for (auto& chain : sums) {
      FERRULE_UNROLL for (Vec& sum : chain) sum = zero();
    }
    const std::uint32_t* words = block + (b.has_zero_points ? 2 : 1) * kPanelWidth;
    for (int64_t row = 0; row < word_rows; ++row, words += kPanelWidth, a += 2 * kInHalf) {
      FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        if (v * kLanes % 16 == 0) __builtin_prefetch(words + v * kLanes + kAhead);
        const WordVec whole = hn::LoadU(Words(), words + v * kLanes);
        const WordVec halves[2] = {whole, hn::ShiftRight<16>(whole)};
        FERRULE_UNROLL for (int i = 0; i < 2 * kInHalf; ++i) {
          const WordVec mask = hn::Set(Words(), ((1U << kBits) - 1) << (i % kInHalf * kBits));
          sums[i % kChains][v] =
              hn::MulAdd(to_floats(hn::And(halves[i / kInHalf], mask)), splat(a[i]), sums[i % kChains][v]);
        }
      }
    }
    FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      Vec sum = hn::NegMulAdd(zero_points(b, block + v * kLanes), splat(*block_sums), sums[0][v]);
      FERRULE_UNROLL for (int chain = 1; chain < kChains; ++chain) sum = hn::Add(sum, sums[chain][v]);
      totals[v] = hn::MulAdd(sum, load_floats(block + v * kLanes), totals[v]);
    }
  }
}

void multiply_row(const float* staged, const BlockMatrix& b, int64_t first, int64_t last, const Epilogue& epilogue,
                  float* c) {
  const Finisher finisher(epilogue, c);
  for (int64_t column = first; column < last; column += kPanelWidth) {
    Vec totals[kPanelVectors];
    FERRULE_UNROLL for (Vec& total : totals) total = zero();
    (b.bits == 4 ? multiply_panel<4> : multiply_panel<8>)(staged, b, b.data + column * b.rows_in_panel(), totals);
    for_vectors(HWY_MIN(kPanelWidth, last - column), [&](int64_t i, auto access) FERRULE_INLINE {
      finisher.store(hn::Add(totals[i / kLanes], finisher.start(column + i, access)), column + i, access);
    });
  }
}

template <int kBits>
void expand(const BlockMatrix& b, const std::uint32_t* block, float* to) {
  constexpr int kInWord = 32 / kBits;
  const WordVec mask = hn::Set(Words(), (1U << kBits) - 1);
  for (int64_t k = 0; k < b.depth; k += b.block_depth, block += b.rows_in_block() * kPanelWidth) {
    for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
      const Vec scale = load_floats(block + lane);
      const Vec zero_point = zero_points(b, block + lane);
      const std::uint32_t* words = block + (b.has_zero_points ? 2 : 1) * kPanelWidth + lane;
      for (int64_t row = k; row < k + b.block_depth; row += kInWord, words += kPanelWidth) {
        WordVec rest = hn::LoadU(Words(), words);
        FERRULE_UNROLL for (int i = 0; i < kInWord; ++i, rest = hn::ShiftRight<kBits>(rest)) {
          Whole().store(hn::Mul(hn::Sub(to_floats(hn::And(rest, mask)), zero_point), scale),
                        to + (row + i) * kPanelWidth + lane);
        }
      }
    }
  }
}

void expand_panel(const BlockMatrix& b, int64_t column, float* to) {
  (b.bits == 4 ? expand<4> : expand<8>)(b, b.data + column * b.rows_in_panel(), to);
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
