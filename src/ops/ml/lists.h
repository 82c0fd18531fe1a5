// Lists that operators keep in attributes of several types, and looking values up in them.
#pragma once

#include <optional>

#include "base/workers.h"
#include "graph/attributes.h"
#include "ops/ml/hash_slots.h"

namespace ferrule {

// The one of these attributes that is set, as a one-dimensional tensor. Converters also write the others, empty.
std::optional<Tensor> find_list(const Attributes& attributes, std::initializer_list<std::string_view> names);
Tensor get_list(const Attributes& attributes, std::initializer_list<std::string_view> names);

// Where values are in a list of strings, integers or floats. Any NaN matches any other, and of equal keys the last
// counts.
class KeyIndex {
 public:
  static constexpr int64_t kAbsent = HashSlots::kEmpty;

  explicit KeyIndex(const Tensor& keys);

  const Tensor& keys() const { return keys_; }
  // An int64 tensor of the same shape. Numbers are looked up as the keys' kind of number.
  Tensor positions(const TensorView& values, Workers& workers) const;

 private:
  // Equal numbers give equal int64s.
  Tensor number_codes(const TensorView& values) const;

  Tensor keys_;
  Tensor codes_;  // of keys that are numbers
  HashSlots slots_;
};

// to[i] = from[positions[i]], or the element at `fallback` where that is kAbsent.
void pick(const TensorView& from, const TensorView& positions, const TensorView& to, const void* fallback = nullptr);

// The positions of the strings or integers `keys` in ascending order. Of equal keys, only the last is there.
Tensor ascending_order(const TensorView& keys);

}  // namespace ferrule
