#ifdef _WIN32

// clang-format off: the others need windows.h first
#include <windows.h>
#include <fcntl.h>
#include <io.h>
// clang-format on

#include <string>

#include "os/file.h"
#include "os/output.h"

namespace ferrule::os {
namespace {

namespace fs = std::filesystem;

void (*clean_up_function)() = nullptr;

// Windows calls it on a thread of its own. FALSE passes the event on to the handler that ends the process.
BOOL WINAPI on_console_event(DWORD /*event*/) {
  clean_up_function();
  return FALSE;
}

}  // namespace

fs::path link_target(const fs::path& path) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES || (attributes & FILE_ATTRIBUTE_REPARSE_POINT) == 0) return path;
  const fs::path target = real_path(path);
  return target.empty() ? path : target;
}

// It has no name there.
bool is_standard_output(const fs::path& /*path*/) {
  return false;
}

// Going by the name, since opening a pipe to ask would use up its one connection. NUL's full name is \\.\NUL.
bool is_stream(const fs::path& path) {
  std::wstring full(GetFullPathNameW(path.c_str(), 0, nullptr, nullptr) + 1, L'\0');
  GetFullPathNameW(path.c_str(), static_cast<DWORD>(full.size()), full.data(), nullptr);
  return full.starts_with(LR"(\\.\)") && full.find(L':') == std::wstring::npos;
}

int open_stream_for_writing(const fs::path& path) {
  return _wopen(path.c_str(), _O_WRONLY | _O_BINARY | _O_NOINHERIT);
}

std::int64_t write_to_stream(int descriptor, std::string_view bytes) {
  return write_some(descriptor, bytes);
}

int create_successor(const fs::path& path, const fs::path& old) {
  const int descriptor = create_file(path);
  if (descriptor >= 0) copy_permissions(old, path);
  return descriptor;
}

void copy_permissions(const fs::path& from, const fs::path& to) {
  std::error_code error;
  const fs::file_status old = fs::status(from, error);
  if (!error) fs::permissions(to, old.permissions(), error);
}

void clean_up_on_signal(void (*clean_up)()) {
  clean_up_function = clean_up;
  SetConsoleCtrlHandler(on_console_event, TRUE);
}

void end_if_pipe_closed() {}

}  // namespace ferrule::os

#endif
