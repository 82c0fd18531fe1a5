#include "kernels/windows.h"

#include "base/checked.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/windows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// Any window. Calls finish(x, channel, value, access) with the fold of add(value, input, tap, channel, access) over the
// taps that lie inside the image.
template <class Start, class Add, class Finish>
HWY_INLINE void slide(const WindowRow row, const Start& start, const Add& add, const Finish& finish) {
  for (int64_t x = 0; x < row.output_width; ++x) {
    const int64_t left = x * row.stride - row.pad;
    const int64_t first = left >= 0 ? 0 : ceil_divide(-left, row.dilation);
    const bool is_inside = left + (row.window_width - 1) * row.dilation < row.input_width;
    const int64_t last = is_inside ? row.window_width : ceil_divide(row.input_width - left, row.dilation);
    for_vectors(row.channels, [&](int64_t channel, auto access) FERRULE_INLINE {
      Vec value = start(channel, access);
      for (int64_t y = 0; y < row.window_rows; ++y) {
        const float* line = row.input + y * row.input_row_stride + channel;
        for (int64_t tap = first; tap < last; ++tap) {
          const Vec input = access.load(line + (left + tap * row.dilation) * row.channels);
          value = add(value, input, y * row.window_width + tap, channel, access);
        }
      }
      finish(x, channel, value, access);
    });
  }
}

void depthwise_any(const WindowRow& row, const float* weights, const Finisher& shared) {
  // A copy, which stores cannot alias, stays in registers.
  const Finisher finisher = shared;
  const int64_t channels = row.channels;
  slide(
      row, [&](int64_t channel, auto access) FERRULE_INLINE { return finisher.start(channel, access); },
      [&](Vec sum, Vec input, int64_t tap, int64_t channel, auto access)
          FERRULE_INLINE { return hn::MulAdd(input, access.load(weights + tap * channels + channel), sum); },
      [&](int64_t x, int64_t channel, Vec sum, auto access)
          FERRULE_INLINE { finisher.store(sum, x * channels + channel, access); });
}

// Seven sums and up to seven weights fit 16 registers, and seven divides the usual widths, from 7 to 112.
constexpr int kPixels = 7;

// kPixels outputs from `x` on. Each input is loaded once for a row of the window, and serves all that it touches.
template <int kWidth, int kStride, bool kIsInside>
HWY_INLINE void depthwise_pixels(const WindowRow& row, int64_t x, const float* weights, const Finisher& finisher) {
  constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
  const int64_t channels = row.channels;
  const int64_t left = x * kStride - row.pad;
  const int64_t first = -left;
  const int64_t last = row.input_width - left;
  const int64_t pixels = row.output_width - x;
  for_vectors(channels, [&](int64_t channel, auto access) FERRULE_INLINE {
    Vec sums[kPixels];
    FERRULE_UNROLL for (Vec& sum : sums) sum = finisher.start(channel, access);
    const float* tap = weights + channel;
    for (int64_t y = 0; y < row.window_rows; ++y) {
      Vec taps[kWidth];
      FERRULE_UNROLL for (int i = 0; i < kWidth; ++i, tap += channels) taps[i] = access.load(tap);
      const float* line = row.input + y * row.input_row_stride + channel;
      int64_t offset = left * channels;
      FERRULE_UNROLL for (int column = 0; column < kColumns; ++column, offset += channels) {
        if (!kIsInside && (column < first || column >= last)) continue;
        const Vec input = access.load(line + offset);
        FERRULE_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) {
          const int i = column - pixel * kStride;
          if (i >= 0 && i < kWidth) sums[pixel] = hn::MulAdd(input, taps[i], sums[pixel]);
        }
      }
    }
    FERRULE_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) {
      if (kIsInside || pixel < pixels) finisher.store(sums[pixel], (x + pixel) * channels + channel, access);
    }
  });
}

template <int kWidth, int kStride>
void depthwise_fixed(const WindowRow row, const float* weights, const Finisher& shared) {
  // A copy, which stores cannot alias, stays in registers.
  const Finisher finisher = shared;
  for (int64_t x = 0; x < row.output_width; x += kPixels) {
    const int64_t left = x * kStride - row.pad;
    if (left >= 0 && left + (kPixels - 1) * kStride + kWidth <= row.input_width && x + kPixels <= row.output_width) {
      depthwise_pixels<kWidth, kStride, true>(row, x, weights, finisher);
    } else {
      depthwise_pixels<kWidth, kStride, false>(row, x, weights, finisher);
    }
  }
}

void depthwise(const WindowRow& row, const float* weights, const Epilogue& epilogue) {
  const Finisher finisher(epilogue, row.output);
  const auto is = [&](int64_t width, int64_t stride) {
    return kLanes > 1 && row.window_width == width && row.stride == stride && row.dilation == 1;
  };
  if (is(3, 1)) {
    depthwise_fixed<3, 1>(row, weights, finisher);
  } else if (is(3, 2)) {
    depthwise_fixed<3, 2>(row, weights, finisher);
  } else if (is(5, 1)) {
    depthwise_fixed<5, 1>(row, weights, finisher);
  } else if (is(5, 2)) {
    depthwise_fixed<5, 2>(row, weights, finisher);
  } else if (is(7, 1)) {
    depthwise_fixed<7, 1>(row, weights, finisher);
  } else {
    depthwise_any(row, weights, finisher);
  }
  epilogue.activate({row.output, 0, 1, row.output_width * row.channels});
}

void max_pool(const WindowRow& row) {
  float* output = row.output;
  const int64_t channels = row.channels;
  slide(
      row,
      [](int64_t /*channel*/, auto /*access*/)
          FERRULE_INLINE { return splat(-std::numeric_limits<float>::infinity()); },
      [](Vec peak, Vec input, int64_t /*tap*/, int64_t /*channel*/, auto /*access*/)
          FERRULE_INLINE { return larger(peak, input); },
      [&](int64_t x, int64_t channel, Vec peak, auto access)
          FERRULE_INLINE { access.store(peak, output + x * channels + channel); });
}

void sum_pool(const WindowRow& row, float row_scale, const float* column_scales) {
  float* output = row.output;
  const int64_t channels = row.channels;
  slide(
      row, [](int64_t /*channel*/, auto /*access*/) FERRULE_INLINE { return zero(); },
      [](Vec sum, Vec input, int64_t /*tap*/, int64_t /*channel*/, auto /*access*/)
          FERRULE_INLINE { return hn::Add(sum, input); },
      [&](int64_t x, int64_t channel, Vec sum, auto access) FERRULE_INLINE {
        access.store(hn::Mul(sum, splat(row_scale * column_scales[x])), output + x * channels + channel);
      });
}

constexpr WindowKernels kTable{depthwise, max_pool, sum_pool};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const WindowKernels& windows_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
