#include "kernels/gemm.h"

#include "base/parts.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/packed_weights-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// Narrow panels take several steps of depth in a turn of the loop, or its counters would compete with the sums.
constexpr int kStepsPerTurn = kPanelWidth == 16 && kPanelVectors == 2 ? 4 : 1;
constexpr int kPrefetchesPerTurn = kPanelWidth * kStepsPerTurn > 32 ? 2 : 1;

// Few rows take several panels at once, so that at least 8 sums are under way and hide the latency of each.
constexpr int panels_for(int rows) {
  return rows == 1 ? 8 / kPanelVectors : rows * kPanelVectors < 8 || rows == 2 ? 2 : 1;
}

// One block of depth, for a strip of as many columns as fit the registers. It moves down a tile at a time.
struct Tile : TileOutput {
  // Dense rows, or else taps.
  const float* a;
  int64_t a_stride;
  const float* const* taps;
  const float* zeros;
  int64_t tap_stride;
  int64_t run;
  int64_t first_offset;  // within the first tap
  int64_t a_offset;

  const void* b;
  int64_t depth;
  const float* bias;
  // Each tile fetches a share of the next panel, so that the stream from memory never pauses.
  const char* prefetch;
  int64_t prefetch_step;
};

HWY_INLINE void add_product(Vec& sum, Vec a, Vec b) {
#if HWY_TARGET == HWY_AVX2
  // One register is to spare, and GCC spills as soon as it may reorder the steps or move a sum.
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

template <int kRows, int kVectors, class Weight>
HWY_INLINE void accumulate(const float* const (&a)[kRows], const Weight* b, int64_t steps, Tile& tile,
                           Vec (&sums)[kRows][kVectors]) {
  const int64_t panel_size = tile.depth * kPanelWidth;
  const int64_t prefetch_step = tile.prefetch_step;
  const char* prefetch = tile.prefetch;
  const auto add_step = [&](int64_t k) FERRULE_INLINE {
    const auto weight = [&](int v) FERRULE_INLINE {
      return load_weights(b + v / kPanelVectors * panel_size + v % kPanelVectors * kLanes);
    };
    // Whichever of the two sides is smaller waits in registers.
    if constexpr (kVectors > kPanelVectors) {
      Vec values[kRows];
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) values[r] = splat(a[r][k]);
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Vec weights = weight(v);
        FERRULE_UNROLL for (int r = 0; r < kRows; ++r) add_product(sums[r][v], values[r], weights);
      }
    } else {
      Vec weights[kVectors];
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = weight(v);
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vec value = splat(a[r][k]);
        FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) add_product(sums[r][v], value, weights[v]);
      }
    }
    b += kPanelWidth;
  };
  constexpr bool kIsOnePanel = kVectors <= kPanelVectors;
  constexpr int kSteps = kIsOnePanel ? kStepsPerTurn : 1;
  int64_t k = 0;
  for (; k + kSteps <= steps; k += kSteps) {
    FERRULE_UNROLL for (int p = 0; p < kPrefetchesPerTurn && kIsOnePanel; ++p) {
      __builtin_prefetch(prefetch + p * kCacheLine, 0, 2);
    }
    prefetch += prefetch_step;
    FERRULE_UNROLL for (int i = 0; i < kSteps; ++i) add_step(k + i);
  }
  for (; kSteps > 1 && k < steps; ++k) add_step(k);
  tile.prefetch = prefetch;
}

template <int kRows, int kVectors, class Weight>
HWY_INLINE void accumulate_taps(const Weight* b, Tile& tile, Vec (&sums)[kRows][kVectors]) {
  const float* const* taps = tile.taps;
  for (int64_t left = tile.depth, offset = tile.first_offset; left > 0; taps += tile.tap_stride, offset = 0) {
    const int64_t steps = HWY_MIN(tile.run - offset, left);
    bool is_padding = true;
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) is_padding = is_padding && taps[r] == tile.zeros;
    if (!is_padding) {
      const float* a[kRows];
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = taps[r] + tile.a_offset + offset;
      accumulate(a, b, steps, tile, sums);
    }
    left -= steps;
    b += steps * kPanelWidth;
  }
  tile.taps += kRows;
}

template <int kRows, int kVectors, class Weight = float>
HWY_NOINLINE void run_tiles(Tile& tile, int64_t count) {
  for (; count > 0; --count) {
    prefetch_tile<kRows, kVectors>(tile);
    Vec sums[kRows][kVectors];
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = zero();
    }
    if (tile.taps != nullptr) {
      accumulate_taps(static_cast<const Weight*>(tile.b), tile, sums);
    } else {
      const float* a[kRows];
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = tile.a + r * tile.a_stride;
      accumulate(a, static_cast<const Weight*>(tile.b), tile.depth, tile, sums);
      tile.a += kRows * tile.a_stride;
    }
    finish_tile(tile, tile.bias, sums);
  }
}

template <int kRows = kTileRows, int kVectors = kPanelVectors>
void run_tiles_of(int64_t rows, int64_t vectors, Tile& tile, int64_t count) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return run_tiles_of<kRows - 1, kVectors>(rows, vectors, tile, count);
  }
  if (kVectors == kPanelVectors && vectors > kVectors)
    return run_tiles<kRows, panels_for(kRows) * kPanelVectors>(tile, count);
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return run_tiles_of<kRows, kVectors - 1>(kRows, vectors, tile, count);
  }
  run_tiles<kRows, kVectors>(tile, count);
}

// A lone tile of several panels uses each narrow weight once, and widens it on its way into a register.
template <class Half, int kRows = kTileRows>
void run_wide_tile(int64_t rows, Tile& tile) {
  if constexpr (panels_for(kRows) > 1) {
    if (rows == kRows) return run_tiles<kRows, panels_for(kRows) * kPanelVectors, Half>(tile, 1);
  }
  if constexpr (kRows > 1) run_wide_tile<Half, kRows - 1>(rows, tile);
}

// Either multiplies a strip of narrow weights and answers true, or points the tile at a float32 copy of its one panel.
template <class Half>
bool multiply_or_widen(const Product& product, int64_t width, Tile& tile) {
  if (width > kPanelWidth) {
    run_wide_tile<Half>(product.a.count, tile);
    return true;
  }
  widen_panel(static_cast<const Half*>(tile.b), tile.depth, product.scratch);
  tile.b = product.scratch;
  return false;
}

void multiply(const Product& product) {
  const Rows& a = product.a;
  const PackedMatrix& b = product.b;
  if (b.low_precision != nullptr) return b.low_precision->multiply(product);
  const Epilogue& epilogue = product.epilogue;
  const int64_t block_depth = b.block_depth();
  const int64_t padded_columns = b.padded_columns();
  const int64_t element_size = b.element_size();
  const int64_t widest = kPanelWidth * panels_for(static_cast<int>(HWY_MIN(a.count, kTileRows)));

  // The rows are shared evenly between the tiles, since a last tile of one or two would take almost as long as a full
  // one.
  const int64_t tile_count = ceil_divide(a.count, kTileRows);
  const int64_t fewest_rows = a.count / tile_count;
  const int64_t taller_count = a.count % tile_count;

  Activator activator{epilogue, {product.c, product.c_stride, a.count, product.last_column}, product.first_column};
  Tile tile{};
  tile.a_stride = product.spread_rows != nullptr ? b.spread_stride() : a.stride;
  tile.tap_stride = a.count;
  tile.zeros = a.zeros;
  tile.run = a.run;
  tile.a_offset = a.offset;
  tile.prefetch_step =
      HWY_MIN(kCacheLine * kPrefetchesPerTurn, ceil_divide(kPanelWidth * element_size * kStepsPerTurn, tile_count));
  tile.c_stride = product.c_stride;
  tile.low = epilogue.low;
  tile.high = epilogue.high;
  for (int64_t k = 0; k < b.depth; k += block_depth) {
    tile.depth = HWY_MIN(block_depth, b.depth - k);
    const float* const* taps = a.taps != nullptr ? a.taps + k / a.run * a.count : nullptr;
    if (taps != nullptr) tile.first_offset = k % a.run;
    for (int64_t row = 0; product.spread_rows != nullptr && row < a.count; ++row) {
      std::memcpy(product.spread_rows + row * tile.a_stride, a.data + a.offset + row * a.stride + k,
                  static_cast<size_t>(tile.depth) * sizeof(float));
    }
    const bool is_last = k + tile.depth == b.depth;
    tile.clamps = is_last && epilogue.clamps();
    for (int64_t column = product.first_column, width = 0; column < product.last_column; column += width) {
      const int64_t left = product.last_column - column;
      width = left >= widest ? widest : HWY_MIN(left, kPanelWidth);
      const int64_t panel = k * padded_columns + column * tile.depth;
      // After the last panel comes the first of the next block, or else whatever was packed after this matrix.
      const int64_t next = width < left || is_last
                               ? panel + kPanelWidth * tile.depth
                               : (k + tile.depth) * padded_columns + product.first_column * tile.depth;
      tile.b = static_cast<const char*>(b.data) + panel * element_size;
      tile.prefetch = static_cast<const char*>(b.data) + next * element_size;
      tile.c = product.c + column;
      tile.last_lanes = (width - 1) % kLanes + 1;
      tile.bias = k == 0 && epilogue.bias != nullptr ? epilogue.bias + column : nullptr;
      tile.addend = k > 0 ? tile.c : epilogue.residual != nullptr ? epilogue.residual + column : nullptr;
      tile.taps = taps;
      if (taps == nullptr) tile.a = product.spread_rows != nullptr ? product.spread_rows : a.data + a.offset + k;
      const bool is_done = is_built(BuildPart::Float16) && b.type != WeightType::Float32 &&
                           (b.type == WeightType::Float16 ? multiply_or_widen<hwy::float16_t>(product, width, tile)
                                                          : multiply_or_widen<hwy::bfloat16_t>(product, width, tile));
      if (!is_done) {
        if (taller_count > 0) run_tiles_of(fewest_rows + 1, ceil_divide(width, kLanes), tile, taller_count);
        run_tiles_of(fewest_rows, ceil_divide(width, kLanes), tile, tile_count - taller_count);
      }
      if (is_last) activator.reach(column + width);
    }
  }
}

void pack_part(const MatrixPart& part, const PackedMatrix& to) {
  (to.type == WeightType::Float32 ? pack_part_of<float> : pack_part_of<std::uint16_t>)(part, to);
}

void pack(const float* from, int64_t depth_stride, int64_t column_stride, const PackedMatrix& to) {
  pack_part_of<float>({from, depth_stride, column_stride, 0, to.depth, 0, to.columns}, to);
}

constexpr GemmKernels kTable{kTileRows, kPanelWidth, pack_part, pack, multiply};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const GemmKernels& gemm_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
