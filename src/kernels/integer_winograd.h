// Winograd's F(4x4, 3x3) on bytes, in exact integers. It needs a quarter of the products, though of 16-bit numbers.
//
// Inputs less 128, and weights, are transformed with whole coefficients that keep them within 16 bits. The sums wrap
// around in 32 bits, and come out 576 = 9 x 64 times too large. Nine has an inverse modulo 2^32, so that leaves the
// true sum modulo 2^26, which is the sum itself for filters within kHeaviestWinogradFilter.
#pragma once

#include "kernels/integer_sums.h"

namespace ferrule::kernels {

constexpr int kWinogradInputShift = 128;
// Of the sum of the magnitudes of a filter's weights.
constexpr int64_t kHeaviestWinogradFilter = (int64_t{1} << 25) / kWinogradInputShift - 1;
constexpr int64_t kWinogradPlaces = 36;
// The rows of the filters' transform.
constexpr int kWinogradFilterTerms[6][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};

// Some tiles of an image and one panel of filters.
struct WinogradBlock {
  // As [place][tile][channel]. The number of channels is a multiple of four.
  std::int16_t* inputs;
  int64_t place_stride;
  int64_t tiles;
  int64_t channels;
  // Room for a number for each place and tile, and for kColumnSlack more.
  std::int32_t* row_terms;
  // For each place, a number for each column, and then for each pair of channels that pair of each column. The columns
  // are padded to whole vectors.
  const std::int16_t* weights;
  int64_t columns;
  std::int32_t* sums;  // as [tile][place][padded column]
};

// Where the part of a tile that lies inside the output goes.
struct WinogradTile {
  int64_t first_pixel;
  int64_t line_pixels;
  int64_t height;
  int64_t width;
};

struct IntegerWinogradKernels {
  int64_t lanes;
  int64_t panel_width;
  int64_t tile_rows;
  // From 6 x 6 pixels, whose lines are `stride` apart.
  void (*transform)(const std::uint8_t* corner, int64_t stride, const WinogradBlock& block, int64_t tile);
  // Once for a block, after its transforms.
  void (*prepare)(const WinogradBlock& block);
  void (*multiply)(const WinogradBlock& block);
  // The target is of bytes, and starts at the panel's first column.
  void (*finish)(const WinogradBlock& block, int64_t tile, const WinogradTile& place, const SumTarget& target);
};

// Null where the direct product is faster.
const IntegerWinogradKernels* integer_winograd_kernels(Features features);

}  // namespace ferrule::kernels
