#pragma once

#include <memory>
#include <string>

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

}  // namespace ferrule::ort
