// Which nodes the element-wise kernels can run.
#pragma once

#include <optional>

#include "cpu/lowering.h"
#include "cpu/operators/functions.h"

namespace ferrule::cpu {

// What the node does to its first input, if it is a float32 function of that alone.
std::optional<UnaryFunction> as_unary(const Node& node);
std::optional<kernels::Binary> as_binary(const Node& node);

// Whether it is any element-wise function of float32 tensors that broadcasts them.
bool is_elementwise(const Node& node);

}  // namespace ferrule::cpu
