// The product on block-scaled 16-bit integers. See scaled_int16-inl.h for how the operands are rounded.
#include "kernels/low_precision.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/scaled_int16.cpp"
#include <hwy/foreach_target.h>

#include "kernels/scaled_int16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

using namespace scaled_int16;

// Both operands are padded to whole turns of the loop.
constexpr int kStepsPerTurn = 2;

// It moves down a tile at a time.
struct Tile : TileOutput {
  const std::byte* a;
  int64_t a_stride;
  const float* row_scales;
  const std::int32_t* row_offsets;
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

HWY_INLINE WordVec broadcast_step(const std::byte* row, int64_t step) {
  std::uint32_t pair = 0;
  std::memcpy(&pair, row + step * 4, 4);
  return hn::Set(Words(), pair);
}

template <bool kHasVnni, int kRows, int kVectors>
HWY_INLINE void add_step(const std::byte* const (&a)[kRows], int64_t step, const std::byte* b,
                         Int32Vec (&sums)[kRows][kVectors]) {
  WordVec weights[kVectors];
  FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load_words(b + v * kLanes * 4);
  FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
    const WordVec pairs = broadcast_step(a[r], step);
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) add_pairs<kHasVnni>(sums[r][v], pairs, weights[v]);
  }
}

// With this many of a panel's vectors on the adders, they and the multipliers are about equally busy.
constexpr int kAdderVectors = 3;

// Winograd's inner product of 1968: a0 * w0 + a1 * w1 = (a0 + w1) * (a1 + w0) - a0 * a1 - w0 * w1. The last two terms
// are in the offsets that the sums start from. On the way a sum may wrap around, which cancels in the end.
template <int kRows, int kVectors>
HWY_INLINE void add_two_steps(const std::byte* const (&a)[kRows], int64_t step, const std::byte* b,
                              Int32Vec (&sums)[kRows][kVectors]) {
  WordVec even[kVectors];
  WordVec odd[kVectors];
  FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
    even[v] = load_words(b + v * kLanes * 4);
    odd[v] = load_words(b + kStepBytes + v * kLanes * 4);
  }
  FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
    const WordVec first = broadcast_step(a[r], step);
    const WordVec second = broadcast_step(a[r], step + 1);
    if constexpr (kVectors > kAdderVectors) add_pairs<true>(sums[r][kAdderVectors], first, even[kAdderVectors]);
    FERRULE_UNROLL for (int v = 0; v < HWY_MIN(kVectors, kAdderVectors); ++v) {
      WordVec left;
      WordVec right;
      asm volatile("vpaddw %3, %4, %1\n\tvpaddw %5, %6, %2\n\tvpdpwssd %1, %2, %0"
                   : "+v"(sums[r][v].raw), "=&v"(left.raw), "=&v"(right.raw)
                   : "v"(first.raw), "v"(odd[v].raw), "v"(second.raw), "v"(even[v].raw));
    }
    if constexpr (kVectors > kAdderVectors) add_pairs<true>(sums[r][kAdderVectors], second, odd[kAdderVectors]);
  }
}

template <Int16Method kMethod, int kRows, int kVectors>
HWY_INLINE void accumulate(Tile& tile, Int32Vec (&sums)[kRows][kVectors]) {
  constexpr bool kUsesAdders = kMethod == Int16Method::VnniAndAdders;
  const std::byte* a[kRows];
  FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
    a[r] = tile.a + r * tile.a_stride;
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = kUsesAdders && v < kAdderVectors
                       ? hn::Add(hn::Set(Int32s(), tile.row_offsets[r]),
                                 hn::BitCast(Int32s(), load_words(tile.b + kStepBytes + v * kLanes * 4)))
                       : hn::Zero(Int32s());
    }
  }
  const std::byte* b = tile.b + kHeaderBytes;
  const int64_t steps = tile.steps;
  const int64_t prefetch_step = tile.prefetch_step;
  const std::byte* prefetch = tile.prefetch;
  for (int64_t step = 0; step < steps;
       step += kStepsPerTurn, b += kStepsPerTurn * kStepBytes, prefetch += prefetch_step) {
    __builtin_prefetch(prefetch, 0, 2);
    if constexpr (kUsesAdders) {
      add_two_steps(a, step, b, sums);
    } else {
      FERRULE_UNROLL for (int i = 0; i < kStepsPerTurn; ++i) {
        add_step<kMethod == Int16Method::Vnni>(a, step + i, b + i * kStepBytes, sums);
      }
    }
  }
  tile.prefetch = prefetch;
}

template <Int16Method kMethod, int kRows, int kVectors>
HWY_NOINLINE void run_tiles(Tile& tile, int64_t count) {
  const auto for_each_sum = [](const auto& body) FERRULE_INLINE {
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) body(r, v);
    }
  };
  for (; count > 0; --count) {
    if (tile.is_last) prefetch_tile<kRows, kVectors>(tile);
    Int32Vec integers[kRows][kVectors];
    accumulate<kMethod>(tile, integers);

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
    tile.row_offsets += kRows;
    tile.sums += kRows * kPanelWidth;
  }
}

template <Int16Method kMethod, int kRows, int kVectors = kPanelVectors>
void run_tiles_of(int64_t rows, int64_t vectors, Tile& tile, int64_t count) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return run_tiles_of<kMethod, kRows - 1, kVectors>(rows, vectors, tile, count);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return run_tiles_of<kMethod, kRows, kVectors - 1>(kRows, vectors, tile, count);
  }
  run_tiles<kMethod, kRows, kVectors>(tile, count);
}

template <Int16Method kMethod>
struct ScaledInt16 : Rounding<kMethod == Int16Method::VnniAndAdders> {
  // Two steps of weights take the registers of a row.
  static constexpr int kTileRows = HWY_NAMESPACE::kTileRows - (kMethod == Int16Method::VnniAndAdders ? 1 : 0);

  static void multiply(const BlockProduct& product) {
    // The rows are shared evenly, since a last tile of one or two would take almost as long as a full one.
    const int64_t tile_count = ceil_divide(product.row_count, kTileRows);
    const int64_t fewest_rows = product.row_count / tile_count;
    const int64_t taller_count = product.row_count % tile_count;
    const Epilogue& epilogue = product.epilogue;
    Tile tile{{product.output.data, product.output.row_stride, (product.output.columns - 1) % kLanes + 1,
               epilogue.residual, epilogue.clamps(), epilogue.low, epilogue.high},
              product.rows.data,
              product.rows.block_depth * 2,
              product.rows.scales,
              product.rows.offsets,
              product.weights,
              ceil_divide(product.depth, 2),
              product.sums,
              product.has_sums,
              product.is_last,
              epilogue.bias,
              product.next_weights,
              HWY_MIN(kCacheLine, ceil_divide(kStepsPerTurn * kStepBytes, tile_count))};
    const int64_t vectors = ceil_divide(product.output.columns, kLanes);
    if (taller_count > 0) run_tiles_of<kMethod, kTileRows>(fewest_rows + 1, vectors, tile, taller_count);
    run_tiles_of<kMethod, kTileRows>(fewest_rows, vectors, tile, tile_count - taller_count);
  }
};

constexpr const LowPrecisionKernels* kTables[3] = {
    &kLowPrecisionTable<ScaledInt16<Int16Method::MultiplyAndAdd>>,
    &kLowPrecisionTable<ScaledInt16<Int16Method::Vnni>>,
#if HWY_TARGET != HWY_AVX2
    &kLowPrecisionTable<ScaledInt16<Int16Method::VnniAndAdders>>,
#endif
};

#else

constexpr const LowPrecisionKernels* kTables[3] = {};

#endif

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const LowPrecisionKernels* scaled_int16_kernels(Isa isa, Int16Method method) {
  return FERRULE_TABLE_FOR(isa, kTables)[static_cast<size_t>(method)];
}

}  // namespace ferrule::kernels
#endif
