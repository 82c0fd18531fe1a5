// ONNX Runtime's own format, .ort: a model's messages as FlatBuffers.
#pragma once

#include <string>

#include "onnx/wire.h"

namespace ferrule::onnx {

bool is_ort_format(Source& source);
// The same model as the bytes of a ModelProto.
std::string ort_format_to_onnx(Source& source);

}  // namespace ferrule::onnx
