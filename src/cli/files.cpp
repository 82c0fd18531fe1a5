#include "cli/files.h"

#include <cctype>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "cli/npy/message.h"
#include "os/file.h"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

std::error_code last_error() {
  return {errno, std::generic_category()};
}

}  // namespace

void throw_file_error(std::string_view verb, const fs::path& path, std::error_code error) {
  throw FileError(error == std::errc::no_such_file_or_directory ? ErrorCode::NoSuchFile : ErrorCode::FileAccess,
                  fmt::format("cannot {} {}: {}", verb, quote(path.string()), error.message()));
}

std::vector<std::byte> read_file(const fs::path& path) {
  if (std::error_code unknown; fs::is_character_file(path, unknown)) refuse("it is a device, not a file");
  const File file(os::open_stream(path, os::Access::Read));
  if (!file) throw_file_error("read", path, last_error());

  constexpr std::size_t kBlock = 1 << 16;
  std::vector<std::byte> bytes;
  std::error_code no_size;
  if (const auto size = fs::file_size(path, no_size); !no_size) bytes.reserve(size + kBlock);
  while (std::feof(file.get()) == 0) {
    const std::size_t filled = bytes.size();
    bytes.resize(filled + kBlock);
    bytes.resize(filled + std::fread(bytes.data() + filled, 1, kBlock, file.get()));
    if (std::ferror(file.get()) != 0) throw_file_error("read", path, last_error());
  }
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) {
  File file(os::open_stream(path, os::Access::Write));
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fclose(file.release()) != 0) {
    throw_file_error("write", path.filename(), last_error());
  }
}

std::string lowercase_extension(const fs::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

}  // namespace ferrule::cli
