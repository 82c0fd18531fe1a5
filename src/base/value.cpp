#include "ferrule/value.h"

#include "base/containers.h"
#include "base/tensor.h"

namespace ferrule {

Value Value::sequence(List<Value> items) {
  for (const Value& item : items) {
    const Value& first = *items.begin();
    const bool is_element = item.kind_ == Kind::Tensor || item.kind_ == Kind::Map;
    if (!is_element || item.kind_ != first.kind_ || item.tensor_.dtype() != first.tensor_.dtype()) {
      fail(ErrorCode::InvalidArgument, "a sequence holds tensors of one element type, or maps; found {} after {}", item,
           first);
    }
  }
  Value value;
  value.kind_ = Kind::Sequence;
  value.items_ = std::move(items);
  return value;
}

Value Value::map(const Tensor& keys, const Tensor& values) {
  if (keys.shape().rank() != 1 || keys.shape() != values.shape()) {
    fail(ErrorCode::InvalidArgument, "a map needs one-dimensional keys and values of one length, found {} and {}", keys,
         values);
  }
  Value value;
  value.kind_ = Kind::Map;
  value.items_ = to_list({keys, values});
  return value;
}

void Value::check_kind(Kind wanted) const {
  if (kind_ == wanted) return;
  const char* name = wanted == Kind::Tensor ? "tensor" : wanted == Kind::Map ? "map" : "sequence";
  fail(ErrorCode::InvalidArgument, "expected a {}, found {}", name, *this);
}

Tensor Value::tensor() const {
  return TensorAccess::tensor(*this);
}

List<Value> Value::items() const {
  check_kind(Kind::Sequence);
  return items_;
}

Tensor Value::map_keys() const {
  check_kind(Kind::Map);
  return items_[0].tensor_;
}

Tensor Value::map_values() const {
  check_kind(Kind::Map);
  return items_[1].tensor_;
}

Value Value::clone() const {
  if (kind_ == Kind::Tensor) return tensor_.clone();
  Items clones;
  clones.reserve(items_.size());
  for (const Value& item : items_) clones.push_back(item.clone());
  Value value = *this;
  value.items_ = to_list(std::move(clones));
  return value;
}

std::string to_string(const Value& value) {
  switch (value.kind()) {
    case Kind::Tensor: return to_string(value.tensor());
    case Kind::Sequence: return format_text("sequence of {}", value.items().size());
    case Kind::Map: return format_text("map of {}", value.map_keys().size());
    default: return "nothing";
  }
}

Value NamedValues::operator[](std::string_view name) const {
  std::string names;
  for (const NamedValue& entry : *this) {
    if (entry.name == name) return entry.value;
  }
  for (const NamedValue& entry : *this) names += (names.empty() ? "" : ", ") + quote(entry.name);
  fail(ErrorCode::InvalidArgument, "no value is named {}; there are: {}", quote(name), names);
}

}  // namespace ferrule
