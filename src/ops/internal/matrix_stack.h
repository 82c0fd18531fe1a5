#pragma once

#include "graph/query.h"

namespace ferrule {

// A tensor as a stack of matrices, with a stride of 0 wherever it broadcasts.
struct MatrixStack {
  Ints batch_strides;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  MatrixStack() = default;
  MatrixStack(const Shape& shape, const Ints& perm, size_t rank) : batch_strides(rank, 0) {
    const Ints sizes = permuted(shape.to_vector(), perm);
    const Ints strides = permuted(strides_of(shape), perm);
    const size_t missing = rank - sizes.size();
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      batch_strides[missing + axis] = sizes[axis] == 1 ? 0 : strides[axis];
    if (!sizes.empty()) columns = sizes.back();
    if (sizes.size() > 1) rows = sizes[sizes.size() - 2];
    row_stride = batch_strides[rank - 2];
    column_stride = batch_strides[rank - 1];
    batch_strides.resize(rank - 2);
  }

  int64_t offset(int64_t row, int64_t column) const { return row * row_stride + column * column_stride; }
};

}  // namespace ferrule
