#pragma once

#include "cpu/lowering.h"

namespace ferrule::cpu {

// For each channel of an NHWC image, the mean and 1 / sqrt(variance + epsilon) of its group of channels. Both outputs
// broadcast to the image.
constexpr const char* kNhwcMoments = "NhwcMoments";

OperatorFamily moments_operators();
Tuned tune_moments(const Node& node, const Lowering& lowering);

}  // namespace ferrule::cpu
