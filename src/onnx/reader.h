// Reading ONNX files.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "ferrule/session.h"
#include "graph/model.h"

namespace ferrule::onnx {

// Gives a valid graph: nodes sorted and bound, local functions inlined, Constant nodes turned into constants, and
// the subgraphs of If and Loop of the right arity. Only graph inputs and constants have facts.
// Of the options it applies dimension_sizes, denotation_sizes, initializers, external_data_folder and stop.
Model read_model(const std::filesystem::path& path, const SessionOptions& options);
Model read_model(std::span<const std::byte> bytes, const SessionOptions& options);

// Reads no tensor, and refuses only what is not a model at all.
ModelInfo read_model_info(const std::filesystem::path& path);

}  // namespace ferrule::onnx
