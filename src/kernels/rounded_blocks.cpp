// N-bit products on rows that are rounded to bytes. A run of 32 is summed in integers, and then scaled and added in
// floats: sum(a * (q - z)) * s is (sum(codes * q) * scale - z * sum(a)) * s.
//
// A few rows can keep float32's precision too. Each number is then three digits in base 256, and each digit is summed
// on its own, which is still less work than converting every weight to a float.
#include <array>
#include <bit>

#include "kernels/nbits.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rounded_blocks.cpp"
#include <hwy/foreach_target.h>

#include "kernels/amx-inl.h"
#include "kernels/byte_tile-inl.h"
#include "kernels/nbits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64

// A step takes four bytes of each row.
constexpr int kSteps = kRoundedRun / kByteGroup;
// A run of a panel, unpacked: its scales, how far its zero points are from the middle, and a byte for each code.
constexpr int64_t kUnpackedWords = (2 + kSteps) * kPanelWidth;

constexpr int kFullDigits = 3;

struct RunTerms {
  float scale;
  float offset;  // what zero points in the middle of the range add
  float sum;
};

// For each run, a tile has the codes of all its rows, and then their terms.
template <int64_t kCodeBytes>
struct RowTile {
  static constexpr int64_t kRowBytes = kCodeBytes + int64_t{sizeof(RunTerms)};

  const std::byte* data;
  int64_t rows;

  const std::uint8_t* codes(int64_t row) const {
    return reinterpret_cast<const std::uint8_t*>(data) + row * kCodeBytes;
  }
  const RunTerms* terms() const { return reinterpret_cast<const RunTerms*>(data + rows * kCodeBytes); }
  void advance() { data += rows * kRowBytes; }
};

// Sums of four products in each lane. Arm's instruction is for signed bytes, so there 8-bit codes lose 128.
struct Dot {
  static constexpr int kShift = kInputShift;
  template <bool kIsFirst>
  static HWY_INLINE IntegerVec add(IntegerVec sum, IntegerVec weights, IntegerVec a) {
    return add_products(kIsFirst ? hn::Zero(Integers()) : sum, weights, a);
  }
  static HWY_INLINE IntegerVec total(IntegerVec sum) { return sum; }
};

#if !HWY_ARCH_ARM_A64
HWY_INLINE IntegerVec add_halves(IntegerVec pairs) {
  asm("vpmaddwd %1, %0, %0" : "+v"(pairs.raw) : "vm"(hn::Set(Integers(), 0x10001).raw));
  return pairs;
}

// For codes of up to 4 bits, whose sums over a run fit 16 bits: 16 * 15 * 127.
struct Pairs {
  static constexpr int kShift = 0;
  template <bool kIsFirst>
  static HWY_INLINE IntegerVec add(IntegerVec sum, IntegerVec weights, IntegerVec a) {
    IntegerVec products;
    if constexpr (kIsFirst) {
      asm("vpmaddubsw %2, %1, %0" : "=v"(products.raw) : "v"(weights.raw), "v"(a.raw));
      return products;
    }
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(weights.raw), "v"(a.raw));
    return sum;
  }
  static HWY_INLINE IntegerVec total(IntegerVec sum) { return add_halves(sum); }
};

// For 8-bit codes, less 128. Their signs move to the rows, and then a pair cannot saturate.
struct SignedPairs {
  static constexpr int kShift = 128;
  template <bool kIsFirst>
  static HWY_INLINE IntegerVec add(IntegerVec sum, IntegerVec weights, IntegerVec a) {
#if HWY_TARGET == HWY_AVX3
    const __m512i signed_a =
        _mm512_mask_sub_epi8(a.raw, _mm512_movepi8_mask(weights.raw), _mm512_setzero_si512(), a.raw);
    const IntegerVec pairs{_mm512_maddubs_epi16(_mm512_abs_epi8(weights.raw), signed_a)};
#else
    const IntegerVec pairs{_mm256_maddubs_epi16(_mm256_abs_epi8(weights.raw), _mm256_sign_epi8(a.raw, weights.raw))};
#endif
    if constexpr (kIsFirst) return add_halves(pairs);
    asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(add_halves(pairs).raw));
    return sum;
  }
  static HWY_INLINE IntegerVec total(IntegerVec sum) { return sum; }
};
#endif

// The bytes of a word hold 8 / bits planes of codes, so a step meets every so many of the depth.
template <int kBits, int kShift>
HWY_INLINE IntegerVec step_of(const std::uint32_t* words, int step) {
  constexpr int kPlanes = 8 / kBits;
  const IntegerVec whole = load_groups(words + step / kPlanes * kPanelWidth);
  if constexpr (kBits == 8) return hn::Xor(whole, hn::Set(Integers(), static_cast<std::int32_t>(0x01010101U * kShift)));
  const auto shifted = hn::ShiftRightSame(hn::BitCast(Bits(), whole), step % kPlanes * kBits);
  return hn::BitCast(Integers(), hn::And(shifted, hn::Set(Bits(), 0x01010101U * ((1U << kBits) - 1))));
}

// A run with a NaN or an infinity gets such a scale, and so spoils its results.
template <int kDigits>
HWY_INLINE RunTerms round_run(const float* a, float zero_point, std::int8_t* codes) {
  constexpr int kCount = kRoundedRun / kLanes;
  constexpr float kOne = 1U << (8U * (kDigits - 1));
  Vec values[kCount];
  IntegerVec top = hn::Zero(Integers());
  FERRULE_UNROLL for (int i = 0; i < kCount; ++i) {
    values[i] = Whole().load(a + i * kLanes);
    top = hn::Max(top, hn::BitCast(Integers(), hn::Abs(values[i])));
  }
  const float largest = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(Integers(), top)));
  const Vec inverse = splat(largest > 1e-36F ? 127 / largest : 0);
  IntegerVec sum = hn::Zero(Integers());
  const hn::Rebind<std::int8_t, Floats> narrow;
  FERRULE_UNROLL for (int i = 0; i < kCount; ++i) {
    IntegerVec steps = hn::NearestInt(hn::Mul(hn::Mul(values[i], inverse), splat(kOne)));
    sum = hn::Add(sum, steps);
    FERRULE_UNROLL for (int place = kDigits - 1; place > 0; --place) {
      const IntegerVec digit = hn::ShiftRight<24>(hn::ShiftLeft<24>(steps));
      hn::StoreU(hn::DemoteTo(narrow, digit), narrow, codes + place * kRoundedRun + i * kLanes);
      steps = hn::ShiftRight<8>(hn::Sub(steps, digit));
    }
    hn::StoreU(hn::DemoteTo(narrow, steps), narrow, codes + i * kLanes);
  }
  const float scale = largest * (1.0F / 127);
  const float total = scale * (static_cast<float>(hn::GetLane(hn::SumOfLanes(Integers(), sum))) / kOne);
  return {scale, -zero_point * total, total};
}

// kWideShift is what the method takes from 8-bit codes.
template <int64_t kCodeBytes, int kWideShift, int kDigits = 1>
void round_tile(const float* a, int64_t rows, const BlockMatrix& b, std::byte* to) {
  const float zero_point = middle_code(b) - static_cast<float>(b.bits == 8 ? kWideShift : 0);
  const int64_t run_bytes = rows * RowTile<kCodeBytes>::kRowBytes;
  const int64_t planes = 8 / b.bits;
  const hn::FixedTag<std::int8_t, 16> sixteen;
  std::int8_t order[16];
  for (int i = 0; i < 16; ++i)
    order[i] = static_cast<std::int8_t>(i / (4 * planes) * 4 * planes + i % 4 * planes + i / 4 % planes);
  const auto steps_in_order = hn::LoadU(sixteen, order);
  for (int64_t row = 0; row < rows; ++row, a += b.depth) {
    std::byte* run = to;
    for (int64_t k = 0; k < b.depth; k += kRoundedRun, run += run_bytes) {
      const RunTerms terms =
          round_run<kDigits>(a + k, zero_point, reinterpret_cast<std::int8_t*>(run) + row * kCodeBytes);
      std::memcpy(run + rows * kCodeBytes + row * int64_t{sizeof(terms)}, &terms, sizeof(terms));
    }
    // In a pass of its own, so that its loads do not wait for the narrower stores.
    for (std::byte* place = to + row * kCodeBytes; place < run; place += run_bytes) {
      auto* codes = reinterpret_cast<std::int8_t*>(place);
      FERRULE_UNROLL for (int i = 0; i < kDigits * kRoundedRun; i += 16) {
        hn::StoreU(hn::TableLookupBytes(hn::LoadU(sixteen, codes + i), steps_in_order), sixteen, codes + i);
      }
      std::memset(codes + kDigits * kRoundedRun, 0, kCodeBytes - kDigits * kRoundedRun);
    }
  }
}

HWY_INLINE Vec centred(Vec sum, const RunTerms& terms) {
  return hn::MulAdd(sum, splat(terms.scale), splat(terms.offset));
}

template <class Method, int kDigits>
HWY_INLINE Vec join_digits(const IntegerVec (&sums)[kDigits]) {
  const Vec first = hn::ConvertTo(Floats(), Method::total(sums[0]));
  if constexpr (kDigits == 1) {
    return first;
  } else {
    const IntegerVec rest = hn::Add(hn::ShiftLeft<8>(Method::total(sums[1])), Method::total(sums[2]));
    return hn::MulAdd(hn::ConvertTo(Floats(), rest), splat(0x1p-16F), first);
  }
}

// One row, straight from the compressed weights, times some panels that are `stride` words apart.
template <class Method, int kBits, int kDigits, int kPanels>
HWY_NOINLINE void multiply_row(RowTile<kDigits * kRoundedRun> tile, int64_t row, const BlockMatrix b,
                               const std::uint32_t* block, int64_t stride, float* __restrict totals) {
  constexpr int64_t kRunWords = kBits * kPanelWidth;
  constexpr int64_t kAhead = kPanels == 1 ? kWordsAhead : kWordsAhead / 2;
  FERRULE_UNROLL for (int64_t i = 0; i < kPanels * kPanelWidth; i += kLanes) Whole().store(zero(), totals + i);
  const int64_t code_offset = b.code_offset();
  const int64_t block_size = b.block_size();
  const Vec middle = splat(middle_code(b));
  const auto take_run = [&](const std::uint32_t* scales, const std::uint32_t* words, float* to) FERRULE_INLINE {
    FERRULE_UNROLL for (int64_t i = 0; i < kPanelWidth; i += 16) __builtin_prefetch(scales + i + kAhead);
    FERRULE_UNROLL for (int64_t i = 0; i < kRunWords; i += 16) __builtin_prefetch(words + i + kAhead);
    IntegerVec sums[kPanelVectors][kDigits];
    const auto take = [&]<bool kIsFirst>(int step) FERRULE_INLINE {
      IntegerVec weights[kPanelVectors];
      FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) weights[v] =
          step_of<kBits, Method::kShift>(words + v * kLanes, step);
      FERRULE_UNROLL for (int place = 0; place < kDigits; ++place) {
        const IntegerVec a = broadcast_group(tile.codes(row) + place * kRoundedRun + step * kByteGroup);
        FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
          sums[v][place] = Method::template add<kIsFirst>(kIsFirst ? a : sums[v][place], weights[v], a);
        }
      }
      // Otherwise the compiler moves all the loads to the start, and spills.
      asm volatile("" : : : "memory");
    };
    take.template operator()<true>(0);
    FERRULE_UNROLL for (int step = 1; step < kSteps; ++step) take.template operator()<false>(step);
    const RunTerms& terms = tile.terms()[row];
    FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v, to += kLanes) {
      Vec sum = centred(join_digits<Method>(sums[v]), terms);
      if (b.has_zero_points)
        sum = hn::MulAdd(hn::Sub(middle, zero_points_of(b, scales, v * kLanes)), splat(terms.sum), sum);
      Whole().store(hn::MulAdd(sum, scales_of(b, scales, v * kLanes), Whole().load(to)), to);
    }
  };
  for (const std::uint32_t* const end = block + b.panel_size(); block != end; block += block_size) {
    for (int64_t run = code_offset; run != block_size; run += kRunWords, tile.advance()) {
      for (int64_t panel = 0; panel < kPanels; ++panel)
        take_run(block + panel * stride, block + panel * stride + run, totals + panel * kPanelWidth);
    }
  }
}

template <int kBits, int kShift>
HWY_NOINLINE void unpack_panel(const BlockMatrix b, const std::uint32_t* block, std::uint32_t* to) {
  const Vec middle = splat(middle_code(b));
  for (const std::uint32_t* const end = block + b.panel_size(); block != end; block += b.block_size()) {
    for (const std::uint32_t* words = block + b.code_offset(); words != block + b.block_size();
         words += kBits * kPanelWidth, to += kUnpackedWords) {
      FERRULE_UNROLL for (int64_t i = 0; i < kBits * kPanelWidth; i += 16) __builtin_prefetch(words + i + kWordsAhead);
      FERRULE_UNROLL for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
        hn::Store(hn::BitCast(Bits(), scales_of(b, block, lane)), Bits(), to + lane);
        hn::Store(hn::BitCast(Bits(), hn::Sub(middle, zero_points_of(b, block, lane))), Bits(),
                  to + kPanelWidth + lane);
        FERRULE_UNROLL for (int step = 0; step < kSteps; ++step) {
          hn::Store(hn::BitCast(Bits(), step_of<kBits, kShift>(words + lane, step)), Bits(),
                    to + (2 + step) * kPanelWidth + lane);
        }
      }
    }
  }
}

// Adds one run of one row to its totals. sum_at(v) gives each vector of its integer sums.
template <bool kHasZeroPoints, class Sums>
HWY_INLINE void add_run(const Sums& sum_at, const RunTerms& terms, const std::uint32_t* run, float* __restrict totals) {
  FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
    const auto row = [&](int64_t index) FERRULE_INLINE {
      return load_row(run + index * kPanelWidth, WeightType::Float32, v * kLanes);
    };
    Vec sum = centred(hn::ConvertTo(Floats(), sum_at(v)), terms);
    if constexpr (kHasZeroPoints) sum = hn::MulAdd(row(1), splat(terms.sum), sum);
    Whole().store(hn::MulAdd(sum, row(0), Whole().load(totals + v * kLanes)), totals + v * kLanes);
  }
}

struct UnpackedPanel {
  const std::uint32_t* data;
  int64_t runs;
  bool has_zero_points;
  Prefetcher prefetcher;  // of the next panel
};

// The integer sums fill the registers, so the totals stay in memory.
template <class Method, int kRows>
HWY_NOINLINE void multiply_rows(RowTile<kRoundedRun> tile, int64_t first, UnpackedPanel& panel, float* totals) {
  Prefetcher prefetcher = panel.prefetcher;
  const bool has_zero_points = panel.has_zero_points;
  totals += first * kPanelWidth;
  const std::uint32_t* const end = panel.data + panel.runs * kUnpackedWords;
  for (const std::uint32_t* run = panel.data; run != end; run += kUnpackedWords, tile.advance()) {
    prefetcher.fetch();
    IntegerVec sums[kRows][kPanelVectors];
    const auto take = [&]<bool kIsFirst>(int step) FERRULE_INLINE {
      IntegerVec weights[kPanelVectors];
      FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) weights[v] =
          load_groups(run + (2 + step) * kPanelWidth, v);
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
        const IntegerVec a = broadcast_group(tile.codes(first + r) + step * kByteGroup);
        FERRULE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
          sums[r][v] = Method::template add<kIsFirst>(kIsFirst ? a : sums[r][v], weights[v], a);
        }
      }
      // Otherwise the compiler moves all the loads to the start, and spills.
      asm volatile("" : : : "memory");
    };
    take.template operator()<true>(0);
    FERRULE_UNROLL for (int step = 1; step < kSteps; ++step) take.template operator()<false>(step);
    const auto add_runs = [&]<bool kHasZeroPoints>() FERRULE_INLINE {
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
        add_run<kHasZeroPoints>([&](int v) FERRULE_INLINE { return Method::total(sums[r][v]); },
                                tile.terms()[first + r], run, totals + r * kPanelWidth);
      }
    };
    has_zero_points ? add_runs.template operator()<true>() : add_runs.template operator()<false>();
  }
  panel.prefetcher = prefetcher;
}

template <class Method>
struct VectorTiles {
  static constexpr int64_t kRows = kTileRows;
  static constexpr int64_t kCodeBytes = kRoundedRun;
  static constexpr int kShift = Method::kShift;

  void multiply(RowTile<kCodeBytes> tile, UnpackedPanel& panel, float* totals) {
    if (tile.rows == kRows) return multiply_rows<Method, kRows>(tile, 0, panel, totals);
    int64_t row = 0;
    for (; row + 3 <= tile.rows; row += 3) multiply_rows<Method, 3>(tile, row, panel, totals);
    for (; row < tile.rows; ++row) multiply_rows<Method, 1>(tile, row, panel, totals);
  }
};

// The unit multiplies 64 of the depth, so the second half of each row is zeros.
template <class Unit>
struct AmxTiles {
  static constexpr int64_t kRows = kAmxRows;
  static constexpr int64_t kCodeBytes = kAmxRowBytes;
  static constexpr int kShift = 0;

  // The vector units scale each run while the matrix unit sums the next.
  HWY_NOINLINE void multiply(RowTile<kCodeBytes> tile, UnpackedPanel& panel, float* totals) {
    alignas(kCacheLine) std::int32_t sums[2][kRows * kPanelWidth];
    RowTile<kCodeBytes> ahead = tile;
    sum_run(ahead, panel.data, sums[0]);
    for (int64_t index = 0; index < panel.runs; ++index, tile.advance()) {
      const std::uint32_t* run = panel.data + index * kUnpackedWords;
      ahead.advance();
      if (index + 1 < panel.runs) sum_run(ahead, run + kUnpackedWords, sums[(index + 1) % 2]);
      panel.prefetcher.fetch();
      for (int64_t r = 0; r < tile.rows; ++r) {
        const auto sum_at = [&](int v) FERRULE_INLINE { return load_groups(sums[index % 2] + r * kPanelWidth, v); };
        (panel.has_zero_points ? add_run<true>(sum_at, tile.terms()[r], run, totals + r * kPanelWidth)
                               : add_run<false>(sum_at, tile.terms()[r], run, totals + r * kPanelWidth));
      }
    }
  }

 private:
  HWY_INLINE void sum_run(RowTile<kCodeBytes> tile, const std::uint32_t* run, std::int32_t* sums) {
    constexpr int64_t kStride = kPanelWidth * kByteGroup;
    constexpr int kStrips = kPanelWidth / kAmxRows;
    unit_.template load<4>(tile.data);
    [&]<int... kStrip>(std::integer_sequence<int, kStrip...>) FERRULE_INLINE {
      ((unit_.template zero<kStrip>(),
        unit_.template load<5 + kStrip % 3>(run + 2 * kPanelWidth + kStrip * kAmxRows, kStride),
        unit_.template multiply_signed_rows<kStrip, 4, 5 + kStrip % 3>()),
       ...);
      (unit_.template store<kStrip>(sums + kStrip * kAmxRows, kStride), ...);
    }(std::make_integer_sequence<int, kStrips>());
  }

  Unit unit_;
};

template <class Tiles>
void multiply_in_tiles(const RoundedProduct& product) {
  const BlockMatrix& b = product.b;
  const Finisher finisher(product.epilogue, product.c);
  Activator activator{
      product.epilogue, {product.c, b.columns, product.rows, product.last_column}, product.first_column};
  auto* unpacked = reinterpret_cast<std::uint32_t*>(product.scratch);
  const int64_t runs = b.depth / kRoundedRun;
  const int64_t share =
      HWY_MIN(kCacheLine, ceil_divide(4 * b.panel_size(), ceil_divide(product.rows, Tiles::kRows) * runs));
  Tiles tiles;
  for (int64_t column = product.first_column; column < product.last_column; column += kPanelWidth) {
    with_bits(b,
              [&]<int kBits>() FERRULE_INLINE { unpack_panel<kBits, Tiles::kShift>(b, b.panel_of(column), unpacked); });
    UnpackedPanel panel{
        unpacked, runs, b.has_zero_points, {reinterpret_cast<const char*>(b.panel_of(column) + b.panel_size()), share}};
    const int64_t width = HWY_MIN(kPanelWidth, product.last_column - column);
    for (int64_t first = 0; first < product.rows; first += Tiles::kRows) {
      using Tile = RowTile<Tiles::kCodeBytes>;
      const Tile tile{product.a + first * runs * Tile::kRowBytes, HWY_MIN(Tiles::kRows, product.rows - first)};
      alignas(kCacheLine) float totals[Tiles::kRows * kPanelWidth];
      FERRULE_UNROLL for (int64_t i = 0; i < Tiles::kRows * kPanelWidth; i += kLanes) Whole().store(zero(), totals + i);
      for (int64_t offset = first * b.columns + column, r = 0; r < tile.rows; ++r, offset += b.columns) {
        __builtin_prefetch(product.c + offset, 1);
        if (finisher.residual != nullptr) __builtin_prefetch(finisher.residual + offset);
      }
      tiles.multiply(tile, panel, totals);
      for (int64_t r = 0; r < tile.rows; ++r)
        finish_panel_row(finisher, totals + r * kPanelWidth, (first + r) * b.columns, column, width);
    }
    activator.reach(column + width);
  }
}

// Takes as many panels as kStreams divides, and gives the column after them.
template <class Narrow, class Wide, int kDigits, int kStreams>
int64_t multiply_in_streams(const RoundedProduct& product, int64_t first) {
  const BlockMatrix& b = product.b;
  auto kernel = b.bits == 4 ? multiply_row<Narrow, 4, kDigits, kStreams> : multiply_row<Narrow, 2, kDigits, kStreams>;
  if constexpr (kDigits == 1) kernel = b.bits == 8 ? multiply_row<Wide, 8, kDigits, kStreams> : kernel;
  const Finisher finisher(product.epilogue, product.c);
  const int64_t panels = ceil_divide(HWY_MAX(product.last_column - first, 0), kPanelWidth) / kStreams;
  for (int64_t start = first; start < first + panels * kPanelWidth; start += kPanelWidth) {
    for (int64_t row = 0; row < product.rows; ++row) {
      alignas(kCacheLine) float totals[kStreams * kPanelWidth];
      kernel({product.a, product.rows}, row, b, b.panel_of(start), panels * b.panel_size(), totals);
      for (int64_t stream = 0; stream < kStreams; ++stream) {
        const int64_t column = start + stream * panels * kPanelWidth;
        finish_panel_row(finisher, totals + stream * kPanelWidth, row * b.columns, column,
                         HWY_MIN(kPanelWidth, product.last_column - column));
      }
    }
  }
  return first + kStreams * panels * kPanelWidth;
}

// Few rows wait for memory, which serves four streams a third faster than one.
template <class Narrow, class Wide, int kDigits>
void multiply_few_rows(const RoundedProduct& product) {
  const int64_t rest = multiply_in_streams<Narrow, Wide, kDigits, 4>(product, product.first_column);
  multiply_in_streams<Narrow, Wide, kDigits, 1>(product, rest);
  product.epilogue.activate(
      {product.c + product.first_column, product.b.columns, product.rows, product.last_column - product.first_column});
}

// Unpacking a panel pays from three rows on.
template <class Narrow, class Wide>
void multiply(const RoundedProduct& product) {
  if (product.rows <= 2) return multiply_few_rows<Narrow, Wide, 1>(product);
  (product.b.bits == 8 ? multiply_in_tiles<VectorTiles<Wide>> : multiply_in_tiles<VectorTiles<Narrow>>)(product);
}

template <class Method>
constexpr RoundedBlockKernels kDigitsTable{4, RowTile<kFullDigits * kRoundedRun>::kRowBytes,
                                           round_tile<kFullDigits * kRoundedRun, 0, kFullDigits>,
                                           multiply_few_rows<Method, Method, kFullDigits>};

template <class Narrow, class Wide>
constexpr RoundedBlockKernels kVectorTable{kTileRows, RowTile<kRoundedRun>::kRowBytes,
                                           round_tile<kRoundedRun, Wide::kShift>, multiply<Narrow, Wide>,
                                           &kDigitsTable<Narrow>};

#if HWY_ARCH_ARM_A64
constexpr std::array<const RoundedBlockKernels*, 4> kTables{nullptr, &kVectorTable<Dot, Dot>};
#else
template <class Unit, class Narrow, class Wide>
constexpr RoundedBlockKernels kAmxTable{kAmxRows,
                                        RowTile<kAmxRowBytes>::kRowBytes,
                                        round_tile<kAmxRowBytes, 0>,
                                        multiply_in_tiles<AmxTiles<Unit>>,
                                        &kDigitsTable<Narrow>,
                                        &kVectorTable<Narrow, Wide>};

constexpr std::array<const RoundedBlockKernels*, 4> kTables{&kVectorTable<Pairs, SignedPairs>, &kVectorTable<Dot, Dot>,
                                                            &kAmxTable<AmxUnit, Dot, Dot>,
                                                            &kAmxTable<AmxModel, Pairs, SignedPairs>};
#endif

#else
constexpr std::array<const RoundedBlockKernels*, 4> kTables{};
#endif

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const RoundedBlockKernels* rounded_block_kernels(Isa isa, RoundedMethod method) {
  return FERRULE_TABLE_FOR(isa, kTables).at(static_cast<size_t>(method));
}

}  // namespace ferrule::kernels
#endif
