// Floating-point formats narrower than float32.
#pragma once

#include <cstdint>

#include "base/convert.h"

namespace ferrule {

// `dtype` is one of types::kHalves or types::kTinyFloats. Encoding rounds to nearest, ties to even.
double decode_minifloat(DType dtype, std::uint16_t bits);
std::uint16_t encode_minifloat(DType dtype, double value, const ConvertOptions& options);

}  // namespace ferrule
