#include "kernels/integer.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"
#include "kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

using Integers = hn::RebindToSigned<Floats>;
using IntegerVec = hn::Vec<Integers>;
constexpr hn::Rebind<std::uint8_t, Floats> kBytes;

// The inner product is the one place for intrinsics, since Highway has no portable form of it. `add` takes a lane of
// A, broadcast, and a vector of weights from `load`.
struct FourBytes {
  static constexpr int64_t kGroup = 4;

  static HWY_INLINE IntegerVec load(const std::int8_t* weights) {
    IntegerVec vector;
    std::memcpy(&vector, weights, sizeof(vector));
    return vector;
  }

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

  static void stage(const std::uint8_t* from, int64_t count, std::byte* to) {
    std::memcpy(to, from, static_cast<size_t>(count));
  }
};

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
// Without VNNI, the instruction for bytes saturates at 16 bits. This one is exact.
struct TwoShorts {
  static constexpr int64_t kGroup = 2;
  using Shorts = hn::Repartition<std::int16_t, Floats>;

  static HWY_INLINE IntegerVec load(const std::int8_t* weights) {
    return hn::BitCast(Integers(), hn::PromoteTo(Shorts(), hn::LoadU(hn::Rebind<std::int8_t, Shorts>(), weights)));
  }

  static HWY_INLINE IntegerVec add(IntegerVec sum, IntegerVec a, IntegerVec weights) {
    // As one statement, or GCC multiplies far ahead of the additions and runs out of registers.
    IntegerVec products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum.raw), "=&v"(products.raw) : "v"(a.raw), "v"(weights.raw));
    return sum;
  }

  static void stage(const std::uint8_t* from, int64_t count, std::byte* to) {
    auto* wide = reinterpret_cast<std::int16_t*>(to);
    int64_t i = 0;
    for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
      hn::StoreU(hn::PromoteTo(Shorts(), hn::LoadU(hn::Rebind<std::uint8_t, Shorts>(), from + i)), Shorts(), wide + i);
    }
    for (; i < count; ++i) wide[i] = from[i];
  }
};
#endif

struct Tile : TileOutput {
  const IntegerProduct* product;
  int64_t row;
  int64_t column;
  const std::int8_t* weights;
  const float* bias;
  const char* prefetch;
  int64_t prefetch_step;
};

template <class Dot, int kRows, int kVectors>
void run_tile(const Tile& tile) {
  const IntegerProduct& product = *tile.product;
  const ByteMatrix& b = product.b;
  prefetch_tile<kRows, kVectors>(tile);
  // sum((a - za) * (w - zw)) = sum(a * w) - za * sum(w - zw) - zw * sum(a). The corrections come first.
  IntegerVec sums[kRows][kVectors];
  FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
    const int64_t column = tile.column + v * kLanes;
    const IntegerVec start =
        hn::Mul(hn::LoadU(Integers(), b.sums + column), hn::Set(Integers(), -product.a_scale.zero_point));
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = start;
    if (b.zero_points == nullptr) continue;
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
      const IntegerVec row_sum = hn::Set(Integers(), product.row_sums[tile.row + r]);
      sums[r][v] = hn::Sub(start, hn::Mul(hn::LoadU(Integers(), b.zero_points + column), row_sum));
    }
  }

  const int64_t steps = b.depth / Dot::kGroup;
  const std::byte* a = product.a + tile.row * steps * 4;
  const std::int8_t* weights = tile.weights;
  const char* prefetch = tile.prefetch;
  const int64_t prefetch_step = tile.prefetch_step;
  for (const std::byte* end = a + steps * 4; a < end; a += 4, weights += kPanelWidth * Dot::kGroup) {
    IntegerVec loaded[kVectors];
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) loaded[v] = Dot::load(weights + v * kLanes * Dot::kGroup);
    __builtin_prefetch(prefetch, 0, 2);
    prefetch += prefetch_step;
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
      std::int32_t lane = 0;
      std::memcpy(&lane, a + r * steps * 4, 4);
      const IntegerVec value = hn::Set(Integers(), lane);
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = Dot::add(sums[r][v], value, loaded[v]);
    }
  }

  Vec reals[kRows][kVectors];
  FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vec scale = hn::Mul(Whole().load(b.scales + tile.column + v * kLanes), splat(product.a_scale.scale));
    const Partial lanes{v + 1 < kVectors ? kLanes : tile.last_lanes};
    const Vec bias = tile.bias != nullptr ? lanes.load(tile.bias + v * kLanes) : zero();
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) reals[r][v] =
        hn::Add(hn::Mul(hn::ConvertTo(Floats(), sums[r][v]), scale), bias);
  }
  if (tile.last_lanes == kLanes) return store_tile(tile, reals, Whole());
  store_tile(tile, reals, Partial{tile.last_lanes});
}

// A narrow last panel goes a vector at a time, which saves compiling a tile for every width.
template <class Dot, int kRows = kTileRows>
void run_rows(const Tile& tile, int64_t rows, bool is_panel) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return run_rows<Dot, kRows - 1>(tile, rows, is_panel);
  }
  is_panel ? run_tile<Dot, kRows, kPanelVectors>(tile) : run_tile<Dot, kRows, 1>(tile);
}

template <class Dot>
void multiply(const IntegerProduct& product) {
  const Epilogue& epilogue = product.epilogue;
  const int64_t stride = product.b.columns;
  Tile tile{};
  tile.product = &product;
  tile.c_stride = stride;
  tile.clamps = epilogue.clamps();
  tile.low = epilogue.low;
  tile.high = epilogue.high;
  tile.prefetch_step =
      HWY_MIN(kCacheLine, ceil_divide(kPanelWidth * Dot::kGroup, ceil_divide(product.rows, kTileRows)));
  for (int64_t column = product.first_column, width = 0; column < product.last_column; column += width) {
    const int64_t left = product.last_column - column;
    width = HWY_MIN(left, left > kPanelWidth - kLanes ? kPanelWidth : kLanes);
    const int64_t panel = column / kPanelWidth * kPanelWidth;
    tile.column = column;
    tile.weights = product.b.data + panel * product.b.depth + (column - panel) * Dot::kGroup;
    tile.last_lanes = (width - 1) % kLanes + 1;
    tile.bias = epilogue.bias != nullptr ? epilogue.bias + column : nullptr;
    tile.prefetch = reinterpret_cast<const char*>(product.b.data + (panel + kPanelWidth) * product.b.depth);
    for (tile.row = 0; tile.row < product.rows; tile.row += kTileRows) {
      tile.c = product.c + tile.row * stride + column;
      tile.addend = epilogue.residual != nullptr ? epilogue.residual + tile.row * stride + column : nullptr;
      run_rows<Dot>(tile, product.rows - tile.row, width > kLanes);
      tile.prefetch += tile.prefetch_step * (product.b.depth / Dot::kGroup);
    }
    epilogue.activate({product.c + column, stride, product.rows, width});
  }
}

std::int32_t sum(const std::uint8_t* bytes, int64_t count) {
  IntegerVec sums = hn::Zero(Integers());
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    sums = hn::Add(sums, hn::PromoteTo(Integers(), hn::LoadU(kBytes, bytes + i)));
  auto total = static_cast<std::uint32_t>(hn::GetLane(hn::SumOfLanes(Integers(), sums)));
  for (; i < count; ++i) total += bytes[i];
  return static_cast<std::int32_t>(total);
}

void quantize(const float* x, int64_t count, ByteScale scale, std::uint8_t* y) {
  const auto zero_point = static_cast<float>(scale.zero_point);
  const auto flip = hn::Set(kBytes, scale.is_signed ? 128 : 0);
  for_vectors(count, [&](int64_t i, auto access) FERRULE_INLINE {
    const Vec steps =
        quantization_steps(access.load(x + i), splat(scale.scale), splat(-zero_point), splat(255 - zero_point));
    std::uint8_t bytes[kLanes];
    hn::StoreU(hn::Xor(hn::DemoteTo(kBytes, hn::ConvertTo(Integers(), hn::Add(steps, splat(zero_point)))), flip),
               kBytes, bytes);
    std::memcpy(y + i, bytes, static_cast<size_t>(access.count));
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

template <class Dot>
constexpr IntegerKernels kTableWith{Dot::kGroup, Dot::stage, sum, multiply<Dot>, quantize, dequantize};

constexpr IntegerKernels kByteTable = kTableWith<FourBytes>;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
constexpr IntegerKernels kTable = kTableWith<TwoShorts>;
#else
constexpr IntegerKernels kTable = kByteTable;
#endif

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const IntegerKernels& integer_kernels(Isa isa) {
  return has_byte_products(isa) ? FERRULE_TABLE_FOR(isa, kByteTable) : FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
