// From a DType to code for its C++ type.
#pragma once

#include <cstdint>
#include <type_traits>

#include "base/dtype.h"
#include "base/error.h"

namespace ferrule {

template <class... Ts>
struct TypeList {};

using FloatTypes = TypeList<float, double>;
using IndexTypes = TypeList<std::int32_t, std::int64_t>;
using IntegerTypes = TypeList<std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t,
                              std::uint32_t, std::uint64_t>;
using NumberTypes = TypeList<float, double, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
                             std::uint16_t, std::uint32_t, std::uint64_t>;

// Calls body(T{}) for the listed type T that `dtype` names; booleans count as std::uint8_t. Each listed type compiles
// the body once more, so keep bodies small and lists short:
//   dispatch(FloatTypes{}, x.dtype, [&]<class T>(T) { ... x.data<T>() ... });
template <class... Ts, class Body>
void dispatch(TypeList<Ts...> /*types*/, DType dtype, const Body& body) {
  const DType stored = dtype == DType::Bool ? DType::UInt8 : dtype;
  const bool found = ((stored == dtype_of<Ts> && (body(Ts{}), true)) || ...);
  if (!found) unsupported("not implemented for {}", dtype);
}

}  // namespace ferrule
