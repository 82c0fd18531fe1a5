#include "kernels/integer_winograd.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/byte_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

// All of this arithmetic may wrap around.
template <class V>
HWY_INLINE void transform_inputs(V (&x)[6]) {
  const V odd = hn::Sub(x[3], hn::ShiftLeft<2>(x[1]));
  const V even = hn::Sub(x[4], hn::ShiftLeft<2>(x[2]));
  const V outer = hn::Sub(x[4], x[2]);
  const V inner = hn::Sub(x[3], x[1]);
  const V twice = hn::Add(inner, inner);
  x[0] = hn::Add(hn::ShiftLeft<2>(hn::Sub(x[0], x[2])), outer);
  x[5] = hn::Sub(hn::Sub(x[5], x[3]), hn::Add(twice, twice));
  x[1] = hn::Add(even, odd);
  x[2] = hn::Sub(even, odd);
  x[3] = hn::Add(outer, twice);
  x[4] = hn::Sub(outer, twice);
}

void transform(const std::uint8_t* corner, int64_t stride, const WinogradBlock& block, int64_t tile) {
  const int64_t channels = block.channels;
  const int64_t place_stride = block.place_stride;
  std::int16_t* inputs = block.inputs + tile * channels;
  for_overlapping<std::int16_t>(channels, [&](auto tag, int64_t channel) FERRULE_INLINE {
    const hn::Rebind<std::uint8_t, decltype(tag)> bytes;
    hn::Vec<decltype(tag)> columns[6][6];
    FERRULE_UNROLL for (int x = 0; x < 6; ++x) {
      FERRULE_UNROLL for (int y = 0; y < 6; ++y) {
        columns[x][y] = hn::PromoteTo(tag, hn::LoadU(bytes, corner + y * stride + x * channels + channel));
      }
      transform_inputs(columns[x]);
    }
    std::int16_t* to = inputs + channel;
    FERRULE_UNROLL for (int y = 0; y < 6; ++y) {
      hn::Vec<decltype(tag)> row[6];
      FERRULE_UNROLL for (int x = 0; x < 6; ++x) row[x] = columns[x][y];
      transform_inputs(row);
      // A constant image shows in this one place only.
      if (y == 1) row[1] = hn::Sub(row[1], hn::Set(tag, 36 * kWinogradInputShift));
      FERRULE_UNROLL for (int x = 0; x < 6; ++x, to += place_stride) hn::StoreU(row[x], tag, to);
    }
  });
}

enum class Method { MultiplyAndAdd, Vnni, VnniAndAdders };

template <Method kMethod>
HWY_INLINE void add_pairs(IntegerVec& sum, IntegerVec a, IntegerVec b) {
  if constexpr (kMethod == Method::MultiplyAndAdd) {
    sum = add_pair_products(sum, a, b);
  } else if constexpr (HWY_TARGET == HWY_AVX3) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  } else {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
  }
}

// Where adders stand idle, they save every other multiplication for three of a tile's four vectors:
//
//   a0 * w0 + a1 * w1 = (a0 + w1) * (a1 + w0) - a0 * a1 - w0 * w1
//
// The last two terms belong to a row and to a column. Inputs are within 12,800 and weights within 18,432, so their sums
// fit 16 bits.
constexpr int adder_vectors(Method method) {
  return method == Method::VnniAndAdders ? 3 : 0;
}

// Two steps of weights then take the registers of a row.
constexpr int tile_rows(Method method) {
  return method == Method::VnniAndAdders ? kTileRows - 1 : kTileRows;
}

template <Method kMethod>
void prepare(const WinogradBlock& given) {
  if constexpr (kMethod == Method::VnniAndAdders) {
    const WinogradBlock block = given;
    const hn::Repartition<std::uint64_t, Floats> quads;
    const int64_t steps = block.channels / 2;
    for (int64_t place = 0; place < kWinogradPlaces; ++place) {
      const auto* inputs = reinterpret_cast<const std::int32_t*>(block.inputs + place * block.place_stride);
      // Two rows share a vector, in its even and its odd lanes.
      for (int64_t tile = 0; tile < block.tiles; tile += 2) {
        const std::int32_t* first = inputs + tile * steps;
        const std::int32_t* second = tile + 1 < block.tiles ? first + steps : first;
        IntegerVec sum = hn::Zero(Integers());
        for (int64_t step = 0; step < steps; step += kLanes) {
          const IntegerVec a = load_first(Integers(), first + step, HWY_MIN(kLanes, steps - step));
          const IntegerVec b = load_first(Integers(), second + step, HWY_MIN(kLanes, steps - step));
          add_pairs<kMethod>(sum, hn::OddEven(b, a), hn::Reverse2(Integers(), hn::OddEven(a, b)));
        }
        sum = hn::Add(sum, hn::Reverse(Integers(), hn::Reverse2(Integers(), sum)));
        sum = hn::Add(sum, hn::SwapAdjacentBlocks(sum));
        sum = hn::Neg(hn::Add(sum, hn::Shuffle1032(sum)));
        const std::uint64_t both = hn::GetLane(hn::BitCast(quads, sum));
        std::memcpy(block.row_terms + place * block.tiles + tile, &both, sizeof(both));
      }
    }
  }
}

struct Tile {
  const std::int16_t* inputs;
  int64_t channels;
  const std::int32_t* row_terms;
  const std::int16_t* weights;
  std::int32_t* sums;
  Prefetcher prefetcher;
};

template <Method kMethod, int kRows, int kVectors>
HWY_INLINE void add_two_steps(const std::int16_t* const (&a)[kRows], int64_t k, const std::int16_t* from,
                              IntegerVec (&sums)[kRows][kVectors]) {
  const auto pair = [&](int r, int step) FERRULE_INLINE {
    return broadcast_group(reinterpret_cast<const std::uint8_t*>(a[r] + k + 2 * step));
  };
  if constexpr (kMethod == Method::VnniAndAdders) {
    IntegerVec weights[2][kVectors];
    for_each_sum(weights, [&](IntegerVec& weight, int step, int v)
                              FERRULE_INLINE { weight = load_groups(from, step * kVectors + v); });
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
      const IntegerVec first = pair(r, 0);
      const IntegerVec second = pair(r, 1);
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
        if (v >= adder_vectors(kMethod)) {
          add_pairs<kMethod>(sums[r][v], first, weights[0][v]);
          add_pairs<kMethod>(sums[r][v], second, weights[1][v]);
          continue;
        }
        IntegerVec left;
        IntegerVec right;
        asm volatile("vpaddw %6, %3, %1\n\tvpaddw %5, %4, %2\n\tvpdpwssd %1, %2, %0"
                     : "+v"(sums[r][v].raw), "=&v"(left.raw), "=&v"(right.raw)
                     : "v"(first.raw), "v"(second.raw), "v"(weights[0][v].raw), "v"(weights[1][v].raw));
      }
    }
  } else {
    FERRULE_UNROLL for (int step = 0; step < 2; ++step) {
      IntegerVec weights[kVectors];
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load_groups(from, step * kVectors + v);
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
        const IntegerVec value = pair(r, step);
        FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) add_pairs<kMethod>(sums[r][v], weights[v], value);
      }
    }
  }
}

// Moves the tile down by `count` times its height.
template <Method kMethod, int kRows, int kVectors>
HWY_NOINLINE void run_tiles(Tile& moving, int64_t count) {
  constexpr int64_t kWidth = kVectors * kLanes;
  Tile tile = moving;
  for (; count > 0; --count) {
    IntegerVec sums[kRows][kVectors];
    for_each_sum(sums, [&](IntegerVec& sum, int r, int v) FERRULE_INLINE {
      sum = v < adder_vectors(kMethod) ? hn::Add(load_groups(tile.weights, v), hn::Set(Integers(), tile.row_terms[r]))
                                       : hn::Zero(Integers());
    });
    const std::int16_t* a[kRows];
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = tile.inputs + r * tile.channels;
    const std::int16_t* from = tile.weights + 2 * kWidth;
    int64_t k = 0;
    do {
      tile.prefetcher.fetch();
      tile.prefetcher.fetch();
      add_two_steps<kMethod>(a, k, from, sums);
      from += 4 * kWidth;
    } while ((k += 4) < tile.channels);
    for_each_sum(sums, [&](IntegerVec& sum, int r, int v) FERRULE_INLINE {
      hn::Store(sum, Integers(), tile.sums + r * kWinogradPlaces * kWidth + v * kLanes);
    });
    tile.inputs += kRows * tile.channels;
    tile.row_terms += kRows;
    tile.sums += kRows * kWinogradPlaces * kWidth;
  }
  moving = tile;
}

template <Method kMethod, int kVectors, int kRows = tile_rows(kMethod)>
HWY_INLINE void run_tiles_of(int64_t rows, Tile& tile, int64_t count) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return run_tiles_of<kMethod, kVectors, kRows - 1>(rows, tile, count);
  }
  if (count > 0) run_tiles<kMethod, kRows, kVectors>(tile, count);
}

template <Method kMethod>
void multiply(const WinogradBlock& block) {
  // The rows are shared evenly, since a last tile of one or two would wait for its weights.
  const int64_t count = ceil_divide(block.tiles, tile_rows(kMethod));
  const int64_t taller = block.tiles % count;
  with_vectors<kPanelVectors>(block.columns, [&]<int kVectors>() HWY_ATTR {
    constexpr int64_t kWidth = kVectors * kLanes;
    const int64_t size = (block.channels + 2) * kWidth;
    for (int64_t place = 0; place < kWinogradPlaces; ++place) {
      const std::int16_t* weights = block.weights + place * size;
      Tile tile{
          block.inputs + place * block.place_stride,
          block.channels,
          block.row_terms + place * block.tiles,
          weights,
          block.sums + place * kWidth,
          {reinterpret_cast<const char*>(weights + size), HWY_MIN(kCacheLine, ceil_divide(4 * kWidth + 8, count))}};
      run_tiles_of<kMethod, kVectors>(block.tiles / count + 1, tile, taller);
      run_tiles_of<kMethod, kVectors>(block.tiles / count, tile, count - taller);
    }
  });
}

// The last place lacks a factor of 4, with which its weights would not fit 16 bits.
HWY_INLINE void transform_sums(const std::int32_t* from, int64_t stride, IntegerVec (&y)[4]) {
  const auto x = [&](int i) FERRULE_INLINE { return hn::Load(Integers(), from + i * stride); };
  const IntegerVec near_sum = hn::Add(x(1), x(2));
  const IntegerVec near_difference = hn::Sub(x(1), x(2));
  const IntegerVec far_sum = hn::Add(x(3), x(4));
  const IntegerVec far_difference = hn::ShiftLeft<1>(hn::Sub(x(3), x(4)));
  y[0] = hn::Add(hn::Add(x(0), near_sum), far_sum);
  y[1] = hn::Add(near_difference, far_difference);
  y[2] = hn::Add(near_sum, hn::ShiftLeft<2>(far_sum));
  y[3] = hn::Add(near_difference, hn::ShiftLeft<2>(hn::Add(far_difference, x(5))));
}

template <class Outlet, int kVectors>
HWY_NOINLINE void finish_tile(const WinogradBlock& block, int64_t tile, WinogradTile place, const SumTarget& target) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr std::int32_t kInverseOfNine = 0x38E38E39;
  const Outlet outlet(target, 0, block.columns);
  const std::int32_t* offsets = target.offsets;
  const std::int32_t* sums = block.sums + tile * kWinogradPlaces * kWidth;
  alignas(kCacheLine) std::int32_t rows[4][6 * kWidth];
  for (int64_t i = 0; i < 6 * kWidth; i += kLanes) {
    IntegerVec column[4];
    transform_sums(sums + i, 6 * kWidth, column);
    FERRULE_UNROLL for (int y = 0; y < 4; ++y) hn::Store(column[y], Integers(), rows[y] + i);
  }
  for (int64_t y = 0; y < place.height; ++y) {
    IntegerVec pixels[4][kVectors];
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
      IntegerVec row[4];
      transform_sums(rows[y] + v * kLanes, kWidth, row);
      FERRULE_UNROLL for (int x = 0; x < 4; ++x) {
        const IntegerVec sum = hn::ShiftRight<6>(hn::Mul(row[x], hn::Set(Integers(), kInverseOfNine)));
        pixels[x][v] = hn::Add(sum, hn::LoadU(Integers(), offsets + v * kLanes));
      }
    }
    store_some(outlet, pixels, place.first_pixel + y * place.line_pixels, place.width);
  }
}

void finish(const WinogradBlock& block, int64_t tile, const WinogradTile& place, const SumTarget& target) {
  with_vectors<kPanelVectors>(block.columns, [&]<int kVectors>() {
    with_byte_outlet<kVectors>(target,
                               [&]<class Outlet>() { finish_tile<Outlet, kVectors>(block, tile, place, target); });
  });
}

template <Method kMethod>
constexpr IntegerWinogradKernels kTableWith{
    kLanes, kPanelWidth, tile_rows(kMethod), transform, prepare<kMethod>, multiply<kMethod>, finish};

constexpr const IntegerWinogradKernels* kTables[] = {
    &kTableWith<Method::MultiplyAndAdd>, &kTableWith<Method::Vnni>,
    &kTableWith<HWY_TARGET == HWY_AVX3 ? Method::VnniAndAdders : Method::Vnni>};

#else

// Elsewhere products of 16 bits take four times as long as those of bytes.
constexpr const IntegerWinogradKernels* kTables[3] = {};

#endif

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const IntegerWinogradKernels* integer_winograd_kernels(Features features) {
  if ((features & (kAmx | kAmxModel)) != 0) return nullptr;
  const Isa isa = widest_isa(features);
  const bool has_vnni = (features & (isa == Isa::Avx512 ? kAvx512Vnni : kAvxVnni)) != 0;
  return FERRULE_TABLE_FOR(isa, kTables)[!has_vnni ? 0 : (features & kSpareAdders) == 0 ? 1 : 2];
}

}  // namespace ferrule::kernels
#endif
