// Which nodes the element-wise kernels can run.
#pragma once

#include <optional>

#include "cpu/lowering.h"
#include "cpu/operators/functions.h"

namespace ferrule::cpu {

// What the node does to its first input, if it is a float32 function of that alone.
std::optional<UnaryFunction> as_unary(const Node& node);
std::optional<kernels::Binary> as_binary(const Node& node);

inline bool is_elementwise(const Node& node) {
  return as_unary(node) || as_binary(node);
}

}  // namespace ferrule::cpu
