#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/tensor.h"

namespace ferrule {

using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;
using Strings = std::vector<std::string>;

// A sparse tensor is stored dense. Graphs are not attributes here: see Node::subgraphs.
using Attribute = std::variant<int64_t, float, std::string, Tensor, Type, Ints, Floats, Strings, std::vector<Tensor>>;

class AttributeSpecs;

// A node's attributes. Asking for one as another type than it has is an error that names it. Once the node is bound,
// the getters fall back on the defaults that its operator declares; has, find and entries see only what the node has.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}

  bool has(std::string_view name) const { return lookup(name) != nullptr; }

  // Null where it is absent.
  template <class T>
  const T* find(std::string_view name) const {
    return as<T>(name, lookup(name));
  }
  // Fails where it is absent and has no default.
  template <class T>
  const T& get(std::string_view name) const {
    const T* value = find_or_default<T>(name);
    require(value != nullptr, "the attribute '{}' is missing", name);
    return *value;
  }

  // Where it is absent and has no default, a flag is false, a list is empty and a type is Undefined.
  bool flag(std::string_view name, bool fallback = false) const;
  Ints integers(std::string_view name) const;
  Floats reals(std::string_view name) const;
  Strings texts(std::string_view name) const;
  DType dtype(std::string_view name, DType fallback = DType::Undefined) const;

  // For a fallback that is not a constant of the operator, such as the number of Split's outputs.
  int64_t integer(std::string_view name, int64_t fallback) const;
  float real(std::string_view name, float fallback) const;
  std::string text(std::string_view name, std::string_view fallback) const;

  // A text attribute as the enumerator at its position in `choices`; the first where it is absent and has no default.
  template <class Enum>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
    return static_cast<Enum>(position_in(name, choices));
  }

  // `specs` must outlive these attributes and their copies.
  void use_defaults(const AttributeSpecs& specs, int64_t opset) {
    specs_ = &specs;
    opset_ = opset;
  }
  void set(std::string_view name, Attribute value);
  void erase(std::string_view name);
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  template <class T>
  static const T* as(std::string_view name, const Attribute* attribute) {
    if (attribute == nullptr) return nullptr;
    const T* value = std::get_if<T>(attribute);
    if (value == nullptr) fail_type(name, Attribute(std::in_place_type<T>), *attribute);
    return value;
  }
  template <class T>
  const T* find_or_default(std::string_view name) const {
    const Attribute* attribute = lookup(name);
    return as<T>(name, attribute != nullptr ? attribute : default_of(name));
  }
  const Attribute* lookup(std::string_view name) const;
  const Attribute* default_of(std::string_view name) const;
  size_t position_in(std::string_view name, std::initializer_list<std::string_view> choices) const;
  [[noreturn]] static void fail_type(std::string_view name, const Attribute& expected, const Attribute& found);

  std::vector<Entry> entries_;
  const AttributeSpecs* specs_ = nullptr;
  int64_t opset_ = 0;
};

}  // namespace ferrule
