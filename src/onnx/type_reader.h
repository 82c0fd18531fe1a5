// Reading TypeProto.
#pragma once

#include "ferrule/type.h"
#include "onnx/wire.h"

namespace ferrule::onnx {

// `adjust` may change a dimension, given its denotation. Kinds of type that ferrule lacks give Kind::None.
using AdjustDimension = FunctionRef<void(Dimension& dimension, std::string_view denotation)>;
Type read_type(Message message, AdjustDimension adjust = [](Dimension&, std::string_view) {});

}  // namespace ferrule::onnx
