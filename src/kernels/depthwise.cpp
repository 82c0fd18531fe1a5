#include "kernels/depthwise.h"

#include "base/checked.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// Seven sums and up to seven weights fit 16 registers, and seven divides the usual widths, from 7 to 112.
constexpr int kPixels = 7;

// Any window, at one load for each product.
void depthwise_any(const WindowRow row, const float* weights, const Epilogue& epilogue) {
  const Finisher finisher(epilogue, row.output);
  const int64_t channels = row.channels;
  for (int64_t x = 0; x < row.output_width; x += kPixels) {
    const int64_t pixels = HWY_MIN(kPixels, row.output_width - x);
    const int64_t left = x * row.stride - row.pad;
    const int64_t span = (pixels - 1) * row.stride;
    const int64_t first = HWY_MAX(ceil_divide(-left - span, row.dilation), 0);
    const int64_t last = HWY_MIN(ceil_divide(row.input_width - left, row.dilation), row.window_width);
    for_vectors(channels, [&](int64_t channel, auto access) FERRULE_INLINE {
      Vec sums[kPixels];
      FERRULE_UNROLL for (Vec& sum : sums) sum = finisher.start(channel, access);
      for (int64_t y = 0; y < row.window_rows; ++y) {
        const float* line = row.line(y) + channel;
        for (int64_t tap = first; tap < last; ++tap) {
          const Vec weight = access.load(weights + (y * row.window_width + tap) * channels + channel);
          const auto add = [&](int pixel, int64_t column) FERRULE_INLINE {
            sums[pixel] = hn::MulAdd(access.load(line + column * channels), weight, sums[pixel]);
          };
          int64_t column = left + tap * row.dilation;
          if (pixels == kPixels && column >= 0 && column + span < row.input_width) {
            FERRULE_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel, column += row.stride) add(pixel, column);
            continue;
          }
          FERRULE_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel, column += row.stride) {
            if (column >= 0 && column < row.input_width) add(pixel, column);
          }
        }
      }
      finisher.store(sums, pixels, x * channels + channel, channels, access);
    });
  }
}

// The ways to give each lane one channel of its group. Here a group is one channel.
struct Alone {
  static constexpr int64_t size = 1;

  HWY_INLINE auto member(int64_t /*index*/) const {
    return [](const float* from, auto access) FERRULE_INLINE { return access.load(from); };
  }
};

// A group is as wide as a vector.
struct Broadcast {
  static constexpr int64_t size = kLanes;

  HWY_INLINE auto member(int64_t index) const {
    return [index](const float* from, auto /*access*/) FERRULE_INLINE { return splat(from[index]); };
  }
};

// A vector holds several groups.
struct Shuffled {
  int64_t size;

  HWY_INLINE auto member(int64_t index) const {
    const hn::RebindToSigned<Floats> integers;
    const auto lanes = hn::Add(hn::And(hn::Iota(integers, 0), hn::Set(integers, static_cast<std::int32_t>(-size))),
                               hn::Set(integers, static_cast<std::int32_t>(index)));
#if HWY_TARGET == HWY_AVX2
    // These groups stay within a half of the vector, where shuffles are cheaper.
    const auto bytes = hn::Add(hn::Mul(hn::And(lanes, hn::Set(integers, 3)), hn::Set(integers, 0x04040404)),
                               hn::Set(integers, 0x03020100));
    return [bytes, integers](const float* from, auto access) FERRULE_INLINE {
      return hn::BitCast(Floats(), hn::TableLookupBytes(hn::BitCast(integers, access.load(from)), bytes));
    };
#else
    return [indices = hn::IndicesFromVec(Floats(), lanes)](const float* from, auto access)
               FERRULE_INLINE { return hn::TableLookupLanes(access.load(from), indices); };
#endif
  }
};

// kPixels outputs from `x` and `channel` on. Each input is loaded once for a row of the window, and serves all that it
// touches. Neighbouring pixels are `pitch` apart, in the input and the output. Usually all the pixels exist, the
// vectors are whole, and at most half a window lies in the padding on either side.
template <int kWidth, int kStride, bool kIsUsual, class Group>
HWY_INLINE void convolve_pixels(const WindowRow& row, int64_t pitch, int64_t x, int64_t channel, const float* weights,
                                Group group, const Finisher& finisher) {
  constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
  const int64_t channels = row.channels;
  const int64_t left = x * kStride - row.pad;
  const int64_t first = -left;
  const int64_t last = row.input_width - left;
  const int64_t pixels = row.output_width - x;
  const auto convolve = [&](auto access) FERRULE_INLINE {
    Vec sums[kPixels];
    FERRULE_UNROLL for (Vec& sum : sums) sum = finisher.start(channel, access);
    const float* tap = weights + channel;
    for (int64_t y = 0; y < row.window_rows; ++y) {
      const float* line = row.line(y) + channel;
      for (int64_t index = 0; index < group.size; ++index) {
        const auto load = group.member(index);
        Vec taps[kWidth];
        FERRULE_UNROLL for (int i = 0; i < kWidth; ++i, tap += channels) taps[i] = access.load(tap);
        int64_t offset = left * pitch;
        FERRULE_UNROLL for (int column = 0; column < kColumns; ++column, offset += pitch) {
          const bool may_be_padding = !kIsUsual || column < kWidth / 2 || column >= kColumns - kWidth / 2;
          if (may_be_padding && (column < first || column >= last)) continue;
          const Vec input = load(line + offset, access);
          FERRULE_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) {
            const int i = column - pixel * kStride;
            if (i >= 0 && i < kWidth) sums[pixel] = hn::MulAdd(input, taps[i], sums[pixel]);
          }
        }
      }
    }
    finisher.store(sums, kIsUsual ? kPixels : pixels, x * pitch + channel, pitch, access);
  };
  for (; channel + kLanes <= channels; channel += kLanes) convolve(Whole());
  if constexpr (!kIsUsual && !std::is_same_v<Group, Broadcast>) {
    if (channel < channels) convolve(Partial{channels - channel});
  }
}

template <int kWidth, int kStride, class Group>
HWY_NOINLINE void convolve_row(const WindowRow row, int64_t pitch, const float* weights, Group group,
                               const Epilogue& epilogue) {
  const Finisher finisher(epilogue, row.output);
  for (int64_t x = 0; x < row.output_width; x += kPixels) {
    // The last pixels go together with some that are done already, unless those have overwritten their residual.
    if (epilogue.residual == nullptr && row.output_width >= kPixels) x = HWY_MIN(x, row.output_width - kPixels);
    const int64_t left = x * kStride - row.pad;
    const int64_t right = left + (kPixels - 1) * kStride + kWidth;
    int64_t done = 0;
    if (left >= -kWidth / 2 && right <= row.input_width + kWidth / 2 && x + kPixels <= row.output_width) {
      convolve_pixels<kWidth, kStride, true>(row, pitch, x, 0, weights, group, finisher);
      done = row.channels / kLanes * kLanes;
    }
    if (done < row.channels) convolve_pixels<kWidth, kStride, false>(row, pitch, x, done, weights, group, finisher);
  }
}

using RowKernel = void (*)(WindowRow, int64_t, const float*, Alone, const Epilogue&);

RowKernel kernel_for(int64_t width, int64_t stride) {
  if constexpr (kLanes > 1) {
    if (width == 3 && stride <= 2) return stride == 1 ? convolve_row<3, 1, Alone> : convolve_row<3, 2, Alone>;
    if (width == 5 && stride <= 2) return stride == 1 ? convolve_row<5, 1, Alone> : convolve_row<5, 2, Alone>;
    if (width == 7 && stride == 1) return convolve_row<7, 1, Alone>;
  }
  return nullptr;
}

void depthwise(const WindowRow& row, const float* weights, const Epilogue& epilogue) {
  const RowKernel kernel = kernel_for(row.window_width, row.stride);
  const int64_t spacing = row.dilation;
  if (kernel == nullptr ||
      (spacing > 1 && (row.stride > 1 || 3 * spacing > row.output_width || spacing > row.input_width))) {
    depthwise_any(row, weights, epilogue);
  } else {
    // With a dilation, every so many pixels are a row of their own without one.
    for (int64_t phase = 0; phase < spacing; ++phase) {
      WindowRow part = row;
      part.pad = ceil_divide(row.pad - phase, spacing);
      const int64_t first = phase - row.pad + part.pad * spacing;
      part.input += row.window_rows > 0 ? first * row.channels : 0;
      part.input_width = ceil_divide(row.input_width - first, spacing);
      part.output += phase * row.channels;
      part.output_width = ceil_divide(row.output_width - phase, spacing);
      kernel(part, spacing * row.channels, weights, {}, epilogue.at(phase * row.channels, 0));
    }
  }
  epilogue.activate({row.output, 0, 1, row.output_width * row.channels});
}

void grouped(const WindowRow& row, const float* weights, int64_t group_size, const Epilogue& epilogue) {
  if constexpr (kLanes > 1) {
    const auto run = [&](auto group) HWY_ATTR {
      using Group = decltype(group);
      (row.stride == 1 ? convolve_row<3, 1, Group> : convolve_row<3, 2, Group>)(row, row.channels, weights, group,
                                                                                epilogue);
    };
    group_size == kLanes ? run(Broadcast()) : run(Shuffled{group_size});
  }
  epilogue.activate({row.output, 0, 1, row.output_width * row.channels});
}

constexpr DepthwiseKernels kTable{kLanes, depthwise, grouped};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const DepthwiseKernels& depthwise_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
