// Conversion between element types.
#pragma once

#include <vector>

#include "base/tensor.h"

namespace ferrule {

// How a value between two powers of two becomes a float8e8m0.
enum class ExponentRounding { Up, Down, Nearest };

struct ConvertOptions {
  // Whether a value too large for an 8-bit float becomes its largest finite one, rather than infinity or NaN.
  bool saturate = true;
  ExponentRounding exponent_rounding = ExponentRounding::Up;
};

// Converts numbers and booleans by the rules of ONNX's Cast. Integers never pass through floats on their way to
// another integer type, and floats round once. `to` has as many elements as `from`.
void convert(const TensorView& from, const TensorView& to, const ConvertOptions& options = {});

// Always a new tensor.
Tensor converted(const TensorView& from, DType dtype);

// The elements of a tensor of any number type.
std::vector<int64_t> to_integers(const TensorView& view);
std::vector<double> to_doubles(const TensorView& view);

}  // namespace ferrule
