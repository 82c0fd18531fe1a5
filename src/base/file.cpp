#include "base/file.h"

#include <atomic>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "os/file.h"
#include "os/output.h"
#include "os/system.h"

namespace ferrule {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_access(int number) {
  throw_error(ErrorCode::FileAccess, std::generic_category().message(number));
}

void check_regular(fs::file_type type) {
  if (type == fs::file_type::directory) fail(ErrorCode::FileAccess, "it is a directory, not a file");
  if (type != fs::file_type::regular) fail(ErrorCode::FileAccess, "it is a pipe, socket or device, not a regular file");
}

}  // namespace

InputFile::InputFile(const fs::path& path) : descriptor_(os::open_file(path)) {
  if (descriptor_ < 0) {
    if (errno == ENOENT || errno == ENOTDIR) fail(ErrorCode::NoSuchFile, "File doesn't exist");
    fail_access(errno);
  }
  try {
    os::FileStatus status;
    if (!os::read_status(descriptor_, status)) fail_access(errno);
    check_regular(status.type);
    size_ = status.size;
    modified_ = status.modified;
  } catch (...) {
    os::close_file(descriptor_);
    throw;
  }
}

InputFile::~InputFile() {
  os::close_file(descriptor_);
}

void InputFile::check_version(Version expected) const {
  os::FileStatus status;
  if (!os::read_status(descriptor_, status)) fail_access(errno);
  if (Version(status.size, status.modified) != expected) {
    fail(ErrorCode::FileAccess, "the file changed while it was being read");
  }
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const std::int64_t count = os::read_at(descriptor_, offset, into);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_access(errno);
    if (count == 0) fail(ErrorCode::FileAccess, "the file was truncated while it was being read");
    offset += static_cast<std::uint64_t>(count);
    into = into.subspan(static_cast<std::size_t>(count));
  }
}

OutputFile::OutputFile(const fs::path& path) : is_stream_(os::is_stream(path)) {
  if (is_stream_) {
    descriptor_ = os::open_stream_for_writing(path);
    if (descriptor_ < 0) fail_access(errno);
    return;
  }
  path_ = os::link_target(path);
  if (path_.empty()) fail_access(path.empty() ? ENOENT : ELOOP);
  if (std::error_code absent; fs::is_directory(path_, absent)) check_regular(fs::file_type::directory);
  static std::atomic<unsigned> serial = 0;
  // Not mkstemp: its files ignore the umask, and only their owner can read them.
  while (descriptor_ < 0) {
    // The command finds the file by this name after a signal; see cli/staging.cpp.
    temporary_ = path_.parent_path() / format_text(".ferrule-{}-{}.tmp", os::process_id(), serial++);
    descriptor_ = os::create_successor(temporary_, path_);
    if (descriptor_ >= 0 || errno == EEXIST) continue;
    if (errno == ENOENT) fail(ErrorCode::NoSuchFile, "its folder doesn't exist");
    fail_access(errno);
  }
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) os::close_file(descriptor_);
  if (std::error_code ignored; !temporary_.empty()) fs::remove(temporary_, ignored);
}

void OutputFile::write(std::string_view bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const std::int64_t count =
        is_stream_ ? os::write_to_stream(descriptor_, bytes) : os::write_some(descriptor_, bytes);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_access(errno);
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

void OutputFile::commit() {
  if (!os::close_file(std::exchange(descriptor_, -1))) fail_access(errno);
  if (is_stream_) return;
  std::error_code error;
  fs::rename(temporary_, path_, error);
  if (error) throw_error(ErrorCode::FileAccess, error.message());
  temporary_.clear();
}

std::string quote_path(const fs::path& path) {
  constexpr std::size_t kLongest = 197;
  const std::string text = path.string();
  return quote(text.size() > kLongest ? "..." + text.substr(text.size() - kLongest) : text);
}

void write_file(const fs::path& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace ferrule
