// Reductions of float32 that other steps are made of. Every count is positive. totals.h has the general ones.
#pragma once

#include "kernels/isa.h"

namespace ferrule::kernels {

struct Range {
  float low;
  float high;
};

struct ReductionKernels {
  float (*sum)(const float* x, int64_t count);
  // `y` may be `x`.
  void (*log_softmax)(const float* x, int64_t count, float* y);
  // The smallest and the largest of the elements and zero. NaN is ignored.
  Range (*range)(const float* x, int64_t count);

  // The products of a vector with a matrix that is not packed, for where it is used once.
  // y[row] is the sum over the columns of x[column] times the matrix's element.
  void (*project)(const float* x, const float* matrix, int64_t stride, int64_t rows, int64_t columns, float* y);
  // y[column] is the sum over the rows of x[row] times the matrix's element.
  void (*mix)(const float* x, const float* matrix, int64_t stride, int64_t rows, int64_t columns, float* y);
};

const ReductionKernels& reduction_kernels(Isa isa);

}  // namespace ferrule::kernels
