#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/tensor.h"
#include "ferrule/model_info.h"

namespace ferrule {

// A model's inputs or its outputs, found by name.
class Signature {
 public:
  // `role` is "input" or "output".
  Signature(std::vector<ValueInfo> entries, std::string_view role);

  size_t size() const { return entries_.size(); }
  const ValueInfo& operator[](size_t index) const { return entries_.data()[index]; }
  // Callers mostly keep the model's order, so `guess` is tried first.
  size_t find(std::string_view name, size_t guess) const;

  // Fails unless the value is of the input's declared type. An empty declared shape takes a tensor of any shape, or
  // with `needs_scalar` any tensor of one element.
  void check_input(size_t index, const Value& value, bool needs_scalar) const;

 private:
  List<ValueInfo> entries_;
  // Asking a Type for its shape would write a reference count that all runs share.
  std::vector<List<Dimension>> shapes_;
  std::unordered_map<std::string_view, size_t> positions_;
  std::string_view role_;
};

}  // namespace ferrule
