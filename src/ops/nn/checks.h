// Checks that the rules of many layers share.
#pragma once

#include "ops/operator.h"

namespace ferrule {

// An attribute such as `group`, which sizes are multiplied and divided by.
inline int64_t count_attribute(const Node& node, std::string_view name) {
  const int64_t value = node.attributes.get<int64_t>(name);
  require(value > 0 && value <= INT32_MAX, "{} must lie in [1, {}], found {}", name, INT32_MAX, value);
  return value;
}

// The size of one of `parts` equal parts. The error calls the whole `what`.
inline Dim split_evenly(const Dim& size, const Dim& parts, std::string_view what) {
  const Dim part = exact_divide(size, parts);
  require(part.is_number() || !size.is_number() || !parts.is_number(), "{} must be a multiple of {}, found {}", what,
          parts, size);
  return part;
}

// An input's sizes, where the rank must be `least` or more.
inline const Dims& dims_of_rank_at_least(const Inference& node, size_t index, size_t least) {
  const Dims& dims = node.dims(index);
  require(dims.size() >= least, "input {} must have rank {} or more, found the shape {}", index, least, dims);
  return dims;
}

// The size that a scalar input holds, which must be `least` or more. The error calls it `what`.
inline Dim size_input(const Inference& node, size_t index, int64_t least, std::string_view what) {
  node.check_scalar(index);
  const Dim size = node.elements(index).value_or(Dims(1)).at(0);
  require(!size.is_number() || size.number() >= least, "{} must be {} or more, found {}", what, least, size);
  return size;
}

// An index in [0, size), for operators that do not count from the end.
inline int64_t checked_offset(int64_t index, int64_t size) {
  if (index < 0 || index >= size) {
    fail(ErrorCode::OutOfRange, "index {} is out of bounds: expected the range [0, {}]", index, size - 1);
  }
  return index;
}

// An operator whose inputs all have one floating-point type, which its outputs have too.
class FloatOperator : public Operator {
 public:
  void infer_types(const Inference& node) const override {
    const DType dtype = node.check_same_dtype(types::kFloats);
    for (size_t index = 0; index < node.output_count(); ++index) node.set_dtype(index, dtype);
  }
};

}  // namespace ferrule
