#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <string>

#include "ferrule/dtype.h"
#include "ferrule/list.h"
#include "ferrule/shape.h"

namespace ferrule {

class DeviceMemory;

// A dense array in row-major order. Copies share the elements and keep them alive; clone() makes separate ones.
class FERRULE_API Tensor {
 public:
  // A float32 tensor of shape [0].
  Tensor() = default;
  // Zeros, or empty strings.
  Tensor(DType dtype, const Shape& shape);
  // Uses the caller's memory without a copy. `bytes` must cover the shape. Not for strings.
  Tensor(DType dtype, const Shape& shape, std::shared_ptr<void> memory, std::size_t bytes);

  // For a caller that writes every element itself, and so need not pay for zeros.
  static Tensor uninitialized(DType dtype, const Shape& shape);

  // Copies `values`, whose type gives the DType.
  template <std::ranges::sized_range Range>
  static Tensor from(const Shape& shape, const Range& values) {
    using T = std::ranges::range_value_t<Range>;
    check_count(shape, std::ranges::size(values));
    Tensor tensor(dtype_of<T>, shape);
    std::copy(std::ranges::begin(values), std::ranges::end(values), tensor.data<T>());
    return tensor;
  }
  template <class T>
  static Tensor from(const Shape& shape, std::initializer_list<T> values) {
    return from<std::initializer_list<T>>(shape, values);
  }
  template <class T>
  static Tensor scalar(T value) {
    return from<T>(Shape(), {value});
  }

  // Moving copies, so that no Tensor is ever left with a shape and no elements.
  Tensor(const Tensor&) = default;
  Tensor& operator=(const Tensor&) = default;
  ~Tensor() = default;

  DType dtype() const noexcept { return dtype_; }
  Shape shape() const noexcept { return shape_; }
  std::size_t size() const noexcept { return static_cast<std::size_t>(shape_.element_count()); }
  std::size_t byte_size() const noexcept { return size() * element_size(dtype_); }

  // The elements, kept alive by the result. T must be the element type.
  template <class T>
  List<T> values() const {
    return List<T>(std::shared_ptr<const T>(memory_, data<T>()), size());
  }

  // Plain pointers, valid while this Tensor or a copy lives. A temporary gives out none.
  template <class T>
  const T* data() const& {
    check_dtype(dtype_of<T>);
    return static_cast<const T*>(memory_.get());
  }
  template <class T>
  T* data() & {
    check_dtype(dtype_of<T>);
    return static_cast<T*>(memory_.get());
  }
  const void* raw_data() const& noexcept { return memory_.get(); }
  void* raw_data() & noexcept { return memory_.get(); }
  template <class T>
  void data() const&& = delete;
  void raw_data() const&& = delete;

  // See RunOptions::keep_on_device. `data` and `values` then throw, and `raw_data` is the device's own address.
  bool is_on_device() const noexcept { return device_ != nullptr; }
  // This tensor, or a copy that the CPU can read.
  Tensor to_host() const;

  Tensor clone() const;
  // The same elements under another shape of the same size.
  Tensor reshaped(const Shape& shape) const;

 private:
  friend struct TensorAccess;
  static void check_count(const Shape& shape, std::size_t count);
  void check_dtype(DType wanted) const;

  DType dtype_ = DType::Float32;
  Shape shape_{0};
  std::shared_ptr<void> memory_;
  const DeviceMemory* device_ = nullptr;  // memory_ keeps it alive
};

// "float32[1, 3]"
FERRULE_API std::string to_string(const Tensor& tensor);

}  // namespace ferrule
