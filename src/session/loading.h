// What a session gives the reader.
#pragma once

#include "ferrule/session.h"
#include "onnx/read_options.h"

namespace ferrule {

// The standard operators and the backends' own. It is built once, and never freed.
const OperatorRegistry& default_operators();

// Passes the message to options.on_warning, or else to stderr.
void warn(const SessionOptions& options, const std::string& message);

// The result refers to `options`.
onnx::ReadOptions read_options(const SessionOptions& options, const OperatorRegistry& operators = default_operators());
// For tools that only look at a model: default options, and no warnings.
inline onnx::ReadOptions read_options() {
  return {default_operators()};
}

}  // namespace ferrule
