#include "onnx/type_reader.h"

#include <algorithm>

#include "base/limits.h"
#include "onnx/fields.h"

namespace ferrule::onnx {
namespace {

DType read_dtype(const Message& message) {
  return static_cast<DType>(std::clamp<int64_t>(message.integer(), 0, INT32_MAX));
}

Dimension read_dimension(Message message, AdjustDimension adjust) {
  Dimension dimension;
  std::string denotation;
  while (message.next()) {
    if (message.field() == type_field::kSize) dimension = {std::max<int64_t>(message.integer(), -1), ""};
    if (message.field() == type_field::kSizeName) dimension = {-1, message.text()};
    if (message.field() == type_field::kDenotation) denotation = message.text();
  }
  adjust(dimension, denotation);
  return dimension;
}

Type read_tensor_type(Message message, AdjustDimension adjust) {
  DType dtype = DType::Undefined;
  std::optional<std::vector<Dimension>> dimensions;
  while (message.next()) {
    if (message.field() == type_field::kElement) dtype = read_dtype(message);
    if (message.field() != type_field::kShape) continue;
    dimensions.emplace();
    for (Message shape = message.message(); shape.next(type_field::kDimension);) {
      dimensions->push_back(read_dimension(shape.message(), adjust));
    }
  }
  return dimensions ? Type::tensor(dtype, std::move(*dimensions)) : Type::tensor(dtype);
}

Type read_nested_type(Message message, AdjustDimension adjust, int depth) {
  if (depth > limits::kTypeDepth) {
    fail(ErrorCode::LimitExceeded, "types are nested deeper than the limit of {}", limits::kTypeDepth);
  }
  const auto inner_type = [&](std::uint32_t field) {
    Message container = message.message();
    return container.next(field) ? read_nested_type(container.message(), adjust, depth + 1) : Type();
  };
  Type type;
  while (message.next()) {
    switch (message.field()) {
      case type_field::kTensor: type = read_tensor_type(message.message(), adjust); break;
      case type_field::kSparseTensor: type = Type::sparse(read_tensor_type(message.message(), adjust)); break;
      case type_field::kSequence: type = Type::sequence(inner_type(type_field::kElement)); break;
      case type_field::kOptional: type = Type::optional(inner_type(type_field::kElement)); break;
      case type_field::kMap: {
        Message map = message.message();
        const DType key = map.next(type_field::kMapKey) ? read_dtype(map) : DType::Undefined;
        type = Type::map(key, inner_type(type_field::kMapValue));
        break;
      }
      default: break;
    }
  }
  return type;
}

}  // namespace

Type read_type(Message message, AdjustDimension adjust) {
  return read_nested_type(message, adjust, 0);
}

}  // namespace ferrule::onnx
