// Reading and converting the elements of tensors, whatever their type.
#pragma once

#include <cstddef>
#include <string>

#include "ferrule/tensor.h"

namespace ferrule::cli {

// Integers, bool and real floating-point types: all but strings and complex numbers.
bool is_real(DType dtype);
bool is_floating(DType dtype);

// As ONNX's Cast, between real types.
Tensor cast(const Tensor& tensor, DType to);

// As cast(), but it throws ArgumentError rather than change a value. Rounding a float to one of 16 bits or more is
// no change, unless it overflows.
Tensor convert_safely(const Tensor& tensor, DType to);

// A one-dimensional copy of up to `count` elements from `first` on. Not for strings.
Tensor flat_slice(const Tensor& tensor, std::size_t first, std::size_t count);

// The shortest text that names each of up to `count` elements from `first` on.
std::vector<std::string> element_texts(const Tensor& tensor, std::size_t first, std::size_t count);

}  // namespace ferrule::cli
