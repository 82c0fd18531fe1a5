// The ways in which rows of sums leave the registers, for the columns of a SumTarget that fit kVectors vectors.
#if defined(FERRULE_KERNELS_INTEGER_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_INTEGER_SUMS_INL_H
#undef FERRULE_KERNELS_INTEGER_SUMS_INL_H
#else
#define FERRULE_KERNELS_INTEGER_SUMS_INL_H
#endif

#include <cmath>

#include "kernels/bytes-inl.h"
#include "kernels/integer_sums.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

// Stores the sums as the target says, and may change them. Unlike the classes below it minds the weights' zero points,
// and is compiled once for all kernels.
void finish_sums(const SumBlock& block, const SumTarget& target);

template <class V, int kRows, int kVectors, class Body>
HWY_INLINE void for_each_sum(V (&sums)[kRows][kVectors], const Body& body) {
  FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) body(sums[r][v], r, v);
  }
}

// Has the value computed here. Taken from start to end one after another, a tile's sums are long chains of operations,
// and the processor does not look far enough ahead to overlap those.
HWY_INLINE Vec settled(Vec value) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm volatile("" : "+v"(value.raw));
#endif
  return value;
}

// a * b + c, rounded once on every processor.
HWY_INLINE Vec fused(Vec a, Vec b, Vec c) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64
  return hn::MulAdd(a, b, c);
#else
  float lanes[3][kLanes];
  Whole().store(a, lanes[0]);
  Whole().store(b, lanes[1]);
  Whole().store(c, lanes[2]);
  for (int64_t i = 0; i < kLanes; ++i) lanes[0][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return Whole().load(lanes[0]);
#endif
}

// Stores the first `rows` of them.
template <class Outlet, int kRows, int kVectors>
HWY_INLINE void store_some(Outlet& outlet, IntegerVec (&sums)[kRows][kVectors], int64_t row, int64_t rows) {
  if (HWY_LIKELY(rows >= kRows)) return outlet.store(sums, row);
  IntegerVec spilled[kRows][1][kVectors];
  for_each_sum(sums, [&](IntegerVec& sum, int r, int v) FERRULE_INLINE { spilled[r][0][v] = sum; });
  for (int64_t r = 0; r < rows; ++r) outlet.store(spilled[r], row + r);
}

template <class T, int kVectors>
class Outlet {
 public:
  HWY_INLINE Outlet(const SumTarget& target, int64_t column, int64_t columns)
      : data_(static_cast<T*>(target.data) + column),
        residual_(target.residual != nullptr ? static_cast<const T*>(target.residual) + column : nullptr),
        factors_(target.factors + column),
        biases_(target.biases + column),
        stride_(target.stride),
        columns_(columns) {}

  // The rows of the output are far apart, so the processor does not see them coming.
  HWY_INLINE void prefetch(int64_t row) const {
    FERRULE_UNROLL for (int64_t i = 0; i < kVectors * kLanes; i += 64 / int64_t{sizeof(T)}) {
      __builtin_prefetch(data_ + row * stride_ + i, 1);
      if (residual_ != nullptr) __builtin_prefetch(residual_ + row * stride_ + i);
    }
  }

 protected:
  HWY_INLINE int64_t lanes(int v) const { return v + 1 < kVectors ? kLanes : columns_ - (kVectors - 1) * kLanes; }
  HWY_INLINE Vec factor(int v) const { return Whole().load(factors_ + v * kLanes); }
  HWY_INLINE Vec bias(int v) const { return Whole().load(biases_ + v * kLanes); }
  HWY_INLINE int64_t offset(int64_t row, int v) const { return row * stride_ + v * kLanes; }

  T* data_;
  const T* residual_;
  const float* factors_;
  const float* biases_;
  int64_t stride_;
  int64_t columns_;
};

template <int kVectors>
class ToIntegers : public Outlet<std::int32_t, kVectors> {
 public:
  HWY_INLINE ToIntegers(const SumTarget& target, int64_t column, int64_t columns)
      : Outlet<std::int32_t, kVectors>(target, column, columns) {}

  template <int kRows>
  HWY_INLINE void store(IntegerVec (&sums)[kRows][kVectors], int64_t row) const {
    for_each_sum(sums, [&](IntegerVec& sum, int r, int v) FERRULE_INLINE {
      store_first(sum, Integers(), this->data_ + this->offset(row + r, v), this->lanes(v));
    });
  }
};

template <int kVectors>
class ToFloats : public Outlet<float, kVectors> {
 public:
  HWY_INLINE ToFloats(const SumTarget& target, int64_t column, int64_t columns)
      : Outlet<float, kVectors>(target, column, columns), low_(target.low), high_(target.high) {}

  template <int kRows>
  HWY_INLINE void store(IntegerVec (&sums)[kRows][kVectors], int64_t row) const {
    const ToFloats local = *this;
    Vec reals[kRows][kVectors];
    // Rounded twice, as a model's own Mul and Add are.
    for_each_sum(reals, [&](Vec& real, int r, int v) FERRULE_INLINE {
      real = hn::Add(hn::Mul(hn::ConvertTo(Floats(), sums[r][v]), local.factor(v)), local.bias(v));
    });
    if (local.residual_ != nullptr) {
      for_each_sum(reals, [&](Vec& real, int r, int v) FERRULE_INLINE {
        real = hn::Add(real, load_first(Floats(), local.residual_ + local.offset(row + r, v), local.lanes(v)));
      });
    }
    if (low_ != SumTarget().low || high_ != SumTarget().high) {
      for_each_sum(reals, [&](Vec& real, int /*r*/, int /*v*/)
                              FERRULE_INLINE { real = at_most(at_least(real, splat(low_)), splat(high_)); });
    }
    for_each_sum(reals, [&](Vec& real, int r, int v) FERRULE_INLINE {
      store_first(real, Floats(), local.data_ + local.offset(row + r, v), local.lanes(v));
    });
  }

 private:
  float low_;
  float high_;
};

template <int kVectors, bool kAdds = false>
class ToBytes : public Outlet<std::uint8_t, kVectors> {
 public:
  HWY_INLINE ToBytes(const SumTarget& target, int64_t column, int64_t columns)
      : Outlet<std::uint8_t, kVectors>(target, column, columns),
        narrower_(target.rounding),
        fewest_(static_cast<float>(-target.own.zero_point)),
        addition_(target.addition) {}

  template <int kRows>
  HWY_INLINE void store(IntegerVec (&sums)[kRows][kVectors], int64_t row) const {
    Vec steps[kRows][kVectors];
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vec factor = this->factor(v);
      const Vec bias = this->bias(v);
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
        steps[r][v] = settled(hn::MulAdd(hn::ConvertTo(Floats(), sums[r][v]), factor, bias));
      }
    }
    if constexpr (kAdds) add_residual(steps, row);
    // The stores could change the members, as far as the compiler knows.
    const Narrower narrower = narrower_;
    std::uint8_t* data = this->data_ + this->offset(row, 0);
    const int64_t stride = this->stride_;
    const int64_t columns = this->columns_;
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) narrower.store(steps[r], data + r * stride, columns);
  }

 private:
  template <int kRows>
  HWY_INLINE void add_residual(Vec (&steps)[kRows][kVectors], int64_t row) const {
    const Vec fewest = splat(fewest_);
    const Vec most = splat(fewest_ + 255);
    for_each_sum(steps, [&](Vec& step, int /*r*/, int /*v*/)
                            FERRULE_INLINE { step = settled(hn::Round(at_most(at_least(fewest, step), most))); });
    const Vec own = splat(addition_.own);
    const Vec other = splat(addition_.other);
    const Vec constant = splat(addition_.constant);
    for_each_sum(steps, [&](Vec& step, int r, int v) FERRULE_INLINE {
      const IntegerVec bytes = load_widened(this->residual_ + this->offset(row + r, v), this->lanes(v));
      step = settled(fused(step, own, fused(hn::ConvertTo(Floats(), bytes), other, constant)));
    });
  }

  Narrower narrower_;
  float fewest_;
  ByteAddition addition_;
};

// Calls body<Outlet>() with the class that suits the target.
template <int kVectors, class Body>
HWY_INLINE void with_byte_outlet(const SumTarget& target, const Body& body) {
  if (target.residual != nullptr) return body.template operator()<ToBytes<kVectors, true>>();
  body.template operator()<ToBytes<kVectors>>();
}

// Calls body<kVectors>() with as many vectors as hold the columns.
template <int kMost, class Body>
HWY_INLINE void with_vectors(int64_t columns, const Body& body) {
  if constexpr (kMost > 1) {
    if (columns <= (kMost - 1) * kLanes) return with_vectors<kMost - 1>(columns, body);
  }
  body.template operator()<kMost>();
}

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
