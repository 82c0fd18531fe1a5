// What the float and the integer matrix products share: the size of a tile, and how its sums leave the registers.
#if defined(FERRULE_KERNELS_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_TILE_INL_H
#undef FERRULE_KERNELS_TILE_INL_H
#else
#define FERRULE_KERNELS_TILE_INL_H
#endif

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

// With 16 registers: 6 x 2 sums, 2 vectors of B and a broadcast of A. With 32: 6 x 4, 4 and 1.
// V8 keeps some of the 16 for itself, and would spill those sums.
constexpr int kTileRows = HWY_ARCH_WASM ? 4 : 6;
constexpr int kPanelVectors = HWY_ARCH_ARM_A64 || HWY_TARGET == HWY_AVX3 ? 4 : 2;
constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
constexpr int64_t kCacheLine = 64;

struct TileOutput {
  float* c;
  int64_t c_stride;
  int64_t last_lanes;   // of the last vector
  const float* addend;  // the residual, or the sums of the earlier blocks
  bool clamps;
  float low;
  float high;
};

// Applies the activation to the columns that are finished, in blocks that are still in the cache but have long rows.
struct Activator {
  const Epilogue& epilogue;
  Target output;  // up to the last column
  int64_t column;

  void reach(int64_t end) {
    constexpr int64_t kWidth = 128;
    if (end - column < kWidth && end < output.columns) return;
    epilogue.activate({output.data + column, output.row_stride, output.rows, end - column});
    column = end;
  }
};

// The rows of C are far apart, so the processor does not see them coming.
template <int kRows, int kVectors>
HWY_INLINE void prefetch_tile(const TileOutput& tile) {
  FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
    FERRULE_UNROLL for (int64_t column = 0; column < kVectors * kLanes; column += kCacheLine / 4) {
      __builtin_prefetch(tile.c + r * tile.c_stride + column, 1);
      if (tile.addend != nullptr) __builtin_prefetch(tile.addend + r * tile.c_stride + column);
    }
  }
}

template <int kRows, int kVectors, class Last>
HWY_INLINE void store_tile(const TileOutput& tile, Vec (&sums)[kRows][kVectors], Last last) {
  const int64_t stride = tile.c_stride;
  const auto load = [&](const float* row, int v) FERRULE_INLINE {
    return v + 1 < kVectors ? Whole().load(row + v * kLanes) : last.load(row + v * kLanes);
  };
  if (const float* addend = tile.addend) {
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Add(sums[r][v], load(addend + r * stride, v));
    }
  }
  if (tile.clamps) {
    const Vec low = splat(tile.low);
    FERRULE_UNROLL for (auto& row : sums) {
      FERRULE_UNROLL for (Vec& sum : row) sum = at_least(sum, low);
    }
  }
  if (tile.clamps && tile.high != Epilogue().high) {
    const Vec high = splat(tile.high);
    FERRULE_UNROLL for (auto& row : sums) {
      FERRULE_UNROLL for (Vec& sum : row) sum = at_most(sum, high);
    }
  }
  float* c = tile.c;
  FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
    FERRULE_UNROLL for (int v = 0; v + 1 < kVectors; ++v) Whole().store(sums[r][v], c + r * stride + v * kLanes);
    last.store(sums[r][kVectors - 1], c + r * stride + (kVectors - 1) * kLanes);
  }
}

// Adds the bias, if there is one, stores the tile, and moves on to the rows below it.
template <int kRows, int kVectors>
HWY_INLINE void finish_tile(TileOutput& tile, const float* biases, Vec (&sums)[kRows][kVectors]) {
  // Read afresh, or its mask would be kept in a register that the sums need.
  const Partial last{static_cast<volatile int64_t&>(tile.last_lanes)};
  const bool is_whole = last.count == kLanes || kVectors > kPanelVectors;
  // The bias comes last: a sum that started from a large one would round every small product coarsely.
  if (biases != nullptr) {
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
      const float* from = biases + v * kLanes;
      const Vec bias = v + 1 < kVectors || is_whole ? Whole().load(from) : last.load(from);
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = hn::Add(sums[r][v], bias);
    }
  }
  is_whole ? store_tile(tile, sums, Whole()) : store_tile(tile, sums, last);
  tile.c += kRows * tile.c_stride;
  if (tile.addend != nullptr) tile.addend += kRows * tile.c_stride;
}

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
