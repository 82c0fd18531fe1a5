// NumPy's array file, as the documentation of numpy.lib.format describes it.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "ferrule/tensor.h"

namespace ferrule::cli {

bool starts_like_npy(std::span<const std::byte> bytes);

// Reads versions 1 to 3, in either byte order and either element order. Any failure is a ferrule::Error.
Tensor parse_npy(std::span<const std::byte> bytes);

// False for bfloat16 and the types narrower than it that NumPy lacks.
bool numpy_has(DType dtype);

// The file's bytes. Strings are saved as Unicode, or as bytes if any of them is not UTF-8.
std::string to_npy(const Tensor& tensor);

}  // namespace ferrule::cli
