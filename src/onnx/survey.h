// What a model is, and whether ferrule can run it, from its outline alone.
#pragma once

#include "onnx/outline.h"
#include "onnx/read_options.h"

namespace ferrule::onnx {

// What a node calls: an operator of the table, a function of the model, Constant, or nothing that ferrule knows.
struct Callee {
  int64_t opset = 0;
  const OperatorSpec* spec = nullptr;
  const FunctionOutline* function = nullptr;
  bool is_constant = false;
};

// `caller` is the function that holds the node, or null.
Callee find_callee(const OperatorRegistry& operators, const ModelOutline& model, const FunctionOutline* caller,
                   const NodeOutline& node);

struct Survey {
  ModelInfo info;
  std::vector<Error> refusals;  // the errors behind info.unsupported
};

Survey survey(Source& source, const ModelOutline& model, const ReadOptions& options);

}  // namespace ferrule::onnx
