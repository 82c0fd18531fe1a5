#include "cli/album.h"

#include <algorithm>

#include "cli/npy/message.h"
#include "cli/pictures.h"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

// Empty for a file, or for a folder of test data.
std::vector<fs::path> pictures_of_folder(const fs::path& path) {
  std::error_code absent;
  return fs::is_directory(path, absent) && !holds_test_data(path) ? pictures_in(path) : std::vector<fs::path>();
}

}  // namespace

std::optional<Album> find_album(const ModelInfo& model, const InputArguments& arguments) {
  Album album{.other_inputs = model, .other_arguments = arguments};
  std::vector<std::string>& others = album.other_arguments.inputs;
  others.clear();
  std::vector<ValueInfo> unnamed = model.inputs.to_vector();
  std::vector<std::string> files;
  bool has_folder = false;
  for (const std::string& argument : arguments.inputs) {
    const auto* named =
        std::ranges::find_if(model.inputs, [&](auto& input) { return argument.starts_with(input.name + "="); });
    const bool is_named = named != model.inputs.end();
    const std::vector<fs::path> pictures = pictures_of_folder(argument.substr(is_named ? named->name.size() + 1 : 0));
    if (is_named) std::erase_if(unnamed, [&](const ValueInfo& input) { return input.name == named->name; });
    if (pictures.empty()) {
      (!is_named && is_named_like_picture(argument) ? files : others).push_back(argument);
      continue;
    }
    if (is_named && has_folder) refuse("only one input can take a folder of pictures, found {} too", quote(argument));
    if (is_named) album.input = *named;
    has_folder = true;
    album.pictures.insert(album.pictures.end(), pictures.begin(), pictures.end());
  }

  if (!album.input.name.empty()) {
    others.insert(others.end(), files.begin(), files.end());
  } else {
    if (!has_folder && (files.size() < 2 || std::ranges::count_if(unnamed, takes_picture) != 1)) return std::nullopt;
    if (unnamed.empty())
      refuse("no input is left for the pictures: the model's inputs are {}", quote_names(model.inputs));
    const auto taker = std::ranges::find_if(unnamed, takes_picture);
    album.input = taker != unnamed.end() ? *taker : unnamed.front();
    album.pictures.insert(album.pictures.end(), files.begin(), files.end());
  }
  check_picture_input(album.input, album.pictures.front());
  std::vector<ValueInfo> rest = model.inputs.to_vector();
  std::erase_if(rest, [&](const ValueInfo& input) { return input.name == album.input.name; });
  album.other_inputs.inputs = rest;
  return album;
}

}  // namespace ferrule::cli
