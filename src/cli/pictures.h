// Picture files as a model's inputs and outputs.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "ferrule/model_info.h"
#include "ferrule/value.h"

namespace ferrule::cli {

// By its extension. Formats that ferrule cannot decode count too, so that they get a message that says so.
bool is_named_like_picture(const std::filesystem::path& path);
bool starts_like_picture(std::span<const std::byte> bytes);

// In the order of their names. Hidden files and folders inside are left out.
std::vector<std::filesystem::path> pictures_in(const std::filesystem::path& folder);

bool takes_picture(const ValueInfo& input);
// Refuses an input that does not.
void check_picture_input(const ValueInfo& input, const std::filesystem::path& picture);

// What the input takes: the file's bytes, or its pixels in the declared layout. `path` is for messages.
Tensor picture_for(const ValueInfo& input, std::span<const std::byte> file, const std::filesystem::path& path);

// Refuses a type that is surely no picture.
void check_picture_output(const std::string& name, const Type& type);
// The bytes of a PNG file.
std::vector<std::byte> png_of(const NamedValue& output);

}  // namespace ferrule::cli
