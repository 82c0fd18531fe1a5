// The loop over any window, for pooling and for the depthwise convolutions that have no kernel of their own.
#if defined(FERRULE_KERNELS_WINDOW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_WINDOW_INL_H
#undef FERRULE_KERNELS_WINDOW_INL_H
#else
#define FERRULE_KERNELS_WINDOW_INL_H
#endif

#include "base/checked.h"
#include "kernels/vector-inl.h"
#include "kernels/window.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

// Calls finish(x, channel, value, access) with the fold of add(value, input, tap, channel, access) over the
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
        const float* line = row.line(y) + channel;
        for (int64_t tap = first; tap < last; ++tap) {
          const Vec input = access.load(line + (left + tap * row.dilation) * row.channels);
          value = add(value, input, y * row.window_width + tap, channel, access);
        }
      }
      finish(x, channel, value, access);
    });
  }
}

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
