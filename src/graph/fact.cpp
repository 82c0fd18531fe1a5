#include "graph/fact.h"

#include <array>

#include "base/map_table.h"

namespace ferrule {
namespace {

// An empty sequence does not know its element type: that is Kind::None.
Type type_of(const Value& value) {
  if (const MapTable* table = map_table_of(value)) {
    return Type::sequence(Type::map(table->keys.dtype(), Type::tensor(table->values.dtype(), {})));
  }
  switch (value.kind()) {
    case Kind::Tensor: return Type::tensor(value.tensor().dtype());
    case Kind::Sequence: return Type::sequence(value.items().empty() ? Type() : type_of(value.items()[0]));
    case Kind::Map: return Type::map(value.map_keys().dtype(), Type::tensor(value.map_values().dtype(), {}));
    default: return Type::optional(Type());
  }
}

}  // namespace

Fact Fact::of_constant(const Tensor& tensor) {
  return {.dtype = tensor.dtype(), .dims = to_dims(tensor.shape()), .constant = tensor};
}

Fact Fact::of_type(const Type& type) {
  if (type.kind() != Kind::Tensor && type.kind() != Kind::SparseTensor) return {.container = type};
  Fact fact{.dtype = type.dtype()};
  if (!type.has_shape()) return fact;
  fact.dims.emplace();
  for (const Dimension& dimension : type.shape()) {
    fact.dims->push_back(dimension.size >= 0 ? Dim(dimension.size) : Dim::fresh_symbol());
  }
  return fact;
}

Fact Fact::of_value(const Value& value) {
  return value.kind() == Kind::Tensor ? of_constant(value.tensor()) : Fact{.container = type_of(value)};
}

std::optional<Shape> Fact::shape() const {
  if (!dims) return std::nullopt;
  if (dims->size() > Shape::kMaxRank) {
    fail(ErrorCode::LimitExceeded, "a rank of {} is over the limit of {}", dims->size(), Shape::kMaxRank);
  }
  std::array<int64_t, Shape::kMaxRank> sizes{};
  for (size_t axis = 0; axis < dims->size(); ++axis) {
    if (!(*dims)[axis].is_number()) return std::nullopt;
    sizes[axis] = (*dims)[axis].number();
  }
  return Shape(std::span(sizes.data(), dims->size()));
}

Type Fact::type() const {
  if (!is_tensor()) return container;
  if (!dims) return Type::tensor(dtype);
  std::vector<Dimension> dimensions;
  for (const Dim& dim : *dims) dimensions.push_back({dim.is_number() ? dim.number() : -1, ""});
  return Type::tensor(dtype, std::move(dimensions));
}

Type without_shapes(const Type& type) {
  const bool has_dtype = element_size(type.dtype()) > 0;
  switch (type.kind()) {
    case Kind::Tensor:
    case Kind::SparseTensor: return has_dtype ? Type::tensor(type.dtype()) : Type();
    case Kind::Map: return has_dtype ? Type::map(type.dtype(), without_shapes(type.element())) : Type();
    case Kind::Sequence: return Type::sequence(without_shapes(type.element()));
    case Kind::Optional: return Type::optional(without_shapes(type.element()));
    case Kind::None: break;
  }
  return {};
}

std::string to_string(const Fact& fact) {
  if (!fact.is_tensor()) return to_string(fact.container);
  return to_string(fact.dtype) + (fact.dims ? to_string(*fact.dims) : "[...]");
}

}  // namespace ferrule
