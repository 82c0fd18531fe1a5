// Temporary memory for plain kernels. It comes from allocate_tensor, so it counts against the session's ceiling.
#pragma once

#include "base/convert.h"

namespace ferrule {

// Uninitialised rows of equal length: often one for each worker.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t length) : Scratch(1, length) {}
  Scratch(int64_t rows, int64_t length)
      : tensor_(allocate_tensor(dtype_of<T>, {rows, length})), data_(tensor_.data<T>()), length_(length) {}

  T* data() const { return data_; }
  T* row(int64_t index) const { return data_ + index * length_; }

 private:
  Tensor tensor_;
  T* data_;
  int64_t length_;
};

// A view's elements in the type `dtype`. They are only borrowed where they have that type already.
inline Tensor in_dtype(const TensorView& view, DType dtype) {
  if (view.dtype != dtype) return converted(view, dtype);
  return TensorAccess::adopt(dtype, view.shape, {std::shared_ptr<void>(), view.memory});
}

}  // namespace ferrule
