// Writing ONNX files.
#pragma once

#include <filesystem>

#include "graph/model.h"

namespace ferrule::onnx {

// The nodes must be of the opsets in model.info. The file is written whole or not at all.
void write_model(const Model& model, const std::filesystem::path& path);

}  // namespace ferrule::onnx
