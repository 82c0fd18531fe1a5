#pragma once

#include <span>

#include "session/workspace.h"

namespace ferrule {

// Notes where the value of the input `index` lies in memory. Call it for every input before bind_destinations.
void add_extents(Workspace& workspace, size_t index, const Value& value);

// Offers the Frame those of the caller's output tensors that steps can safely write into: with `write_in_place`, each
// that overlaps nothing else; in any case, each that is exactly one input, for an operator that updates that input.
// The others get their results by a copy after the run.
void bind_destinations(Workspace& workspace, std::span<const NamedValue> outputs, bool write_in_place);

}  // namespace ferrule
