#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::cli {

// Reads pipes too.
std::vector<std::byte> read_file(const std::filesystem::path& path);

void write_file(const std::filesystem::path& path, std::string_view bytes);

// ".npy" for "A.NPY"
std::string lowercase_extension(const std::filesystem::path& path);

[[noreturn]] void throw_file_error(std::string_view verb, const std::filesystem::path& path, std::error_code error);

}  // namespace ferrule::cli
