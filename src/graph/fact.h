#pragma once

#include <optional>

#include "base/tensor.h"
#include "graph/dim.h"

namespace ferrule {

// What is known about a value. A default one knows nothing. A Fact holds in every run that succeeds, so rewrites may
// rely on it; a model's own notes on inner shapes (value_info) never become one.
struct Fact {
  DType dtype = DType::Undefined;    // set for a tensor
  std::optional<Dims> dims{};        // set where the rank is known
  std::optional<Tensor> constant{};  // set where the contents are known
  std::optional<Dims> elements{};    // the contents of a small integer tensor, where some are symbolic
  Type container{};                  // set for a sequence, a map or an optional

  static Fact of_tensor(DType dtype, const Shape& shape) { return {.dtype = dtype, .dims = to_dims(shape)}; }
  static Fact of_constant(const Tensor& tensor);
  // Each free dimension gets a symbol of its own: two with one name need not be equal in a run.
  static Fact of_type(const Type& type);
  // Nothing counts as an empty optional.
  static Fact of_value(const Value& value);

  bool is_tensor() const { return dtype != DType::Undefined; }
  bool is_typed() const { return is_tensor() || container.kind() != Kind::None; }
  bool has_rank(size_t rank) const { return dims && dims->size() == rank; }
  // Set where every size is a number.
  std::optional<Shape> shape() const;
  Type type() const;
};

// The kinds and element types alone. A part whose element type is undeclared becomes Kind::None.
Type without_shapes(const Type& type);

// "float32[1, s4]"
std::string to_string(const Fact& fact);

}  // namespace ferrule
