// From an outline to a graph.
#pragma once

#include "graph/model.h"
#include "onnx/model_files.h"
#include "onnx/outline.h"
#include "onnx/read_options.h"

namespace ferrule::onnx {

// The outline is sorted, and `info` is from a survey that refused nothing.
Model import_model(ModelFiles& files, const ModelOutline& outline, const ModelInfo& info, const ReadOptions& options);

}  // namespace ferrule::onnx
