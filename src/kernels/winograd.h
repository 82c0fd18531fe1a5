// The transforms of Winograd's F(4x4, 3x3), which gives a 4x4 tile of a 3x3 convolution from 36 products, not 144.
#pragma once

#include "kernels/epilogue.h"

namespace ferrule::kernels {

constexpr int64_t kWinogradOutput = 4;
constexpr int64_t kWinogradInput = 6;
constexpr int64_t kWinogradPoints = kWinogradInput * kWinogradInput;

// The points of a tile, and the taps of the weights, are arrays `stride` apart.
struct WinogradKernels {
  // From 9 arrays of `count` weights to 36. Both are `count` apart.
  void (*transform_weights)(const float* taps, int64_t count, float* points);
  // `pixels` are the tile's 36 channels-last pixels, row by row. It answers false where one is infinite, NaN or huge,
  // which the transforms would spread to outputs whose windows do not hold it.
  bool (*transform_input)(const float* const* pixels, int64_t channels, float* points, int64_t stride);
  // Writes tile.rows x tile.columns pixels of `channels` each; at the image's edge that is less than 4x4.
  void (*transform_output)(const float* points, int64_t stride, int64_t channels, const Target& tile,
                           const Epilogue& epilogue);
};

const WinogradKernels& winograd_kernels(Isa isa);

}  // namespace ferrule::kernels
