// TensorProto, SequenceProto, MapProto and OptionalProto as whole files.
#pragma once

#include <filesystem>
#include <string>

#include "ferrule/value.h"

namespace ferrule::onnx {

// `type` says which message the file holds; Kind::None means a tensor.
NamedValue read_value_proto(const std::filesystem::path& path, const Type& type);

// With Kind::None, the message is that of the value's own kind.
std::string serialize_value(const NamedValue& value, const Type& type);

}  // namespace ferrule::onnx
