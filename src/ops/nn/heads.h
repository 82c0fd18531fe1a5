// Tensors of attention heads, in whichever order their axes are stored.
#pragma once

#include "graph/dim.h"
#include "ops/linalg/matrix.h"

namespace ferrule {

// A view as [batch, count, length, size]. The last axis is contiguous; the strides count elements.
struct Heads {
  // Takes a tensor of that shape, or one of [batch, length, count * size] with a positive `heads`.
  Heads(const TensorView& view, int64_t heads);

  // Tokens [first, first + tokens) alone.
  Heads span(int64_t first, int64_t tokens) const;

  std::byte* address(int64_t item, int64_t head, int64_t token) const {
    return memory + (item * batch_stride + head * head_stride + token * token_stride) *
                        static_cast<int64_t>(element_size(dtype));
  }
  // A row for each token from `token` on.
  template <class T>
  Matrix<T> matrix(int64_t item, int64_t head, int64_t token = 0) const {
    return {reinterpret_cast<T*>(address(item, head, token)), token_stride};
  }

  DType dtype;
  std::byte* memory;
  int64_t batch;
  int64_t count;
  int64_t length;
  int64_t size;
  int64_t batch_stride;
  int64_t head_stride;
  int64_t token_stride;
};

// The same four sizes for a rule. `heads` is 0 where the node gives none; the error calls it `attribute`.
Dims head_dims(const Dims& dims, int64_t heads, std::string_view attribute);

// Both have one type and the same sizes.
void copy_heads(const Heads& from, const Heads& to);

}  // namespace ferrule
