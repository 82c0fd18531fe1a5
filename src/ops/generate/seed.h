#pragma once

#include <cstdint>

namespace ferrule {

// From now on, a random node without a seed of its own starts from this one and from its place in its graph.
void set_default_seed(std::int64_t seed);

}  // namespace ferrule
