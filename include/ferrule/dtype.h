#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "ferrule/export.h"

namespace ferrule {

// Element types, with ONNX's numbers.
enum class DType : std::int32_t {
  Undefined = 0,
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  Complex64 = 14,
  Complex128 = 15,
  BFloat16 = 16,
  Float8E4M3FN = 17,
  Float8E4M3FNUZ = 18,
  Float8E5M2 = 19,
  Float8E5M2FNUZ = 20,
  UInt4 = 21,
  Int4 = 22,
  Float4E2M1 = 23,
  Float8E8M0 = 24,
  UInt2 = 25,
  Int2 = 26,
  Float6E2M3 = 27,
  Float6E3M2 = 28,
};

// "float32", "int64", "string" and so on.
FERRULE_API std::string to_string(DType dtype);

// The bytes that an element takes in a Tensor; 0 for a number that names no type. Types narrower than a byte take a
// whole one, with the value in its low bits and the other bits zero, as in NumPy's ml_dtypes.
FERRULE_API std::size_t element_size(DType dtype) noexcept;

// The DType of a C++ type.
template <class T>
inline constexpr DType dtype_of = [] {
  if constexpr (std::is_same_v<T, float>) {
    return DType::Float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::Float64;
  } else if constexpr (std::is_same_v<T, bool>) {
    return DType::Bool;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return DType::String;
  } else {
    static_assert(std::is_integral_v<T> && sizeof(T) <= 8, "this C++ type is no tensor element type");
    constexpr bool kSigned = std::is_signed_v<T>;
    if (sizeof(T) == 1) return kSigned ? DType::Int8 : DType::UInt8;
    if (sizeof(T) == 2) return kSigned ? DType::Int16 : DType::UInt16;
    if (sizeof(T) == 4) return kSigned ? DType::Int32 : DType::UInt32;
    return kSigned ? DType::Int64 : DType::UInt64;
  }
}();

}  // namespace ferrule
