#pragma once

#include <cstdint>

namespace ferrule {

// One token's angles, for the first 2 * pairs elements of a head. A pair is two neighbours if it is interleaved, and
// otherwise an element from each half.
struct Rotation {
  const float* cosines;
  const float* sines;
  std::int64_t pairs;
  bool is_interleaved;

  // `y` is apart from `x`, and gets the rest of the head unchanged.
  void apply(const float* x, std::int64_t size, float* y) const;
};

}  // namespace ferrule
