#ifndef _WIN32

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#include "os/console.h"
#include "os/file.h"
#include "os/heap.h"
#include "os/system.h"

namespace ferrule::os {
namespace {

namespace fs = std::filesystem;

[[maybe_unused]] constexpr std::size_t kHugePage = std::size_t{2} << 20;
// macOS refuses transfers of 2 GB and more.
constexpr std::size_t kLargestTransfer = std::size_t{1} << 30;

[[maybe_unused]] std::size_t whole_pages(std::size_t bytes) {
  static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

}  // namespace

#ifndef __EMSCRIPTEN__
void* map_pages(std::size_t bytes) {
  bytes = whole_pages(bytes);
  // Only aligned ranges get huge pages, so map more and trim both ends.
  const std::size_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* mapped = mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  if (slack == 0) return mapped;
  const std::size_t lead = (kHugePage - reinterpret_cast<std::uintptr_t>(mapped) % kHugePage) % kHugePage;
  std::byte* pages = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(pages + bytes, slack - lead);
#ifdef MADV_HUGEPAGE
  madvise(pages, bytes, MADV_HUGEPAGE);
#endif
  return pages;
}

void unmap_pages(void* pages, std::size_t bytes) noexcept {
  munmap(pages, whole_pages(bytes));
}

void discard_pages(void* first, std::size_t bytes) noexcept {
  const auto address = reinterpret_cast<std::uintptr_t>(first);
  const std::size_t lead = whole_pages(address) - address;
  const std::size_t page = whole_pages(1);
  if (bytes >= lead + page) madvise(static_cast<std::byte*>(first) + lead, (bytes - lead) / page * page, MADV_DONTNEED);
}
#endif

void* allocate_aligned(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, bytes) == 0 ? memory : nullptr;
}

void free_aligned(void* memory) {
  std::free(memory);
}

bool around_fork(void (*before)(), void (*after)()) {
  return pthread_atfork(before, after, after) == 0;
}

unsigned fork_generation() {
  static std::atomic<unsigned> generation = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

int process_id() {
  return getpid();
}

std::tm local_time(std::time_t time) {
  std::tm local{};
  localtime_r(&time, &local);
  return local;
}

int open_file(const fs::path& path) {
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int create_file(const fs::path& path) {
  return open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

bool close_file(int descriptor) {
  return close(descriptor) == 0;
}

bool read_status(int descriptor, FileStatus& status) {
  using enum fs::file_type;
  struct stat found{};
  if (fstat(descriptor, &found) != 0) return false;
  status.type = S_ISREG(found.st_mode) ? regular : S_ISDIR(found.st_mode) ? directory : unknown;
  status.size = static_cast<std::uint64_t>(found.st_size);
#ifdef __APPLE__
  const timespec modified = found.st_mtimespec;
#else
  const timespec modified = found.st_mtim;
#endif
  status.modified =
      static_cast<std::uint64_t>(modified.tv_sec) * 1'000'000'000 + static_cast<std::uint64_t>(modified.tv_nsec);
  return true;
}

std::int64_t read_at(int descriptor, std::uint64_t offset, std::span<std::byte> into) {
  return pread(descriptor, into.data(), std::min(into.size(), kLargestTransfer), static_cast<off_t>(offset));
}

std::int64_t write_some(int descriptor, std::string_view bytes) {
  return write(descriptor, bytes.data(), std::min(bytes.size(), kLargestTransfer));
}

std::FILE* open_stream(const fs::path& path, Access access) {
  return std::fopen(path.c_str(), access == Access::Read ? "rbe" : "wbe");
}

fs::path real_path(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

std::vector<std::string> start_console(int argc, char** argv) {
  return {argv, argv + argc};
}

bool errors_go_to_terminal() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace ferrule::os

#endif
