// Reading ONNX files, and those in ONNX Runtime's own format.
#pragma once

#include <filesystem>

#include "graph/model.h"
#include "onnx/read_options.h"

namespace ferrule::onnx {

// Gives a valid graph: nodes sorted and bound, local functions inlined, Constant nodes turned into constants, and
// the subgraphs of If and Loop of the right arity. Only graph inputs and constants have facts.
// Large constants are read when they are needed, so `bytes` and the initializers must last as long as Model::files.
Model read_model(const std::filesystem::path& path, const ReadOptions& options);
Model read_model(const GivenBytes& bytes, const ReadOptions& options);

// Reads no tensor, and refuses only what is not a model at all.
ModelInfo read_model_info(const std::filesystem::path& path, const OperatorRegistry& operators);
ModelInfo read_model_info(const GivenBytes& bytes, const OperatorRegistry& operators);

}  // namespace ferrule::onnx
