#include "kernels/integer.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer_amx-inl.h"
#include "kernels/narrow_sums-inl.h"
#include "kernels/neon_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// Sums of four products of bytes in each 32-bit lane. It reads the rows where they lie.
class DotSums {
 public:
  static constexpr ByteLayout kLayout{kPanelWidth, kLanes, kByteGroup, kTileRows, 0};

  static int64_t scratch_bytes(int64_t /*rows*/, int64_t /*depth*/) { return 0; }
  static void prepare(const ByteRows& /*rows*/, int64_t /*depth*/, std::byte* /*scratch*/) {}

  explicit DotSums(const IntegerProduct& product) : rows_(product.a), run_(rows_.padded_run()) {}

  template <int kVectors>
  void start_strip(const std::int8_t* weights) {
    weights_ = weights;
  }

  template <int kRows, int kVectors>
  HWY_INLINE void accumulate(int64_t row, Prefetcher prefetcher, IntegerVec (&sums)[kRows][kVectors]) const {
    const std::uint8_t* a[kRows];
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = rows_.data + rows_.starts.data()[row + r];
    const std::int8_t* from = weights_;
    // One loop for all the runs: with two, GCC keeps a second copy of the sums.
    const int64_t* run = rows_.runs.data();
    const int64_t* const last_run = run + rows_.runs.size();
    if (run == last_run || run_ == 0) return;
    for (int64_t k = *run, end = k + run_;;) {
      IntegerVec weights[kVectors];
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load_groups(from, v);
      prefetcher.fetch();
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
        const IntegerVec value = broadcast_group(a[r] + k);
        FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = add_products(sums[r][v], value, weights[v]);
      }
      from += kVectors * kGroupVectorBytes;
      k += kByteGroup;
      if (HWY_LIKELY(k != end)) continue;
      if (++run == last_run) return;
      k = *run;
      end = k + run_;
    }
  }

 private:
  ByteRows rows_;
  int64_t run_;
  const std::int8_t* weights_ = nullptr;
};

template <class Sums, int kRows, int kVectors>
HWY_INLINE void sum_tile(const Sums& summer, int64_t row, const std::int32_t* offsets, Prefetcher prefetcher,
                         IntegerVec (&sums)[kRows][kVectors]) {
  for_each_sum(sums, [&](IntegerVec& sum, int /*r*/, int v)
                         FERRULE_INLINE { sum = hn::LoadU(Integers(), offsets + v * kLanes); });
  summer.accumulate(row, prefetcher, sums);
}

// Whole tiles of the commonest kinds finish their sums in the registers. `share` moves the prefetcher for each.
template <class Sums, class Outlet, int kVectors>
HWY_NOINLINE void run_whole_tiles(const Sums& summer, const SumTarget& target, const SumBlock& block,
                                  Prefetcher prefetcher, int64_t share) {
  const Outlet outlet(target, block.first_column, block.columns);
  const std::int32_t* offsets = target.offsets + block.first_column;
  for (int64_t row = 0, rows = block.rows; row < rows; row += kTileRows, prefetcher.next += share) {
    FERRULE_UNROLL for (int r = 0; r < kTileRows; ++r) outlet.prefetch(row + r);
    IntegerVec sums[kTileRows][kVectors];
    sum_tile(summer, row, offsets, prefetcher, sums);
    // Otherwise the outlet's constants would be kept in the registers that the sums need.
    asm("" : : "r"(&outlet) : "memory");
    outlet.store(sums, row);
  }
}

// The others leave them in memory, which saves compiling each tile for each kind.
template <class Sums, int kRows, int kVectors>
HWY_NOINLINE void run_tile(const Sums& summer, int64_t row, const std::int32_t* offsets, Prefetcher prefetcher,
                           std::int32_t* to) {
  IntegerVec sums[kRows][kVectors];
  sum_tile(summer, row, offsets, prefetcher, sums);
  for_each_sum(sums, [&](IntegerVec& sum, int r, int v)
                         FERRULE_INLINE { hn::Store(sum, Integers(), to + (r * kVectors + v) * kLanes); });
}

// The rows of the output are far apart, so the processor does not see them coming.
HWY_INLINE void prefetch_output(const SumBlock& block, const SumTarget& target) {
  const int64_t size = target.element_size();
  int64_t offset = (block.first_row * target.stride + block.first_column) * size;
  for (int64_t row = 0; row < block.rows; ++row, offset += target.stride * size) {
    for (int64_t line = offset; line < offset + block.columns * size; line += kCacheLine) {
      __builtin_prefetch(static_cast<const char*>(target.data) + line, 1);
      if (target.residual != nullptr) __builtin_prefetch(static_cast<const char*>(target.residual) + line);
    }
  }
}

// One panel, which moves down the rows a tile at a time.
template <class Sums, int kVectors>
void run_strip(Sums& summer, const IntegerProduct& product, int64_t column) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr int64_t kBlockRows = 2 * kTileRows;
  const int64_t rows = product.a.count();
  const std::int8_t* panel = product.weights + column * product.depth;
  const std::int32_t* offsets = product.target.offsets + column;
  summer.template start_strip<kVectors>(panel);
  const int64_t tiles = ceil_divide(rows, kTileRows);
  Prefetcher prefetcher{reinterpret_cast<const char*>(panel) + kWidth * product.depth,
                        HWY_MIN(kCacheLine, ceil_divide(kWidth * kByteGroup, tiles))};
  const int64_t share = ceil_divide(kWidth * product.depth, tiles);
  alignas(kCacheLine) std::int32_t sums[kBlockRows * kWidth];
  SumBlock block{sums, kWidth, 0, 0, column, HWY_MIN(kWidth, product.columns - column)};
  const auto finish_in_registers = [&]<class Outlet>() {
    block.rows = rows / kTileRows * kTileRows;
    run_whole_tiles<Sums, Outlet, kVectors>(summer, product.target, block, prefetcher, share);
    block.first_row = block.rows;
    prefetcher.next += rows / kTileRows * share;
  };
  if (product.target.zero_points == nullptr && rows >= kTileRows) {
    if (product.target.kind == SumKind::Byte) with_byte_outlet<kVectors>(product.target, finish_in_registers);
    if constexpr (kVectors == kPanelVectors) {
      if (product.target.kind == SumKind::Float) finish_in_registers.template operator()<ToFloats<kVectors>>();
    }
  }
  for (; block.first_row < rows; block.first_row += kBlockRows) {
    block.rows = HWY_MIN(kBlockRows, rows - block.first_row);
    prefetch_output(block, product.target);
    int64_t row = 0;
    const auto run_tiles = [&]<int kRows>() FERRULE_INLINE {
      for (; row + kRows <= block.rows; row += kRows, prefetcher.next += share) {
        run_tile<Sums, kRows, kVectors>(summer, block.first_row + row, offsets, prefetcher, sums + row * kWidth);
      }
    };
    run_tiles.template operator()<kTileRows>();
    run_tiles.template operator()<4>();
    run_tiles.template operator()<2>();
    run_tiles.template operator()<1>();
    finish_sums(block, product.target);
  }
}

template <class Sums>
void multiply(const IntegerProduct& product) {
  Sums summer(product);
  for (int64_t column = 0; column < product.columns; column += kPanelWidth) {
    with_vectors<kPanelVectors>(product.columns - column,
                                [&]<int kVectors>() { run_strip<Sums, kVectors>(summer, product, column); });
  }
}

void sum_columns(std::int8_t* panel, int64_t width, int64_t depth, std::int32_t* sums) {
  for (int64_t column = 0; column < width; column += kLanes) {
    IntegerVec sum = hn::Zero(Integers());
    for (int64_t k = 0; k < depth; k += kByteGroup) {
      const IntegerVec groups = load_groups(panel + k * width + column * kByteGroup);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
      sum = hn::Add(sum, NarrowSums::sum_of_bytes(groups));
#else
      FERRULE_UNROLL for (int byte = 0; byte < 4; ++byte) sum = hn::Add(sum, signed_field<8>(groups, byte));
#endif
    }
    hn::StoreU(sum, Integers(), sums + column);
  }
}

void sum_rows(const ByteRows& rows, int input_shift, std::int32_t* sums) {
  using Wide = hn::DFromV<decltype(hn::SumsOf8(ByteVec()))>;
  const auto shifts = static_cast<std::uint64_t>(input_shift * rows.run) * rows.runs.size();
  for (const int64_t start : rows.starts) {
    auto sum = hn::Zero(Wide());
    for (const int64_t offset : rows.runs) {
      for (int64_t i = 0; i < rows.run; i += kByteLanes) {
        const ByteVec bytes = load_first(Bytes(), rows.data + start + offset + i, HWY_MIN(kByteLanes, rows.run - i));
        sum = hn::Add(sum, hn::SumsOf8(bytes));
      }
    }
    *sums++ = static_cast<std::int32_t>(hn::GetLane(hn::SumOfLanes(Wide(), sum)) - shifts);
  }
}

template <class Sums, auto kMultiply = multiply<Sums>, auto kFinishPanel = sum_columns>
constexpr IntegerKernels kTableWith{Sums::kLayout,       kFinishPanel,  sum_rows,
                                    Sums::scratch_bytes, Sums::prepare, kMultiply};

constexpr IntegerKernels kAmxTable = kTableWith<AmxSums<AmxUnit>, AmxSums<AmxUnit>::multiply>;
constexpr IntegerKernels kAmxModelTable = kTableWith<AmxSums<AmxModel>, AmxSums<AmxModel>::multiply>;

#if HWY_ARCH_ARM_A64
void finish_i8mm_panel(std::int8_t* panel, int64_t width, int64_t depth, std::int32_t* sums) {
  sum_columns(panel, width, depth, sums);
  I8mmSums::reorder(panel, width, depth);
}

constexpr IntegerKernels kDotTable = kTableWith<NeonSums<WithDotProduct>>;
constexpr IntegerKernels kTable = kTableWith<NeonSums<WithWidening>>;
constexpr IntegerKernels kI8mmTable = kTableWith<I8mmSums, multiply<I8mmSums>, finish_i8mm_panel>;
#else
constexpr IntegerKernels kDotTable = kTableWith<DotSums>;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
constexpr IntegerKernels kTable = kTableWith<NarrowSums>;
#else
constexpr IntegerKernels kTable = kDotTable;
#endif
// No other processor has that feature, so nothing chooses this table.
constexpr IntegerKernels kI8mmTable = kTable;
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
  return FERRULE_TABLE_FOR(isa, kDotTable);
}

const IntegerKernels& i8mm_integer_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kI8mmTable);
}

const IntegerKernels& amx_integer_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kAmxTable);
}

const IntegerKernels& modelled_amx_integer_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kAmxModelTable);
}

}  // namespace ferrule::kernels
#endif
