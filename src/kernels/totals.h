// Reductions and running totals of every type, along the middle axis of [groups, length, columns].
#pragma once

#include <limits>

#include "ferrule/dtype.h"
#include "kernels/isa.h"

namespace ferrule::kernels {

// Lines of `length` elements that lie `stride` apart. Each group has `columns` of them side by side, and is `length`
// times `stride` from the next. All are positive.
struct LineGroups {
  int64_t groups = 1;
  int64_t group_stride = 0;
  int64_t length = 0;
  int64_t stride = 1;
  int64_t columns = 1;
};

// Sums and products of floats are kept in float64, and those of integers wrap. The extremes are NaN if any element is.
enum class Total {
  Max,
  Mean,  // of integers it is exact, and rounded towards zero
  Min,
  Product,
  RealSum,  // in float64 even for integers
  RealSumOfSquares,
  Sum,
  SumOfMagnitudes,
  SumOfSquares,
};

// What becomes of a total in float64, in this order. Other totals heed only `count`, for a mean.
struct Finish {
  int64_t count = 1;  // divides it
  double inside = 0;  // is added
  bool takes_root = false;
  double outside = 0;  // is added
  bool takes_log = false;
  bool inverts = false;
  double inverse_of_zero = std::numeric_limits<double>::infinity();
};

struct TotalKernels {
  int64_t total_bytes;
  // Writes one total for each line, densely.
  void (*total)(const void* x, const LineGroups& lines, void* totals);
  // The same for lines of totals.
  void (*merge)(const void* x, const LineGroups& lines, void* totals);
  // Makes elements of totals, which it may change.
  void (*finish)(void* totals, int64_t count, const Finish& finish, void* y);
};

// Null where there are none.
const TotalKernels* find_totals(Isa isa, Total total, DType dtype);

struct RunningOrder {
  bool is_exclusive = false;
  bool is_reversed = false;
};

// `y` is laid out as `x`, and apart from it.
using RunningKernel = void (*)(const void* x, const LineGroups& lines, RunningOrder order, void* y);
constexpr int64_t kMostRunningColumns = 1024;

// For a Sum or a Product.
RunningKernel find_running_totals(Isa isa, Total total, DType dtype);

}  // namespace ferrule::kernels
