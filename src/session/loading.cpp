#include "session/loading.h"

#include <cstdio>

#include "cpu/backend.h"

namespace ferrule {

const OperatorRegistry& default_operators() {
  // Other threads may load or run a model while the process exits.
  static const auto* const operators = [] {
    OperatorRegistry registry = standard_operators();
    registry.add(cpu::CpuBackend().operators());
    return new OperatorRegistry(std::move(registry));
  }();
  return *operators;
}

void warn(const SessionOptions& options, const std::string& message) {
  if (options.on_warning) return options.on_warning(message);
  std::fputs(format_text("ferrule: warning: {}\n", message).c_str(), stderr);
}

onnx::ReadOptions read_options(const SessionOptions& options, const OperatorRegistry& operators) {
  return {.operators = operators,
          .dimension_sizes = options.dimension_sizes,
          .denotation_sizes = options.denotation_sizes,
          .initializers = options.initializers,
          .required_initializers = options.required_initializers,
          .external_data_folder = options.external_data_folder,
          .stop = options.stop,
          .on_warning = [&options](const std::string& message) { warn(options, message); }};
}

}  // namespace ferrule
