// NumPy's archive: a zip file of .npy files.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "ferrule/value.h"

namespace ferrule::cli {

bool starts_like_npz(std::span<const std::byte> bytes);

// Stored and compressed archives alike.
std::vector<NamedValue> parse_npz(std::span<const std::byte> bytes);

// The values are tensors of types that NumPy has.
void write_npz(const std::filesystem::path& path, const std::vector<NamedValue>& arrays);

}  // namespace ferrule::cli
