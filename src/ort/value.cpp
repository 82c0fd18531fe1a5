// Tensors, sequences, maps and optionals.
#include "ort/value.h"

#include <algorithm>
#include <tuple>

#include "ort/memory_info.h"
#include "ort/providers/memory.h"

namespace ferrule::ort {
namespace {

using ValuePin = Pin<ValueObject>;

Type tensor_type(DType dtype, const Shape& shape) {
  std::vector<Dimension> dimensions;
  dimensions.reserve(shape.rank());
  for (const int64_t size : shape) dimensions.push_back({size, ""});
  return Type::tensor(dtype, std::move(dimensions));
}

Type type_of_container(const Value& value, const Type& declared) {
  switch (value.kind()) {
    case Kind::Tensor: return Type::tensor(value.tensor().dtype());
    case Kind::Map: return Type::map(value.map_keys().dtype(), Type::tensor(value.map_values().dtype()));
    case Kind::Sequence:
      if (!value.items().empty()) return Type::sequence(type_of_container(value.items()[0], {}));
      if (declared.kind() == Kind::Optional) return type_of_container(value, declared.element());
      return Type::sequence(declared.element());
    default: return {};
  }
}

Type type_of(const ValueObject& value) {
  if (value.kind == Kind::Tensor) return tensor_type(value.dense.dtype(), value.dense.shape());
  if (value.sparse) return Type::sparse(tensor_type(value.sparse->dtype, value.sparse->dense_shape));
  return value.container_type;
}

const char* name_of(Kind kind) {
  switch (kind) {
    case Kind::Tensor: return "a tensor";
    case Kind::SparseTensor: return "a sparse tensor";
    case Kind::Sequence: return "a sequence";
    case Kind::Map: return "a map";
    default: return "an empty optional";
  }
}

Value container_of(const OrtValue* handle) {
  const ValuePin value(handle);
  if (value->kind != Kind::Sequence && value->kind != Kind::Map) {
    refuse(std::string("Input is not of type sequence or map: found ") + name_of(value->kind), OrtErrorCode::Fail);
  }
  return value->to_engine();
}

// Keys are sorted, and the first of equal keys counts, as in the std::map that ONNX Runtime keeps.
template <class Key>
std::vector<size_t> sorted_entries(const Tensor& keys) {
  const Key* key = keys.data<Key>();
  std::vector<size_t> order(keys.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = i;
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return std::tie(key[a], a) < std::tie(key[b], b); });
  order.erase(std::unique(order.begin(), order.end(), [&](size_t a, size_t b) { return key[a] == key[b]; }),
              order.end());
  return order;
}

Tensor take(const Tensor& from, const std::vector<size_t>& order) {
  Tensor to(from.dtype(), {static_cast<int64_t>(order.size())});
  for (size_t i = 0; i < order.size(); ++i) copy_element(from, order[i], to, i);
  return to;
}

Value make_map(std::span<const OrtValue* const> parts) {
  if (parts.size() != 2) refuse("a map is made of 2 values, found " + std::to_string(parts.size()), OrtErrorCode::Fail);
  const Tensor keys = dense_of(*ValuePin(parts[0])).tensor().to_host();
  const Tensor values = dense_of(*ValuePin(parts[1])).tensor().to_host();
  const bool has_numbers = keys.dtype() == DType::Int64;
  if ((!has_numbers && keys.dtype() != DType::String) || keys.size() != values.size()) {
    refuse(
        "a map needs int64 or string keys and as many values, found " + to_string(keys) + " and " + to_string(values),
        OrtErrorCode::Fail);
  }
  const auto order = has_numbers ? sorted_entries<int64_t>(keys) : sorted_entries<std::string>(keys);
  return Value::map(take(keys, order), take(values, order));
}

Value on_host(const Value& value) {
  return value.kind() == Kind::Tensor ? value.tensor().to_host() : value;
}

Value make_sequence(std::span<const OrtValue* const> parts) {
  std::vector<Value> items;
  for (const OrtValue* part : parts) items.push_back(on_host(ValuePin(part)->to_engine()).clone());
  return Value::sequence(std::move(items));
}

void publish_tensor(const Dense& dense, const OrtMemoryInfo* memory, OrtValue** out) {
  publish(out, std::make_shared<ValueObject>(dense, memory));
}

}  // namespace

ValueObject::ValueObject(const Sparse& tensor, const OrtMemoryInfo* where)
    : kind(Kind::SparseTensor), memory(where), sparse(std::make_unique<Sparse>(tensor)) {}

ValueObject::ValueObject(const Value& value, const Type& declared)
    : kind(value.kind()),
      container(std::make_unique<Value>(value)),
      container_type(type_of_container(value, declared)) {}

Value ValueObject::to_engine() {
  if (kind == Kind::Tensor) return dense.tensor();
  const std::scoped_lock lock(mutex);
  return sparse ? Value(sparse->to_dense()) : *container;
}

std::shared_ptr<ValueObject> from_engine(const Value& value, const Type& declared) {
  if (value.kind() != Kind::Tensor) return std::make_shared<ValueObject>(value, declared);
  if (declared.kind() == Kind::SparseTensor) {
    return std::make_shared<ValueObject>(Sparse::from(value.tensor().to_host()), cpu_memory());
  }
  return std::make_shared<ValueObject>(Dense(value.tensor()), memory_info_of(TensorAccess::device(value.tensor())));
}

void publish_copy(const Tensor& tensor, OrtAllocator* allocator, OrtValue** out) {
  const Allocator source(allocator);
  if (tensor.dtype() == DType::String) source.host_memory();
  publish_tensor(Dense(tensor).clone(source), source.memory(), out);
}

const Dense& dense_of(const ValueObject& value) {
  if (value.kind != Kind::Tensor) {
    refuse(std::string("Argument is not a tensor: found ") + name_of(value.kind), OrtErrorCode::Fail);
  }
  return value.dense;
}

void CreateTensorAsOrtValue(OrtAllocator* allocator, const int64_t* sizes, size_t rank, ONNXTensorElementDataType type,
                            OrtValue** out) {
  const Allocator source(allocator);
  const OrtMemoryInfo* memory = source.memory();
  if (dtype_from(type) == DType::String) check_host_memory(memory);
  publish_tensor({dtype_from(type), shape_from(sizes, rank), source}, memory, out);
}

void CreateTensorWithDataAsOrtValue(const OrtMemoryInfo* memory, void* data, size_t bytes, const int64_t* sizes,
                                    size_t rank, ONNXTensorElementDataType type, OrtValue** out) {
  const std::shared_ptr<const DeviceMemory> device = memory_for(memory);
  publish_tensor(Dense::borrow(dtype_from(type), shape_from(sizes, rank), data, bytes, device.get()), memory, out);
}

void CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator* deleter, void* data, size_t bytes, const int64_t* sizes,
                                              size_t rank, ONNXTensorElementDataType type, OrtValue** out) {
  const Allocator owner(deleter);
  if (deleter->Free == nullptr) refuse("a deleter needs the function Free");
  const OrtMemoryInfo* memory = owner.memory();
  const std::shared_ptr<const DeviceMemory> device = memory_for(memory);
  const Dense checked = Dense::borrow(dtype_from(type), shape_from(sizes, rank), data, bytes, device.get());
  // If the call fails the memory stays the caller's, so it is adopted last.
  const auto adopted = std::make_shared<Allocator::Owned<void>>(nullptr, owner.deleter());
  publish_tensor({checked.dtype(), checked.shape(), {adopted, data}, bytes, device.get()}, memory, out);
  adopted->reset(data);
}

void CreateValue(const OrtValue* const* values, size_t count, ONNXType type, OrtValue** out) {
  if (count == 0) refuse("Number of values should be at least 1.", OrtErrorCode::Fail);
  if (type != ONNXType::Sequence && type != ONNXType::Map) {
    refuse("Input is not of type sequence or map.", OrtErrorCode::Fail);
  }
  const auto parts = array(values, count, "the array of values");
  publish(out, from_engine(type == ONNXType::Map ? make_map(parts) : make_sequence(parts)));
}

void ReleaseValue(OrtValue* value) {
  release<ValueObject>(value);
}

void IsTensor(const OrtValue* value, int* out) {
  result(out) = ValuePin(value)->kind == Kind::Tensor ? 1 : 0;
}

void IsSparseTensor(const OrtValue* value, int* out) {
  result(out) = ValuePin(value)->kind == Kind::SparseTensor ? 1 : 0;
}

void HasValue(const OrtValue* value, int* out) {
  result(out) = ValuePin(value)->kind != Kind::None ? 1 : 0;
}

void GetValueType(const OrtValue* value, ONNXType* out) {
  result(out) = onnx_type_of(ValuePin(value)->kind);
}

void GetTypeInfo(const OrtValue* handle, OrtTypeInfo** out) {
  const Locked<ValueObject> value(handle);
  result(out) = nullptr;
  if (value->kind == Kind::None) return;
  if (!value->type_info) value->type_info.emplace(type_of(*value));
  value->type_info->lend(out);
}

void GetTensorTypeAndShape(const OrtValue* handle, OrtTensorTypeAndShapeInfo** out) {
  const Locked<ValueObject> value(handle);
  if (value->sparse) return publish_shape_info(value->sparse->dtype, value->sparse->dense_shape, out);
  publish_shape_info(dense_of(*value).dtype(), value->dense.shape(), out);
}

void GetTensorElementTypeAndShapeDataReference(const OrtValue* handle, ONNXTensorElementDataType* type,
                                               const int64_t** sizes, size_t* rank) {
  const Locked<ValueObject> value(handle);
  const Shape& shape = value->sparse ? value->sparse->dense_shape : dense_of(*value).shape();
  result(type) = element_type_of(value->sparse ? value->sparse->dtype : value->dense.dtype());
  result(sizes) = shape.rank() > 0 ? shape.begin() : nullptr;
  result(rank) = shape.rank();
}

void GetTensorMemoryInfo(const OrtValue* handle, const OrtMemoryInfo** out) {
  const ValuePin value(handle);
  if (value->kind != Kind::SparseTensor) dense_of(*value);
  result(out) = value->memory;
}

const OrtMemoryDevice* Value_GetMemoryDevice(const OrtValue* handle) {
  const ValuePin value(handle);
  return value->memory != nullptr ? MemoryInfo_GetMemoryDevice(value->memory) : nullptr;
}

void GetTensorMutableData(OrtValue* value, void** out) {
  result(out) = dense_of(*ValuePin(value)).data();
}

void GetTensorData(const OrtValue* value, const void** out) {
  result(out) = dense_of(*ValuePin(value)).data();
}

void GetTensorSizeInBytes(const OrtValue* handle, size_t* out) {
  const ValuePin value(handle);
  if (dense_of(*value).dtype() == DType::String) refuse("String tensors are not supported by this API");
  result(out) = value->dense.byte_size();
}

void TensorAt(OrtValue* handle, const int64_t* location, size_t rank, void** out) {
  const ValuePin value(handle);
  const Dense& dense = dense_of(*value);
  if (dense.dtype() == DType::String) refuse("an element of type string has no address");
  if (dense.device() != nullptr && !dense.device()->has_addresses()) check_host_memory(value->memory);
  if (rank != dense.shape().rank()) {
    refuse("the location has " + std::to_string(rank) + " indices, but the shape is " + to_string(dense.shape()));
  }
  const auto indices = array(location, rank, "the location");
  size_t offset = 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    check_index(indices[axis], dense.shape()[axis]);
    offset = offset * dense.shape()[axis] + indices[axis];
  }
  result(out) = dense.address_of(offset);
}

void GetValueCount(const OrtValue* handle, size_t* out) {
  const Value value = container_of(handle);
  result(out) = value.kind() == Kind::Map ? 2 : value.items().size();
}

// A map's values are its keys and its values. The result is a copy, so that writing to it changes nothing else.
void GetValue(const OrtValue* handle, int index, OrtAllocator* allocator, OrtValue** out) {
  const Value value = container_of(handle);
  const List<Value> items =
      value.kind() == Kind::Map ? List<Value>{value.map_keys(), value.map_values()} : value.items();
  check_index(index, items.size(), OrtErrorCode::Fail);
  const Value item = items[index];
  if (item.kind() != Kind::Tensor) return publish(out, from_engine(item));
  publish_copy(item.tensor(), allocator, out);
}

}  // namespace ferrule::ort
