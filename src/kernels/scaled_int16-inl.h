// Rounding to block-scaled 16-bit integers. Within a block of depth, a row is scaled to a length of 24,000 and a column
// to one of at most 89,000. By the Cauchy-Schwarz inequality no sum of products can then overflow 32 bits. No weight
// passes 8,700, so the sum of one and an element of a row fits 16 bits.
//
// An element that is much larger than its neighbours would cost them their precision. That matters where the weights
// make up for it, as with features in different units. So each row of the weights is first divided by a factor that
// evens them out, and each element of A is multiplied by the same.
#if defined(FERRULE_KERNELS_SCALED_INT16_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_SCALED_INT16_INL_H
#undef FERRULE_KERNELS_SCALED_INT16_INL_H
#else
#define FERRULE_KERNELS_SCALED_INT16_INL_H
#endif

#include "kernels/low_precision-inl.h"

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE::scaled_int16 {

constexpr int64_t kDeepest = 256;
constexpr float kRowLength = 24000;
constexpr float kColumnLength = 89000;
constexpr float kLargestInteger = 8700;
// Adding this rounds to an integer, which is then in the low bits of the sum.
constexpr float kRounder = 0x1.8p23F;
// A step multiplies two elements of each row by two of each column.
constexpr int64_t kStepBytes = kPanelWidth * 4;
// A block of weights starts with its columns' scales, and then their offsets. The offset of a row or a column is the
// negated sum of the products of its even steps with the odd ones that follow them, which Int16Method::VnniAndAdders
// needs.
constexpr int64_t kHeaderBytes = 2 * kStepBytes;

using Halves = hn::Repartition<std::uint16_t, Floats>;
using Int32s = hn::RebindToSigned<Floats>;
using Int32Vec = hn::Vec<Int32s>;

// Lane i combines the lanes of vectors[i], in an order that does not depend on i.
template <int kCount = kLanes, class V, class Combine>
HWY_INLINE V combine_lanes(const V* vectors, const Combine& combine) {
  if constexpr (kCount == 1) {
    return *vectors;
  } else {
    const V low = combine_lanes<kCount / 2>(vectors, combine);
    const V high = combine_lanes<kCount / 2>(vectors + kCount / 2, combine);
    return combine(hn::ConcatEven(hn::DFromV<V>(), high, low), hn::ConcatOdd(hn::DFromV<V>(), high, low));
  }
}

template <class V>
HWY_INLINE V sums_of_lanes(const V* vectors) {
  return combine_lanes(vectors, [](V a, V b) FERRULE_INLINE { return hn::Add(a, b); });
}

// In each lane, the sum of the products of its two 16-bit halves.
HWY_INLINE Int32Vec multiply_pairs(WordVec a, WordVec b) {
#if HWY_TARGET == HWY_AVX2
  return Int32Vec{_mm256_madd_epi16(a.raw, b.raw)};
#else
  return Int32Vec{_mm512_madd_epi16(a.raw, b.raw)};
#endif
}

// Each column's largest size, and the factors: each row's largest size once the columns are scaled to 1.
inline void measure_weights(const FloatBlock& from, const Layout& to, int64_t block) {
  Vec row_sizes[kDeepest];
  const int64_t padded_depth = round_up(from.depth, kLanes);
  std::fill_n(row_sizes, padded_depth, splat(0x1p-80F));
  for (int64_t panel = 0; panel < to.panels; ++panel) {
    const float* weights = from.data + panel * from.depth * kPanelWidth;
    const auto size_at = [&](int64_t k, int v)
                             FERRULE_INLINE { return hn::Abs(Whole().load(weights + k * kPanelWidth + v * kLanes)); };
    Vec sizes[kPanelVectors];
    FERRULE_UNROLL for (Vec& size : sizes) size = splat(0x1p-100F);
    for (int64_t k = 0; k < from.depth; ++k) {
      FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) sizes[v] = hn::Max(sizes[v], size_at(k, v));
    }
    FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      Whole().store(sizes[v], reinterpret_cast<float*>(to.block(block, panel)) + v * kLanes);
      sizes[v] = hn::Div(splat(1), sizes[v]);
    }
    for (int64_t k = 0; k < from.depth; ++k) {
      Vec largest = row_sizes[k];
      FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) largest =
          hn::Max(largest, hn::Mul(size_at(k, v), sizes[v]));
      row_sizes[k] = largest;
    }
  }
  float* factors = to.factors(block);
  for (int64_t k = 0; k < from.depth; k += kLanes) {
    Whole().store(combine_lanes(row_sizes + k, [](Vec a, Vec b) FERRULE_INLINE { return hn::Max(a, b); }), factors + k);
  }
  std::fill(factors + from.depth, factors + to.block_depth, 1.0F);
}

// Rounds one block of one panel, whose scales so far are its columns' largest sizes.
inline bool round_panel(const float* weights, int64_t depth, const float* inverse_factors, std::byte* to) {
  auto* scales = reinterpret_cast<float*>(to);
  const auto weight_at = [&](int64_t k, int v) FERRULE_INLINE {
    return hn::Mul(Whole().load(weights + k * kPanelWidth + v * kLanes), splat(inverse_factors[k]));
  };
  Vec multipliers[kPanelVectors];
  Vec squares[kPanelVectors];
  FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
    multipliers[v] = hn::Div(splat(1), Whole().load(scales + v * kLanes));
    squares[v] = zero();
  }
  for (int64_t k = 0; k < depth; ++k) {
    FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      const Vec unit = hn::Mul(weight_at(k, v), multipliers[v]);
      squares[v] = hn::MulAdd(unit, unit, squares[v]);
    }
  }
  FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
    const auto is_small = hn::Lt(Whole().load(scales + v * kLanes), splat(kLargestWeight));
    if (!hn::AllTrue(Floats(), hn::And(is_small, hn::IsFinite(squares[v])))) return false;
    const Vec largest = hn::Min(hn::Div(splat(kColumnLength), hn::Sqrt(squares[v])), splat(kLargestInteger));
    multipliers[v] = hn::Mul(multipliers[v], largest);
    Whole().store(hn::Div(splat(1), multipliers[v]), scales + v * kLanes);
  }
  // No weight becomes 0, which would turn an infinity in A into a NaN.
  const auto integer_at = [&](int64_t k, int v) FERRULE_INLINE {
    const Vec scaled = k < depth ? hn::Mul(weight_at(k, v), multipliers[v]) : zero();
    const Vec kept = hn::CopySignToAbs(hn::Max(hn::Abs(scaled), splat(1)), scaled);
    return hn::BitCast(Words(), hn::Add(hn::IfThenZeroElse(hn::Eq(scaled, zero()), kept), splat(kRounder)));
  };
  const auto store_step = [&](int64_t k, int v) FERRULE_INLINE {
    const WordVec pairs =
        hn::Or(hn::And(integer_at(k, v), hn::Set(Words(), 0xFFFF)), hn::ShiftLeft<16>(integer_at(k + 1, v)));
    store_words(pairs, to + kHeaderBytes + k / 2 * kStepBytes + v * kLanes * 4);
    return pairs;
  };
  for (int v = 0; v < kPanelVectors; ++v) {
    Int32Vec offsets = hn::Zero(Int32s());
    for (int64_t k = 0; k < depth; k += 4)
      offsets = hn::Sub(offsets, multiply_pairs(store_step(k, v), store_step(k + 2, v)));
    store_words(hn::BitCast(Words(), offsets), to + kStepBytes + v * kLanes * 4);
  }
  return true;
}

// As many rows at a time as a vector has lanes, so that they share one square root and one division.
template <bool kNeedsOffsets>
bool round_row_group(const RowBlock& from, int64_t top, int64_t count, const RoundedRows& to) {
  HWY_ALIGN float evened[kLanes][kDeepest + kLanes];
  Vec squares[kLanes];
  const int64_t depth = from.depth;
  const float* factors = from.factors;
  for (int64_t i = 0; i < count; ++i) {
    float* row = evened[i];
    Vec sums[2] = {zero(), zero()};
    for_vector_pairs(from.values(top + i, row), depth, 2, [&](int64_t k, Vec low, Vec high) FERRULE_INLINE {
      low = hn::Mul(low, Whole().load(factors + k));
      high = hn::Mul(high, Whole().load(factors + k + kLanes));
      Whole().store(low, row + k);
      Whole().store(high, row + k + kLanes);
      sums[0] = hn::MulAdd(low, low, sums[0]);
      sums[1] = hn::MulAdd(high, high, sums[1]);
    });
    squares[i] = hn::Add(sums[0], sums[1]);
  }
  std::fill(squares + count, squares + kLanes, splat(1));
  const Vec sums = sums_of_lanes(squares);
  const auto is_plain = hn::And(hn::Gt(sums, splat(0x1p-100F)), hn::Lt(sums, splat(0x1p100F)));
  const Vec scales = hn::IfThenElseZero(is_plain, hn::Mul(hn::Sqrt(sums), splat(1 / kRowLength)));
  Whole().store(scales, to.scales + top);
  HWY_ALIGN float multipliers[kLanes];
  Whole().store(hn::IfThenElseZero(is_plain, hn::Div(splat(1), scales)), multipliers);

  // A scale of 0 cancels whatever an irregular row's integers are.
  bool has_irregular = false;
  std::fill_n(to.is_irregular + top, kLanes, false);
  for (int64_t i = 0; i < count && !hn::AllTrue(Floats(), is_plain); ++i) {
    to.is_irregular[top + i] = multipliers[i] == 0 && is_irregular(0, evened[i], depth);
    has_irregular |= to.is_irregular[top + i];
  }
  Int32Vec offsets[kLanes];
  std::fill(offsets + count, offsets + kLanes, hn::Zero(Int32s()));
  for (int64_t i = 0; i < count; ++i) {
    const Vec multiplier = splat(multipliers[i]);
    const auto integers_at = [&](int64_t k) FERRULE_INLINE {
      return hn::BitCast(Halves(), hn::MulAdd(Whole().load(evened[i] + k), multiplier, splat(kRounder)));
    };
    std::byte* row = to.data + (top + i) * to.block_depth * 2;
    Int32Vec offset = hn::Zero(Int32s());
    for (int64_t k = 0; k < depth; k += 2 * kLanes) {
      const WordVec steps = hn::BitCast(Words(), hn::ConcatEven(Halves(), integers_at(k + kLanes), integers_at(k)));
      store_words(steps, row + k * 2);
      const auto odd_steps = hn::ShiftRight<32>(hn::BitCast(hn::Repartition<std::uint64_t, Floats>(), steps));
      if constexpr (kNeedsOffsets) offset = hn::Sub(offset, multiply_pairs(steps, hn::BitCast(Words(), odd_steps)));
    }
    offsets[i] = offset;
  }
  if constexpr (kNeedsOffsets) hn::StoreU(sums_of_lanes(offsets), Int32s(), to.offsets + top);
  return has_irregular;
}

// A Format, less its tile and its product.
template <bool kNeedsOffsets>
struct Rounding {
  static constexpr int64_t kColumns = kPanelWidth;
  static constexpr int64_t kDeepestBlock = kDeepest;
  static constexpr int64_t kRowBytes = 2;
  static constexpr int64_t kWeightBytes = 2;
  static constexpr int64_t kWorkspaceBytes = 0;
  static constexpr bool kIsScaled = true;
  static constexpr bool kHasIrregularRows = true;

  static bool convert(const FloatBlock& from, const Layout& to, int64_t block) {
    measure_weights(from, to, block);
    float inverse_factors[kDeepest];
    for (int64_t k = 0; k < to.block_depth; k += kLanes) {
      Whole().store(hn::Div(splat(1), Whole().load(to.factors(block) + k)), inverse_factors + k);
    }
    for (int64_t panel = 0; panel < to.panels; ++panel) {
      const float* weights = from.data + panel * from.depth * kPanelWidth;
      if (!round_panel(weights, from.depth, inverse_factors, to.block(block, panel))) return false;
    }
    return true;
  }

  static bool round_rows(const RowBlock& from, const RoundedRows& to) {
    bool has_irregular = false;
    for (int64_t top = 0; top < from.rows.count; top += kLanes) {
      has_irregular |= round_row_group<kNeedsOffsets>(from, top, HWY_MIN(kLanes, from.rows.count - top), to);
    }
    return has_irregular;
  }

  static HWY_INLINE Vec weights_at(const std::byte* block, const float* factors, int64_t k, int64_t column) {
    const Int32Vec pairs = hn::BitCast(Int32s(), load_words(block + kHeaderBytes + k / 2 * kStepBytes + column * 4));
    const Vec integers = hn::ConvertTo(Floats(), hn::ShiftRight<16>(k % 2 == 0 ? hn::ShiftLeft<16>(pairs) : pairs));
    return hn::Mul(hn::Mul(integers, Whole().load(reinterpret_cast<const float*>(block) + column)), splat(factors[k]));
  }
};

}  // namespace ferrule::kernels::HWY_NAMESPACE::scaled_int16
HWY_AFTER_NAMESPACE();
#endif

#endif
