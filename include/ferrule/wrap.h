// Putting pre- and post-processing into a model, as standard ONNX operators.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ferrule/error.h"

namespace ferrule {

// A step is written as on the command line of `ferrule wrap`, such as "center-crop=224,224". Text is UTF-8.
struct WrapOptions {
  std::vector<std::string> pre{};   // from the new input to the model's
  std::vector<std::string> post{};  // from the model's output to the new ones
  // The input and the output that get the steps. Either may be empty where the model has only one.
  std::string input{};
  std::string output{};
};

// Writes the model with the steps added, whole or not at all. `destination` may be `model` itself. Steps that are
// misspelt, or that do not fit each other or the model, are an ArgumentError.
FERRULE_API void wrap(const std::filesystem::path& model, const std::filesystem::path& destination,
                      const WrapOptions& options);

}  // namespace ferrule
