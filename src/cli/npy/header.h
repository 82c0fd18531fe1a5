// What precedes the elements of a .npy file.
#pragma once

#include <string>
#include <string_view>

#include "ferrule/shape.h"

namespace ferrule::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  std::string descr;  // byte order, kind and size, such as "<f4"
  bool fortran_order = false;
  Shape shape;
};

// Removes the header from the front of `file`.
NpyHeader take_npy_header(std::string_view& file);

std::string npy_header_bytes(std::string_view descr, const Shape& shape);

}  // namespace ferrule::cli
