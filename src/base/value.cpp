#include "ferrule/value.h"

#include <array>
#include <atomic>

#include "base/containers.h"
#include "base/map_table.h"
#include "base/tensor.h"

namespace ferrule {
namespace {

// The deleter of a list without items, where it can be found again.
struct LazyMaps : MapTable {
  // Of threads that race to make the maps, the first to finish wins. A lock could be left held by a fork().
  std::unique_ptr<std::atomic<const List<Value>*>> maps = std::make_unique<std::atomic<const List<Value>*>>();

  void operator()(const Value* /*none*/) const { delete maps->exchange(nullptr); }
};

const LazyMaps* table_of(const List<Value>& items) {
  return items.empty() ? std::get_deleter<LazyMaps>(TensorAccess::memory(items)) : nullptr;
}

void check_on_host(const Tensor& part) {
  if (part.is_on_device()) fail(ErrorCode::InvalidArgument, "a sequence or a map cannot hold {} on a device", part);
}

// Set while map_table_of, which cannot see inside a Value, asks for its items.
thread_local bool wants_stored_list = false;

// Each map gets its row of the values, and a part of one buffer of keys.
List<Value> maps_of(const Tensor& keys, const Tensor& values) {
  const Shape shape = keys.shape();
  const int64_t rows = values.shape()[0];
  Items maps;
  maps.reserve(static_cast<size_t>(rows));
  const Tensor all_keys = allocate_tensor(keys.dtype(), values.shape());
  const auto row_of = [&](const Tensor& table, int64_t row) {
    std::byte* first = TensorView(table).bytes() + static_cast<size_t>(row * shape[0]) * element_size(table.dtype());
    return TensorAccess::adopt(table.dtype(), shape, {TensorAccess::memory(table), first});
  };
  for (int64_t row = 0; row < rows; ++row) {
    Tensor own_keys = row_of(all_keys, row);
    copy_elements(keys.dtype(), keys.raw_data(), own_keys.raw_data(), shape[0]);
    maps.push_back(Value::map(own_keys, row_of(values, row)));
  }
  return to_list(std::move(maps));
}

}  // namespace

Value sequence_of_maps(const Tensor& keys, const Tensor& values) {
  if (current_budget()) return TensorAccess::adopt(maps_of(keys, values));
  return TensorAccess::adopt(List<Value>({static_cast<const Value*>(nullptr), LazyMaps{{keys, values}}}, 0));
}

const MapTable* map_table_of(const Value& value) {
  if (value.kind() != Kind::Sequence) return nullptr;
  wants_stored_list = true;
  const List<Value> stored = value.items();
  wants_stored_list = false;
  return table_of(stored);
}

Value Value::sequence(List<Value> items) {
  for (const Value& item : items) {
    check_on_host(item.tensor_);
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
  check_on_host(keys);
  check_on_host(values);
  if (TensorAccess::shape(keys).rank() != 1 || TensorAccess::shape(keys) != TensorAccess::shape(values)) {
    fail(ErrorCode::InvalidArgument, "a map needs one-dimensional keys and values of one length, found {} and {}", keys,
         values);
  }
  Value value;
  value.kind_ = Kind::Map;
  // A classifier makes a map for each of many rows, so this is one allocation.
  struct Parts {
    Parts(const Tensor& first, const Tensor& second) : both{first, second} {}
    std::array<Value, 2> both;
  };
  auto parts = std::allocate_shared<Parts>(BudgetAllocator<Parts>(), keys, values);
  const Value* first = parts->both.data();
  value.items_ = {{std::move(parts), first}, 2};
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
  const LazyMaps* table = table_of(items_);
  if (table == nullptr || wants_stored_list) return items_;
  const List<Value>* maps = *table->maps;
  if (maps == nullptr) {
    auto made = std::make_unique<const List<Value>>(maps_of(table->keys, table->values));
    if (table->maps->compare_exchange_strong(maps, made.get())) maps = made.release();
  }
  return *maps;
}

Tensor Value::map_keys() const {
  check_kind(Kind::Map);
  return items_.data()[0].tensor_;
}

Tensor Value::map_values() const {
  check_kind(Kind::Map);
  return items_.data()[1].tensor_;
}

Value Value::clone() const {
  if (kind_ == Kind::Tensor) return tensor_.clone();
  if (const LazyMaps* table = table_of(items_)) {
    if (const List<Value>* maps = *table->maps) return TensorAccess::adopt(*maps).clone();
    return sequence_of_maps(table->keys.clone(), table->values.clone());
  }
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
