// The arguments of every subcommand that runs a model.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/inputs.h"
#include "cli/provider_arguments.h"
#include "ferrule/session.h"

namespace ferrule::cli {

inline constexpr std::string_view kInputHelp = R"(Each INPUT is one of:
  NAME=FILE    a .npy, .npz, .pb, WAV, JPEG or PNG file for that input
  NAME=NUMBER  that number (or true, or false) in every element
  FILE.npz     an array for each input, under the input's name
  FILE         a .npy, .pb, WAV, JPEG or PNG file for the next input that nothing names
  FOLDER       input_0.pb, input_1.pb and so on, as in ONNX's test data
)";

struct ModelArguments {
  std::string path;
  InputArguments inputs;
  int threads = 0;
  bool no_optimize = false;
  std::string precision;
  ProviderArguments provider;
  std::vector<std::string> extra_outputs;

  // These arguments' options, then the subcommand's own.
  std::vector<Option> options_with(const std::vector<Option>& others);
  // The option, or else what the environment names.
  Precision chosen_precision() const;
  Session load(Precision chosen) const;
  Session load() const { return load(chosen_precision()); }
};

}  // namespace ferrule::cli
