// The rewrites of recognize(), by family.
#pragma once

#include "passes/pattern.h"

namespace ferrule::passes {

std::vector<Rewrite> activation_rewrites();

}  // namespace ferrule::passes
