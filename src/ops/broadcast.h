// NumPy's broadcasting, for rules and for kernels.
#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/attributes.h"
#include "graph/dim.h"

namespace ferrule {

// The shape that both broadcast to.
Dims broadcast(const Dims& a, const Dims& b);

// Checks that `from` broadcasts to `to` without changing it. The error calls it `what`.
void check_broadcasts_to(const Dims& from, const Dims& to, std::string_view what);

// The strides, in elements, that read a dense tensor of shape `from` as one of shape `to`.
Ints broadcast_strides(const Shape& from, const Shape& to);

// One index space, walked by several tensors with strides of their own.
class StridedWalk {
 public:
  // Axes of size 1 are dropped, and neighbours that every tensor walks as one are merged. At least one axis remains.
  StridedWalk(const Ints& sizes, const std::vector<Ints>& strides);
  // Walks `output` in order, and each of `inputs` as broadcast to it. The output is the last tensor.
  static StridedWalk broadcasting(std::span<const Shape> inputs, const Shape& output);

  const Ints& sizes() const { return sizes_; }
  const Ints& strides(size_t tensor) const { return strides_[tensor]; }

  // A row is the innermost axis.
  int64_t row_count() const { return row_count_; }
  int64_t row_length() const { return sizes_.back(); }
  int64_t row_stride(size_t tensor) const { return strides_[tensor].back(); }
  // Where a row starts in a tensor.
  int64_t row_offset(size_t tensor, int64_t row) const {
    int64_t offset = 0;
    for (size_t axis = sizes_.size() - 1; axis-- > 1; row /= sizes_[axis]) {
      offset += row % sizes_[axis] * strides_[tensor][axis];
    }
    return offset + row * strides_[tensor][0];
  }
  // Where an element of the index space lies in a tensor.
  int64_t offset(size_t tensor, int64_t index) const {
    return row_offset(tensor, index / row_length()) + index % row_length() * row_stride(tensor);
  }

 private:
  Ints sizes_;
  std::vector<Ints> strides_;
  int64_t row_count_ = 1;
};

}  // namespace ferrule
