// Floating-point formats narrower than float32.
#pragma once

#include <cstdint>

#include "base/convert.h"

namespace ferrule {

// `dtype` is one of types::kHalves or types::kTinyFloats. Encoding rounds to nearest, ties to even.
double decode_minifloat(DType dtype, std::uint16_t bits);
std::uint16_t encode_minifloat(DType dtype, double value, const ConvertOptions& options);

// The same between float32 and types::kHalves, many at a time and far faster.
void widen_halves(DType dtype, const std::uint16_t* from, float* to, int64_t count);
void narrow_to_halves(DType dtype, const float* from, std::uint16_t* to, int64_t count);

}  // namespace ferrule
