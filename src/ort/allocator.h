#pragma once

#include <memory>
#include <string>

#include "base/device_memory.h"
#include "ort/slots.h"

namespace ferrule::ort {

// An OrtAllocator that a caller passed: one of ferrule's, or the caller's own. That one needs only the functions that a
// call uses: without Free nothing is given back, and without Info its memory is taken to be the CPU's.
class Allocator {
 public:
  struct Deleter {
    OrtAllocator* allocator;
    void operator()(void* memory) const {
      if (allocator->Free != nullptr) allocator->Free(allocator, memory);
    }
  };
  // Goes back to the allocator unless it is handed on with release().
  template <class T>
  using Owned = std::unique_ptr<T, Deleter>;

  explicit Allocator(const OrtAllocator* allocator);

  bool is_built_in() const noexcept;
  // One of CountingAllocator's.
  bool is_counting() const noexcept;
  const OrtMemoryInfo* memory() const;
  // Refuses memory that the CPU cannot read.
  const OrtMemoryInfo* host_memory() const;
  Deleter deleter() const noexcept { return {allocator_}; }

  // Null for a count of 0.
  template <class T>
  Owned<T> allocate(size_t count) const {
    return {static_cast<T*>(allocate_bytes(count * sizeof(T))), deleter()};
  }
  Owned<char> copy(const std::string& text) const;

 private:
  void* allocate_bytes(size_t bytes) const;

  OrtAllocator* allocator_;
};

// Gives the caller a string to free with `allocator`.
void publish_text(const std::string& text, OrtAllocator* allocator, char** out);

// ferrule's allocators live for the process and share one heap, so each may free what the other gave.
OrtAllocator* built_in_allocator(OrtAllocatorType type);

// An allocator of the host's or of a device's memory, which keeps statistics. Its struct is never freed, and what it
// gave can be freed at any time, so a caller that uses it too long does no harm. A device's then gives no more memory.
class CountingAllocator {
 public:
  CountingAllocator(const OrtMemoryInfo* info, std::shared_ptr<const DeviceMemory> device);
  CountingAllocator(const CountingAllocator&) = delete;
  CountingAllocator& operator=(const CountingAllocator&) = delete;
  ~CountingAllocator();

  OrtAllocator* get() const noexcept { return allocator_; }

 private:
  OrtAllocator* allocator_;
};

}  // namespace ferrule::ort
