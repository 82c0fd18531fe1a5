// The processor's floating-point mode, of which each thread has its own.
#pragma once

#include <cstdint>

namespace ferrule::os {

// The control bits: how results round, and whether subnormal numbers count as zero. It is MXCSR without its status
// flags on x86, and FPCR on Arm.
using FloatMode = std::uint64_t;

FloatMode float_mode() noexcept;
void set_float_mode(FloatMode mode) noexcept;

// The same mode, but with subnormal inputs and results taken as zero.
FloatMode with_denormals_as_zero(FloatMode mode) noexcept;

// Sets this thread's mode for as long as it lives.
class FloatModeScope {
 public:
  explicit FloatModeScope(FloatMode mode) noexcept : outer_(float_mode()), differs_(mode != outer_) {
    if (differs_) set_float_mode(mode);
  }
  ~FloatModeScope() {
    if (differs_) set_float_mode(outer_);
  }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;

 private:
  FloatMode outer_;
  bool differs_;
};

}  // namespace ferrule::os
