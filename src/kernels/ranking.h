// Finding the largest or the smallest elements of lines. A line is shorter than 2^31 elements.
#pragma once

#include "kernels/totals.h"

namespace ferrule::kernels {

constexpr int64_t kLongestRankedLine = (int64_t{1} << 31) - 1;
constexpr int64_t kMostRankedColumns = 1024;

// Writes the position of each line's extreme, densely. NaN counts as both the largest and the smallest.
using ExtremeKernel = void (*)(const void* x, const LineGroups& lines, bool prefers_last, int64_t* positions);
ExtremeKernel find_extreme_search(Isa isa, bool finds_largest, DType dtype);

struct TopLine {
  int64_t length = 0;
  int64_t stride = 1;  // of the line, and of the results
  int64_t count = 0;   // positive
  bool finds_largest = true;
};

// Writes the first `count` elements in order, and their positions unless those are null. NaN is above everything, and
// equal elements keep their order.
using TopKernel = void (*)(const void* x, const TopLine& line, void* scratch, void* values, int64_t* positions);
TopKernel find_top_search(Isa isa, DType dtype);

// The scratch memory that it needs for each element of the line, given their width.
constexpr int64_t top_scratch_bytes(int64_t width) {
  return 2 * ((width > 4 ? 8 : 4) + 4);
}

}  // namespace ferrule::kernels
