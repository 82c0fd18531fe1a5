// Depthwise convolutions of bytes. A few lines of the image are interleaved, so that each 32-bit lane holds one channel
// of one pixel in all of them. One instruction then sums the taps of those lines.
#pragma once

#include "kernels/integer_sums.h"

namespace ferrule::kernels {

// Some neighbouring pixels of a row of the output. Strides count lanes.
struct DepthwiseLanes {
  // For each band of lines, its pixels with their padding. kColumnSlack lanes past the last are read.
  const std::uint32_t* input;
  int64_t bands;
  int64_t band_stride;
  int64_t taps;  // along a line
  int64_t tap_stride;
  int64_t pixels;
  int64_t pixel_stride;
  int64_t channels;
  // Interleaved as the input, less their zero points, as [band][tap][channel], with the same slack.
  const std::uint32_t* weights;
};

struct IntegerDepthwiseKernels {
  int64_t band_lines;  // four as bytes, or two as 16-bit numbers
  int input_shift;     // as a product's
  void (*interleave)(const std::uint8_t* const* lines, int64_t count, std::uint32_t* lanes);
  void (*convolve)(const DepthwiseLanes& lanes, const SumTarget& target);
};

// Bands of four need a processor that sums products of bytes, and weights whose zero points are 0.
const IntegerDepthwiseKernels& integer_depthwise_kernels(Features features, bool has_centred_weights);

}  // namespace ferrule::kernels
