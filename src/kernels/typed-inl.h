// For kernels that are written once for all element types, as plain loops that the compiler vectorises.
#if defined(FERRULE_KERNELS_TYPED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_TYPED_INL_H
#undef FERRULE_KERNELS_TYPED_INL_H
#else
#define FERRULE_KERNELS_TYPED_INL_H
#endif

#include <cmath>
#include <limits>
#include <type_traits>

#include "base/checked.h"
#include "base/dispatch.h"
#include "kernels/vector-inl.h"

// Goes before a loop whose turns do not read what others write, which spares it a test for overlap and a scalar twin.
#ifndef FERRULE_INDEPENDENT
#ifdef __clang__
#define FERRULE_INDEPENDENT
#else
#define FERRULE_INDEPENDENT _Pragma("GCC ivdep")
#endif
#endif

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

template <class T>
constexpr int64_t kWidth = sizeof(T);
template <class T>
constexpr bool kIsReal = std::is_floating_point_v<T>;

// What wraps around is the same for both signs, so one kernel serves both.
template <class T>
using Signless = typename std::conditional_t<kIsReal<T>, std::type_identity<T>, std::make_unsigned<T>>::type;

// An integer as an unsigned one that C++ does not promote to int, so that overflow is defined.
template <class T>
using Wrapping = Signless<decltype(+T())>;

template <class T>
HWY_INLINE bool is_nan(T x) {
  if constexpr (kIsReal<T>) return __builtin_isnan(x);
  return false;
}

template <class T>
HWY_INLINE bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

template <class T>
HWY_INLINE T negated(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

template <class T>
HWY_INLINE T magnitude_of(T x) {
  if constexpr (kIsReal<T>) return std::fabs(x);
  return is_negative(x) ? negated(x) : x;
}

template <class T>
HWY_INLINE T plus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <class T>
HWY_INLINE T times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

// NaN if either is. Two selections vectorise better than one with two conditions.
template <class T>
HWY_INLINE T greater_of(T a, T b) {
  const T ordered = a < b ? b : a;
  return is_nan(b) ? b : ordered;
}
template <class T>
HWY_INLINE T lesser_of(T a, T b) {
  const T ordered = b < a ? b : a;
  return is_nan(b) ? b : ordered;
}

// An element of any type of that width.
template <class T>
HWY_INLINE T bits_at(const void* x, int64_t index) {
  T bits;
  std::memcpy(&bits, static_cast<const std::uint8_t*>(x) + index * kWidth<T>, sizeof(T));
  return bits;
}

// Family::of<T> for the listed type that `dtype` names, or null.
template <class Family, class First, class... Rest>
auto for_type(TypeList<First, Rest...> /*types*/, DType dtype) {
  auto found = dtype == dtype_of<First> ? Family::template of<First> : nullptr;
  ((found = dtype == dtype_of<Rest> ? Family::template of<Rest> : found), ...);
  return found;
}

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
