#include "kernels/integer.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"
#include "kernels/narrow_sums-inl.h"
#include "kernels/neon_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<std::uint8_t, Floats> kBytes;

// Sums of four products of bytes in each 32-bit lane.
class DotSums {
 public:
  static int64_t scratch_bytes(int64_t /*rows*/, int64_t /*depth*/) { return 0; }

  explicit DotSums(const IntegerProduct& product) : product_(product) {}

  template <int kVectors>
  void start_strip(const std::int8_t* weights) {
    weights_ = weights;
  }

  template <int kRows, int kVectors>
  HWY_INLINE void accumulate(int64_t row, Prefetcher prefetcher, IntegerVec (&sums)[kRows][kVectors]) const {
    const int64_t stride = product_.a_stride;
    const std::uint8_t* a = product_.a + row * stride;
    const std::int8_t* from = weights_;
    for (const std::uint8_t* end = a + product_.b.depth; a < end; a += kByteGroup, from += kStepBytes) {
      IntegerVec weights[kVectors];
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load_weights(from, 0, v);
      prefetcher.fetch();
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
        const IntegerVec value = broadcast_group(a + r * stride);
        FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = add(sums[r][v], value, weights[v]);
      }
    }
  }

 private:
  // Highway has no portable form of this.
  static HWY_INLINE IntegerVec add(IntegerVec sum, IntegerVec a, IntegerVec weights) {
    // As assembly, these need no target of their own: Highway's nearest one asks for more than VNNI processors have.
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(weights.raw));
#else
    const hn::RebindToUnsigned<Floats> bits;
    FERRULE_UNROLL for (int byte = 0; byte < 4; ++byte) {
      const IntegerVec left = hn::And(hn::ShiftRightSame(a, 8 * byte), hn::Set(Integers(), 255));
      const IntegerVec top = hn::BitCast(Integers(), hn::ShiftLeftSame(hn::BitCast(bits, weights), 24 - 8 * byte));
      sum = hn::Add(sum, hn::Mul(left, hn::ShiftRight<24>(top)));
    }
#endif
    return sum;
  }

  const IntegerProduct& product_;
  const std::int8_t* weights_ = nullptr;
};

// A strip of as many columns as fit the registers. It moves down a tile at a time.
struct Tile : TileOutput {
  const IntegerProduct* product;
  int64_t row;
  int64_t column;
  Prefetcher prefetcher;
  // For each column.
  IntegerVec starts[kPanelVectors];
  Vec scales[kPanelVectors];
  Vec biases[kPanelVectors];
};

template <class Sums, int kRows, int kVectors>
HWY_NOINLINE void run_tile(const Sums& summer, const Tile& tile) {
  const IntegerProduct& product = *tile.product;
  prefetch_tile<kRows, kVectors>(tile);
  // sum((a - za) * (w - zw)) = sum(a * w) - za * sum(w - zw) - zw * sum(a)
  IntegerVec sums[kRows][kVectors];
  for_each_sum(sums, [&](IntegerVec& sum, int /*r*/, int v) FERRULE_INLINE { sum = tile.starts[v]; });
  summer.accumulate(tile.row, tile.prefetcher, sums);
  if (const std::int32_t* zero_points = product.b.zero_points) {
    for_each_sum(sums, [&](IntegerVec& sum, int r, int v) FERRULE_INLINE {
      const IntegerVec row_sum = hn::Set(Integers(), product.row_sums[tile.row + r]);
      sum = hn::Sub(sum, hn::Mul(hn::LoadU(Integers(), zero_points + tile.column + v * kLanes), row_sum));
    });
  }
  Vec reals[kRows][kVectors];
  for_each_sum(sums, [&](IntegerVec& sum, int r, int v) FERRULE_INLINE {
    reals[r][v] = hn::Add(hn::Mul(hn::ConvertTo(Floats(), sum), tile.scales[v]), tile.biases[v]);
  });
  if (tile.last_lanes == kLanes) return store_tile(tile, reals, Whole());
  store_tile(tile, reals, Partial{tile.last_lanes});
}

template <class Sums, int kVectors, int kRows = kTileRows>
void run_rows(const Sums& summer, const Tile& tile, int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return run_rows<Sums, kVectors, kRows - 1>(summer, tile, rows);
  }
  run_tile<Sums, kRows, kVectors>(summer, tile);
}

template <class Sums, int kVectors>
void run_strip(Sums& summer, Tile& tile) {
  const IntegerProduct& product = *tile.product;
  const ByteMatrix& b = product.b;
  const Epilogue& epilogue = product.epilogue;
  for (int v = 0; v < kVectors; ++v) {
    const int64_t column = tile.column + v * kLanes;
    const Partial lanes{v + 1 < kVectors ? kLanes : tile.last_lanes};
    tile.starts[v] =
        hn::Mul(hn::LoadU(Integers(), b.sums + column), hn::Set(Integers(), kInputShift - product.a_scale.zero_point));
    tile.scales[v] = hn::Mul(Whole().load(b.scales + column), splat(product.a_scale.scale));
    tile.biases[v] = epilogue.bias != nullptr ? lanes.load(epilogue.bias + column) : zero();
  }
  const int64_t panel = tile.column / kPanelWidth * kPanelWidth;
  summer.template start_strip<kVectors>(b.data + panel * b.depth + (tile.column - panel) * kByteGroup);
  tile.prefetcher.next = reinterpret_cast<const char*>(b.data + (panel + kPanelWidth) * b.depth);
  const int64_t share = ceil_divide(kPanelWidth * b.depth, ceil_divide(product.rows, kTileRows));
  for (tile.row = 0; tile.row < product.rows; tile.row += kTileRows, tile.prefetcher.next += share) {
    const int64_t offset = tile.row * tile.c_stride + tile.column;
    tile.c = product.c + offset;
    tile.addend = epilogue.residual != nullptr ? epilogue.residual + offset : nullptr;
    run_rows<Sums, kVectors>(summer, tile, product.rows - tile.row);
  }
}

template <class Sums>
void multiply(const IntegerProduct& product) {
  const Epilogue& epilogue = product.epilogue;
  Sums summer(product);
  Activator activator{
      epilogue, {product.c, product.b.columns, product.rows, product.last_column}, product.first_column};
  Tile tile{};
  tile.product = &product;
  tile.c_stride = product.b.columns;
  tile.clamps = epilogue.clamps();
  tile.low = epilogue.low;
  tile.high = epilogue.high;
  tile.prefetcher.step = HWY_MIN(kCacheLine, ceil_divide(kStepBytes, ceil_divide(product.rows, kTileRows)));
  for (int64_t column = product.first_column, width = 0; column < product.last_column; column += width) {
    // A narrow last panel goes a vector at a time, which saves compiling a tile for every width.
    const int64_t left = product.last_column - column;
    width = HWY_MIN(left, left > kPanelWidth - kLanes ? kPanelWidth : kLanes);
    tile.column = column;
    tile.last_lanes = (width - 1) % kLanes + 1;
    width > kLanes ? run_strip<Sums, kPanelVectors>(summer, tile) : run_strip<Sums, 1>(summer, tile);
    activator.reach(column + width);
  }
}

std::int32_t sum(const std::uint8_t* bytes, int64_t count) {
  IntegerVec sums = hn::Zero(Integers());
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    sums = hn::Add(sums, hn::PromoteTo(Integers(), hn::LoadU(kBytes, bytes + i)));
  auto total = static_cast<std::uint32_t>(hn::GetLane(hn::SumOfLanes(Integers(), sums)));
  for (; i < count; ++i) total += bytes[i];
  return static_cast<std::int32_t>(total - kInputShift * count);
}

void quantize(const float* x, int64_t count, ByteScale scale, std::uint8_t* y) {
  const auto zero_point = static_cast<float>(scale.zero_point);
  const hn::RebindToUnsigned<Floats> bits;
  // Only the low byte is kept, in which adding 128 flips the top bit.
  const auto shift = hn::Set(bits, static_cast<std::uint32_t>(scale.zero_point + (scale.is_signed ? 128 : 0)));
  for_vectors(count, [&](int64_t i, auto access) FERRULE_INLINE {
    const Vec steps =
        rounded_steps(access.load(x + i), splat(scale.scale), splat(-zero_point), splat(255 - zero_point));
    const auto bytes = hn::TruncateTo(kBytes, hn::Add(hn::BitCast(bits, steps), shift));
    if (access.count == kLanes) return hn::StoreU(bytes, kBytes, y + i);
    std::uint8_t lanes[kLanes];
    hn::StoreU(bytes, kBytes, lanes);
    std::memcpy(y + i, lanes, static_cast<size_t>(access.count));
  });
}

void dequantize(const std::uint8_t* x, int64_t count, ByteScale scale, float* y) {
  const auto flip = hn::Set(kBytes, scale.is_signed ? 128 : 0);
  for_vectors(count, [&](int64_t i, auto access) FERRULE_INLINE {
    std::uint8_t bytes[kLanes] = {};
    std::memcpy(bytes, x + i, static_cast<size_t>(access.count));
    const IntegerVec steps = hn::Sub(hn::PromoteTo(Integers(), hn::Xor(hn::LoadU(kBytes, bytes), flip)),
                                     hn::Set(Integers(), scale.zero_point));
    access.store(hn::Mul(hn::ConvertTo(Floats(), steps), splat(scale.scale)), y + i);
  });
}

template <class Sums>
constexpr IntegerKernels kTableWith{Sums::scratch_bytes, sum, multiply<Sums>, quantize, dequantize};

#if HWY_ARCH_ARM_A64
constexpr IntegerKernels kByteTable = kTableWith<NeonSums<WithDotProduct>>;
constexpr IntegerKernels kTable = kTableWith<NeonSums<WithWidening>>;
#elif HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
constexpr IntegerKernels kByteTable = kTableWith<DotSums>;
constexpr IntegerKernels kTable = kTableWith<NarrowSums>;
#else
constexpr IntegerKernels kByteTable = kTableWith<DotSums>;
constexpr IntegerKernels kTable = kByteTable;
#endif

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const IntegerKernels& widening_integer_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

const IntegerKernels& dot_integer_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kByteTable);
}

}  // namespace ferrule::kernels
#endif
