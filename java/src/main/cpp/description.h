#pragma once

#include <vector>

#include "ferrule/type.h"
#include "ferrule/value.h"

namespace ferrule::java {

// A type as numbers, for ai.onnxruntime.Description: its ONNXType, its DType, a rank and that many sizes. A sequence or
// a map has one size, its length, and then the description of what it holds. An optional is described by its content.
using Description = std::vector<int64_t>;

Description describe(const Type& declared);
Description describe(Kind kind, DType dtype, const Shape& shape);
// `type` stands in for what an empty sequence cannot tell.
Description describe(const Value& container, const Type& type);

}  // namespace ferrule::java
