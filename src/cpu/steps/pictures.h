// Resizing pictures, and what that shares with resizing feature maps.
#pragma once

#include "cpu/steps/step.h"
#include "ops/image/resizing.h"

namespace ferrule::cpu {

// An AxisSampling as the kernels take it. Taps of weight 0 are left out: they would turn an infinity next door into
// NaN.
struct Taps {
  // `step` is the number of elements from one position of the axis to the next.
  Taps(const AxisSampling& sampling, int64_t step);

  int64_t input;
  int64_t output;
  int64_t most;
  // A row, or an element, for each output.
  Scratch<int64_t> offsets;
  Scratch<float> weights;
  Scratch<int64_t> counts;
};

// Takes bytes along one axis or two neighbours, and floats of few channels that shrink along two. Otherwise it is null.
std::unique_ptr<Plan> plan_picture_resize(const CallShapes& call, const Resizing& resizing,
                                          const std::vector<AxisSampling>& axes, const Machine& machine);

}  // namespace ferrule::cpu
