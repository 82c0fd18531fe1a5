// Tensors as the ABI lays them out, and the way between them and the C++ API's.
#pragma once

#include "ferrule/tensor.h"
#include "ort/allocator.h"
#include "ort/mutex.h"

namespace ferrule::ort {

// Refuses a number that names no type.
DType dtype_from(ONNXTensorElementDataType type);
// Undefined for a type that the ABI lacks.
ONNXTensorElementDataType element_type_of(DType dtype) noexcept;
Shape shape_from(const int64_t* sizes, size_t rank);
// Between two of the engine's tensors of one type.
void copy_element(const Tensor& from, size_t from_index, Tensor& to, size_t to_index);

// A caller may write to one at any time, so what it holds is checked at each use. Copies share the elements.
class Dense {
 public:
  Dense() = default;
  // Shares the elements, unless they need packing.
  explicit Dense(const Tensor& tensor);
  // Zeros, or empty strings. With a caller's allocator, whatever its memory holds.
  Dense(DType dtype, const Shape& shape, const Allocator& allocator);
  // A caller's memory. For strings it holds std::string objects, which stay the caller's.
  Dense(DType dtype, const Shape& shape, std::shared_ptr<void> memory, size_t bytes,
        const DeviceMemory* device = nullptr);
  static Dense borrow(DType dtype, const Shape& shape, const void* memory, size_t bytes,
                      const DeviceMemory* device = nullptr);

  // Types narrower than a byte are packed, first element in the lowest bits.
  static size_t byte_size(DType dtype, const Shape& shape);
  size_t byte_size() const { return byte_size(dtype_, shape_); }
  static bool is_packed(DType dtype) noexcept;
  bool is_packed() const noexcept { return is_packed(dtype_); }
  // The byte in which an element begins.
  void* address_of(size_t index) const noexcept;

  DType dtype() const noexcept { return dtype_; }
  const Shape& shape() const noexcept { return shape_; }
  void* data() const noexcept { return const_cast<void*>(storage_.raw_data()); }

  const DeviceMemory* device() const noexcept { return TensorAccess::device(storage_); }
  // Whether the engine can work on these very bytes.
  bool is_direct() const noexcept;
  // For the engine to read. It is a copy where the bytes are packed, misaligned, odd booleans or strings.
  Tensor tensor() const;
  // For the engine to write, if is_direct().
  const Tensor& storage() const noexcept { return storage_; }
  // `source` has this type and shape.
  void assign(const Dense& source) const;
  Dense clone(const Allocator& allocator) const;

  // Strings own memory, so unlike numbers they cannot be read while another thread writes them.
  struct Strings {
    std::unique_lock<Mutex> lock;
    std::span<std::string> items;
  };
  Strings strings() const;

 private:
  DType dtype_ = DType::Float32;
  Shape shape_{0};
  Tensor storage_;  // for a packed type on the host and for a caller's strings, their bytes
};

}  // namespace ferrule::ort
