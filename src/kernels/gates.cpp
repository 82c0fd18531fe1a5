#include "kernels/gates.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gates.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE Vec apply(GateFunction function, Vec x, Vec alpha, Vec beta) {
  const Vec one = splat(1);
  switch (function) {
    case GateFunction::Sigmoid: return sigmoid(x);
    case GateFunction::Tanh: return tanh(x);
    case GateFunction::Relu: return at_least(x, zero());
    case GateFunction::Affine: return hn::MulAdd(alpha, x, beta);
    case GateFunction::LeakyRelu: return hn::IfThenElse(hn::Lt(x, zero()), hn::Mul(alpha, x), x);
    case GateFunction::ThresholdedRelu: return hn::IfThenZeroElse(hn::Lt(x, alpha), x);
    case GateFunction::ScaledTanh: return hn::Mul(alpha, tanh(hn::Mul(beta, x)));
    case GateFunction::HardSigmoid: return at_most(at_least(hn::MulAdd(alpha, x, beta), zero()), one);
    case GateFunction::Softsign: return hn::Div(x, hn::Add(one, hn::Abs(x)));
    case GateFunction::Elu: {
      // exp(x) - 1 in a form that does not cancel near zero.
      const Vec half = tanh(hn::Mul(x, splat(0.5F)));
      return hn::IfThenElse(hn::Lt(x, zero()), hn::Mul(alpha, hn::Div(hn::Add(half, half), hn::Sub(one, half))), x);
    }
    case GateFunction::Softplus: break;
  }
  // The second term of the logarithm puts back what rounding took from the sum.
  const Vec small = exp(hn::Neg(hn::Abs(x)));
  const Vec sum = hn::Add(one, small);
  return hn::Add(at_least(x, zero()), hn::Add(log(sum), hn::Div(hn::Sub(small, hn::Sub(sum, one)), sum)));
}

void open(const Gate& given, const float* x, const float* a, const float* b, int64_t count, float* y) {
  const Gate gate = given;
  for_vectors(count, [&](int64_t i, auto access) FERRULE_INLINE {
    Vec sum = access.load(x + i);
    if (a != nullptr) sum = hn::MulAdd(access.load(a + i), access.load(b + i), sum);
    sum = at_most(at_least(sum, splat(-gate.clip)), splat(gate.clip));
    access.store(apply(gate.function, sum, splat(gate.alpha), splat(gate.beta)), y + i);
  });
}

void mix(const float* keep, const float* admit, const float* fresh, int64_t count, float* state) {
  for_vectors(count, [&](int64_t i, auto access) FERRULE_INLINE {
    const Vec kept = keep != nullptr ? access.load(keep + i) : hn::Sub(splat(1), access.load(admit + i));
    const Vec admitted = admit != nullptr ? access.load(admit + i) : hn::Sub(splat(1), kept);
    access.store(hn::MulAdd(kept, access.load(state + i), hn::Mul(admitted, access.load(fresh + i))), state + i);
  });
}

constexpr GateKernels kTable{open, mix};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const GateKernels& gate_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
