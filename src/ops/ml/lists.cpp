#include "ops/ml/lists.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/convert.h"
#include "ops/tensor/elements.h"

namespace ferrule {
namespace {

Tensor as_list(const std::string& name, const Attribute& attribute) {
  if (const auto* values = std::get_if<Ints>(&attribute)) return list_tensor(*values);
  if (const auto* values = std::get_if<Floats>(&attribute)) return list_tensor(*values);
  if (const auto* values = std::get_if<Strings>(&attribute)) return list_tensor(*values);
  const auto* tensor = std::get_if<Tensor>(&attribute);
  require(tensor != nullptr, "the attribute '{}' must be a list", name);
  return tensor->reshaped({static_cast<int64_t>(tensor->size())});
}

std::string joined(std::initializer_list<std::string_view> names) {
  std::string text;
  for (const std::string_view name : names) text += (text.empty() ? "" : ", ") + quote(name);
  return text;
}

template <class Key>
void add_keys(std::span<const Key> keys, HashSlots& slots) {
  for (const Key& key : keys) {
    slots.slot(std::hash<Key>()(key), [&](int64_t at) { return keys[at] == key; }) = &key - keys.data();
  }
}

template <class Key>
void look_up(const HashSlots& slots, const Key* keys, std::span<const Key> values, int64_t* positions,
             Workers& workers) {
  constexpr double kCost = sizeof(Key) / 2.0;
  workers.for_ranges(std::ssize(values), kCost, [&](int64_t first, int64_t last, int) {
    for (int64_t index = first; index < last; ++index) {
      const Key& value = values[index];
      positions[index] = slots.find(std::hash<Key>()(value), [&](int64_t at) { return keys[at] == value; });
    }
  });
}

template <class Key>
Tensor ascending_order(const auto& keys) {
  // Backwards, so that the last of equal keys comes first and stays.
  Ints order(keys.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const auto key_at = [&](int64_t position) { return Key(keys[static_cast<size_t>(position)]); };
  std::ranges::stable_sort(order, {}, key_at);
  order.erase(std::ranges::unique(order, {}, key_at).begin(), order.end());
  return list_tensor(order);
}

}  // namespace

std::optional<Tensor> find_list(const Attributes& attributes, std::initializer_list<std::string_view> names) {
  std::optional<Tensor> found;
  for (const auto& [name, attribute] : attributes.entries()) {
    if (std::ranges::find(names, name) == names.end()) continue;
    const Tensor list = as_list(name, attribute);
    require(list.size() == 0 || !found || found->size() == 0, "only one of the attributes {} may be set",
            joined(names));
    if (!found || list.size() > 0) found = list;
  }
  return found;
}

Tensor get_list(const Attributes& attributes, std::initializer_list<std::string_view> names) {
  const std::optional<Tensor> list = find_list(attributes, names);
  if (!list) fail(ErrorCode::InvalidModel, "one of the attributes {} must be set", joined(names));
  return *list;
}

KeyIndex::KeyIndex(const Tensor& keys) : keys_(keys), slots_(keys.size()) {
  if (keys.dtype() == DType::String) {
    add_keys<std::string>(TensorView(keys_).span<std::string>(), slots_);
  } else {
    codes_ = number_codes(keys);
    add_keys<int64_t>(TensorView(codes_).span<int64_t>(), slots_);
  }
}

Tensor KeyIndex::positions(const TensorView& values, Workers& workers) const {
  const bool is_text = keys_.dtype() == DType::String;
  Tensor result = is_text ? allocate_tensor(DType::Int64, values.shape) : number_codes(values);
  const std::span<int64_t> out = TensorView(result).span<int64_t>();
  if (is_text) {
    look_up<std::string>(slots_, keys_.data<std::string>(), values.span<std::string>(), out.data(), workers);
  } else {
    look_up<int64_t>(slots_, codes_.data<int64_t>(), out, out.data(), workers);
  }
  return result;
}

Tensor KeyIndex::number_codes(const TensorView& values) const {
  if (!types::kFloats.contains(keys_.dtype())) return converted(values, DType::Int64);
  const Tensor reals = converted(values, DType::Float64);
  Tensor codes = allocate_tensor(DType::Int64, values.shape);
  // Adding zero turns -0 into 0.
  std::ranges::transform(TensorView(reals).span<double>(), codes.data<int64_t>(),
                         [](double value) { return std::isnan(value) ? -1 : std::bit_cast<int64_t>(value + 0.0); });
  return codes;
}

void pick(const TensorView& from, const TensorView& positions, const TensorView& to, const void* fallback) {
  dispatch_by_size(from.dtype, [&]<class T>(const T&) {
    const T* source = elements_of<T>(from);
    T* target = elements_of<T>(to);
    for (const int64_t position : positions.span<int64_t>()) {
      *target++ = *(position == KeyIndex::kAbsent ? static_cast<const T*>(fallback) : source + position);
    }
  });
}

Tensor ascending_order(const TensorView& keys) {
  if (keys.dtype == DType::String) return ascending_order<std::string_view>(keys.span<std::string>());
  return ascending_order<int64_t>(to_integers(keys));
}

}  // namespace ferrule
