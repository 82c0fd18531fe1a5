// The rewrites of recognize(), by family.
#pragma once

#include "passes/pattern.h"

namespace ferrule::passes {

std::vector<Rewrite> activation_rewrites();
std::vector<Rewrite> normalization_rewrites();
std::vector<Rewrite> attention_rewrites();
std::vector<Rewrite> dense_rewrites();

}  // namespace ferrule::passes
