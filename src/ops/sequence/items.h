// Sequences that differ from another by one item. At either end that takes constant time, on average, so a Loop that
// collects its results, or works through a queue, is linear.
#pragma once

#include "base/tensor.h"

namespace ferrule {

// `position` is at most the size, and `item` is of the others' type.
Value with_item(const List<Value>& items, size_t position, const Value& item);
// `position` is below the size.
Value without_item(const List<Value>& items, size_t position);

}  // namespace ferrule
