// What a model is, and whether ferrule can run it, from its outline alone.
#pragma once

#include "ferrule/session.h"
#include "onnx/outline.h"
#include "ops/table.h"

namespace ferrule::onnx {

// What a node calls: an operator of the table, a function of the model, Constant, or nothing that ferrule knows.
struct Callee {
  int64_t opset = 0;
  const OperatorSpec* spec = nullptr;
  const FunctionOutline* function = nullptr;
  bool is_constant = false;
};

// `caller` is the function that holds the node, or null.
Callee find_callee(const ModelOutline& model, const FunctionOutline* caller, const NodeOutline& node);

struct Survey {
  ModelInfo info;
  std::vector<Error> refusals;  // the errors behind info.unsupported
};

// Of the options it applies dimension_sizes and denotation_sizes.
Survey survey(Source& source, const ModelOutline& model, const SessionOptions& options);

}  // namespace ferrule::onnx
