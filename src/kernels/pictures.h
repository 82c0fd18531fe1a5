// Kernels for rows of pixels.
#pragma once

#include "kernels/isa.h"

namespace ferrule::kernels {

// Output o is the sum over t < counts[o] of weights[o * stride + t] times the pixel at offsets[o * stride + t].
struct PixelTaps {
  const int64_t* offsets;
  const float* weights;
  const int64_t* counts;
  int64_t stride;
  int64_t outputs;
};

// blend_pixels works on four channels at a time, so each of its rows needs this many floats after its end.
constexpr int64_t kPixelSlack = 3;
// Its rows. They share each weight and offset, and their sums hide the latency of a multiply-add.
constexpr int64_t kBandRows = 8;

struct PictureKernels {
  // As RowKernels::blend, on rows of bytes.
  void (*blend_bytes)(const std::uint8_t* x, const int64_t* offsets, const float* weights, int64_t taps,
                      int64_t columns, float* y);
  // Resamples along kBandRows rows of pixels that have `channels` floats each.
  void (*blend_pixels)(const float* x, int64_t x_stride, const PixelTaps& taps, int64_t channels, float* y,
                       int64_t y_stride);
  void (*widen)(const std::uint8_t* x, int64_t count, float* y);
  // To the nearest byte. Halves go up, or to the even one.
  void (*narrow)(const float* x, int64_t count, bool halves_go_up, std::uint8_t* y);
  void (*widen_signed)(const std::int8_t* x, int64_t count, float* y);
  void (*narrow_signed)(const float* x, int64_t count, std::int8_t* y);
};

const PictureKernels& picture_kernels(Isa isa);

}  // namespace ferrule::kernels
