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

// Files that appear in a folder only once all of them are written. Until then they lie in a hidden folder inside it.
class StagedFiles {
 public:
  explicit StagedFiles(const std::filesystem::path& folder);
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  ~StagedFiles();

  // Where to write the file of that name.
  std::filesystem::path add(const std::filesystem::path& name);
  void commit();

 private:
  std::filesystem::path folder_;
  std::filesystem::path staging_;
  std::vector<std::filesystem::path> names_;
};

}  // namespace ferrule::cli
