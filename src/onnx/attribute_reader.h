// Reading the values of attributes.
#pragma once

#include "graph/attributes.h"
#include "onnx/outline.h"

namespace ferrule::onnx {

// Any attribute but a graph.
Attribute read_attribute(Source& source, TensorReader& tensors, const AttributeOutline& attribute);

// What a Constant node with these attributes gives.
Tensor constant_value(const Attributes& attributes);

}  // namespace ferrule::onnx
