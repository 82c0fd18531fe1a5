#include "description.h"

#include "ort/type_info.h"

namespace ferrule::java {
namespace {

Description start(Kind kind, DType dtype, size_t rank) {
  return {static_cast<int64_t>(ort::onnx_type_of(kind)), static_cast<int64_t>(dtype), static_cast<int64_t>(rank)};
}

Description container_of(const Type& type, int64_t length, const Description& content) {
  Description description = start(type.kind(), type.dtype(), 1);
  description.push_back(length);
  for (const int64_t number : content) description.push_back(number);
  return description;
}

}  // namespace

Description describe(const Type& declared) {
  const Kind kind = declared.kind();
  if (kind == Kind::Optional) return describe(declared.element());
  if (kind == Kind::Sequence || kind == Kind::Map) return container_of(declared, -1, describe(declared.element()));
  Description description = start(kind, declared.dtype(), declared.shape().size());
  for (const Dimension& dimension : declared.shape()) description.push_back(dimension.size);
  return description;
}

Description describe(Kind kind, DType dtype, const Shape& shape) {
  Description description = start(kind, dtype, shape.rank());
  for (const int64_t size : shape) description.push_back(size);
  return description;
}

Description describe(const Value& container, const Type& type) {
  if (container.kind() == Kind::None) return describe(Type());
  if (container.kind() == Kind::Map)
    return container_of(type, container.map_keys().shape()[0], describe(type.element()));
  const List<Value> items = container.items();
  const bool has_maps = !items.empty() && items[0].kind() == Kind::Map;
  return container_of(type, std::ssize(items),
                      has_maps ? describe(items[0], type.element()) : describe(type.element()));
}

}  // namespace ferrule::java
