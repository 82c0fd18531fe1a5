// Functions of vectors. The polynomials are minimax fits; each function's error includes float rounding.
#if defined(FERRULE_KERNELS_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_MATH_INL_H
#undef FERRULE_KERNELS_MATH_INL_H
#else
#define FERRULE_KERNELS_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <limits>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLog2E = 1.44269504F;
// Adding this rounds to an integer, which is then in the low bits of the sum.
constexpr float kRounder = 0x1.8p23F;

// The coefficients go from the highest power down.
template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, float highest, Rest... rest) {
  Vec sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

// 2^n, for `rounded` = n + kRounder and n in [-127, 127]; -127 gives 0.
HWY_INLINE Vec power_of_two(Vec rounded) {
  const hn::RebindToUnsigned<Floats> bits;
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(hn::BitCast(bits, rounded), hn::Set(bits, 127))));
}

// e^x / 2^n, where n is the integer nearest to x / ln 2. ln 2 is split so that the first product is exact.
HWY_INLINE Vec exp_fraction(Vec x, Vec n) {
  const Vec r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  return polynomial(r, 0.00829031468F, 0.0418979305F, 0.166676362F, 0.499991495F, 0.999999707F, 1.0F);
}

// e^x for x <= 88, with results below the smallest normal float flushed to 0. Relative error 3e-7.
HWY_INLINE Vec exp_bounded(Vec x) {
  x = at_least(x, splat(-88.0F));
  const Vec rounded = hn::MulAdd(x, splat(kLog2E), splat(kRounder));
  return hn::Mul(exp_fraction(x, hn::Sub(rounded, splat(kRounder))), power_of_two(rounded));
}

// e^x everywhere. Scaling in two halves reaches both infinity and the subnormal numbers.
HWY_INLINE Vec exp(Vec x) {
  x = at_most(at_least(x, splat(-105.0F)), splat(90.0F));
  const Vec n = hn::Sub(hn::MulAdd(x, splat(kLog2E), splat(kRounder)), splat(kRounder));
  const Vec half = hn::MulAdd(n, splat(0.5F), splat(kRounder));
  const Vec rest = hn::Add(hn::Sub(n, hn::Sub(half, splat(kRounder))), splat(kRounder));
  return hn::Mul(hn::Mul(exp_fraction(x, n), power_of_two(half)), power_of_two(rest));
}

// 2^x for x in [-127, 128], whose ends give 0 and infinity. The exponent's bias is added along with the rounding.
HWY_INLINE Vec exp2_bounded(Vec x) {
  const Vec rounded = hn::Add(x, splat(kRounder + 127));
  const Vec r = hn::Sub(x, hn::Sub(rounded, splat(kRounder + 127)));
  const Vec power = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), rounded)));
  return hn::Mul(polynomial(r, 0.00132647271F, 0.00967151293F, 0.0555073375F, 0.240222421F, 0.693146978F, 1.0F), power);
}

// x / scale, clamped to bounds below 2^22, and rounded with ties to even, plus kRounder. NaN gives the lower bound.
HWY_INLINE Vec rounded_steps(Vec x, Vec scale, Vec low, Vec high) {
  return hn::Add(at_most(at_least(low, hn::Div(x, scale)), high), splat(kRounder));
}

// Highway's is defined for positive finite numbers only.
HWY_INLINE Vec log(Vec x) {
  const Vec special =
      hn::IfThenElse(hn::Eq(x, zero()), splat(-kInfinity),
                     hn::IfThenElse(hn::Lt(x, zero()), splat(std::numeric_limits<float>::quiet_NaN()), x));
  const auto is_ordinary = hn::And(hn::Gt(x, zero()), hn::Lt(x, splat(kInfinity)));
  return hn::IfThenElse(is_ordinary, hn::Log(Floats(), hn::IfThenElse(is_ordinary, x, splat(1.0F))), special);
}

// Relative error 4e-7. e^-|x| cannot overflow, and keeps small results accurate.
HWY_INLINE Vec sigmoid(Vec x) {
  const Vec e = exp_bounded(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, zero()), e, splat(1.0F)), hn::Add(e, splat(1.0F)));
}

// x * sigmoid(u), given u * -log2(e). The relative error grows to 6e-8 * |u| in the tail, where the result is tiny.
HWY_INLINE Vec times_sigmoid(Vec x, Vec exponent) {
  return hn::Div(x, hn::Add(exp2_bounded(at_most(at_least(exponent, splat(-127.0F)), splat(128.0F))), splat(1.0F)));
}

// Relative error 4e-7. The quotient passes 1 near 9, where the function rounds to that.
HWY_INLINE Vec tanh(Vec x) {
  x = at_most(at_least(x, splat(-11.0F)), splat(11.0F));
  const Vec square = hn::Mul(x, x);
  const Vec above = polynomial(square, 1.43330325e-08F, 2.12993909e-05F, 0.00353707885F, 0.134158596F, 1.0F);
  const Vec below = polynomial(square, 8.17189175e-07F, 0.000335377292F, 0.026034493F, 0.467491865F, 1.0F);
  return at_most(at_least(hn::Div(hn::Mul(x, above), below), splat(-1.0F)), splat(1.0F));
}

// Relative error 3e-7. From 1 on it is 1 - 2^p, where p fits log2(erfc).
HWY_INLINE Vec erf(Vec x) {
  const Vec size = at_most(hn::Abs(x), splat(4.0F));
  const Vec near = hn::Mul(x, polynomial(hn::Mul(x, x), -0.000566015617F, 0.00492478988F, -0.0267177079F, 0.112804116F,
                                         -0.376123557F, 1.12837913F));
  const Vec tail = exp2_bounded(
      polynomial(size, -0.0015941188F, 0.0208343613F, -0.126461304F, -0.946235926F, -1.61072026F, -0.00423963467F));
  return hn::IfThenElse(hn::Ge(size, splat(1.0F)), hn::CopySignToAbs(hn::Sub(splat(1.0F), tail), x), near);
}

// x * Phi(x) = max(x, 0) - |x| * Phi(-|x|), where the polynomial fits log2(Phi(-|x|)). Absolute error 3e-7 * |x|,
// and relative error 1e-4 down to x = -4, which is as far as float16 holds the tail.
HWY_INLINE Vec gelu(Vec x) {
  const Vec size = at_most(hn::Abs(x), splat(6.0F));
  const Vec tail = exp2_bounded(polynomial(size, -1.49223354e-06F, 2.42415827e-05F, -0.000119927274F, -0.000280780223F,
                                           0.00722736493F, -0.0525914133F, -0.459183276F, -1.15110731F, -1.0F));
  // As a sum, max(x, 0) is NaN for minus infinity, as the definition is.
  const Vec positive = hn::MulAdd(hn::Abs(x), splat(0.5F), hn::Mul(x, splat(0.5F)));
  return hn::NegMulAdd(size, tail, positive);
}

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
