// Rotary position embedding, for the operators that apply it.
#pragma once

#include "ops/nn/heads.h"

namespace ferrule {

// Float32 tables of one shape, whose last axis holds an angle for each pair of elements.
struct Rotation {
  TensorView cosines;
  TensorView sines;
  bool is_interleaved;  // pairs are neighbours, rather than one from each half
};

// Turns the leading pairs of each float32 head, and copies the rest. `to` may be `from`. `row_of` gives a token's row
// of the tables. That row, and that the pairs fit a head, are checked here.
void rotate(const Heads& from, const Heads& to, const Rotation& rotation,
            FunctionRef<int64_t(int64_t item, int64_t token)> row_of);

}  // namespace ferrule
