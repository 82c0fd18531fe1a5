#pragma once

#include <cstddef>

#include "cli/terminal.h"
#include "ferrule/value.h"

namespace ferrule::cli {

// Rows that give a value's first `shown` elements or items, and the range and mean of a longer tensor.
Table summarize(const Value& value, std::size_t shown);

}  // namespace ferrule::cli
