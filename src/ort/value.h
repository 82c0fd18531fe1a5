#pragma once

#include <array>
#include <optional>

#include "ferrule/value.h"
#include "ort/dense.h"
#include "ort/handles.h"
#include "ort/type_info.h"

namespace ferrule::ort {

// The elements of a sparse tensor. Its indices may be a caller's memory, so they are checked when they are used.
struct Sparse {
  DType dtype = DType::Float32;
  Shape dense_shape;
  // Null where the values are the caller's memory.
  OrtAllocator* allocator = nullptr;
  OrtSparseFormat format = OrtSparseFormat::Undefined;
  Dense values;
  std::array<Dense, 2> indices;  // CSR's are the inner and the outer; the other formats have one

  // The engine computes on dense tensors.
  static Sparse from(const Tensor& dense);
  Tensor to_dense() const;
};

// Its kind never changes. Handles, bindings and queued runs share it.
struct ValueObject : Object<OrtValue, HandleKind::Value> {
  ValueObject(const Dense& tensor, const OrtMemoryInfo* where) : kind(Kind::Tensor), dense(tensor), memory(where) {}
  ValueObject(const Sparse& tensor, const OrtMemoryInfo* where);
  // A sequence, a map or nothing. `declared` stands in for what an empty sequence cannot tell.
  ValueObject(const Value& value, const Type& declared);

  // For the engine to read.
  Value to_engine();

  const Kind kind;
  const Dense dense;
  const OrtMemoryInfo* const memory = nullptr;

  // Guards the rest.
  Mutex mutex;
  std::unique_ptr<Sparse> sparse;
  std::unique_ptr<Value> container;
  Type container_type;
  std::optional<KeptTypeInfo> type_info;
};

// `declared` is needed only for what is not a dense tensor.
std::shared_ptr<ValueObject> from_engine(const Value& value, const Type& declared = {});

// Gives the caller a copy in the memory of its allocator.
void publish_copy(const Tensor& tensor, OrtAllocator* allocator, OrtValue** out);
// Refuses a value of another kind.
const Dense& dense_of(const ValueObject& value);

}  // namespace ferrule::ort
