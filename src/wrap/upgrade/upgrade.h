#pragma once

#include "wrap/file/facts.h"
#include "wrap/file/graphs.h"

namespace ferrule::wrapping {

// An upgrade goes at least this far, so that it can use CastLike and Constant's lists. The changes are known up to 20.
constexpr int64_t kFirstUpgrade = 18;

// The version of the standard operators that a ModelProto imports; 0 if there is none.
int64_t standard_opset(Proto& model);

// Restates the model's graphs and functions in a newer opset, with the same results, or refuses with the reason.
void upgrade(Proto& model, int64_t opset, Names& names, Facts& facts);

}  // namespace ferrule::wrapping
