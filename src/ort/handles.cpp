#include "ort/handles.h"

#include "ort/memory_info.h"

#include <array>
#include <atomic>

namespace ferrule::ort::handles {

// A handle is   kind:8 | generation:32 | index:24,
// and a word is kind:8 | generation:32 | open:1 | pins:23.
struct Slot {
  std::atomic<uint64_t> word = 0;
  std::shared_ptr<void> object;
  uint32_t index = 0;
  std::atomic<uint32_t> next_free = 0;
};

namespace {

constexpr int kIndexBits = 24;
constexpr int kKindShift = 56;
constexpr uint64_t kIndexMask = (uint64_t{1} << kIndexBits) - 1;
constexpr uint64_t kGenerationStep = uint64_t{1} << kIndexBits;
constexpr uint64_t kGenerationMask = uint64_t{0xffff'ffff} << kIndexBits;
constexpr uint64_t kOpen = uint64_t{1} << (kIndexBits - 1);
// A thread holds a few pins at a time, so the count cannot overflow.
constexpr uint64_t kPinMask = kOpen - 1;
constexpr uint32_t kChunkSlots = 1024;

using Chunk = std::array<Slot, kChunkSlots>;
constinit std::array<std::atomic<Chunk*>, (kIndexMask + 1) / kChunkSlots> chunks{};
// Slot 0 is not used: it ends the free list.
constinit std::atomic<uint32_t> first_unused = 1;
// The index of the first free slot. Its upper half counts changes, so that a pop cannot succeed on an outdated list.
constinit std::atomic<uint64_t> free_list = 0;

uint64_t bits_of(const void* handle) {
  return reinterpret_cast<std::uintptr_t>(handle);
}

Slot* find(uint64_t index) {
  Chunk* chunk = chunks[index / kChunkSlots].load(std::memory_order_acquire);
  return chunk != nullptr ? &(*chunk)[index % kChunkSlots] : nullptr;
}

uint64_t with_first(uint64_t list, uint32_t index) {
  return (((list >> 32) + 1) << 32) | index;
}

Slot* take_unused() {
  for (uint32_t index = first_unused;;) {
    if (index > kIndexMask) refuse("the limit of 2^24 open handles is reached", OrtErrorCode::Fail);
    if (find(index) == nullptr) {
      auto chunk = std::make_unique<Chunk>();
      Chunk* none = nullptr;
      if (chunks[index / kChunkSlots].compare_exchange_strong(none, chunk.get())) none = chunk.release();
    }
    if (!first_unused.compare_exchange_weak(index, index + 1)) continue;
    Slot* slot = find(index);
    slot->index = index;
    return slot;
  }
}

Slot* take() {
  for (uint64_t list = free_list; (list & kIndexMask) != 0;) {
    Slot* slot = find(list & kIndexMask);
    if (free_list.compare_exchange_weak(list, with_first(list, slot->next_free))) return slot;
  }
  return take_unused();
}

// For a slot that is closed and has no pins, which only one thread ever sees.
void recycle(Slot* slot, uint64_t word) {
  slot->object.reset();
  // A slot that has used up its generations retires, so that no handle is ever given out twice.
  if ((word & kGenerationMask) == kGenerationMask) return;
  uint64_t list = free_list;
  do {
    slot->next_free.store(list & kIndexMask, std::memory_order_relaxed);
  } while (!free_list.compare_exchange_weak(list, with_first(list, slot->index)));
}

// Adds `change` to the word of an open handle, and gives the new word in `word`.
Slot* change_if_open(HandleKind kind, const void* handle, uint64_t change, uint64_t& word) {
  Slot* slot = kind_of(handle) == kind ? find(bits_of(handle) & kIndexMask) : nullptr;
  if (slot == nullptr) return nullptr;
  const uint64_t expected = (bits_of(handle) & ~kIndexMask) | kOpen;
  for (word = slot->word; (word & ~kPinMask) == expected;) {
    if (!slot->word.compare_exchange_weak(word, word + change)) continue;
    word += change;
    return slot;
  }
  return nullptr;
}

std::string name_of(HandleKind kind) {
  constexpr auto kFirst = static_cast<size_t>(HandleKind::Status);
  constexpr std::array<const char*, static_cast<size_t>(HandleKind::End) - kFirst> kNames{
      "Status",
      "Env",
      "ThreadingOptions",
      "ArenaCfg",
      "PrepackedWeightsContainer",
      "SessionOptions",
      "RunOptions",
      "Session",
      "ModelMetadata",
      "IoBinding",
      "MemoryInfo",
      "Value",
      "TypeInfo",
      "TensorTypeAndShapeInfo",
      "SequenceTypeInfo",
      "MapTypeInfo",
      "OptionalTypeInfo",
      "KeyValuePairs",
      "LoraAdapter",
      "CustomOpDomain",
      "KernelInfo",
      "KernelContext",
      "ShapeInferContext",
      "Op",
      "OpAttr",
      "Logger",
      "ValueInfo",
      "Node",
      "Graph",
      "Model",
      "ModelCompilationOptions",
      "ExternalInitializerInfo",
      "HardwareDevice",
      "EpDevice",
      "SyncStream",
      "EpGraphSupportInfo",
      "NodeComputeContext",
      "KernelRegistry",
      "KernelDefBuilder",
      "KernelDef",
      "DeviceEpIncompatibilityDetails",
      "EpAssignedSubgraph",
      "EpAssignedNode",
      "OpSchema",
      "OpSchemaTypeConstraint",
      "ProfilingEvent",
      "EpContextConfig",
      "ExternalResourceImporter",
      "ExternalMemoryHandle",
      "ExternalSemaphoreHandle",
      "CUDAProviderOptionsV2",
      "TensorRTProviderOptionsV2",
      "ModelPackageOptions",
      "ModelPackageContext",
      "ModelPackageComponentContext"};
  return std::string("Ort") + kNames[static_cast<size_t>(kind) - kFirst];
}

}  // namespace

void* open(HandleKind kind, std::shared_ptr<void> object) {
  Slot* slot = take();
  slot->object = std::move(object);
  const uint64_t generation = (slot->word.load(std::memory_order_relaxed) & kGenerationMask) + kGenerationStep;
  const uint64_t identity = (static_cast<uint64_t>(kind) << kKindShift) | generation;
  const uint64_t handle = identity | slot->index;
  slot->word.store(identity | kOpen, std::memory_order_release);
  return reinterpret_cast<void*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

bool close(HandleKind kind, const void* handle) noexcept {
  uint64_t word = 0;
  Slot* slot = change_if_open(kind, handle, -kOpen, word);
  if (slot != nullptr && (word & kPinMask) == 0) recycle(slot, word);
  return slot != nullptr;
}

Slot* pin(HandleKind kind, const void* handle) noexcept {
  uint64_t word = 0;
  return change_if_open(kind, handle, 1, word);
}

void unpin(Slot* slot) noexcept {
  const uint64_t word = --slot->word;
  if ((word & (kOpen | kPinMask)) == 0) recycle(slot, word);
}

const std::shared_ptr<void>& object_in(const Slot* slot) noexcept {
  return slot->object;
}

HandleKind kind_of(const void* handle) noexcept {
  return static_cast<HandleKind>(bits_of(handle) >> kKindShift);
}

bool is_handle(const void* pointer) noexcept {
  if (is_memory_info(pointer)) return true;
  return kind_of(pointer) >= HandleKind::Status && kind_of(pointer) < HandleKind::End;
}

void refuse_handle(HandleKind kind, const void* handle) {
  if (kind_of(handle) == kind)
    throw ReleasedError(OrtErrorCode::InvalidArgument, "the " + name_of(kind) + " was already released");
  const std::string found = handle == nullptr ? "NULL"
                            : is_handle(handle)
                                ? "an " + name_of(is_memory_info(handle) ? HandleKind::MemoryInfo : kind_of(handle))
                                : "a pointer that this library did not make";
  refuse("expected an " + name_of(kind) + ", found " + found);
}

}  // namespace ferrule::ort::handles
