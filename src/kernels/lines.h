// Kernels that work along one axis of a tensor, with vectors across the later axes.
#pragma once

#include <cstddef>

#include "ferrule/dtype.h"
#include "kernels/isa.h"

namespace ferrule::kernels {

// From [slabs, input, inner] to positions [first, last) of [slabs, output, inner]. The two do not overlap.
struct Lines {
  const void* from;
  void* to;
  int64_t slabs;
  int64_t input;
  int64_t output;
  int64_t inner;
  int64_t first = 0;
  int64_t last = output;
};

// Output o reads the positions o * stride - pad + tap * dilation that lie inside the input.
struct LineWindow {
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  int64_t pad;
  // A sum is divided by the number of its taps in [counted_from, counted_to), if there are any.
  int64_t counted_from = 0;
  int64_t counted_to = 0;
};

// Output o has the entries [starts[o], starts[o + 1]).
struct TapLists {
  const int64_t* starts;
  const std::int32_t* positions;
  const float* weights;
  float empty = 0;  // what an output with none becomes
};

using SlideKernel = void (*)(const Lines& lines, const LineWindow& window);
using BlendKernel = void (*)(const Lines& lines, const TapLists& lists);

struct LineKernels {
  // For float32, float64, int8, uint8 and int64. A NaN is larger than any number.
  SlideKernel (*largest)(DType dtype);
  // For float32 and float64.
  SlideKernel (*sum)(DType dtype);
  // The sum of the weighted floats, and the largest of those that are not NaN.
  BlendKernel blend;
  BlendKernel largest_weighted;
  // Copies each output's first entry. `inner` counts bytes.
  BlendKernel pick;
  // Makes numbers that order floats as a MaxPool does: by value, and equal ones by the lower position. Their low 32
  // bits are the complement of the position, which is `first` for x[0].
  void (*rank)(const float* x, int64_t count, std::uint32_t first, int64_t* keys);
};

const LineKernels& line_kernels(Isa isa);

}  // namespace ferrule::kernels
