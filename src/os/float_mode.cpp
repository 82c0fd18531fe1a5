#include "os/float_mode.h"

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace ferrule::os {

#if defined(__SSE2__)

constexpr unsigned kStatusFlags = 0x3F;
constexpr FloatMode kDenormalsAsZero = 0x8040;  // FTZ for results, and DAZ for inputs

FloatMode float_mode() noexcept {
  return _mm_getcsr() & ~kStatusFlags;
}

void set_float_mode(FloatMode mode) noexcept {
  _mm_setcsr(static_cast<unsigned>(mode) | (_mm_getcsr() & kStatusFlags));
}

#elif defined(__aarch64__)

constexpr FloatMode kDenormalsAsZero = FloatMode{1} << 24;  // FZ, for both inputs and results

FloatMode float_mode() noexcept {
  FloatMode mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

void set_float_mode(FloatMode mode) noexcept {
  asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#else

// Other processors keep computing with subnormal numbers.
constexpr FloatMode kDenormalsAsZero = 0;

FloatMode float_mode() noexcept {
  return 0;
}

void set_float_mode(FloatMode /*mode*/) noexcept {}

#endif

FloatMode with_denormals_as_zero(FloatMode mode) noexcept {
  return mode | kDenormalsAsZero;
}

}  // namespace ferrule::os
