#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace ferrule {
namespace {

[[noreturn]] void fail_access(int number) {
  throw_error(ErrorCode::FileAccess, std::generic_category().message(number));
}

void check_regular(const struct stat& status) {
  if (S_ISDIR(status.st_mode)) fail(ErrorCode::FileAccess, "it is a directory, not a file");
  if (!S_ISREG(status.st_mode)) fail(ErrorCode::FileAccess, "it is a pipe, socket or device, not a regular file");
}

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(const std::filesystem::path& path)
    : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) {
    if (errno == ENOENT || errno == ENOTDIR) fail(ErrorCode::NoSuchFile, "File doesn't exist");
    fail_access(errno);
  }
  try {
    struct stat status{};
    if (::fstat(descriptor_, &status) != 0) fail_access(errno);
    check_regular(status);
    size_ = static_cast<std::uint64_t>(status.st_size);
  } catch (...) {
    ::close(descriptor_);
    throw;
  }
}

InputFile::~InputFile() {
  ::close(descriptor_);
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = ::pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_access(errno);
    if (count == 0) fail(ErrorCode::FileAccess, "the file was truncated while it was being read");
    offset += static_cast<std::uint64_t>(count);
    into = into.subspan(static_cast<std::size_t>(count));
  }
}

OutputFile::OutputFile(const std::filesystem::path& path) : path_(path) {
  struct stat status{};
  const bool exists = ::stat(path.c_str(), &status) == 0;
  if (exists) check_regular(status);
  static std::atomic<unsigned> serial = 0;
  // Not mkstemp: its files ignore the umask, and only their owner can read them.
  while (descriptor_ < 0) {
    temporary_ = path.parent_path() / format_text(".ferrule-{}-{}.tmp", ::getpid(), serial++);
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ >= 0 || errno == EEXIST) continue;
    if (errno == ENOENT) fail(ErrorCode::NoSuchFile, "its folder doesn't exist");
    fail_access(errno);
  }
  if (exists) ::fchmod(descriptor_, status.st_mode & 0777U);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_access(errno);
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

void OutputFile::commit() {
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_access(errno);
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_access(errno);
  temporary_.clear();
}

std::string quote_path(const std::filesystem::path& path) {
  constexpr std::size_t kLongest = 197;
  const std::string& text = path.native();
  return quote(text.size() > kLongest ? "..." + text.substr(text.size() - kLongest) : text);
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace ferrule
