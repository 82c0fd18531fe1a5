#include "ort/allocator.h"

#include <cstring>
#include <unordered_map>

#include "ort/handles.h"
#include "ort/logger.h"
#include "ort/memory_info.h"
#include "ort/status.h"
#include "os/heap.h"

namespace ferrule::ort {
namespace {

// Knows every block that it gave out, so that a foreign or freed pointer never reaches the system's allocator.
//
// Programs keep a name's pointer after freeing it. So a freed string is parked, with its text in place, until the same
// text is wanted again. Blocks come from malloc because other programs pass names to free().
class Heap {
 public:
  void* allocate(size_t bytes) {
    constexpr size_t kAlignment = 64;
    constexpr size_t kLargest = size_t{1} << 40;
    void* memory = bytes <= kLargest ? os::allocate_aligned(bytes, kAlignment) : nullptr;
    if (memory == nullptr) throw std::bad_alloc();
    return track(memory, {});
  }

  char* copy(const std::string& text) {
    char* memory = take_parked(text);
    if (memory == nullptr) {
      memory = static_cast<char*>(os::allocate_aligned(text.size() + 1, alignof(std::max_align_t)));
      if (memory == nullptr) throw std::bad_alloc();
      std::memcpy(memory, text.c_str(), text.size() + 1);
    }
    // Its last owner may have changed it. Otherwise it is not written, as that owner may be reading it.
    if (std::memcmp(memory, text.c_str(), text.size() + 1) != 0) std::memcpy(memory, text.c_str(), text.size() + 1);
    return static_cast<char*>(track(memory, &text));
  }

  void free(void* memory) {
    if (memory == nullptr) return;
    const std::scoped_lock lock(mutex_);
    const auto block = blocks_.extract(memory);
    if (block.empty()) {
      refuse(handles::is_handle(memory) ? "expected memory from this allocator, found a handle"
                                        : "the pointer is not from this allocator, or was already freed");
    }
    std::unique_ptr<void, FreeBlock> owner(memory);
    const Text& text = block.mapped();
    if (!text || parked_bytes_ + cost_of(*text) > kParkedBytes) return;
    parked_.emplace(*text, static_cast<char*>(memory));
    parked_bytes_ += cost_of(*text);
    std::ignore = owner.release();
  }

 private:
  using Text = std::unique_ptr<const std::string>;
  struct FreeBlock {
    void operator()(void* memory) const { os::free_aligned(memory); }
  };
  static constexpr size_t kParkedBytes = size_t{64} << 20;

  // The block, its key and the map's node.
  static size_t cost_of(const std::string& text) { return 2 * text.size() + 128; }

  void* track(void* memory, const std::string* text) {
    std::unique_ptr<void, FreeBlock> owner(memory);
    Text copy = text != nullptr ? std::make_unique<const std::string>(*text) : nullptr;
    const std::scoped_lock lock(mutex_);
    // The address is known already if its last owner passed it to free().
    blocks_[memory] = std::move(copy);
    return owner.release();
  }

  char* take_parked(const std::string& text) {
    const std::scoped_lock lock(mutex_);
    const auto entry = parked_.extract(text);
    if (entry.empty()) return nullptr;
    parked_bytes_ -= cost_of(text);
    return entry.mapped();
  }

  Mutex mutex_;
  std::unordered_map<void*, Text> blocks_;
  std::unordered_multimap<std::string, char*> parked_;
  size_t parked_bytes_ = 0;
};

void* allocate_or_null(OrtAllocator* /*allocator*/, size_t bytes) noexcept {
  try {
    return bytes == 0 ? nullptr : process_wide<Heap>().allocate(bytes);
  } catch (...) {
    return nullptr;
  }
}

void free_or_warn(OrtAllocator* /*allocator*/, void* memory) noexcept {
  try {
    process_wide<Heap>().free(memory);
  } catch (...) {
    log_exception(OrtLoggingLevel::Warning, "OrtAllocator::Free");
  }
}

// ferrule's allocators keep no statistics, which the ABI says with an empty list.
OrtStatus* empty_statistics(const OrtAllocator* /*allocator*/, OrtKeyValuePairs** out) noexcept {
  try {
    CreateKeyValuePairs(out);
    return nullptr;
  } catch (...) {
    if (out != nullptr) *out = nullptr;
    return status_of_exception("OrtAllocator::GetStats");
  }
}

template <OrtAllocatorType type>
constinit OrtAllocator built_in{
    .version = kApiVersion,
    .Alloc = allocate_or_null,
    .Free = free_or_warn,
    .Info = [](const OrtAllocator*) -> const OrtMemoryInfo* {
      try {
        return cpu_memory(type);
      } catch (...) {
        return nullptr;
      }
    },
    .Reserve = allocate_or_null,
    .GetStats = empty_statistics,
    .AllocOnStream = [](OrtAllocator* self, size_t bytes, OrtSyncStream*) { return allocate_or_null(self, bytes); },
    .Shrink = [](OrtAllocator*) -> OrtStatus* { return nullptr; },
};

}  // namespace

Allocator::Allocator(const OrtAllocator* allocator)
    : allocator_(const_cast<OrtAllocator*>(required(allocator, "the allocator"))) {
  if (handles::is_handle(allocator)) refuse("expected an OrtAllocator, found a handle of another type");
}

bool Allocator::is_built_in() const noexcept {
  return allocator_ == &built_in<OrtAllocatorType::Device> || allocator_ == &built_in<OrtAllocatorType::Arena>;
}

const OrtMemoryInfo* Allocator::host_memory() const {
  const OrtMemoryInfo* memory = allocator_->Info != nullptr ? allocator_->Info(allocator_) : nullptr;
  if (memory == nullptr) return cpu_memory();
  check_host_memory(memory);
  return memory;
}

void* Allocator::allocate_bytes(size_t bytes) const {
  if (bytes == 0) return nullptr;
  void* memory = required(allocator_->Alloc, "the allocator's Alloc")(allocator_, bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

Allocator::Owned<char> Allocator::copy(const std::string& text) const {
  if (is_built_in()) return {process_wide<Heap>().copy(text), deleter()};
  Owned<char> memory = allocate<char>(text.size() + 1);
  std::memcpy(memory.get(), text.c_str(), text.size() + 1);
  return memory;
}

void publish_text(const std::string& text, OrtAllocator* allocator, char** out) {
  char*& pointer = result(out);
  pointer = Allocator(allocator).copy(text).release();
}

OrtAllocator* built_in_allocator(OrtAllocatorType type) {
  return type == OrtAllocatorType::Arena ? &built_in<OrtAllocatorType::Arena> : &built_in<OrtAllocatorType::Device>;
}

void GetAllocatorWithDefaultOptions(OrtAllocator** out) {
  result(out) = built_in_allocator(OrtAllocatorType::Device);
}

// ferrule's own are never freed, and a caller's is not ferrule's to free.
void ReleaseAllocator(OrtAllocator* /*allocator*/) {}

void AllocatorAlloc(OrtAllocator* allocator, size_t bytes, void** out) {
  void*& memory = result(out);
  memory = Allocator(allocator).allocate<std::byte>(bytes).release();
}

void AllocatorFree(OrtAllocator* allocator, void* memory) {
  const Allocator checked(allocator);
  if (checked.is_built_in() || handles::is_handle(memory)) return process_wide<Heap>().free(memory);
  required(allocator->Free, "the allocator's Free")(allocator, memory);
}

void AllocatorGetInfo(const OrtAllocator* allocator, const OrtMemoryInfo** out) {
  const Allocator checked(allocator);
  result(out) = required(allocator->Info, "the allocator's Info")(allocator);
}

void AllocatorGetStats(const OrtAllocator* allocator, OrtKeyValuePairs** out) {
  constexpr uint32_t kFirstVersionWithStats = 23;
  const Allocator checked(allocator);
  if (allocator->version < kFirstVersionWithStats || allocator->GetStats == nullptr) return CreateKeyValuePairs(out);
  result(out) = nullptr;
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> status(
      allocator->GetStats(allocator, out), [](OrtStatus* given) { handles::close(HandleKind::Status, given); });
  if (status) refuse(GetErrorMessage(status.get()), GetErrorCode(status.get()));
}

}  // namespace ferrule::ort
