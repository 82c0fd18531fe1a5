#pragma once

#include "kernels/isa.h"

namespace ferrule::kernels {

// One token of linear attention, on some columns of a head's state.
struct StateUpdate {
  float* state;
  int64_t stride;
  int64_t rows;
  int64_t columns;
  const float* key;
  const float* value;   // null leaves the state as it is
  const float* decays;  // a factor for each row, `decay_stride` apart
  int64_t decay_stride;
  const float* beta;  // with it, the value becomes beta * (value - key * decayed state)
  const float* query;
  float scale;
  float* output;
};

struct LinearAttentionKernels {
  // So many columns are updated in one pass.
  int64_t strip_width;
  void (*update)(const StateUpdate& update);
};

const LinearAttentionKernels& linear_attention_kernels(Isa isa);

}  // namespace ferrule::kernels
