#pragma once

#include <optional>

#include "graph/graph.h"

namespace ferrule {

// An upper estimate of the time that a node's plain kernel takes, where adding two tensors costs 1 for each element.
// Every input and output must have a known shape, or else a size that the inputs bound, as NonZero's has.
// Nothing for an operator whose time its shapes do not tell, such as a regular expression or a forest.
std::optional<double> estimate_work(const Node& node);

// The same for the bytes of its outputs, with the text of strings. The inputs that hold strings must be constants.
double estimate_output_bytes(const Node& node);

}  // namespace ferrule
