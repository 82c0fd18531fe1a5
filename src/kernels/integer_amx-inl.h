// The product of bytes on Intel's matrix unit. A step multiplies 32 rows by 32 columns, over 64 of the depth.
#if defined(FERRULE_KERNELS_INTEGER_AMX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_INTEGER_AMX_INL_H
#undef FERRULE_KERNELS_INTEGER_AMX_INL_H
#else
#define FERRULE_KERNELS_INTEGER_AMX_INL_H
#endif

#include "kernels/amx-inl.h"
#include "kernels/byte_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

// Every load is one contiguous kilobyte: a panel is one tile wide, and rows are copied into pairs of tiles.
template <class Unit>
class AmxSums {
 public:
  static constexpr int64_t kSide = 2 * kAmxRows;
  static constexpr ByteLayout kLayout{kAmxRows, kSide, kAmxRowBytes, kSide, 0};

  static int64_t scratch_bytes(int64_t rows, int64_t depth) {
    return round_up(rows, kSide) * (depth + kSide * int64_t{sizeof(std::int32_t)});
  }

  static void prepare(const ByteRows& rows, int64_t depth, std::byte* scratch) {
    const ByteRows local = rows;
    const int64_t run = local.padded_run();
    for (int64_t row = 0; row < local.count(); ++row) {
      std::byte* tiles = scratch + row / kSide * kSide * depth + row % kSide * kAmxRowBytes;
      int64_t k = 0;
      for (const int64_t offset : local.runs) {
        const std::uint8_t* from = local.data + local.starts[static_cast<size_t>(row)] + offset;
        for (const int64_t end = k + run; k < end;) {
          const int64_t count = HWY_MIN(end - k, kAmxRowBytes - k % kAmxRowBytes);
          std::byte* to = tiles + k / kAmxRowBytes * kPairBytes + k % kAmxRowBytes;
          count == kAmxRowBytes ? static_cast<void>(std::memcpy(to, from, kAmxRowBytes))
                                : copy_few<kAmxRowBytes>(from, count, to);
          from += count;
          k += count;
        }
      }
    }
  }

  static void multiply(const IntegerProduct& product) {
    AmxSums sums(product);
    for (int64_t column = 0; column < product.columns; column += kSide) {
      int64_t first = 0;
      do {
        sums.run_block(column, first, HWY_MIN(first + kBlockDepth, product.depth));
        first += kBlockDepth;
      } while (first < product.depth);
    }
  }

 private:
  static constexpr int64_t kPairBytes = 2 * kAmxTileBytes;
  // So deep a block of weights is 24 KB, and stays in the first-level cache while the rows stream past it.
  static constexpr int64_t kBlockDepth = 768;

  explicit AmxSums(const IntegerProduct& product)
      : product_(product),
        rows_(product.a.count()),
        sums_(reinterpret_cast<std::int32_t*>(product.scratch + round_up(rows_, kSide) * product.depth)) {}

  // Tiles 0 to 3 hold sums, 4 and 5 rows, 6 and 7 weights. Each load stands just before its first use, and the
  // prefetches of the next block are spread between the products.
  void run_block(int64_t column, int64_t first, int64_t last) {
    constexpr int64_t kStride = kSide * int64_t{sizeof(std::int32_t)};
    const int64_t depth = product_.depth;
    const int64_t panel = kAmxRows * depth;
    const std::int8_t* weights = product_.weights + column * depth + first * kAmxRows;
    const char* ahead =
        reinterpret_cast<const char*>(product_.weights) + column * depth + (last < depth ? last * kAmxRows : 2 * panel);
    const int64_t lines = ceil_divide(kAmxRows, ceil_divide(rows_, kSide));
    const auto prefetch = [&](const char* from) FERRULE_INLINE {
      for (int64_t line = 0; line < lines; ++line) __builtin_prefetch(from + line * kCacheLine, 0, 2);
    };
    for (int64_t row = 0; row < rows_; row += kSide) {
      std::int32_t* top = sums_ + row * kSide;
      std::int32_t* bottom = top + kAmxRows * kSide;
      // With a stride of 0, every row starts from the columns' offsets.
      const std::int32_t* offsets = product_.target.offsets + column;
      const int64_t stride = first == 0 ? 0 : kStride;
      unit_.template load<0>(first == 0 ? offsets : top, stride);
      unit_.template load<1>((first == 0 ? offsets : top) + kAmxRows, stride);
      unit_.template load<2>(first == 0 ? offsets : bottom, stride);
      unit_.template load<3>((first == 0 ? offsets : bottom) + kAmxRows, stride);
      const std::byte* a = product_.scratch + row * depth + first * kSide;
      const std::int8_t* b = weights;
      for (int64_t k = first; k < last; k += kAmxRowBytes, a += kPairBytes, b += kAmxTileBytes) {
        unit_.template stream<4>(a);
        unit_.template load<6>(b);
        unit_.template multiply_bytes<0, 4, 6>();
        unit_.template load<7>(b + panel);
        unit_.template multiply_bytes<1, 4, 7>();
        prefetch(ahead);
        unit_.template stream<5>(a + kAmxTileBytes);
        unit_.template multiply_bytes<2, 5, 6>();
        unit_.template multiply_bytes<3, 5, 7>();
        prefetch(ahead + panel);
        ahead += lines * kCacheLine;
      }
      // The vector units finish the rows before these while the matrix unit is still at work.
      if (last == depth && row > 0) finish(row - kSide, column);
      unit_.template store<0>(top, kStride);
      unit_.template store<1>(top + kAmxRows, kStride);
      unit_.template store<2>(bottom, kStride);
      unit_.template store<3>(bottom + kAmxRows, kStride);
    }
    if (last == depth) finish((rows_ - 1) / kSide * kSide, column);
  }

  void finish(int64_t row, int64_t column) const {
    finish_sums({sums_ + row * kSide, kSide, row, HWY_MIN(kSide, rows_ - row), column,
                 HWY_MIN(kSide, product_.columns - column)},
                product_.target);
  }

  Unit unit_;
  const IntegerProduct& product_;
  int64_t rows_;
  std::int32_t* sums_;
};

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
