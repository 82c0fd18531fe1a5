// Reading and writing the weights of a PackedMatrix, in each type that they may have.
#if defined(FERRULE_KERNELS_PACKED_WEIGHTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_PACKED_WEIGHTS_INL_H
#undef FERRULE_KERNELS_PACKED_WEIGHTS_INL_H
#else
#define FERRULE_KERNELS_PACKED_WEIGHTS_INL_H
#endif

#include "kernels/gemm.h"
#include "kernels/tile-inl.h"
#include "kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

using Bits = hn::RebindToUnsigned<Floats>;

template <class Half>
HWY_INLINE hn::Vec<Bits> load_half_bits(const Half* from) {
  return hn::PromoteTo(Bits(), hn::LoadU(hn::Rebind<std::uint16_t, Floats>(), reinterpret_cast<const uint16_t*>(from)));
}

HWY_INLINE Vec load_weights(const float* from) {
  return Whole().load(from);
}

HWY_INLINE Vec load_weights(const hwy::bfloat16_t* from) {
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(load_half_bits(from)));
}

HWY_INLINE Vec load_weights(const hwy::float16_t* from) {
#if HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
  return hn::PromoteTo(Floats(), hn::LoadU(hn::Rebind<hwy::float16_t, Floats>(), from));
#else
  // Highway's portable conversion takes infinities and NaNs for large numbers.
  const auto bits = load_half_bits(from);
  const auto magnitude = hn::And(bits, hn::Set(Bits(), 0x7FFFU));
  const Vec subnormal =
      hn::Mul(hn::ConvertTo(Floats(), hn::BitCast(hn::RebindToSigned<Floats>(), magnitude)), splat(0x1p-24F));
  const auto is_finite = hn::Lt(magnitude, hn::Set(Bits(), 0x7C00U));
  const auto rebias = hn::IfThenElse(is_finite, hn::Set(Bits(), 112U << 23U), hn::Set(Bits(), 224U << 23U));
  const auto wide = hn::IfThenElse(hn::Lt(magnitude, hn::Set(Bits(), 0x400U)), hn::BitCast(Bits(), subnormal),
                                   hn::Add(hn::ShiftLeft<13>(magnitude), rebias));
  return hn::BitCast(Floats(), hn::Or(wide, hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
#endif
}

template <class Half>
HWY_NOINLINE void widen_panel(const Half* from, int64_t depth, float* to) {
  for (int64_t k = 0; k < depth; ++k, from += kPanelWidth, to += kPanelWidth) {
    FERRULE_UNROLL for (int64_t i = 0; i < kPanelWidth; i += kLanes) Whole().store(load_weights(from + i), to + i);
  }
}

// Fills `depth` rows of a panel, whose first `width` columns come from the source. T is float, or the bits of a half.
template <class T>
void pack_panel(const T* from, int64_t depth_stride, int64_t column_stride, int64_t depth, int64_t width, T* to) {
  if (width < kPanelWidth) std::memset(to, 0, static_cast<size_t>(depth * kPanelWidth) * sizeof(T));
  if constexpr (std::is_same_v<T, float>) {
    if (column_stride == 1) {
      for (int64_t k = 0; k < depth; ++k) {
        for_vectors(width, [&](int64_t i, auto access) FERRULE_INLINE {
          access.store(access.load(from + k * depth_stride + i), to + k * kPanelWidth + i);
        });
      }
      return;
    }
    if (depth_stride == 1) return transpose_block(from, column_stride, width, depth, to, kPanelWidth);
  }
  for (int64_t k = 0; k < depth; ++k) {
    if (column_stride == 1 && width == kPanelWidth) {
      std::memcpy(to + k * kPanelWidth, from + k * depth_stride, kPanelWidth * sizeof(T));
      continue;
    }
    for (int64_t n = 0; n < width; ++n) to[k * kPanelWidth + n] = from[k * depth_stride + n * column_stride];
  }
}

template <class T>
void pack_part_of(const MatrixPart& part, const PackedMatrix& to) {
  const int64_t block_depth = to.block_depth();
  const int64_t end = part.first_row + part.rows;
  for (int64_t k = part.first_row, rows = 0; k < end; k += rows) {
    const int64_t block_start = k - k % block_depth;
    const int64_t depth = HWY_MIN(block_depth, to.depth - block_start);
    rows = HWY_MIN(block_start + depth, end) - k;
    const T* from = static_cast<const T*>(part.data) + (k - part.first_row) * part.row_stride;
    T* panel = static_cast<T*>(to.data) + block_start * to.padded_columns() + part.first_column * depth +
               (k - block_start) * kPanelWidth;
    for (int64_t column = 0; column < part.columns; column += kPanelWidth, panel += depth * kPanelWidth) {
      pack_panel(from + column * part.column_stride, part.row_stride, part.column_stride, rows,
                 HWY_MIN(kPanelWidth, part.columns - column), panel);
    }
  }
}

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
