// Kernels that work along the rows of a matrix. Where input and output have one shape, they may be the same memory.
#pragma once

#include "kernels/isa.h"

namespace ferrule::kernels {

struct Normalization {
  float epsilon = 0;
  bool subtracts_mean = true;
  // One for each column; either may be null.
  const float* scale = nullptr;
  const float* bias = nullptr;
  // One for the whole row, applied first.
  float row_scale = 1;
  float row_bias = 0;
};

struct SoftmaxRow {
  float scale = 1;              // multiplies the row first
  const float* mask = nullptr;  // is then added to it
  bool zero_if_nan = false;
  bool zero_if_masked = false;  // where every score is minus infinity
};

// Every count is positive.
struct RowKernels {
  // A softmax, but for a last factor, which it returns.
  float (*exponentiate)(const float* x, int64_t count, const SoftmaxRow& options, float* y);
  void (*softmax)(const float* x, int64_t count, float* y);
  void (*normalize)(const float* x, int64_t count, const Normalization& options, float* y);
  // y is the sum over the taps of weights[tap] times the row at x + offsets[tap].
  void (*blend)(const float* x, const int64_t* offsets, const float* weights, int64_t taps, int64_t columns, float* y);
  // These two work bit for bit, so they serve any 32-bit type. The blocks do not overlap.
  void (*copy)(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to, int64_t to_stride);
  void (*transpose)(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                    int64_t to_stride);
};

const RowKernels& rows_kernels(Isa isa);

}  // namespace ferrule::kernels
