// Strided copies of elements whose type matters only for its size.
#pragma once

#include <cstddef>

#include "kernels/isa.h"

namespace ferrule::kernels {

// Element (r, c) goes from r * from_row + c * from_column to r * to_row + c * to_column. Strides count elements.
struct Plane {
  int64_t rows;
  int64_t columns;
  int64_t from_row;
  int64_t from_column;
  int64_t to_row;
  int64_t to_column;

  // From a matrix with rows `from_stride` apart to its transposition, which has `rows` x `columns` elements.
  static Plane transposition(int64_t rows, int64_t columns, int64_t from_stride, int64_t to_stride) {
    return {rows, columns, 1, from_stride, to_stride, 1};
  }
};

// The two sides do not overlap, and both counts are positive.
using PlaneCopy = void (*)(const void* from, void* to, const Plane& plane);

// For elements of 1, 2, 4, 8 or 16 bytes.
PlaneCopy plane_copy(Isa isa, size_t width);

}  // namespace ferrule::kernels
