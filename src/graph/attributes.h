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

// A node's attributes. Asking for one as another type than it has is an error that names it.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}

  bool has(std::string_view name) const { return lookup(name) != nullptr; }

  // Null where it is absent.
  template <class T>
  const T* find(std::string_view name) const {
    const Attribute* attribute = lookup(name);
    if (attribute == nullptr) return nullptr;
    const T* value = std::get_if<T>(attribute);
    if (value == nullptr) fail_type(name, Attribute(std::in_place_type<T>), *attribute);
    return value;
  }
  // For a required attribute.
  template <class T>
  const T& get(std::string_view name) const {
    const T* value = find<T>(name);
    require(value != nullptr, "the attribute '{}' is missing", name);
    return *value;
  }

  // For optional ones. A list that is absent is empty.
  int64_t integer(std::string_view name, int64_t fallback) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  float real(std::string_view name, float fallback) const;
  std::string text(std::string_view name, std::string_view fallback) const;
  Ints integers(std::string_view name) const;
  Floats reals(std::string_view name) const;
  Strings texts(std::string_view name) const;
  DType dtype(std::string_view name, DType fallback) const;

  // A text attribute as the enumerator at its position in `choices`. The first is the default.
  template <class Enum>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
    return static_cast<Enum>(position_in(name, choices));
  }

  void set(std::string_view name, Attribute value);
  void erase(std::string_view name);
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  const Attribute* lookup(std::string_view name) const;
  size_t position_in(std::string_view name, std::initializer_list<std::string_view> choices) const;
  [[noreturn]] static void fail_type(std::string_view name, const Attribute& expected, const Attribute& found);

  std::vector<Entry> entries_;
};

}  // namespace ferrule
