// Tensors as the engine sees them.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/checked.h"
#include "base/dtype.h"
#include "ferrule/value.h"

namespace ferrule {

// Fails where the tensor would have more bytes than a pointer can span, which takes a 32-bit target.
void check_fits_memory(DType dtype, const Shape& shape);

// Like Tensor(dtype, shape), but numbers are left uninitialised.
Tensor allocate_tensor(DType dtype, const Shape& shape, const DeviceMemory* device = nullptr);

// A one-dimensional copy of the values.
template <class T>
Tensor list_tensor(const std::vector<T>& values) {
  return Tensor::from({std::ssize(values)}, values);
}

// A tensor's type and shape, without its elements.
struct TensorInfo {
  DType dtype = DType::Undefined;
  Shape shape;

  size_t rank() const { return shape.rank(); }
  int64_t size() const { return shape.element_count(); }
  size_t byte_size() const { return static_cast<size_t>(size()) * element_size(dtype); }

  // The product of the sizes of axes [first, last).
  int64_t extent(size_t first, size_t last) const {
    int64_t product = 1;
    for (size_t axis = first; axis < last; ++axis) product *= shape[axis];
    return product;
  }
};

// A tensor that someone else keeps alive: what kernels read and write. Like std::span, a const one can be written
// through; kernels write only their outputs.
struct TensorView : TensorInfo {
  void* memory = nullptr;
  const DeviceMemory* device = nullptr;  // null for memory that the CPU can read

  TensorView() = default;
  TensorView(DType type, const Shape& sizes, void* elements, const DeviceMemory* where = nullptr)
      : TensorInfo{type, sizes}, memory(elements), device(where) {}
  inline TensorView(const Tensor& tensor);  // NOLINT(google-explicit-constructor)

  std::byte* bytes() const { return static_cast<std::byte*>(memory); }

  // Fails unless T is the element type. Booleans are read as std::uint8_t, since a caller's may hold any byte.
  template <class T>
  T* data() const {
    const DType stored = dtype == DType::Bool ? DType::UInt8 : dtype;
    if (stored != dtype_of<T>) [[unlikely]] {
      fail_dtype(dtype_of<T>);
    }
    return static_cast<T*>(memory);
  }
  template <class T>
  std::span<T> span() const {
    return {data<T>(), static_cast<size_t>(size())};
  }

 private:
  [[noreturn]] void fail_dtype(DType wanted) const;
};

// "float32[1, 3]"
std::string to_string(const TensorView& view);

// Copies `count` elements of any type, strings included, between ranges that do not overlap.
void copy_elements(DType dtype, const void* from, void* to, int64_t count);

// In the same memory.
Tensor copy_of(const TensorView& view);

// Whether type, shape and every bit agree.
bool identical(const TensorView& a, const TensorView& b);

// Row-major strides, in elements.
std::vector<int64_t> strides_of(const Shape& shape);

// The engine's way to the parts of a Tensor or Value, without the copies that keep the public API from dangling.
struct TensorAccess {
  static const Shape& shape(const Tensor& tensor) { return tensor.shape_; }
  static const std::shared_ptr<void>& memory(const Tensor& tensor) { return tensor.memory_; }
  static const Tensor& tensor(const Value& value) {
    value.check_kind(Kind::Tensor);
    return value.tensor_;
  }
  static const DeviceMemory* device(const Tensor& tensor) { return tensor.device_; }
  static Tensor adopt(DType dtype, const Shape& shape, std::shared_ptr<void> memory,
                      const DeviceMemory* device = nullptr) {
    Tensor tensor;
    tensor.dtype_ = dtype;
    tensor.shape_ = shape;
    tensor.memory_ = std::move(memory);
    tensor.device_ = device;
    return tensor;
  }

  static const std::shared_ptr<const Value>& memory(const List<Value>& items) { return items.first_; }
  // As Value::sequence, for items that are known to be of one type.
  static Value adopt(List<Value> items) {
    Value sequence;
    sequence.kind_ = Kind::Sequence;
    sequence.items_ = std::move(items);
    return sequence;
  }
};

TensorView::TensorView(const Tensor& tensor)
    : TensorView(tensor.dtype(), TensorAccess::shape(tensor), const_cast<void*>(tensor.raw_data()),
                 TensorAccess::device(tensor)) {}

}  // namespace ferrule
