// Moving elements whose type matters only for its size.
#pragma once

#include <array>

#include "base/containers.h"
#include "base/tensor.h"

namespace ferrule {

// Calls body(T{}) with a type whose assignment copies an element of `dtype`. Reach elements through elements_of<T>.
template <class Body>
void dispatch_by_size(DType dtype, const Body& body) {
  if (dtype == DType::String) return body(TextElement());
  switch (element_size(dtype)) {
    case 1: return body(std::array<std::byte, 1>());
    case 2: return body(std::array<std::byte, 2>());
    case 4: return body(std::array<std::byte, 4>());
    case 8: return body(std::array<std::byte, 8>());
    case 16: return body(std::array<std::byte, 16>());
    default: unsupported("not implemented for {}", dtype);
  }
}

template <class T>
T* elements_of(const TensorView& view) {
  return static_cast<T*>(view.memory);
}

// Copies one element of the view's type to all of its elements.
void fill(const TensorView& view, const void* element);

inline void copy_range(const TensorView& from, int64_t from_start, const TensorView& to, int64_t to_start,
                       int64_t count) {
  const size_t width = element_size(from.dtype);
  copy_elements(from.dtype, from.bytes() + from_start * width, to.bytes() + to_start * width, count);
}

// It does nothing where the output has been given its input's memory.
inline void copy_all(const TensorView& from, const TensorView& to) {
  if (from.memory != to.memory) copy_range(from, 0, to, 0, from.size());
}

}  // namespace ferrule
