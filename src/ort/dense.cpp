#include "ort/dense.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ort/handles.h"
#include "ort/providers/memory.h"

namespace ferrule::ort {
namespace {

constexpr int kLastCommonType = static_cast<int>(DType::Float4E2M1);

// 8 for every type that is not packed.
size_t packed_bits(DType dtype) {
  if (dtype == DType::Int4 || dtype == DType::UInt4 || dtype == DType::Float4E2M1) return 4;
  return dtype == DType::Int2 || dtype == DType::UInt2 ? 2 : 8;
}

DType storage_type(DType dtype) {
  return packed_bits(dtype) < 8 ? DType::UInt8 : dtype;
}

Shape storage_shape(DType dtype, const Shape& shape) {
  return packed_bits(dtype) < 8 ? Shape{static_cast<int64_t>(Dense::byte_size(dtype, shape))} : shape;
}

Tensor pack(const Tensor& tensor) {
  const size_t bits = packed_bits(tensor.dtype());
  Tensor packed(DType::UInt8, storage_shape(tensor.dtype(), tensor.shape()));
  const auto* from = static_cast<const std::uint8_t*>(tensor.raw_data());
  auto* to = packed.data<std::uint8_t>();
  for (size_t i = 0; i < tensor.size(); ++i) to[i * bits / 8] |= from[i] << (i * bits % 8);
  return packed;
}

Tensor unpack(const Dense& packed) {
  const size_t bits = packed_bits(packed.dtype());
  Tensor tensor(packed.dtype(), packed.shape());
  const auto* from = static_cast<const std::uint8_t*>(packed.data());
  auto* to = static_cast<std::uint8_t*>(tensor.raw_data());
  for (size_t i = 0; i < tensor.size(); ++i) to[i] = (from[i * bits / 8] >> (i * bits % 8)) & ((1U << bits) - 1);
  return tensor;
}

std::span<std::uint8_t> bytes_of(const Tensor& tensor) {
  return {static_cast<std::uint8_t*>(const_cast<void*>(tensor.raw_data())), tensor.size()};
}

// In C any byte but 0 is true. The engine relies on 1.
Tensor normalised(const Tensor& booleans) {
  if (std::ranges::all_of(bytes_of(booleans), [](std::uint8_t byte) { return byte <= 1; })) return booleans;
  const Tensor copy = booleans.clone();
  for (std::uint8_t& byte : bytes_of(copy)) byte = byte != 0 ? 1 : 0;
  return copy;
}

// Only a C++ caller can have std::string objects. This catches the likely mistakes of others, such as zeros, numbers or
// text, by reading each object's own fields and not following its pointer.
void check_strings(const void* memory, int64_t count) {
  const auto address = [](const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
  const auto is_plausible = [&](const std::string& text) {
    constexpr std::uintptr_t kLowestAddress = 0x10000;
    constexpr size_t kLongest = size_t{1} << 31;
    const std::uintptr_t first = address(text.data());
    if (first - address(&text) < sizeof(std::string)) return text.size() < sizeof(std::string);
    return first >= kLowestAddress && first % alignof(void*) == 0 && text.size() <= text.capacity() &&
           text.capacity() > 0 && text.capacity() < kLongest;
  };
  if (address(memory) % alignof(std::string) != 0 ||
      !std::ranges::all_of(std::span(static_cast<const std::string*>(memory), count), is_plausible)) {
    refuse("a string tensor on the caller's memory needs an array of std::string; use FillStringTensor instead");
  }
}

}  // namespace

DType dtype_from(ONNXTensorElementDataType type) {
  using enum ONNXTensorElementDataType;
  if (type == UInt2) return DType::UInt2;
  if (type == Int2) return DType::Int2;
  if (type == Float8E8M0) return DType::Float8E8M0;
  const int number = static_cast<int>(type);
  if (number <= 0 || number > kLastCommonType) {
    refuse("tensor type " + std::to_string(number) + " is not supported", OrtErrorCode::NotImplemented);
  }
  return static_cast<DType>(number);
}

ONNXTensorElementDataType element_type_of(DType dtype) noexcept {
  using enum ONNXTensorElementDataType;
  if (dtype == DType::UInt2) return UInt2;
  if (dtype == DType::Int2) return Int2;
  if (dtype == DType::Float8E8M0) return Float8E8M0;
  return static_cast<int>(dtype) <= kLastCommonType ? static_cast<ONNXTensorElementDataType>(dtype) : Undefined;
}

Shape shape_from(const int64_t* sizes, size_t rank) {
  return Shape(array(sizes, rank, "the shape"));
}

void copy_element(const Tensor& from, size_t from_index, Tensor& to, size_t to_index) {
  if (from.dtype() == DType::String) {
    to.data<std::string>()[to_index] = from.data<std::string>()[from_index];
    return;
  }
  const size_t size = element_size(from.dtype());
  std::memcpy(static_cast<std::byte*>(to.raw_data()) + to_index * size,
              static_cast<const std::byte*>(from.raw_data()) + from_index * size, size);
}

Dense::Dense(const Tensor& tensor)
    : dtype_(tensor.dtype()),
      shape_(tensor.shape()),
      storage_(packed_bits(dtype_) < 8 && !tensor.is_on_device() ? pack(tensor) : tensor) {}

Dense::Dense(DType dtype, const Shape& shape, const Allocator& allocator) : dtype_(dtype), shape_(shape) {
  if (allocator.is_built_in() || dtype == DType::String) {
    storage_ = Tensor(storage_type(dtype), storage_shape(dtype, shape));
  } else {
    const std::shared_ptr<const DeviceMemory> memory = memory_for(allocator.memory());
    *this = Dense(dtype, shape, allocator.allocate<std::byte>(byte_size()), byte_size(), memory.get());
    if (allocator.is_counting() && !memory && byte_size() > 0) std::memset(data(), 0, byte_size());
  }
}

Dense::Dense(DType dtype, const Shape& shape, std::shared_ptr<void> memory, size_t bytes, const DeviceMemory* device)
    : dtype_(dtype), shape_(shape) {
  if (device != nullptr) {
    if (dtype == DType::String) refuse("strings cannot lie in a device's memory");
    const size_t found = memory.get() != nullptr ? bytes : 0;
    if (found < byte_size())
      refuse(format_text("not enough space for {}{}: expected {} bytes, found {}", dtype, shape, byte_size(), found));
    const auto both = std::make_shared<std::pair<std::shared_ptr<const void>, std::shared_ptr<void>>>(
        device->shared_from_this(), memory);
    storage_ = TensorAccess::adopt(dtype, shape, {both, memory.get()}, device);
    return;
  }
  if (dtype != DType::String) {
    storage_ = Tensor(storage_type(dtype), storage_shape(dtype, shape), std::move(memory), bytes);
    return;
  }
  storage_ = Tensor(DType::UInt8, {static_cast<int64_t>(byte_size())}, std::move(memory), bytes);
  check_strings(data(), shape.element_count());
}

Dense Dense::borrow(DType dtype, const Shape& shape, const void* memory, size_t bytes, const DeviceMemory* device) {
  if (handles::is_handle(memory)) refuse("expected the address of the elements, found a handle");
  return {dtype, shape, std::shared_ptr<void>(std::shared_ptr<void>(), const_cast<void*>(memory)), bytes, device};
}

size_t Dense::byte_size(DType dtype, const Shape& shape) {
  const auto count = static_cast<size_t>(shape.element_count());
  return (count * element_size(dtype) * packed_bits(dtype) + 7) / 8;
}

bool Dense::is_packed(DType dtype) noexcept {
  return packed_bits(dtype) < 8;
}

void* Dense::address_of(size_t index) const noexcept {
  return static_cast<std::byte*>(data()) + index * element_size(dtype_) * packed_bits(dtype_) / 8;
}

bool Dense::is_direct() const noexcept {
  const bool is_aligned = (reinterpret_cast<std::uintptr_t>(data()) & (element_size(dtype_) - 1)) == 0;
  return device() != nullptr || (is_aligned && !is_packed() && dtype_ != DType::String);
}

Tensor Dense::tensor() const {
  if (is_direct()) return dtype_ == DType::Bool && device() == nullptr ? normalised(storage_) : storage_;
  if (is_packed()) return unpack(*this);
  if (dtype_ != DType::String) return storage_.clone();
  const Strings held = strings();
  return Tensor::from(shape_, held.items);
}

void Dense::assign(const Dense& source) const {
  if (dtype_ == DType::String) {
    // Two locks are never held at once.
    Tensor copy = source.tensor();
    std::move(copy.data<std::string>(), copy.data<std::string>() + copy.size(), strings().items.begin());
  } else if (device() != nullptr) {
    copy_tensor(source.tensor(), storage_);
  } else if (source.device() != nullptr) {
    assign(Dense(source.storage_.to_host()));
  } else if (byte_size() > 0) {
    std::memmove(data(), source.data(), byte_size());
  }
}

Dense Dense::clone(const Allocator& allocator) const {
  const Dense copy(dtype_, shape_, allocator);
  copy.assign(*this);
  return copy;
}

Dense::Strings Dense::strings() const {
  if (dtype_ != DType::String) refuse("expected a tensor of strings, found " + to_string(dtype_), OrtErrorCode::Fail);
  // Copies share their elements, so the address chooses the lock.
  static std::array<Mutex, 61> locks;
  return {std::unique_lock(locks[reinterpret_cast<std::uintptr_t>(data()) % locks.size()]),
          {static_cast<std::string*>(data()), static_cast<size_t>(shape_.element_count())}};
}

}  // namespace ferrule::ort
