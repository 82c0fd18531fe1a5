// The product on block-scaled 16-bit integers. Within a block of depth, a row is scaled to a length of 32,700 and a
// column to one of at most 65,000. By the Cauchy-Schwarz inequality no sum can then overflow 32 bits.
//
// An element that is much larger than its neighbours would cost them their precision. That matters where the weights
// make up for it, as with features in different units. So each row of the weights is first divided by a factor that
// evens them out, and each element of A is multiplied by the same.
#include "kernels/low_precision.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/scaled_int16.cpp"
#include <hwy/foreach_target.h>

#include "kernels/low_precision-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

constexpr int64_t kDeepest = 256;
constexpr float kRowLength = 32700;
constexpr float kColumnLength = 65000;
// Adding this rounds to an integer, which is then in the low bits of the sum.
constexpr float kRounder = 0x1.8p23F;
// A step multiplies two elements of each row by two of each column.
constexpr int64_t kStepBytes = kPanelWidth * 4;

using Int32s = hn::RebindToSigned<Floats>;
using Int32Vec = hn::Vec<Int32s>;

// Lane i is the sum of the lanes of vectors[i], in an order that does not depend on i.
template <int kCount = kLanes>
HWY_INLINE Vec sums_of_lanes(const Vec* vectors) {
  if constexpr (kCount == 1) {
    return *vectors;
  } else {
    const Vec low = sums_of_lanes<kCount / 2>(vectors);
    const Vec high = sums_of_lanes<kCount / 2>(vectors + kCount / 2);
    return hn::Add(hn::ConcatEven(Floats(), high, low), hn::ConcatOdd(Floats(), high, low));
  }
}

// Each column's largest size, and the factors: each row's largest size once the columns are scaled to 1.
void measure_weights(const FloatBlock& from, const Layout& to, int64_t block) {
  Vec row_sizes[kDeepest];
  const int64_t padded_depth = round_up(from.depth, kLanes);
  std::fill_n(row_sizes, padded_depth, splat(0x1p-24F));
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
  for (int64_t k = 0; k < from.depth; ++k) factors[k] = hn::GetLane(hn::MaxOfLanes(Floats(), row_sizes[k]));
  std::fill(factors + from.depth, factors + to.block_depth, 1.0F);
}

// Rounds one block of one panel, whose scales so far are its columns' largest sizes.
bool round_panel(const float* weights, int64_t depth, const float* inverse_factors, std::byte* to) {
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
    const Vec largest = hn::Min(hn::Div(splat(kColumnLength), hn::Sqrt(squares[v])), splat(kRowLength));
    multipliers[v] = hn::Mul(multipliers[v], largest);
    Whole().store(hn::Div(splat(1), multipliers[v]), scales + v * kLanes);
  }
  // No weight becomes 0, which would turn an infinity in A into a NaN.
  const auto integer_at = [&](int64_t k, int v) FERRULE_INLINE {
    const Vec scaled = k < depth ? hn::Mul(weight_at(k, v), multipliers[v]) : zero();
    const Vec kept = hn::CopySignToAbs(hn::Max(hn::Abs(scaled), splat(1)), scaled);
    return hn::BitCast(Words(), hn::Add(hn::IfThenZeroElse(hn::Eq(scaled, zero()), kept), splat(kRounder)));
  };
  for (int64_t k = 0; k < depth; k += 2) {
    FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      const WordVec even = hn::And(integer_at(k, v), hn::Set(Words(), 0xFFFF));
      store_words(hn::Or(even, hn::ShiftLeft<16>(integer_at(k + 1, v))),
                  to + (k / 2 + 1) * kStepBytes + v * kLanes * 4);
    }
  }
  return true;
}

// As many rows at a time as a vector has lanes, so that they share one square root and one division.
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
  const hn::Repartition<std::uint16_t, Floats> halves;
  for (int64_t i = 0; i < count; ++i) {
    const Vec multiplier = splat(multipliers[i]);
    const auto integers_at = [&](int64_t k) FERRULE_INLINE {
      return hn::BitCast(halves, hn::MulAdd(Whole().load(evened[i] + k), multiplier, splat(kRounder)));
    };
    auto* row = reinterpret_cast<std::uint16_t*>(to.data) + (top + i) * to.block_depth;
    for (int64_t k = 0; k < depth; k += 2 * kLanes) {
      hn::StoreU(hn::ConcatEven(halves, integers_at(k + kLanes), integers_at(k)), halves, row + k);
    }
  }
  return has_irregular;
}

// It moves down a tile at a time.
struct Tile : TileOutput {
  const std::byte* a;
  int64_t a_stride;
  const float* row_scales;
  const std::byte* b;
  int64_t steps;
  float* sums;
  bool has_sums;
  bool is_last;
  const float* bias;
  // Each tile fetches a share of the next block, so that the stream from memory never pauses.
  const std::byte* prefetch;
  int64_t prefetch_step;
};

// In assembly, since the file is not compiled for VNNI, and since GCC spills as soon as it may move a sum.
template <bool kHasVnni>
HWY_INLINE void add_pairs(Int32Vec& sum, WordVec a, WordVec b) {
  if constexpr (!kHasVnni) {
    WordVec products;
    asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                 : "+v"(sum.raw), "=&v"(products.raw)
                 : "v"(a.raw), "v"(b.raw));
  } else if constexpr (HWY_TARGET == HWY_AVX2) {
    asm volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
  } else {
    asm volatile("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
}

template <bool kHasVnni, int kRows, int kVectors>
HWY_INLINE void accumulate(Tile& tile, Int32Vec (&sums)[kRows][kVectors]) {
  // Narrow panels take several steps in a turn of the loop, or its counters would compete with the sums.
  constexpr int kStepsPerTurn = kPanelWidth == 16 ? 4 : 1;
  const std::byte* a[kRows];
  FERRULE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = tile.a + r * tile.a_stride;
  const std::byte* b = tile.b + kStepBytes;
  const auto add_step = [&](int64_t step) FERRULE_INLINE {
    WordVec weights[kVectors];
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load_words(b + v * kLanes * 4);
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
      std::uint32_t pair = 0;
      std::memcpy(&pair, a[r] + step * 4, 4);
      const WordVec pairs = hn::Set(Words(), pair);
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) add_pairs<kHasVnni>(sums[r][v], pairs, weights[v]);
    }
    b += kStepBytes;
  };
  const int64_t steps = tile.steps;
  const int64_t prefetch_step = tile.prefetch_step;
  const std::byte* prefetch = tile.prefetch;
  int64_t step = 0;
  for (; step + kStepsPerTurn <= steps; step += kStepsPerTurn, prefetch += prefetch_step) {
    __builtin_prefetch(prefetch, 0, 2);
    FERRULE_UNROLL for (int i = 0; i < kStepsPerTurn; ++i) add_step(step + i);
  }
  for (; kStepsPerTurn > 1 && step < steps; ++step) add_step(step);
  tile.prefetch = prefetch;
}

template <bool kHasVnni, int kRows, int kVectors>
HWY_NOINLINE void run_tiles(Tile& tile, int64_t count) {
  const auto for_each_sum = [](const auto& body) FERRULE_INLINE {
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) body(r, v);
    }
  };
  for (; count > 0; --count) {
    if (tile.is_last) prefetch_tile<kRows, kVectors>(tile);
    Int32Vec integers[kRows][kVectors];
    for_each_sum([&](int r, int v) FERRULE_INLINE { integers[r][v] = hn::Zero(Int32s()); });
    accumulate<kHasVnni>(tile, integers);

    const auto* column_scales = reinterpret_cast<const float*>(tile.b);
    const float* row_scales = tile.row_scales;
    float* earlier = tile.sums;
    Vec sums[kRows][kVectors];
    for_each_sum([&](int r, int v) FERRULE_INLINE {
      sums[r][v] = hn::Mul(hn::ConvertTo(Floats(), integers[r][v]), Whole().load(column_scales + v * kLanes));
    });
    if (tile.has_sums) {
      for_each_sum([&](int r, int v) FERRULE_INLINE {
        sums[r][v] = hn::MulAdd(sums[r][v], splat(row_scales[r]), Whole().load(earlier + r * kPanelWidth + v * kLanes));
      });
    } else {
      for_each_sum([&](int r, int v)
                       FERRULE_INLINE { sums[r][v] = hn::MulAdd(sums[r][v], splat(row_scales[r]), zero()); });
    }
    if (tile.is_last) {
      finish_tile(tile, tile.bias, sums);
    } else {
      for_each_sum([&](int r, int v)
                       FERRULE_INLINE { Whole().store(sums[r][v], earlier + r * kPanelWidth + v * kLanes); });
    }
    tile.a += kRows * tile.a_stride;
    tile.row_scales += kRows;
    tile.sums += kRows * kPanelWidth;
  }
}

template <bool kHasVnni, int kRows = kTileRows, int kVectors = kPanelVectors>
void run_tiles_of(int64_t rows, int64_t vectors, Tile& tile, int64_t count) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return run_tiles_of<kHasVnni, kRows - 1, kVectors>(rows, vectors, tile, count);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return run_tiles_of<kHasVnni, kRows, kVectors - 1>(kRows, vectors, tile, count);
  }
  run_tiles<kHasVnni, kRows, kVectors>(tile, count);
}

struct ScaledInt16Form {
  static constexpr int64_t kTileRows = HWY_NAMESPACE::kTileRows;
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
      has_irregular |= round_row_group(from, top, HWY_MIN(kLanes, from.rows.count - top), to);
    }
    return has_irregular;
  }

  static HWY_INLINE Vec weights_at(const std::byte* block, const float* factors, int64_t k, int64_t column) {
    const Int32Vec pairs = hn::BitCast(Int32s(), load_words(block + (k / 2 + 1) * kStepBytes + column * 4));
    const Vec integers = hn::ConvertTo(Floats(), hn::ShiftRight<16>(k % 2 == 0 ? hn::ShiftLeft<16>(pairs) : pairs));
    return hn::Mul(hn::Mul(integers, Whole().load(reinterpret_cast<const float*>(block) + column)), splat(factors[k]));
  }
};

template <bool kHasVnni>
struct ScaledInt16 : ScaledInt16Form {
  static void multiply(const BlockProduct& product) {
    // The rows are shared evenly, since a last tile of one or two would take almost as long as a full one.
    const int64_t tile_count = ceil_divide(product.row_count, kTileRows);
    const int64_t fewest_rows = product.row_count / tile_count;
    const int64_t taller_count = product.row_count % tile_count;
    const Epilogue& epilogue = product.epilogue;
    Tile tile{{product.output.data, product.output.row_stride, (product.output.columns - 1) % kLanes + 1,
               epilogue.residual, epilogue.clamps(), epilogue.low, epilogue.high},
              product.rows.data,
              product.rows.block_depth * kRowBytes,
              product.rows.scales,
              product.weights,
              ceil_divide(product.depth, 2),
              product.sums,
              product.has_sums,
              product.is_last,
              epilogue.bias,
              product.next_weights,
              HWY_MIN(kCacheLine, ceil_divide(4 * kCacheLine, tile_count))};
    const int64_t vectors = ceil_divide(product.output.columns, kLanes);
    if (taller_count > 0) run_tiles_of<kHasVnni>(fewest_rows + 1, vectors, tile, taller_count);
    run_tiles_of<kHasVnni>(fewest_rows, vectors, tile, tile_count - taller_count);
  }
};

constexpr const LowPrecisionKernels* kTables[] = {&kLowPrecisionTable<ScaledInt16<false>>,
                                                  &kLowPrecisionTable<ScaledInt16<true>>};

#else

constexpr const LowPrecisionKernels* kTables[] = {nullptr, nullptr};

#endif

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const LowPrecisionKernels* scaled_int16_kernels(Isa isa, bool has_vnni) {
  return FERRULE_TABLE_FOR(isa, kTables)[has_vnni ? 1 : 0];
}

}  // namespace ferrule::kernels
#endif
