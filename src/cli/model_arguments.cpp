#include "cli/model_arguments.h"

#include <cstdlib>

#include "cli/terminal.h"

namespace ferrule::cli {

std::vector<Option> ModelArguments::options_with(const std::vector<Option>& others) {
  std::vector<Option> options = {
      {"MODEL", "", &path, "An ONNX file"},
      {"INPUT", "", &inputs.inputs, "The model's inputs (see below)"},
      {"--shape", "NAME=1,2,3", &inputs.shapes, "The shape of an input that comes from no file"},
      {"--dim", "NAME=SIZE", &inputs.dimensions, "The size of a named dimension, in such inputs"},
      {"-t,--threads", "N", &threads, "Threads for a run (default: one for each usable CPU)"},
      {"--precision", "NAME", &precision, "Of float32 products: exact, default or fast"},
      {"--no-optimize", "", &no_optimize, "Run the graph as written, on the plain kernels"},
  };
  options.insert(options.end(), others.begin(), others.end());
  return provider.options_after(options);
}

Precision ModelArguments::chosen_precision() const {
  if (!precision.empty()) return parse_precision(precision);
  const char* setting = std::getenv("FERRULE_PRECISION");
  return setting == nullptr || *setting == '\0' ? Precision::Default : parse_precision(setting);
}

Session ModelArguments::load(Precision chosen) const {
  const Progress progress("Loading the model");
  return Session(path, {.threads = threads,
                        .optimize = !no_optimize,
                        .precision = chosen,
                        .device = provider.device(),
                        .extra_outputs = extra_outputs});
}

}  // namespace ferrule::cli
