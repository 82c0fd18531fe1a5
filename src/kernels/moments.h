// The statistics of an image with its channels last.
#pragma once

#include "kernels/isa.h"

namespace ferrule::kernels {

// Adds each column of dense rows to `sums`, and its squares to `squares`.
using MomentsKernel = void (*)(const float* x, int64_t rows, int64_t columns, double* sums, double* squares);
MomentsKernel moments_kernel(Isa isa);

}  // namespace ferrule::kernels
