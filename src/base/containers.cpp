#include "base/containers.h"

#include "base/memory.h"

namespace ferrule {

std::shared_ptr<void> allocate_strings(std::size_t count) {
  const std::size_t bytes = count * sizeof(std::string);
  const std::shared_ptr<void> buffer = allocate_buffer(bytes);
  const std::shared_ptr<MemoryBudget> budget = current_budget();
  auto* first = static_cast<std::string*>(buffer.get());
  if (budget) budget->add_array(first, bytes);
  std::uninitialized_default_construct_n(first, count);
  return {first, [buffer, budget, count](std::string* strings) {
            std::destroy_n(strings, count);
            if (budget) budget->remove_array(strings);
          }};
}

void reserve_text(std::string& element, std::size_t length) {
  // A text on the heap also has a terminator, and the heap's own record.
  constexpr std::size_t kOverhead = 16;
  if (length <= element.capacity()) return;
  if (const auto* budget = BudgetScope::current(); budget != nullptr && *budget) {
    const bool is_on_heap = element.capacity() > std::string().capacity();
    (*budget)->charge_element(&element, is_on_heap ? length - element.capacity() : length + kOverhead);
  }
  // Growing the old text would double its room.
  std::string exact;
  exact.reserve(length);
  element.swap(exact.assign(element));
}

void assign_text(std::string& element, std::string_view text) {
  reserve_text(element, text.size());
  element.assign(text);
}

List<Value> to_list(Items items) {
  const auto owner = std::allocate_shared<Items>(BudgetAllocator<Items>(), std::move(items));
  return {std::shared_ptr<const Value>(owner, owner->data()), owner->size()};
}

}  // namespace ferrule
