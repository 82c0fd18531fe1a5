// Values in ONNX's own file format, as in its test data sets (`input_0.pb`).
#pragma once

#include <filesystem>

#include "ferrule/value.h"

namespace ferrule {

// The file does not say which kind of value it holds, so `type` does; by default it is a tensor. The name is the one
// stored in the file, and may be empty.
FERRULE_API NamedValue read_value(const std::filesystem::path& path, const Type& type = {});

// The file is written whole or not at all.
FERRULE_API void write_value(const std::filesystem::path& path, const NamedValue& value, const Type& type = {});

}  // namespace ferrule
