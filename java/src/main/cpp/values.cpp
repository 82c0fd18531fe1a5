// Tensors, sparse tensors, sequences and maps.
#include <algorithm>

#include "bind.h"
#include "description.h"
#include "ort/memory_info.h"
#include "ort/value.h"

namespace ferrule::java {
namespace {

using ort::Dense;
using ort::refuse;
using Held = std::shared_ptr<ort::ValueObject>;

int64_t share(const Held& value) {
  return id_of(ort::open_handle(value));
}

int64_t publish(const Dense& dense) {
  return share(std::make_shared<ort::ValueObject>(dense, ort::cpu_memory()));
}

void release(int64_t id) {
  const auto* handle = reinterpret_cast<const void*>(id);  // NOLINT(performance-no-int-to-ptr)
  ort::handles::close(ort::handles::kind_of(handle), handle);
}

std::span<std::byte> bytes_of(const Dense& dense) {
  if (dense.dtype() == DType::String) refuse("expected a tensor of numbers, found strings");
  return {static_cast<std::byte*>(dense.data()), dense.byte_size()};
}

std::span<std::byte> view(const Held& tensor) {
  return bytes_of(ort::dense_of(*tensor));
}

void check_room(int64_t start, size_t bytes, size_t room) {
  if (start >= 0 && static_cast<size_t>(start) + bytes <= room) return;
  refuse("expected " + std::to_string(bytes) + " bytes from offset " + std::to_string(start) + ", found " +
         std::to_string(room) + " in all");
}

// Java fills it before anything reads it. Zeroing it first would add a third to the time of converting an image.
int64_t new_tensor(DType dtype, const std::vector<int64_t>& shape) {
  return publish(Dense(Tensor::uninitialized(dtype, shape)));
}

int64_t copy_array(DType dtype, const std::vector<int64_t>& shape, const PrimitiveArray& array, int first) {
  const int64_t start = first * static_cast<int64_t>(array.element_size());
  check_room(start, Dense::byte_size(dtype, shape), array.byte_size());
  const Dense dense(Tensor::uninitialized(dtype, shape));
  const std::span<std::byte> bytes = bytes_of(dense);
  std::copy_n(array.lock().get() + start, bytes.size(), bytes.data());
  return publish(dense);
}

int64_t borrow_buffer(DType dtype, const std::vector<int64_t>& shape, const DirectBuffer& buffer, int first, int unit) {
  const int64_t start = int64_t{first} * unit;
  const size_t bytes = Dense::byte_size(dtype, shape);
  check_room(start, bytes, buffer.capacity * unit);
  return publish(Dense::borrow(dtype, shape, buffer.address + start, bytes));
}

int64_t copy_strings(const std::vector<int64_t>& shape, const std::vector<std::string>& texts) {
  return publish(Dense(Tensor::from(shape, texts)));
}

void read_array(const Held& tensor, const PrimitiveArray& array) {
  const std::span<std::byte> bytes = view(tensor);
  check_room(0, bytes.size(), array.byte_size());
  std::ranges::copy(bytes, array.lock().get());
}

// A copy, since Java code must not run under the lock.
std::vector<std::string> read_strings(const Held& tensor) {
  const Dense::Strings strings = ort::dense_of(*tensor).strings();
  return {strings.items.begin(), strings.items.end()};
}

Description describe_value(const Held& value) {
  if (value->kind == Kind::Tensor) return describe(value->kind, value->dense.dtype(), value->dense.shape());
  const std::scoped_lock lock(value->mutex);
  if (value->sparse) return describe(value->kind, value->sparse->dtype, value->sparse->dense_shape);
  return describe(*value->container, value->container_type);
}

size_t footprint_of(const Value& value) {
  size_t bytes = 0;
  if (value.kind() == Kind::Map) return footprint_of(value.map_keys()) + footprint_of(value.map_values());
  if (value.kind() == Kind::Sequence) {
    for (const Value& item : value.items()) bytes += sizeof(Value) + footprint_of(item);
  } else if (value.kind() == Kind::Tensor) {
    bytes = value.tensor().byte_size();
    if (value.tensor().dtype() != DType::String) return bytes;
    for (const std::string& text : value.values<std::string>()) bytes += text.size();
  }
  return bytes;
}

// For a new value, to which no other thread can be writing.
int64_t footprint(const Held& value) {
  if (value->container) return footprint_of(*value->container);
  if (!value->sparse) return footprint_of(value->dense.storage());
  const auto& [first, second] = value->sparse->indices;
  return footprint_of(value->sparse->values.storage()) + first.byte_size() + second.byte_size();
}

int64_t item_of(const ort::OrtValue* container, int index) {
  ort::OrtValue* item = nullptr;
  ort::GetValue(container, index, ort::built_in_allocator(ort::OrtAllocatorType::Device), &item);
  return id_of(item);
}

template <class Index>
const Index* indices_in(const Dense& dense) {
  return dense.storage().data<Index>();
}

// The parts are the values and then the indices, CSR's inner before its outer. All are copied.
int64_t new_sparse(ort::OrtSparseFormat format, const std::vector<int64_t>& shape, const std::vector<Held>& parts) {
  const Dense& values = ort::dense_of(*parts.at(0));
  const Dense& indices = ort::dense_of(*parts.at(1));
  const Shape& sizes = values.shape();
  const void* data = bytes_of(values).data();

  ort::OrtValue* handle = nullptr;
  ort::CreateSparseTensorAsOrtValue(ort::built_in_allocator(ort::OrtAllocatorType::Device), shape.data(), shape.size(),
                                    ort::element_type_of(values.dtype()), &handle);
  std::unique_ptr<ort::OrtValue, void (*)(ort::OrtValue*)> sparse(handle, ort::ReleaseValue);
  if (format == ort::OrtSparseFormat::Coo) {
    ort::FillSparseTensorCoo(handle, ort::cpu_memory(), sizes.begin(), sizes.rank(), data, indices_in<int64_t>(indices),
                             indices.storage().size());
  } else if (format == ort::OrtSparseFormat::Csr) {
    const Dense& outer = ort::dense_of(*parts.at(2));
    ort::FillSparseTensorCsr(handle, ort::cpu_memory(), sizes.begin(), sizes.rank(), data, indices_in<int64_t>(indices),
                             indices.storage().size(), indices_in<int64_t>(outer), outer.storage().size());
  } else {
    ort::FillSparseTensorBlockSparse(handle, ort::cpu_memory(), sizes.begin(), sizes.rank(), data,
                                     indices.shape().begin(), indices.shape().rank(), indices_in<int32_t>(indices));
  }
  return id_of(sparse.release());
}

int64_t sparse_part(const Held& value, int index) {
  const std::scoped_lock lock(value->mutex);
  if (!value->sparse) refuse("expected a sparse tensor");
  return publish(index == 0 ? value->sparse->values : value->sparse->indices.at(index - 1));
}

bool is_null(JavaObject field, JavaObject object) {
  return field.jvm.is_null(field.object, object.object);
}

}  // namespace

void add_value_methods(const Methods& methods) {
  methods.add<release>("release");
  methods.add<share>("share");
  methods.add<view>("view");
  methods.add<new_tensor>("newTensor");
  methods.add<copy_array>("copyArray");
  methods.add<borrow_buffer>("borrowBuffer");
  methods.add<copy_strings>("copyStrings");
  methods.add<read_array>("readArray");
  methods.add<read_strings>("readStrings");
  methods.add<describe_value>("describe");
  methods.add<footprint>("footprint");
  methods.add<item_of>("item");
  methods.add<new_sparse>("newSparse");
  methods.add<sparse_part>("sparsePart");
  methods.add<is_null>("isNull");
}

}  // namespace ferrule::java
