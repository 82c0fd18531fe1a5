// The storage of strings, sequences and maps, which counts against the memory budget as numbers do.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/budget.h"
#include "ferrule/value.h"

namespace ferrule {

// The elements of a string tensor, all empty.
std::shared_ptr<void> allocate_strings(std::size_t count);

// Kernels write an element of a string tensor through one of these, so that a text that would pass the budget is
// refused before it is copied. The charge lasts as long as the tensor.
void reserve_text(std::string& element, std::size_t length);
void assign_text(std::string& element, std::string_view text);

// An element of a string tensor whose assignment is assign_text, for code that is written for any element type.
struct TextElement {
  TextElement() = default;
  TextElement(const TextElement&) = default;
  TextElement& operator=(const TextElement& other) {
    if (this != &other) assign_text(text, other.text);
    return *this;
  }
  ~TextElement() = default;

  std::string text;
};
static_assert(sizeof(TextElement) == sizeof(std::string));

// The items of a sequence or a map, while they are collected. Reserve room first, to be refused before any work.
using Items = std::vector<Value, BudgetAllocator<Value>>;
List<Value> to_list(Items items);

}  // namespace ferrule
