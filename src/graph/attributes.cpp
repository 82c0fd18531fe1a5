#include "graph/attributes.h"

#include <array>

#include "graph/attribute_specs.h"

namespace ferrule {
namespace {

template <class T>
T value_or(const T* value, const T& fallback = {}) {
  return value != nullptr ? *value : fallback;
}

}  // namespace

int64_t Attributes::integer(std::string_view name, int64_t fallback) const {
  return value_or(find<int64_t>(name), fallback);
}

float Attributes::real(std::string_view name, float fallback) const {
  return value_or(find<float>(name), fallback);
}

std::string Attributes::text(std::string_view name, std::string_view fallback) const {
  return value_or(find<std::string>(name), std::string(fallback));
}

bool Attributes::flag(std::string_view name, bool fallback) const {
  return value_or(find_or_default<int64_t>(name), int64_t{fallback}) != 0;
}

Ints Attributes::integers(std::string_view name) const {
  return value_or(find_or_default<Ints>(name));
}

Floats Attributes::reals(std::string_view name) const {
  return value_or(find_or_default<Floats>(name));
}

Strings Attributes::texts(std::string_view name) const {
  return value_or(find_or_default<Strings>(name));
}

DType Attributes::dtype(std::string_view name, DType fallback) const {
  int64_t number = integer(name, 0);
  // 0 says that no type is given.
  if (number == 0) number = value_or(as<int64_t>(name, default_of(name)));
  return number == 0 ? fallback : dtype_from_number(number);
}

void Attributes::set(std::string_view name, Attribute value) {
  std::string key(name);
  erase(key);
  entries_.emplace_back(std::move(key), std::move(value));
}

void Attributes::erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

const Attribute* Attributes::lookup(std::string_view name) const {
  for (const auto& [key, value] : entries_) {
    if (key == name) return &value;
  }
  return nullptr;
}

const Attribute* Attributes::default_of(std::string_view name) const {
  const AttributeSpec* spec = specs_ != nullptr ? specs_->find(name, opset_) : nullptr;
  return spec != nullptr && spec->default_value ? &*spec->default_value : nullptr;
}

size_t Attributes::position_in(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const auto* value = find_or_default<std::string>(name);
  if (value == nullptr) return 0;
  const auto* found = std::ranges::find(choices, *value);
  if (found != choices.end()) return static_cast<size_t>(found - choices.begin());
  std::string expected;
  for (const std::string_view choice : choices) expected += (expected.empty() ? "" : ", ") + quote(choice);
  fail(ErrorCode::InvalidModel, "the attribute '{}' must be one of {}, found {}", name, expected, quote(*value));
}

void Attributes::fail_type(std::string_view name, const Attribute& expected, const Attribute& found) {
  static constexpr std::array<const char*, std::variant_size_v<Attribute>> kNames{
      "an integer",         "a float",          "a string",          "a tensor",         "a type",
      "a list of integers", "a list of floats", "a list of strings", "a list of tensors"};
  fail(ErrorCode::InvalidModel, "the attribute '{}' must be {}, found {}", name, kNames[expected.index()],
       kNames[found.index()]);
}

}  // namespace ferrule
