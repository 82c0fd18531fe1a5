// The rewrites of recognize(), by family.
#pragma once

#include "passes/pattern.h"

namespace ferrule::passes {

std::vector<Rewrite> activation_rewrites();
std::vector<Rewrite> normalization_rewrites();
std::vector<Rewrite> attention_rewrites();
std::vector<Rewrite> dense_rewrites();

// Replaces `root` if it ends a written-out Softmax or LogSoftmax, of any type: the whole operator is the more accurate.
bool recognize_softmax(Node& root);

}  // namespace ferrule::passes
