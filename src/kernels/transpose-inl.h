// Transposing a block of 32-bit elements.
#if defined(FERRULE_KERNELS_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_TRANSPOSE_INL_H
#undef FERRULE_KERNELS_TRANSPOSE_INL_H
#else
#define FERRULE_KERNELS_TRANSPOSE_INL_H
#endif

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

// to[column * to_stride + row] = from[row * from_stride + column], bit for bit.
HWY_INLINE void transpose_block(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                                int64_t to_stride) {
  int64_t whole_rows = 0;
  int64_t whole_columns = 0;
#if HWY_TARGET != HWY_SCALAR
  whole_rows = rows / 4 * 4;
  whole_columns = columns / 4 * 4;
  const hn::FixedTag<float, 4> four;
  for (int64_t column = 0; column < whole_columns; column += 4) {
    for (int64_t row = 0; row < whole_rows; row += 4) {
      const float* source = from + row * from_stride + column;
      const auto a = hn::LoadU(four, source);
      const auto b = hn::LoadU(four, source + from_stride);
      const auto c = hn::LoadU(four, source + 2 * from_stride);
      const auto d = hn::LoadU(four, source + 3 * from_stride);
      const auto low_ac = hn::InterleaveLower(four, a, c);
      const auto low_bd = hn::InterleaveLower(four, b, d);
      const auto high_ac = hn::InterleaveUpper(four, a, c);
      const auto high_bd = hn::InterleaveUpper(four, b, d);
      float* target = to + column * to_stride + row;
      hn::StoreU(hn::InterleaveLower(four, low_ac, low_bd), four, target);
      hn::StoreU(hn::InterleaveUpper(four, low_ac, low_bd), four, target + to_stride);
      hn::StoreU(hn::InterleaveLower(four, high_ac, high_bd), four, target + 2 * to_stride);
      hn::StoreU(hn::InterleaveUpper(four, high_ac, high_bd), four, target + 3 * to_stride);
    }
  }
#endif
  for (int64_t row = whole_columns < columns ? 0 : whole_rows; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      std::memcpy(to + column * to_stride + row, from + row * from_stride + column, sizeof(float));
    }
  }
}

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
