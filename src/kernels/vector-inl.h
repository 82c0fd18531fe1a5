// Vectors of floats, and loops over arrays of any length. Like all of Highway, it is included once for each target.
#if defined(FERRULE_KERNELS_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_VECTOR_INL_H
#undef FERRULE_KERNELS_VECTOR_INL_H
#else
#define FERRULE_KERNELS_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <cstring>

#include "kernels/epilogue.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#ifndef FERRULE_UNROLL
#define FERRULE_UNROLL _Pragma("GCC unroll 32")
#endif

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vec splat(float value) {
  return hn::Set(Floats(), value);
}
HWY_INLINE Vec zero() {
  return hn::Zero(Floats());
}
HWY_INLINE float sum_of_lanes(Vec v) {
  return hn::GetLane(hn::SumOfLanes(Floats(), v));
}

// Both give `x` where it is NaN. On x86 that is what the instructions do with their second operand.
HWY_INLINE Vec at_least(Vec x, Vec low) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::Max(low, x);
#else
  return hn::IfThenElse(hn::Lt(x, low), low, x);
#endif
}
HWY_INLINE Vec at_most(Vec x, Vec high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::Min(high, x);
#else
  return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}
// NaN if either is.
HWY_INLINE Vec larger(Vec a, Vec b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b));
}
HWY_INLINE Vec smaller(Vec a, Vec b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b));
}

// The two ways to touch memory: a whole vector, and the first `count` lanes, which reads and writes nothing past them.
struct Whole {
  static constexpr int64_t count = kLanes;

  HWY_INLINE Vec load(const float* from) const { return hn::LoadU(Floats(), from); }
  HWY_INLINE void store(Vec v, float* to) const { hn::StoreU(v, Floats(), to); }
  // Replaces the lanes that are not there.
  HWY_INLINE Vec fill(Vec v, Vec /*filler*/) const { return v; }
};

struct Partial {
  int64_t count;

  HWY_INLINE auto mask() const { return hn::FirstN(Floats(), static_cast<size_t>(count)); }
  HWY_INLINE Vec fill(Vec v, Vec filler) const { return hn::IfThenElse(mask(), v, filler); }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  HWY_INLINE Vec load(const float* from) const { return hn::MaskedLoad(mask(), Floats(), from); }
  HWY_INLINE void store(Vec v, float* to) const { hn::BlendedStore(v, mask(), Floats(), to); }
#else
  // Elsewhere Highway's masked accesses touch the whole vector.
  HWY_INLINE Vec load(const float* from) const {
    float lanes[kLanes] = {};
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      if (lane < count) lanes[lane] = from[lane];
    }
    return Whole().load(lanes);
  }
  HWY_INLINE void store(Vec v, float* to) const {
    float lanes[kLanes];
    Whole().store(v, lanes);
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      if (lane < count) to[lane] = lanes[lane];
    }
  }
#endif
};

// Calls body(offset, access) for each vector of an array, with Whole or Partial. Mark the lambda FERRULE_INLINE.
#define FERRULE_INLINE HWY_ATTR __attribute__((always_inline))
template <class Body>
HWY_INLINE void for_vectors(int64_t count, const Body& body) {
  int64_t offset = 0;
  for (; offset + kLanes <= count; offset += kLanes) body(offset, Whole());
  if (kLanes > 1 && offset < count) body(offset, Partial{count - offset});
}

// y = function(x), several vectors at a time. The build has the compiler interleave them: alone, each would be one long
// chain of dependent operations, and the processor does not look far enough ahead to overlap those.
template <class Function>
HWY_INLINE void map_vectors(const float* x, int64_t count, float* y, const Function& function) {
  constexpr int kTogether = 4;
  int64_t first = 0;
  for (; kLanes > 1 && first + kTogether * kLanes <= count; first += kTogether * kLanes) {
    Vec values[kTogether];
    FERRULE_UNROLL for (int i = 0; i < kTogether; ++i) values[i] = function(Whole().load(x + first + i * kLanes));
    FERRULE_UNROLL for (int i = 0; i < kTogether; ++i) Whole().store(values[i], y + first + i * kLanes);
  }
  for_vectors(count - first, [&](int64_t i, auto access)
                                 FERRULE_INLINE { access.store(function(access.load(x + first + i)), y + first + i); });
}

// An Epilogue, less its activation, for one vector at a time.
struct Finisher {
  const float* bias;
  const float* residual;
  float* output;
  Vec low;
  Vec high;

  HWY_INLINE Finisher(const Epilogue& epilogue, float* to)
      : bias(epilogue.bias),
        residual(epilogue.residual),
        output(to),
        low(splat(epilogue.low)),
        high(splat(epilogue.high)) {}

  template <class Access>
  HWY_INLINE Vec start(int64_t channel, Access access) const {
    return bias != nullptr ? access.load(bias + channel) : zero();
  }
  template <class Access>
  HWY_INLINE void store(Vec sum, int64_t offset, Access access) const {
    if (residual != nullptr) sum = hn::Add(sum, access.load(residual + offset));
    access.store(at_most(at_least(sum, low), high), output + offset);
  }
  // The first `count` of several sums, `pitch` apart.
  template <int kCount, class Access>
  HWY_INLINE void store(Vec (&sums)[kCount], int64_t count, int64_t offset, int64_t pitch, Access access) const {
    if (residual != nullptr) {
      FERRULE_UNROLL for (int i = 0; i < kCount; ++i) {
        if (i < count) sums[i] = hn::Add(sums[i], access.load(residual + offset + i * pitch));
      }
    }
    float* to = output + offset;
    FERRULE_UNROLL for (int i = 0; i < kCount; ++i, to += pitch) {
      if (i < count) access.store(at_most(at_least(sums[i], low), high), to);
    }
  }
};

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
