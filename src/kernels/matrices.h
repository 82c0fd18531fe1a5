// The matrix product of operands as they lie, in any number type. It needs no packed weights and no scratch memory.
#pragma once

#include "ferrule/dtype.h"
#include "kernels/moves.h"

namespace ferrule::kernels {

// Strides count elements.
struct StridedMatrix {
  const void* data;
  int64_t row_stride;
  int64_t column_stride = 1;
};

// All three sizes are positive. No element's value depends on how rows or columns are split between calls.
struct StridedProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  StridedMatrix a;
  StridedMatrix b;
  void* c;
  int64_t c_stride;
  const void* row_bias = nullptr;
  PlaneCopy copy = nullptr;  // of this type, if the rows of b are not dense
  // If set, where each dense row of b starts. Such a row may be read for kRowSlack bytes past its end.
  const int64_t* b_rows = nullptr;
  // So much of the depth is summed in registers at a time. At most kDeepestPanel.
  int64_t block_depth = kDeepestPanel;

  static constexpr int64_t kRowSlack = 64;
  // With AVX-512 a panel then takes 32 KB.
  static constexpr int64_t kDeepestPanel = 128;
};

struct MatrixKernels {
  void (*multiply)(const StridedProduct& product);
  // The same without a bias or b_rows, for a few rows or columns. Both operands are dense along the depth.
  void (*multiply_by_dots)(const StridedProduct& product);
  // Like a PlaneCopy from dense rows, but it adds. It may write back, unchanged, what lies between a row's targets.
  void (*add)(const void* from, void* to, const Plane& plane);
};

// Null unless the type is float32, float64 or an integer of 32 or 64 bits. Integers wrap.
const MatrixKernels* matrix_kernels(Isa isa, DType dtype);

}  // namespace ferrule::kernels
