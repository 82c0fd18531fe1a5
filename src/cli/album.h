// Many pictures for one input, which take a run each.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "cli/inputs.h"

namespace ferrule::cli {

struct Album {
  ValueInfo input;
  std::vector<std::filesystem::path> pictures;
  // What is left for the other inputs, which are the same in every run.
  ModelInfo other_inputs;
  InputArguments other_arguments;
};

// Nothing unless the arguments hold a folder of pictures, or several pictures for the only input that takes one.
std::optional<Album> find_album(const ModelInfo& model, const InputArguments& arguments);

}  // namespace ferrule::cli
