#include "kernels/rows.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/fold-inl.h"
#include "kernels/math-inl.h"
#include "kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

float sum(const float* x, int64_t count) {
  return sum_of(count, [&](int64_t i, auto access) FERRULE_INLINE { return access.load(x + i); });
}

float exponentiate(const float* x, int64_t count, const SoftmaxRow& options, float* y) {
  const float* mask = options.mask;
  // A NaN may be missed here, but it reaches the total below.
  const auto peak_of = [&](const auto& score) FERRULE_INLINE {
    return hn::MaxOfLanes(
        Floats(), fold(count, splat(-kInfinity), score, [](Vec a, Vec b) FERRULE_INLINE { return hn::Max(a, b); }));
  };
  // A moderate positive scale keeps the order, and can wait for the exponent.
  const bool scales_late = mask == nullptr && options.scale > 0x1p-32F && options.scale <= 1;
  const Vec scale = splat(options.scale);
  const Vec peak = scales_late ? peak_of([&](int64_t i, auto access) FERRULE_INLINE { return access.load(x + i); })
                               : peak_of([&](int64_t i, auto access) FERRULE_INLINE {
                                   const Vec scaled = hn::Mul(access.load(x + i), scale);
                                   const Vec score = mask != nullptr ? hn::Add(scaled, access.load(mask + i)) : scaled;
                                   access.store(score, y + i);
                                   return score;
                                 });
  const float* scores = scales_late ? x : y;
  // A row of NaNs can have this peak too, but not this sum.
  const bool is_masked = options.zero_if_masked && hn::GetLane(peak) == -kInfinity && sum(scores, count) == -kInfinity;
  const Vec factor = splat(scales_late ? options.scale * kLog2E : kLog2E);
  const float total = sum_of(count, [&](int64_t i, auto access) FERRULE_INLINE {
    const Vec power = exp2_bounded(at_least(hn::Mul(hn::Sub(access.load(scores + i), peak), factor), splat(-127.0F)));
    access.store(power, y + i);
    return power;
  });
  if ((options.zero_if_nan && __builtin_isnan(total)) || is_masked) {
    std::memset(y, 0, static_cast<size_t>(count) * sizeof(float));
    return 1;
  }
  return 1 / total;
}

void softmax(const float* x, int64_t count, float* y) {
  const Vec factor = splat(exponentiate(x, count, {}, y));
  map_vectors(y, count, y, [&](Vec power) FERRULE_INLINE { return hn::Mul(power, factor); });
}

// For a row whose sums overflow float.
HWY_NOINLINE void normalize_in_doubles(const float* x, int64_t count, const Normalization& options, float* y) {
  double mean = 0;
  for (int64_t i = 0; options.subtracts_mean && i < count; ++i) mean += x[i];
  mean /= static_cast<double>(count);
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const double factor = options.row_scale / __builtin_sqrt(squares / static_cast<double>(count) + options.epsilon);
  for (int64_t i = 0; i < count; ++i) {
    const double value =
        ((x[i] - mean) * factor + options.row_bias) * (options.scale != nullptr ? options.scale[i] : 1);
    y[i] = static_cast<float>(value + (options.bias != nullptr ? options.bias[i] : 0));
  }
}

// Two passes, so that a large mean does not swallow the variance.
void normalize(const float* x, int64_t count, const Normalization& options, float* y) {
  const Vec mean = options.subtracts_mean ? splat(sum(x, count) / static_cast<float>(count)) : zero();
  const float squares = sum_of(count, [&](int64_t i, auto access) FERRULE_INLINE {
    const Vec deviation = hn::Sub(access.load(x + i), mean);
    return hn::Mul(deviation, deviation);
  });
  if (!__builtin_isfinite(squares)) return normalize_in_doubles(x, count, options, y);
  const Vec factor =
      hn::Div(splat(options.row_scale), hn::Sqrt(splat(squares / static_cast<float>(count) + options.epsilon)));
  const Vec shift = splat(options.row_bias);
  const float* scale = options.scale;
  const float* bias = options.bias;
  for_vectors(count, [&](int64_t i, auto access) FERRULE_INLINE {
    Vec value = hn::MulAdd(hn::Sub(access.load(x + i), mean), factor, shift);
    if (scale != nullptr) value = hn::Mul(value, access.load(scale + i));
    if (bias != nullptr) value = hn::Add(value, access.load(bias + i));
    access.store(value, y + i);
  });
}

void blend(const float* x, const int64_t* offsets, const float* weights, int64_t taps, int64_t columns, float* y) {
  for_vectors(columns, [&](int64_t i, auto access) FERRULE_INLINE {
    Vec total = hn::Mul(access.load(x + offsets[0] + i), splat(weights[0]));
    for (int64_t tap = 1; tap < taps; ++tap)
      total = hn::MulAdd(access.load(x + offsets[tap] + i), splat(weights[tap]), total);
    access.store(total, y + i);
  });
}

// A row's last piece overlaps the one before, so that all have one size.
template <int64_t kPiece = HWY_MAX(kLanes, 4)>
void copy(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  if constexpr (kPiece > 1) {
    if (columns < kPiece) return copy<kPiece / 2>(from, from_stride, rows, columns, to, to_stride);
  }
  const auto copy_piece = [](const float* source, float* target) FERRULE_INLINE {
    if constexpr (kPiece == kLanes && kLanes > 1) return Whole().store(Whole().load(source), target);
    std::memcpy(target, source, kPiece * sizeof(float));
  };
  for (int64_t row = 0; row < rows; ++row) {
    const float* source = from + row * from_stride;
    float* target = to + row * to_stride;
    for (int64_t i = 0; i + kPiece < columns; i += kPiece) copy_piece(source + i, target + i);
    copy_piece(source + columns - kPiece, target + columns - kPiece);
  }
}

// The transposition of two to four rows, as of a picture's planes, into dense columns. Gives the count that it did.
template <int kRows>
int64_t interleave(const float* from, int64_t stride, int64_t columns, float* to) {
  int64_t i = 0;
  for (; kLanes > 1 && i + kLanes <= columns; i += kLanes) {
    const auto row = [&](int index) FERRULE_INLINE { return Whole().load(from + index * stride + i); };
    if constexpr (kRows == 2) hn::StoreInterleaved2(row(0), row(1), Floats(), to + i * kRows);
    if constexpr (kRows == 3) hn::StoreInterleaved3(row(0), row(1), row(2), Floats(), to + i * kRows);
    if constexpr (kRows == 4) hn::StoreInterleaved4(row(0), row(1), row(2), row(3), Floats(), to + i * kRows);
  }
  return i;
}

// In squares of a few cache lines a side, so that both sides use whole lines.
void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  constexpr int64_t kSide = 32;
  if (rows == to_stride && rows >= 2 && rows <= 4) {
    const int64_t done = (rows == 2   ? interleave<2>
                          : rows == 3 ? interleave<3>
                                      : interleave<4>)(from, from_stride, columns, to);
    return transpose_block(from + done, from_stride, rows, columns - done, to + done * rows, to_stride);
  }
  const int64_t width = rows < 4 ? 8 * kSide : kSide;
  for (int64_t row = 0; row < rows; row += kSide) {
    for (int64_t column = 0; column < columns; column += width) {
      transpose_block(from + row * from_stride + column, from_stride, HWY_MIN(kSide, rows - row),
                      HWY_MIN(width, columns - column), to + column * to_stride + row, to_stride);
    }
  }
}

constexpr RowKernels kTable{exponentiate, softmax, normalize, blend, copy<>, transpose};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const RowKernels& rows_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
