#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/tensor.h"
#include "ferrule/type.h"

namespace ferrule {

// What a model takes or gives: a tensor, a sequence, a map, or nothing. An optional is its content, or nothing.
class FERRULE_API Value {
 public:
  Value() = default;
  Value(const Tensor& tensor) : kind_(Kind::Tensor), tensor_(tensor) {}  // NOLINT(google-explicit-constructor)
  // The items are all tensors of one element type, or all maps.
  static Value sequence(List<Value> items);
  // Two one-dimensional tensors of one length.
  static Value map(const Tensor& keys, const Tensor& values);

  // None, Tensor, Sequence or Map.
  Kind kind() const noexcept { return kind_; }

  // Each throws ArgumentError on a value of another kind.
  Tensor tensor() const;
  List<Value> items() const;
  Tensor map_keys() const;
  Tensor map_values() const;
  // Shorthands for a tensor.
  Shape shape() const { return tensor().shape(); }
  template <class T>
  List<T> values() const {
    return tensor().values<T>();
  }

  Value clone() const;

 private:
  friend struct TensorAccess;
  void check_kind(Kind wanted) const;

  Kind kind_ = Kind::None;
  Tensor tensor_;
  List<Value> items_;  // a map's are its keys and its values
};

// "float32[1, 3]", "sequence of 2", "map of 10", "nothing"
FERRULE_API std::string to_string(const Value& value);

struct NamedValue {
  std::string name;
  Value value;
};

// Values in order, found by position or by name.
class FERRULE_API NamedValues : public List<NamedValue> {
 public:
  using List::List;
  Value operator[](std::size_t index) const { return List::operator[](index).value; }
  Value operator[](std::string_view name) const;
};

}  // namespace ferrule
