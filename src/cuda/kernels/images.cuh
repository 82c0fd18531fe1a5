// Kernels with a thread for each element of an image.
#pragma once

#include "cuda/kernels/functions.cuh"
#include "cuda/kernels/operands.cuh"

namespace ferrule::cuda::body {

// Calls visit(tap, offset of the pixel) for the taps of an output pixel that lie inside the image.
template <class Visit>
DEVICE void for_each_tap(const ImageWindow& window, int pixel, Visit visit) {
  const int out_x = take(pixel, window.x.output);
  const int out_y = take(pixel, window.y.output);
  for (int tap_y = 0; tap_y < window.y.kernel; ++tap_y) {
    const int y = position_under(window.y, false, out_y, tap_y);
    for (int tap_x = 0; y >= 0 && tap_x < window.x.kernel; ++tap_x) {
      const int x = position_under(window.x, false, out_x, tap_x);
      if (x >= 0)
        visit(tap_y * window.x.kernel + tap_x, ((pixel * window.y.input + y) * window.x.input + x) * window.channels);
    }
  }
}

DEVICE void depthwise(const DepthwiseArguments& p) {
  const int index = element_of(p.count);
  if (index < 0) return;
  const int filter = index % p.filters;
  const float* channel = p.x + filter / (p.filters / p.window.channels);
  float sum = p.bias != nullptr ? p.bias[filter] : 0;
  for_each_tap(p.window, index / p.filters,
               [&](int tap, int offset) { sum += channel[offset] * p.weights[tap * p.filters + filter]; });
  p.y[index] = activated(p.activation, p.residual != nullptr ? sum + p.residual[index] : sum);
}

DEVICE int padded_taps(const ImageWindow::Axis& axis, int out) {
  const int room = axis.input + axis.pad_end + axis.pad_begin - out * axis.stride;
  return lesser(blocks_of(greater(room, 0), axis.dilation), axis.kernel);
}

DEVICE void pool(const PoolArguments& p) {
  const int index = element_of(p.count);
  if (index < 0) return;
  const int pixel = index / p.window.channels;
  float result = p.takes_largest ? -INFINITY : 0;
  int taps = 0;
  for_each_tap(p.window, pixel, [&](int /*tap*/, int offset) {
    const float value = p.x[offset + index % p.window.channels];
    result = p.takes_largest ? larger(result, value) : result + value;
    ++taps;
  });
  if (p.counts_padding)
    taps = padded_taps(p.window.x, pixel % p.window.x.output) *
           padded_taps(p.window.y, pixel / p.window.x.output % p.window.y.output);
  p.y[index] = p.takes_largest ? result : result / static_cast<float>(greater(taps, 1));
}

DEVICE void resample(const ResampleArguments& p) {
  const int index = element_of(p.count);
  if (index < 0) return;
  int outer = index;
  const int inner = take(outer, p.inner);
  const int first = take(outer, p.output) * p.taps;
  float sum = p.indices[first] < 0 ? p.outside : 0;
  for (int tap = first; p.indices[first] >= 0 && tap < first + p.taps; ++tap) {
    // An infinity beside the sample must not reach it.
    if (p.weights[tap] != 0) sum += p.weights[tap] * p.x[(outer * p.input + p.indices[tap]) * p.inner + inner];
  }
  p.y[index] = sum;
}

}  // namespace ferrule::cuda::body
