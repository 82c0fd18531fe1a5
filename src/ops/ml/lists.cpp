#include "ops/ml/lists.h"

#include <bit>
#include <cmath>
#include <map>

#include "base/convert.h"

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
void look_up(const std::unordered_map<Key, int64_t>& map, const auto* values, std::span<int64_t> positions) {
  for (size_t index = 0; index < positions.size(); ++index) {
    const auto found = map.find(values[index]);
    positions[index] = found != map.end() ? found->second : KeyIndex::kAbsent;
  }
}

template <class Key>
Tensor ascending_order(const auto& keys) {
  std::map<Key, int64_t> sorted;
  for (size_t index = 0; index < keys.size(); ++index) sorted[keys[index]] = static_cast<int64_t>(index);
  Ints order;
  for (const auto& entry : sorted) order.push_back(entry.second);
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

KeyIndex::KeyIndex(const Tensor& keys) : keys_(keys) {
  const auto count = static_cast<int64_t>(keys.size());
  if (keys.dtype() == DType::String) {
    for (int64_t index = 0; index < count; ++index) texts_[keys_.data<std::string>()[index]] = index;
  } else {
    const Tensor codes = number_codes(keys);
    for (int64_t index = 0; index < count; ++index) numbers_[codes.data<int64_t>()[index]] = index;
  }
}

Tensor KeyIndex::positions(const TensorView& values) const {
  const bool is_text = keys_.dtype() == DType::String;
  Tensor result = is_text ? allocate_tensor(DType::Int64, values.shape) : number_codes(values);
  const std::span<int64_t> out = TensorView(result).span<int64_t>();
  if (is_text) {
    look_up(texts_, values.data<std::string>(), out);
  } else {
    look_up(numbers_, out.data(), out);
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
  const auto width = static_cast<int64_t>(element_size(from.dtype));
  std::byte* target = to.bytes();
  for (const int64_t position : positions.span<int64_t>()) {
    copy_elements(from.dtype, position == KeyIndex::kAbsent ? fallback : from.bytes() + position * width, target, 1);
    target += width;
  }
}

Tensor ascending_order(const TensorView& keys) {
  if (keys.dtype == DType::String) return ascending_order<std::string_view>(keys.span<std::string>());
  return ascending_order<int64_t>(to_integers(keys));
}

}  // namespace ferrule
