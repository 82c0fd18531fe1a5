#ifdef _WIN32

// clang-format off: the others need windows.h first
#include <windows.h>
#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <psapi.h>
#include <shellapi.h>
#include <sys/stat.h>
// clang-format on

#include <algorithm>
#include <bit>
#include <cerrno>
#include <codecvt>
#include <cstdlib>
#include <limits>
#include <memory>
#include <new>

#include "os/console.h"
#include "os/file.h"
#include "os/heap.h"
#include "os/system.h"

namespace ferrule::os {
namespace {

namespace fs = std::filesystem;

// Counts have 32 bits.
unsigned transfer_size(std::size_t bytes) {
  return static_cast<unsigned>(std::min(bytes, std::size_t{1} << 30));
}

// As -z nodelete does on Linux: a client may unload the library while handles and threads are still alive.
[[maybe_unused]] const BOOL is_pinned = [] {
  HMODULE module = nullptr;
  return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                            reinterpret_cast<const wchar_t*>(&is_pinned), &module);
}();

}  // namespace

// Large pages need a privilege that programs do not have by default.
void* map_pages(std::size_t bytes) {
  void* pages = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (pages == nullptr) throw std::bad_alloc();
  return pages;
}

void unmap_pages(void* pages, std::size_t /*bytes*/) noexcept {
  VirtualFree(pages, 0, MEM_RELEASE);
}

void discard_pages(void* first, std::size_t bytes) noexcept {
  constexpr std::size_t kPage = 4096;
  const std::size_t lead = (kPage - reinterpret_cast<std::uintptr_t>(first) % kPage) % kPage;
  if (bytes < lead + kPage) return;
  VirtualFree(static_cast<std::byte*>(first) + lead, (bytes - lead) / kPage * kPage, MEM_DECOMMIT);
}

std::size_t system_memory() {
  MEMORYSTATUSEX status{.dwLength = sizeof(status)};
  return GlobalMemoryStatusEx(&status) ? status.ullTotalPageFile : std::numeric_limits<std::size_t>::max() / 2;
}

std::optional<std::size_t> peak_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  if (!K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof(counters))) return std::nullopt;
  return counters.PeakWorkingSetSize;
}

// The heap there returns free pages by itself.
void trim_heap() noexcept {}

// A process that spans several groups of 64 processors has no mask.
CpuCounts cpu_counts() {
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  const bool has_mask = GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present) && allowed != 0;
  const int cpus =
      has_mask ? std::popcount(allowed) : std::max(1, static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)));
  return {cpus, cpus};
}

std::vector<int> process_affinity() {
  return {};
}

void set_thread_affinity(const std::vector<int>& /*cpus*/) noexcept {}

CacheSizes cache_sizes() {
  CacheSizes sizes;
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> entries(bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (!GetLogicalProcessorInformation(entries.data(), &bytes)) return sizes;
  for (const SYSTEM_LOGICAL_PROCESSOR_INFORMATION& entry : entries) {
    if (entry.Relationship != RelationCache || (entry.ProcessorMask & 1U) == 0) continue;
    const CACHE_DESCRIPTOR& cache = entry.Cache;
    if (cache.Type == CacheInstruction || cache.Size == 0 || cache.Level > 3) continue;
    (cache.Level == 1 ? sizes.l1_data : cache.Level == 2 ? sizes.l2 : sizes.l3) = cache.Size;
  }
  return sizes;
}

ArmFeatures arm_features() {
  return {};
}

bool request_amx() {
  return false;
}

void* allocate_aligned(std::size_t bytes, std::size_t alignment) {
  return _aligned_malloc(bytes, alignment);
}

void free_aligned(void* memory) {
  _aligned_free(memory);
}

bool around_fork(void (* /*before*/)(), void (* /*after*/)()) {
  return true;
}

unsigned fork_generation() {
  return 0;
}

int process_id() {
  return static_cast<int>(GetCurrentProcessId());
}

int thread_id() {
  return static_cast<int>(GetCurrentThreadId());
}

std::tm local_time(std::time_t time) {
  std::tm local{};
  localtime_s(&local, &time);
  return local;
}

// Windows denies access to a directory, which would be a misleading cause.
int open_file(const fs::path& path) {
  if (std::error_code absent; fs::is_directory(path, absent)) {
    errno = EISDIR;
    return -1;
  }
  return _wopen(path.c_str(), _O_RDONLY | _O_BINARY | _O_NOINHERIT);
}

int create_file(const fs::path& path) {
  return _wopen(path.c_str(), _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY | _O_NOINHERIT, _S_IREAD | _S_IWRITE);
}

bool close_file(int descriptor) {
  return _close(descriptor) == 0;
}

bool read_status(int descriptor, FileStatus& status) {
  struct _stat64 found{};
  if (_fstat64(descriptor, &found) != 0) return false;
  status.type = S_ISREG(found.st_mode) ? fs::file_type::regular : fs::file_type::unknown;
  status.size = static_cast<std::uint64_t>(found.st_size);
  status.modified = static_cast<std::uint64_t>(found.st_mtime);
  return true;
}

std::int64_t read_at(int descriptor, std::uint64_t offset, std::span<std::byte> into) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD count = 0;
  auto* file = reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
  if (ReadFile(file, into.data(), transfer_size(into.size()), &count, &place)) return count;
  if (GetLastError() == ERROR_HANDLE_EOF) return 0;
  errno = EIO;
  return -1;
}

std::int64_t write_some(int descriptor, std::string_view bytes) {
  return _write(descriptor, bytes.data(), transfer_size(bytes.size()));
}

std::FILE* open_stream(const fs::path& path, Access access) {
  return _wfopen(path.c_str(), access == Access::Read ? L"rbN" : L"wbN");
}

// MinGW's std::filesystem::canonical does not follow links.
fs::path real_path(const fs::path& path) {
  HANDLE opened = CreateFileW(path.c_str(), 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                              OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (opened == INVALID_HANDLE_VALUE) return {};
  const std::unique_ptr<void, decltype(&CloseHandle)> file(opened, CloseHandle);
  std::wstring name(GetFinalPathNameByHandleW(opened, nullptr, 0, 0) + 1, L'\0');
  const DWORD length = GetFinalPathNameByHandleW(opened, name.data(), static_cast<DWORD>(name.size()), 0);
  return name.substr(0, length < name.size() ? length : 0);
}

// main()'s arguments are in the user's code page, which has lost what it cannot spell.
std::vector<std::string> start_console(int /*argc*/, char** /*argv*/) {
  // The console outlives the program.
  static const UINT code_page = GetConsoleOutputCP();
  if (SetConsoleOutputCP(CP_UTF8)) std::atexit([] { SetConsoleOutputCP(code_page); });

  int count = 0;
  const std::unique_ptr<wchar_t*[], decltype(&LocalFree)> wide(CommandLineToArgvW(GetCommandLineW(), &count),
                                                               LocalFree);
  std::vector<std::string> arguments;
  for (int i = 0; i < count; ++i) arguments.push_back(fs::path(wide[i]).string());
  return arguments;
}

bool errors_go_to_terminal() {
  HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode = 0;
  return GetConsoleMode(errors, &mode) && SetConsoleMode(errors, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

#ifdef FERRULE_NARROW_PATH_DECODER
// GCC 12.2 makes a path from narrow text in the C locale, though it gives it back as UTF-8 (its bug 95048). The linker
// puts this in place of that locale's codecvt::do_in, so that every conversion agrees.
std::codecvt_base::result decode_path(const void* facet, std::mbstate_t& state, const char* from, const char* from_end,
                                      const char*& from_next, wchar_t* to, wchar_t* to_end,
                                      wchar_t*& to_next) asm("__wrap_" FERRULE_NARROW_PATH_DECODER);

std::codecvt_base::result decode_path(const void* /*facet*/, std::mbstate_t& state, const char* from,
                                      const char* from_end, const char*& from_next, wchar_t* to, wchar_t* to_end,
                                      wchar_t*& to_next) {
  return std::codecvt_utf8_utf16<wchar_t>().in(state, from, from_end, from_next, to, to_end, to_next);
}
#endif

}  // namespace ferrule::os

#endif
