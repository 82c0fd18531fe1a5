// Classes of element types.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "ferrule/dtype.h"

namespace ferrule {

// The bits that an element takes in an ONNX file, where narrow types are packed. 0 for strings.
int stored_bits(DType dtype);

// Checks a number from a file or an attribute.
DType dtype_from_number(std::int64_t number);

class DTypeSet {
 public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(DType dtype) : bits_(bit(dtype)) {}  // NOLINT(google-explicit-constructor)
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= bit(dtype);
  }
  constexpr bool contains(DType dtype) const { return (bits_ & bit(dtype)) != 0; }
  friend constexpr DTypeSet operator|(DTypeSet a, DTypeSet b) {
    a.bits_ |= b.bits_;
    return a;
  }

 private:
  static constexpr std::uint64_t bit(DType dtype) { return std::uint64_t{1} << (static_cast<unsigned>(dtype) & 63U); }
  std::uint64_t bits_ = 0;
};

// "float32 or float64"
std::string to_string(DTypeSet set);

namespace types {
using enum DType;
constexpr DTypeSet kHalves{Float16, BFloat16};
constexpr DTypeSet kFloats = kHalves | DTypeSet{Float32, Float64};
constexpr DTypeSet kSigned{Int8, Int16, Int32, Int64};
constexpr DTypeSet kUnsigned{UInt8, UInt16, UInt32, UInt64};
constexpr DTypeSet kIntegers = kSigned | kUnsigned;
constexpr DTypeSet kNumbers = kFloats | kIntegers;
constexpr DTypeSet kIndices{Int32, Int64};
constexpr DTypeSet kBytes{Int8, UInt8};
constexpr DTypeSet kTinyIntegers{Int4, UInt4, Int2, UInt2};
constexpr DTypeSet kTinyFloats{Float8E4M3FN, Float8E4M3FNUZ, Float8E5M2, Float8E5M2FNUZ,
                               Float8E8M0,   Float6E2M3,     Float6E3M2, Float4E2M1};
}  // namespace types

}  // namespace ferrule
