#include "ort/heap.h"

#include <cstring>

#include "ort/handles.h"
#include "os/heap.h"

namespace ferrule::ort {
namespace {

struct FreeBlock {
  void operator()(void* memory) const { os::free_aligned(memory); }
};
using Owner = std::unique_ptr<void, FreeBlock>;

constexpr size_t kParkedBytes = size_t{64} << 20;

// The block, its key and the map's node.
size_t cost_of(const std::string& text) {
  return 2 * text.size() + 128;
}

}  // namespace

void* Heap::allocate(size_t bytes, std::shared_ptr<void> token) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kLargest = size_t{1} << 40;
  Owner owner(bytes <= kLargest ? os::allocate_aligned(bytes, kAlignment) : nullptr);
  if (!owner) throw std::bad_alloc();
  track(owner.get(), {.token = std::move(token)});
  return owner.release();
}

char* Heap::copy(const std::string& text) {
  Owner owner(take_parked(text));
  if (!owner) {
    owner.reset(os::allocate_aligned(text.size() + 1, alignof(std::max_align_t)));
    if (!owner) throw std::bad_alloc();
    std::memcpy(owner.get(), text.c_str(), text.size() + 1);
  }
  // Its last owner may have changed it. Otherwise it is not written, as that owner may be reading it.
  if (std::memcmp(owner.get(), text.c_str(), text.size() + 1) != 0)
    std::memcpy(owner.get(), text.c_str(), text.size() + 1);
  track(owner.get(), {.text = std::make_unique<const std::string>(text)});
  return static_cast<char*>(owner.release());
}

void Heap::adopt(void* memory, std::shared_ptr<void> token) {
  track(memory, {.token = std::move(token), .is_adopted = true});
}

void Heap::free(void* memory) {
  if (memory == nullptr) return;
  // Declared before the lock, since a token may call a provider.
  decltype(blocks_)::node_type entry;
  const std::scoped_lock lock(mutex_);
  entry = blocks_.extract(memory);
  if (entry.empty()) {
    refuse(handles::is_handle(memory) ? "expected memory from this allocator, found a handle"
                                      : "the pointer is not from this allocator, or was already freed");
  }
  const Block& block = entry.mapped();
  Owner owner(block.is_adopted ? nullptr : memory);
  if (!block.text || parked_bytes_ + cost_of(*block.text) > kParkedBytes) return;
  parked_.emplace(*block.text, static_cast<char*>(memory));
  parked_bytes_ += cost_of(*block.text);
  std::ignore = owner.release();
}

void Heap::track(void* memory, Block block) {
  const std::scoped_lock lock(mutex_);
  // The address is known already if its last owner passed it to free().
  std::swap(blocks_[memory], block);
}

char* Heap::take_parked(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  const auto entry = parked_.extract(text);
  if (entry.empty()) return nullptr;
  parked_bytes_ -= cost_of(text);
  return entry.mapped();
}

}  // namespace ferrule::ort
