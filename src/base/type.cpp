#include "ferrule/type.h"

#include "base/error.h"
#include "base/limits.h"

namespace ferrule {

Type::Type(Kind kind, DType dtype, const Type& element)
    : kind_(kind), dtype_(dtype), element_(std::make_shared<const Type>(element)) {
  int depth = 0;
  for (const Type* inner = element_.get(); inner != nullptr; inner = inner->element_.get()) ++depth;
  if (depth > limits::kTypeDepth) {
    fail(ErrorCode::LimitExceeded, "types are nested deeper than the limit of {}", limits::kTypeDepth);
  }
}

Type Type::tensor(DType dtype) {
  Type type;
  type.kind_ = Kind::Tensor;
  type.dtype_ = dtype;
  return type;
}

Type Type::tensor(DType dtype, List<Dimension> shape) {
  Type type = tensor(dtype);
  type.has_shape_ = true;
  type.shape_ = std::move(shape);
  return type;
}

Type Type::sparse(const Type& tensor) {
  Type type = tensor;
  type.kind_ = Kind::SparseTensor;
  return type;
}

Type Type::sequence(const Type& element) {
  return {Kind::Sequence, DType::Undefined, element};
}

Type Type::map(DType key, const Type& value) {
  return {Kind::Map, key, value};
}

Type Type::optional(const Type& element) {
  return {Kind::Optional, DType::Undefined, element};
}

namespace {

std::string tensor_text(const Type& type) {
  std::string sizes = type.has_shape() ? "" : "...";
  for (const Dimension& dimension : type.shape()) {
    if (!sizes.empty()) sizes += ", ";
    sizes +=
        dimension.size >= 0 ? std::to_string(dimension.size) : escape(dimension.name.empty() ? "?" : dimension.name);
  }
  return format_text("{}[{}]", type.dtype(), sizes);
}

}  // namespace

std::string to_string(const Type& type) {
  switch (type.kind()) {
    case Kind::Tensor: return tensor_text(type);
    case Kind::SparseTensor: return "sparse " + tensor_text(type);
    case Kind::Sequence: return format_text("sequence<{}>", type.element());
    case Kind::Map: return format_text("map<{}, {}>", type.dtype(), type.element());
    case Kind::Optional: return format_text("optional<{}>", type.element());
    case Kind::None: break;
  }
  return "unknown";
}

}  // namespace ferrule
