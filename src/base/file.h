// Reading files, and writing them whole or not at all. Errors say what is wrong; callers add the file's name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <utility>

namespace ferrule {

// A regular file. It is read and never mapped, since a mapping raises SIGBUS if someone truncates the file.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  std::uint64_t size() const { return size_; }
  // Fills all of `into`.
  void read(std::uint64_t offset, std::span<std::byte> into) const;

  // The size and the time of the last write, as they were when it was opened.
  using Version = std::pair<std::uint64_t, std::uint64_t>;
  Version version() const { return {size_, modified_}; }
  // Fails unless the file still has that version.
  void check_version(Version expected) const;

 private:
  int descriptor_;
  std::uint64_t size_ = 0;
  std::uint64_t modified_ = 0;
};

// Writes a temporary file beside `path`. commit() puts it in place; without that it is removed. A link is
// followed, and a file that is replaced keeps its permissions. A pipe or a device is written directly.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  std::uint64_t size() const { return size_; }
  bool is_stream() const { return is_stream_; }
  void write(std::string_view bytes);
  void commit();

 private:
  bool is_stream_;
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
};

// As quote(), but a long path loses its start rather than its file name.
std::string quote_path(const std::filesystem::path& path);

void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace ferrule
