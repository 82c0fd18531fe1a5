// WAV files as a model's inputs.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "ferrule/model_info.h"
#include "ferrule/tensor.h"

namespace ferrule::cli {

bool starts_like_sound(std::span<const std::byte> bytes);

// The samples along the input's last axis, with the channels averaged: from -1 to 1, or as they are for int16.
Tensor sound_for(const ValueInfo& input, std::span<const std::byte> file, const std::filesystem::path& path);

}  // namespace ferrule::cli
