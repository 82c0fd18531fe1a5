#include "ops/sequence/items.h"

#include <atomic>

#include "base/containers.h"

namespace ferrule {
namespace {

// Holds the items of sequences that were made from one another, each of which is a stretch of it. A place outside
// [first, last) is free, and goes to the first sequence that grows into it, so no sequence ever changes.
struct Shelf {
  Items places;
  std::atomic<const Value*> first = nullptr;
  std::atomic<const Value*> last = nullptr;
};

// As a List's deleter, it lets the Shelf be found again.
struct ShelfOwner {
  std::unique_ptr<Shelf> shelf;
  void operator()(const Value* /*first*/) { shelf.reset(); }
};

Value stretch(const List<Value>& items, const Value* first, size_t size) {
  return TensorAccess::adopt(List<Value>({TensorAccess::memory(items), first}, size));
}

// The free place just before or after the items, now taken; or null.
Value* claim(const List<Value>& items, bool at_front) {
  const auto* owner = std::get_deleter<ShelfOwner>(TensorAccess::memory(items));
  if (owner == nullptr) return nullptr;
  Shelf& shelf = *owner->shelf;
  const Value* edge = at_front ? items.begin() : items.end();
  const std::ptrdiff_t index = edge - shelf.places.data() - (at_front ? 1 : 0);
  if (index < 0 || index >= std::ssize(shelf.places)) return nullptr;
  const bool is_free = (at_front ? shelf.first : shelf.last).compare_exchange_strong(edge, edge + (at_front ? -1 : 1));
  return is_free ? shelf.places.data() + index : nullptr;
}

}  // namespace

Value with_item(const List<Value>& items, size_t position, const Value& item) {
  const size_t size = items.size() + 1;
  const bool at_front = position < items.size();
  const bool at_an_end = position == 0 || !at_front;
  if (Value* place = at_an_end ? claim(items, at_front) : nullptr) {
    *place = item;
    return stretch(items, at_front ? place : items.begin(), size);
  }

  const size_t spare = at_an_end ? size / 2 : 0;
  auto shelf = std::make_unique<Shelf>();
  shelf->places.resize(spare + size + spare);
  Value* const first = shelf->places.data() + spare;
  *std::copy_n(items.begin(), position, first) = item;
  shelf->first = first;
  shelf->last = std::copy(items.begin() + position, items.end(), first + position + 1);
  return TensorAccess::adopt(List<Value>({first, ShelfOwner{std::move(shelf)}}, size));
}

Value without_item(const List<Value>& items, size_t position) {
  const size_t size = items.size() - 1;
  if (position == 0 || position == size) return stretch(items, items.begin() + (position == 0 ? 1 : 0), size);
  Items rest(items.begin(), items.end());
  rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(position));
  return TensorAccess::adopt(to_list(std::move(rest)));
}

}  // namespace ferrule
