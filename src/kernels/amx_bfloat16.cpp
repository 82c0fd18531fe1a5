// Products on Intel's matrix unit (AMX), with each operand as one bfloat16 or as the sum of a high and a low one.
//
// Every tile is one contiguous kilobyte. A step covers 32 of the depth, and holds for each part in turn the two tiles
// of 32 rows or columns. A row of a tile of weights has two neighbours in depth for each of 16 columns.
#include <array>

#include "kernels/low_precision.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/amx_bfloat16.cpp"
#include <hwy/foreach_target.h>

#include "kernels/amx-inl.h"
#include "kernels/low_precision-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

constexpr int64_t kSide = 2 * kAmxRows;
constexpr int64_t kPartBytes = 2 * kAmxTileBytes;

using Halves = hn::Repartition<std::uint16_t, Floats>;
using Float16s = hn::Rebind<hwy::float16_t, Floats>;

// The bfloat16 of two vectors, side by side in one.
struct PortableRounding {
  static HWY_INLINE WordVec round(Vec low, Vec high) {
    return hn::BitCast(Words(), hn::ConcatOdd(Halves(), hn::BitCast(Halves(), rounded_to_bfloat16(high)),
                                              hn::BitCast(Halves(), rounded_to_bfloat16(low))));
  }
};

#if HWY_TARGET == HWY_AVX3
// The same in one instruction, which every processor with the unit has, but not every one that runs the model.
struct NativeRounding {
  static HWY_INLINE WordVec round(Vec low, Vec high) {
    WordVec halves;
    asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(halves.raw) : "v"(high.raw), "v"(low.raw));
    return halves;
  }
};
#else
using NativeRounding = PortableRounding;
#endif

bool has_native_rounding() {
  return __builtin_cpu_supports("avx512bf16") != 0;
}

template <int kParts, class Rounding>
HWY_INLINE void store_parts(Vec low, Vec high, std::byte* to) {
  const WordVec first = Rounding::round(low, high);
  store_words(first, to);
  if constexpr (kParts == 2) {
    const auto rest = [](Vec whole, auto halves) FERRULE_INLINE {
      return hn::Sub(whole, hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), halves))));
    };
    const auto halves = hn::BitCast(Halves(), first);
    const hn::Half<Halves> half;
    store_words(Rounding::round(rest(low, hn::LowerHalf(half, halves)), rest(high, hn::UpperHalf(half, halves))),
                to + kPartBytes);
  }
}

// Where the pair that holds weight (k, column) lies in a block.
template <int kParts>
constexpr int64_t pair_offset(int64_t k, int64_t column) {
  return k / kDepthStep * kParts * kPartBytes + column / kAmxRows * kAmxTileBytes + k % kDepthStep / 2 * kAmxRowBytes +
         column % kAmxRows * 4;
}

template <AmxForm kForm>
struct AmxFormat {
  static constexpr int kParts = kForm == AmxForm::BFloat16 ? 1 : 2;
  static constexpr int kStoredParts = kForm == AmxForm::Split ? 2 : 1;
  static constexpr int64_t kTileRows = kSide;
  static constexpr int64_t kColumns = kSide;
  // A block of a panel takes 24 KB, and stays in the first-level cache while the rows stream past it.
  static constexpr int64_t kDeepestBlock = 384 / kParts;
  static constexpr int64_t kRowBytes = 2 * kParts;
  static constexpr int64_t kWeightBytes = 2 * kStoredParts;
  static constexpr int64_t kWorkspaceBytes = kForm == AmxForm::SplitFloat16 ? kDeepestBlock * kSide * 4 : 0;
  static constexpr bool kIsScaled = false;
  // One bfloat16 has float32's range, infinities and NaN. Of two, the low one would be NaN.
  static constexpr bool kHasIrregularRows = kParts == 2;

  // In the high half of each lane. It leaves in `weights` what is still missing.
  static HWY_INLINE WordVec take_part(Vec& weights) {
    if constexpr (kForm == AmxForm::SplitFloat16) {
      const auto bits = hn::BitCast(hn::RebindToUnsigned<Float16s>(), hn::DemoteTo(Float16s(), weights));
      return hn::ShiftLeft<16>(hn::PromoteTo(Words(), bits));
    }
    const WordVec part = high_halves(rounded_to_bfloat16(weights));
    weights = hn::Sub(weights, hn::BitCast(Floats(), part));
    return part;
  }

  static bool convert(const FloatBlock& from, const Layout& to, int64_t block) {
    for (int64_t column = 0; column < to.panels * kSide; column += kLanes) {
      std::byte* panel = to.block(block, column / kSide);
      for (int64_t k = 0; k < round_up(from.depth, kDepthStep); k += 2) {
        Vec even = from.load(k, column);
        Vec odd = from.load(k + 1, column);
        if (!hn::AllTrue(Floats(), hn::Lt(hn::Add(hn::Abs(even), hn::Abs(odd)), splat(kLargestWeight)))) return false;
        for (int part = 0; part < kStoredParts; ++part) {
          store_words(hn::Or(hn::ShiftRight<16>(take_part(even)), take_part(odd)),
                      panel + pair_offset<kStoredParts>(k, column % kSide) + part * kPartBytes);
        }
      }
    }
    return true;
  }

  static HWY_INLINE Vec weights_at(const std::byte* block, const float* /*factors*/, int64_t k, int64_t column) {
    const auto part_at = [&](int part) FERRULE_INLINE {
      const WordVec pairs = load_words(block + pair_offset<kStoredParts>(k, column) + part * kPartBytes);
      return k % 2 == 0 ? hn::ShiftLeft<16>(pairs) : high_halves(pairs);
    };
    if constexpr (kForm == AmxForm::SplitFloat16) {
      const auto bits = hn::TruncateTo(hn::RebindToUnsigned<Float16s>(), hn::ShiftRight<16>(part_at(0)));
      return hn::PromoteTo(Floats(), hn::BitCast(Float16s(), bits));
    }
    return hn::Add(hn::BitCast(Floats(), part_at(0)), hn::BitCast(Floats(), part_at(1)));
  }

  template <class Rounding>
  static bool round_rows_with(const RowBlock& from, const RoundedRows& to) {
    bool has_irregular = false;
    float buffer[kDeepestBlock];
    for (int64_t row = 0; row < from.rows.count; ++row) {
      std::byte* first = to.data + row / kSide * kSide * to.block_depth * kRowBytes + row % kSide * kAmxRowBytes;
      const float* values = from.values(row, buffer);
      Vec squares = zero();
      const auto store = [&](int64_t k, Vec low, Vec high) FERRULE_INLINE {
        const auto at = static_cast<size_t>(k);
        store_parts<kParts, Rounding>(low, high, first + at / kDepthStep * kParts * kPartBytes + at % kDepthStep * 2);
        if constexpr (kHasIrregularRows) squares = hn::Add(squares, hn::MulAdd(low, low, hn::Mul(high, high)));
      };
      for_vector_pairs(values, from.depth, kDepthStep, store);
      to.is_irregular[row] = kHasIrregularRows && is_irregular(sum_of_lanes(squares), values, from.depth);
      has_irregular |= to.is_irregular[row];
      for (int64_t k = 0; to.is_irregular[row] && k < round_up(from.depth, kDepthStep); k += 2 * kLanes) {
        store(k, zero(), zero());
      }
    }
    return has_irregular;
  }

  static bool round_rows(const RowBlock& from, const RoundedRows& to) {
    return has_native_rounding() ? round_rows_with<NativeRounding>(from, to)
                                 : round_rows_with<PortableRounding>(from, to);
  }

  // The 11 bits of a float16 fit two bfloat16 exactly.
  template <class Rounding>
  static void split_weights(const std::byte* from, int64_t steps, std::byte* to) {
    const auto* halves = reinterpret_cast<const hwy::float16_t*>(from);
    for (int64_t step = 0; step < steps; ++step, to += kPartBytes) {
      for (int64_t i = 0; i < kPartBytes; i += 4 * kLanes, halves += 2 * kLanes, to += 4 * kLanes) {
        store_parts<2, Rounding>(hn::PromoteTo(Floats(), hn::LoadU(Float16s(), halves)),
                                 hn::PromoteTo(Floats(), hn::LoadU(Float16s(), halves + kLanes)), to);
      }
    }
  }
};

// Spreads the fetches of the next block between the products.
struct Prefetcher {
  const std::byte* next;
  int64_t lines;

  HWY_INLINE void fetch() {
    for (int64_t i = 0; i < lines; ++i, next += kCacheLine) __builtin_prefetch(next, 0, 2);
  }
};

// Tiles 0 to 3 hold sums, 4 and 5 rows, and 6 and 7 weights. Each load stands just before its first use. Without
// kIsTall, the rows fit tile 4 alone.
template <int kParts, bool kIsTall, class Unit>
HWY_INLINE void multiply_step(Unit& unit, const std::byte* a, const std::byte* b, Prefetcher& prefetcher) {
  const std::byte* last_part = b + (kParts - 1) * kPartBytes;
  unit.template stream<4>(a);
  unit.template load<6>(last_part);
  unit.template multiply_bfloat16<0, 4, 6>();
  unit.template load<7>(last_part + kAmxTileBytes);
  unit.template multiply_bfloat16<1, 4, 7>();
  prefetcher.fetch();
  const auto multiply_lower_rows = [&](const std::byte* rows) FERRULE_INLINE {
    if constexpr (kIsTall) {
      unit.template stream<5>(rows + kAmxTileBytes);
      unit.template multiply_bfloat16<2, 5, 6>();
      unit.template multiply_bfloat16<3, 5, 7>();
    }
    prefetcher.fetch();
  };
  multiply_lower_rows(a);
  if constexpr (kParts == 2) {
    // That was high times low. High times high and low times high follow.
    unit.template load<6>(b);
    unit.template multiply_bfloat16<0, 4, 6>();
    if constexpr (kIsTall) unit.template multiply_bfloat16<2, 5, 6>();
    unit.template load<7>(b + kAmxTileBytes);
    unit.template multiply_bfloat16<1, 4, 7>();
    if constexpr (kIsTall) unit.template multiply_bfloat16<3, 5, 7>();
    prefetcher.fetch();
    unit.template stream<4>(a + kPartBytes);
    unit.template multiply_bfloat16<0, 4, 6>();
    unit.template multiply_bfloat16<1, 4, 7>();
    multiply_lower_rows(a + kPartBytes);
  }
}

template <AmxForm kForm, class Unit>
class AmxProduct : public AmxFormat<kForm> {
 public:
  void multiply(const BlockProduct& product) {
    const int64_t steps = ceil_divide(product.depth, kDepthStep);
    const std::byte* weights = product.weights;
    if constexpr (kForm == AmxForm::SplitFloat16) {
      (has_native_rounding() ? Format::template split_weights<NativeRounding>
                             : Format::template split_weights<PortableRounding>)(weights, steps, product.workspace);
      weights = product.workspace;
    }
    const int64_t fetches = 2 * kParts * ceil_divide(product.row_count, kSide);
    Prefetcher prefetcher{product.next_weights, ceil_divide(Format::kStoredParts * kPartBytes / kCacheLine, fetches)};
    int64_t top = 0;
    for (; top < product.row_count; top += kSide) {
      if (product.row_count - top > kAmxRows) {
        multiply_tiles<true>(product, top, weights, steps, prefetcher);
      } else {
        multiply_tiles<false>(product, top, weights, steps, prefetcher);
      }
      // The rows before these leave while the unit is still busy.
      if (product.is_last && top > 0) product.finish<kSide>(top - kSide, top);
    }
    if (product.is_last) product.finish<kSide>(top - kSide, product.row_count);
  }

 private:
  using Format = AmxFormat<kForm>;
  static constexpr int kParts = Format::kParts;

  template <bool kIsTall>
  HWY_INLINE void multiply_tiles(const BlockProduct& product, int64_t top, const std::byte* b, int64_t steps,
                                 Prefetcher& prefetcher) {
    constexpr int64_t kStride = kSide * sizeof(float);
    const auto for_each_tile = [&](const auto& body) FERRULE_INLINE {
      float* sums = product.sums + top * kSide;
      body(std::integral_constant<int, 0>(), sums);
      body(std::integral_constant<int, 1>(), sums + kAmxRows);
      if constexpr (kIsTall) {
        body(std::integral_constant<int, 2>(), sums + kAmxRows * kSide);
        body(std::integral_constant<int, 3>(), sums + kAmxRows * kSide + kAmxRows);
      }
    };
    for_each_tile([&](auto tile, const float* sums) FERRULE_INLINE {
      product.has_sums ? unit_.template load<tile()>(sums, kStride) : unit_.template zero<tile()>();
    });
    const std::byte* a = product.rows.data + top * product.rows.block_depth * Format::kRowBytes;
    for (int64_t step = 0; step < steps; ++step) {
      multiply_step<kParts, kIsTall>(unit_, a + step * kParts * kPartBytes, b + step * kParts * kPartBytes, prefetcher);
    }
    for_each_tile([&](auto tile, float* sums) FERRULE_INLINE { unit_.template store<tile()>(sums, kStride); });
  }

  Unit unit_;
};

template <class Unit>
constexpr std::array kForms{&kLowPrecisionTable<AmxProduct<AmxForm::BFloat16, Unit>>,
                            &kLowPrecisionTable<AmxProduct<AmxForm::Split, Unit>>,
                            &kLowPrecisionTable<AmxProduct<AmxForm::SplitFloat16, Unit>>};
constexpr std::array kTables{kForms<AmxUnit>, kForms<AmxModel>};

#else

constexpr std::array<std::array<const LowPrecisionKernels*, 3>, 2> kTables{};

#endif

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const LowPrecisionKernels* amx_kernels(Isa isa, AmxForm form, bool is_modelled) {
  return FERRULE_TABLE_FOR(isa, kTables)[is_modelled ? 1 : 0][static_cast<size_t>(form)];
}

}  // namespace ferrule::kernels
#endif
