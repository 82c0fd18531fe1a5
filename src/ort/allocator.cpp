#include "ort/allocator.h"

#include <cstring>
#include <list>

#include "ort/foreign.h"
#include "ort/handles.h"
#include "ort/heap.h"
#include "ort/key_values.h"
#include "ort/logger.h"
#include "ort/memory_info.h"
#include "ort/status.h"

namespace ferrule::ort {
namespace {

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

// The default allocators keep no statistics, which the ABI says with an empty list.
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

struct Usage {
  Mutex mutex;
  size_t in_use = 0;
  size_t most_in_use = 0;
  size_t largest = 0;
  size_t count = 0;
};

// Counts a block while it lives.
struct UsageToken {
  UsageToken(std::shared_ptr<Usage> counted, size_t size, std::shared_ptr<void> memory)
      : usage(std::move(counted)), bytes(size), owner(std::move(memory)) {
    const std::scoped_lock lock(usage->mutex);
    usage->in_use += bytes;
    usage->most_in_use = std::max(usage->most_in_use, usage->in_use);
    usage->largest = std::max(usage->largest, bytes);
    ++usage->count;
  }
  UsageToken(const UsageToken&) = delete;
  UsageToken& operator=(const UsageToken&) = delete;
  ~UsageToken() {
    const std::scoped_lock lock(usage->mutex);
    usage->in_use -= bytes;
  }

  std::shared_ptr<Usage> usage;
  size_t bytes;
  std::shared_ptr<void> owner;
};

struct Counting : OrtAllocator {
  struct Source {
    const OrtMemoryInfo* info = nullptr;
    std::shared_ptr<const DeviceMemory> device;
    std::shared_ptr<Usage> usage;
  };

  static Source source_of(const OrtAllocator* allocator) {
    auto* self = const_cast<Counting*>(static_cast<const Counting*>(allocator));
    const std::scoped_lock lock(self->mutex);
    return self->source;
  }

  static void* allocate(OrtAllocator* allocator, size_t bytes) noexcept {
    try {
      const auto [info, device, usage] = source_of(allocator);
      if (bytes == 0 || (!device && !is_host_memory(info))) return nullptr;
      if (!device) return process_wide<Heap>().allocate(bytes, std::make_shared<UsageToken>(usage, bytes, nullptr));
      const std::shared_ptr<void> memory = device->allocate(bytes);
      process_wide<Heap>().adopt(memory.get(), std::make_shared<UsageToken>(usage, bytes, memory));
      return memory.get();
    } catch (...) {
      return nullptr;
    }
  }

  // The keys are those of ONNX Runtime's arena. Each block counts as an extension of its own.
  static OrtStatus* statistics(const OrtAllocator* allocator, OrtKeyValuePairs** out) noexcept {
    try {
      const std::shared_ptr<Usage> usage = source_of(allocator).usage;
      const std::scoped_lock lock(usage->mutex);
      using std::to_string;
      publish_key_values({{"Limit", "-1"},
                          {"InUse", to_string(usage->in_use)},
                          {"TotalAllocated", to_string(usage->in_use)},
                          {"MaxInUse", to_string(usage->most_in_use)},
                          {"NumAllocs", to_string(usage->count)},
                          {"NumReserves", "0"},
                          {"NumArenaExtensions", to_string(usage->count)},
                          {"NumArenaShrinkages", "0"},
                          {"MaxAllocSize", to_string(usage->largest)}},
                         out);
      return nullptr;
    } catch (...) {
      if (out != nullptr) *out = nullptr;
      return status_of_exception("OrtAllocator::GetStats");
    }
  }

  Counting() : OrtAllocator(built_in<OrtAllocatorType::Device>) {
    Alloc = Reserve = allocate;
    AllocOnStream = [](OrtAllocator* self, size_t bytes, OrtSyncStream*) { return allocate(self, bytes); };
    Info = [](const OrtAllocator* self) { return source_of(self).info; };
    GetStats = statistics;
  }

  Mutex mutex;
  Source source;
};

// A struct is used again only for the same kind of memory, where it still does what a late caller expects.
struct CountingStructs {
  Mutex mutex;
  std::list<Counting> used;
  std::list<Counting> spare;
};

}  // namespace

CountingAllocator::CountingAllocator(const OrtMemoryInfo* info, std::shared_ptr<const DeviceMemory> device) {
  Counting::Source source{info, std::move(device), std::make_shared<Usage>()};
  auto& structs = process_wide<CountingStructs>();
  const std::scoped_lock lock(structs.mutex);
  auto found = std::ranges::find(structs.spare, info, [](const Counting& spare) { return spare.source.info; });
  if (found == structs.spare.end()) found = structs.spare.emplace(found);
  structs.used.splice(structs.used.begin(), structs.spare, found);
  const std::scoped_lock its_lock(found->mutex);
  std::swap(found->source, source);
  allocator_ = &*found;
}

CountingAllocator::~CountingAllocator() {
  std::shared_ptr<const DeviceMemory> device;
  auto& structs = process_wide<CountingStructs>();
  const std::scoped_lock lock(structs.mutex);
  const auto found = std::ranges::find(structs.used, allocator_, [](Counting& used) -> OrtAllocator* { return &used; });
  structs.spare.splice(structs.spare.end(), structs.used, found);
  const std::scoped_lock its_lock(found->mutex);
  device.swap(found->source.device);
}

Allocator::Allocator(const OrtAllocator* allocator)
    : allocator_(const_cast<OrtAllocator*>(required(allocator, "the allocator"))) {
  if (handles::is_handle(allocator)) refuse("expected an OrtAllocator, found a handle of another type");
}

bool Allocator::is_built_in() const noexcept {
  return allocator_ == &built_in<OrtAllocatorType::Device> || allocator_ == &built_in<OrtAllocatorType::Arena>;
}

bool Allocator::is_counting() const noexcept {
  return allocator_->Alloc == Counting::allocate;
}

const OrtMemoryInfo* Allocator::memory() const {
  const OrtMemoryInfo* info = allocator_->Info != nullptr ? allocator_->Info(allocator_) : nullptr;
  return info != nullptr ? info : cpu_memory();
}

const OrtMemoryInfo* Allocator::host_memory() const {
  check_host_memory(memory());
  return memory();
}

void* Allocator::allocate_bytes(size_t bytes) const {
  if (bytes == 0) return nullptr;
  void* memory = required(allocator_->Alloc, "the allocator's Alloc")(allocator_, bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

Allocator::Owned<char> Allocator::copy(const std::string& text) const {
  if (is_built_in() || is_counting()) return {process_wide<Heap>().copy(text), deleter()};
  host_memory();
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
  if (checked.is_built_in() || checked.is_counting() || handles::is_handle(memory))
    return process_wide<Heap>().free(memory);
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
  call_foreign("the allocator", [&] { return allocator->GetStats(allocator, out); });
}

}  // namespace ferrule::ort
