// Each allocation has pages of its own, which the host cannot read, between two that nothing can. It is aligned to 256
// bytes and no more, starts as NaN, and the few bytes after it must stay so.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

#include "machine.h"

namespace stand_in {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr unsigned char kUnset = 0xff;
const auto kPage = static_cast<std::size_t>(getpagesize());

std::size_t rounded(std::size_t bytes, std::size_t step) {
  return (bytes + step - 1) / step * step;
}

unsigned char* bytes_at(CUdeviceptr address) {
  return reinterpret_cast<unsigned char*>(address);  // NOLINT(performance-no-int-to-ptr)
}

std::span<unsigned char> pages_of(CUdeviceptr address, std::size_t bytes) {
  return {bytes_at(address / kPage * kPage), rounded(bytes, kPage)};
}

void protect(CUdeviceptr address, std::size_t bytes, int access) {
  mprotect(pages_of(address, bytes).data(), pages_of(address, bytes).size(), access);
}

bool is_allocated(CUdeviceptr address, std::size_t bytes) {
  const auto after = machine().allocations.upper_bound(address);
  return after != machine().allocations.begin() &&
         address + bytes <= std::prev(after)->first + std::prev(after)->second;
}

CUresult queue_copy(CUstream stream, void* to, const void* from, std::size_t bytes) {
  return enqueue(stream, [=] {
    std::memcpy(to, from, bytes);
    return CUDA_SUCCESS;
  });
}

}  // namespace

void open_memory() {
  for (const auto& [address, bytes] : machine().allocations) protect(address, bytes, PROT_READ | PROT_WRITE);
}

bool close_memory() {
  bool is_whole = true;
  for (const auto& [address, bytes] : machine().allocations) {
    is_whole &= std::all_of(bytes_at(address + bytes), bytes_at(address + rounded(bytes, kAlignment)),
                            [](unsigned char byte) { return byte == kUnset; });
    protect(address, bytes, PROT_NONE);
  }
  return is_whole;
}

}  // namespace stand_in

using namespace stand_in;

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return in_context([&] {
    if (address == nullptr || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    if (bytes > machine().free_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    void* mapped = mmap(nullptr, rounded(bytes, kPage) + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = reinterpret_cast<CUdeviceptr>(mapped) + kPage + rounded(bytes, kPage) - rounded(bytes, kAlignment);
    protect(*address, bytes, PROT_WRITE);
    std::ranges::fill(pages_of(*address, bytes), kUnset);
    protect(*address, bytes, PROT_NONE);
    machine().allocations[*address] = bytes;
    machine().free_bytes -= bytes;
    return CUDA_SUCCESS;
  });
}

// The driver need not wait for the work that uses the memory, so this does not.
CUresult cuMemFree(CUdeviceptr address) {
  return in_context([&] {
    const auto found = machine().allocations.extract(address);
    if (found.empty()) return CUDA_ERROR_INVALID_VALUE;
    const std::span<unsigned char> pages = pages_of(address, found.mapped());
    munmap(pages.data() - kPage, pages.size() + 2 * kPage);
    machine().free_bytes += found.mapped();
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned flags) {
  return in_context([&] {
    if (memory == nullptr || (flags & CU_MEMHOSTALLOC_DEVICEMAP) == 0) return CUDA_ERROR_INVALID_VALUE;
    machine().host_allocations.insert(*memory = std::memset(std::malloc(bytes), kUnset, bytes));
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* memory, unsigned flags) {
  return in_context([&] {
    if (flags != 0 || !machine().host_allocations.contains(memory)) return CUDA_ERROR_INVALID_VALUE;
    *address = reinterpret_cast<CUdeviceptr>(memory);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFreeHost(void* memory) {
  return in_context([&] {
    if (machine().host_allocations.erase(memory) == 0) return CUDA_ERROR_INVALID_VALUE;
    std::free(memory);
    return CUDA_SUCCESS;
  });
}

// The manual lets a copy be asynchronous for any host memory, so both directions are.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return in_context([&] {
    return is_allocated(to, bytes) ? queue_copy(stream, bytes_at(to), from, bytes) : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return in_context([&] {
    return is_allocated(from, bytes) ? queue_copy(stream, to, bytes_at(from), bytes) : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return in_context([&] {
    return is_allocated(to, bytes) && is_allocated(from, bytes)
               ? queue_copy(stream, bytes_at(to), bytes_at(from), bytes)
               : CUDA_ERROR_INVALID_VALUE;
  });
}
