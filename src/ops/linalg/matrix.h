// The one matrix product behind every plain kernel.
#pragma once

#include <cstdint>

#include "base/tensor.h"
#include "base/workers.h"

namespace ferrule {

// Borrowed elements. Strides count elements.
template <class T>
struct Matrix {
  T* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  T& at(int64_t row, int64_t column) const { return data[row * row_stride + column * column_stride]; }
  Matrix from(int64_t row, int64_t column) const { return {&at(row, column), row_stride, column_stride}; }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

struct ProductSizes {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// c += a * b, for float, double, std::uint32_t and std::uint64_t. Signed integers use the unsigned type, whose sums
// wrap and have the same bits. The order of an element's sum depends on the depth alone.
template <class T>
void multiply_add(ProductSizes sizes, Matrix<const T> a, Matrix<const T> b, Matrix<T> c);
template <class T>
void multiply_add(ProductSizes sizes, Matrix<const T> a, Matrix<const T> b, Matrix<T> c, Workers& workers);

}  // namespace ferrule
