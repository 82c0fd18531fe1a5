#include "base/tensor.h"

#include <cstring>

#include "base/containers.h"
#include "base/device_memory.h"
#include "base/memory.h"

namespace ferrule {
namespace {

size_t bytes_for(DType dtype, const Shape& shape) {
  if (element_size(dtype) == 0) fail(ErrorCode::InvalidArgument, "{} names no element type", static_cast<int>(dtype));
  check_fits_memory(dtype, shape);
  return static_cast<size_t>(shape.element_count()) * element_size(dtype);
}

}  // namespace

void check_fits_memory(DType dtype, const Shape& shape) {
  if (static_cast<std::uint64_t>(shape.element_count()) * element_size(dtype) <= PTRDIFF_MAX) return;
  fail(ErrorCode::LimitExceeded, "{}{} does not fit the memory of a 32-bit program", dtype, shape);
}

Tensor allocate_tensor(DType dtype, const Shape& shape, const DeviceMemory* device) {
  const size_t bytes = bytes_for(dtype, shape);
  if (device != nullptr) {
    if (dtype == DType::String) fail(ErrorCode::InvalidArgument, "strings cannot lie in a device's memory");
    return TensorAccess::adopt(dtype, shape, device->allocate(bytes), device);
  }
  return TensorAccess::adopt(
      dtype, shape, dtype == DType::String ? allocate_strings(bytes / sizeof(std::string)) : allocate_buffer(bytes));
}

Tensor Tensor::uninitialized(DType dtype, const Shape& shape) {
  return allocate_tensor(dtype, shape);
}

Tensor::Tensor(DType dtype, const Shape& shape) : Tensor(allocate_tensor(dtype, shape)) {
  if (dtype != DType::String) std::memset(memory_.get(), 0, byte_size());
}

Tensor::Tensor(DType dtype, const Shape& shape, std::shared_ptr<void> memory, size_t bytes)
    : dtype_(dtype), shape_(shape), memory_(std::move(memory)) {
  if (dtype == DType::String) fail(ErrorCode::InvalidArgument, "a string tensor cannot use the caller's memory");
  const size_t needed = bytes_for(dtype, shape);
  const size_t found = memory_.get() != nullptr ? bytes : 0;
  if (found < needed) {
    fail(ErrorCode::InvalidArgument, "not enough space for {}: expected {} bytes, found {}", *this, needed, found);
  }
}

Tensor Tensor::to_host() const {
  return moved_to(*this, nullptr);
}

Tensor Tensor::clone() const {
  return copy_of(*this);
}

Tensor Tensor::reshaped(const Shape& shape) const {
  check_count(shape, size());
  return TensorAccess::adopt(dtype_, shape, memory_, device_);
}

void Tensor::check_count(const Shape& shape, size_t count) {
  if (static_cast<size_t>(shape.element_count()) == count) return;
  fail(ErrorCode::InvalidArgument, "the shape {} has {} elements, but {} were given", shape, shape.element_count(),
       count);
}

void Tensor::check_dtype(DType wanted) const {
  if (wanted != dtype_) fail(ErrorCode::InvalidArgument, "asked for {} elements of a {} tensor", wanted, dtype_);
  if (device_ != nullptr) {
    fail(ErrorCode::InvalidArgument, "{} lies in the memory {}, which the CPU cannot read: call to_host() first", *this,
         device_->name());
  }
}

void TensorView::fail_dtype(DType wanted) const {
  fail(ErrorCode::InvalidModel, "expected a tensor of {}, found {}", wanted, dtype);
}

std::string to_string(const TensorView& view) {
  return to_string(view.dtype) + to_string(view.shape);
}

std::string to_string(const Tensor& tensor) {
  return to_string(TensorView(tensor));
}

void copy_elements(DType dtype, const void* from, void* to, int64_t count) {
  if (count <= 0) return;
  if (dtype == DType::String) {
    std::copy_n(static_cast<const TextElement*>(from), count, static_cast<TextElement*>(to));
  } else {
    std::memcpy(to, from, static_cast<size_t>(count) * element_size(dtype));
  }
}

Tensor copy_of(const TensorView& view) {
  Tensor copy = allocate_tensor(view.dtype, view.shape, view.device);
  copy_tensor(view, copy);
  return copy;
}

bool identical(const TensorView& a, const TensorView& b) {
  if (a.dtype != b.dtype || a.shape != b.shape) return false;
  if (a.dtype == DType::String) return std::ranges::equal(a.span<std::string>(), b.span<std::string>());
  return a.size() == 0 || std::memcmp(a.memory, b.memory, a.byte_size()) == 0;
}

std::vector<int64_t> strides_of(const Shape& shape) {
  std::vector<int64_t> strides(shape.rank(), 1);
  for (size_t axis = shape.rank(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

}  // namespace ferrule
