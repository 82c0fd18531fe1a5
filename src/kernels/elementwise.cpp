#include "kernels/elementwise.h"

#include <cmath>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE Vec hard_sigmoid(Vec x, Vec alpha, Vec beta) {
  return at_most(at_least(hn::MulAdd(x, alpha, beta), zero()), splat(1.0F));
}

HWY_INLINE Vec leaky_relu(Vec x, Vec slope) {
  return hn::IfThenElse(hn::Lt(x, zero()), hn::Mul(x, slope), x);
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
HWY_INLINE Vec gelu_tanh(Vec x) {
  return times_sigmoid(x, hn::Mul(x, polynomial(hn::Mul(x, x), -0.0713548163F * kLog2E, -1.59576912F * kLog2E)));
}

// tanh(log(1 + e)) is n / (n + 2) for n = e * (e + 2). From 20 on that is 1.
HWY_INLINE Vec mish(Vec x) {
  const Vec e = exp_bounded(at_most(x, splat(20.0F)));
  const Vec n = hn::Mul(e, hn::Add(e, splat(2.0F)));
  return hn::Mul(x, hn::Div(n, hn::Add(n, splat(2.0F))));
}

HWY_INLINE Vec softplus(Vec x) {
  return hn::Add(at_least(x, zero()), hn::Log1p(Floats(), exp_bounded(hn::Neg(hn::Abs(x)))));
}

template <bool kIsSine>
HWY_NOINLINE void circular_by_lanes(float (&lanes)[kLanes]) {
  for (float& lane : lanes) lane = kIsSine ? std::sin(lane) : std::cos(lane);
}

// Highway's reduction of the angle holds up to a limit. Each lane gets the same result whatever its neighbours are.
template <bool kIsSine>
HWY_INLINE Vec circular(Vec x) {
  const auto is_near = hn::Le(hn::Abs(x), splat(8192.0F));
  const Vec angle = hn::IfThenElseZero(is_near, x);
  const Vec near = kIsSine ? hn::Sin(Floats(), angle) : hn::Cos(Floats(), angle);
  if (hn::AllTrue(Floats(), is_near)) return near;
  float lanes[kLanes];
  Whole().store(x, lanes);
  circular_by_lanes<kIsSine>(lanes);
  return hn::IfThenElse(is_near, near, Whole().load(lanes));
}

HWY_INLINE Vec apply(Unary function, Vec x, Vec alpha, Vec beta, Vec gamma) {
  switch (function) {
    case Unary::Abs: return hn::Abs(x);
    case Unary::Clamp: return at_most(at_least(x, alpha), beta);
    case Unary::Cos: return circular<false>(x);
    case Unary::Cube: return hn::Mul(hn::Mul(x, x), x);
    case Unary::Erf: return erf(x);
    case Unary::Exp: return exp(x);
    case Unary::FakeQuantize: return hn::Mul(hn::Sub(rounded_steps(x, gamma, alpha, beta), splat(kRounder)), gamma);
    case Unary::Gelu: return gelu(x);
    case Unary::GeluTanh: return gelu_tanh(x);
    case Unary::HardSigmoid: return hard_sigmoid(x, alpha, beta);
    case Unary::HardSwish: return hn::Mul(x, hard_sigmoid(x, splat(1.0F / 6), splat(0.5F)));
    case Unary::LeakyRelu: return leaky_relu(x, alpha);
    case Unary::Log: return log(x);
    case Unary::Mish: return mish(x);
    case Unary::Neg: return hn::Neg(x);
    case Unary::Reciprocal: return hn::Div(splat(1.0F), x);
    case Unary::Sigmoid: return sigmoid(x);
    case Unary::Sin: return circular<true>(x);
    case Unary::Softplus: return softplus(x);
    case Unary::Sqrt: return hn::Sqrt(x);
    case Unary::Square: return hn::Mul(x, x);
    case Unary::Swish: return times_sigmoid(x, hn::Mul(x, hn::Mul(alpha, splat(-kLog2E))));
    case Unary::Tanh: break;
  }
  return tanh(x);
}

HWY_INLINE Vec apply(Binary function, Vec a, Vec b) {
  switch (function) {
    case Binary::Add: return hn::Add(a, b);
    case Binary::Div: return hn::Div(a, b);
    case Binary::Max: return larger(a, b);
    case Binary::Min: return smaller(a, b);
    case Binary::Mul: return hn::Mul(a, b);
    case Binary::PRelu: return leaky_relu(a, b);
    case Binary::Sub: break;
  }
  return hn::Sub(a, b);
}

template <Unary kFunction>
void run_unary(const Source& x, const Target& y, Parameters parameters) {
  const Vec alpha = splat(parameters.alpha);
  const Vec beta = splat(parameters.beta);
  const Vec gamma = splat(parameters.gamma);
  const auto [first, row_stride, rows, columns] = y;
  for (int64_t row = 0; row < rows; ++row) {
    map_vectors(x.data + row * x.row_stride, columns, first + row * row_stride,
                [&](Vec value) FERRULE_INLINE { return apply(kFunction, value, alpha, beta, gamma); });
  }
}

template <Binary kFunction, bool kBroadcastA, bool kBroadcastB>
HWY_INLINE void run_binary_rows(Source a, Source b, Target y) {
  for (int64_t row = 0; row < y.rows; ++row) {
    const float* left = a.data + row * a.row_stride;
    const float* right = b.data + row * b.row_stride;
    float* to = y.data + row * y.row_stride;
    const Vec fixed = kBroadcastA ? splat(*left) : kBroadcastB ? splat(*right) : zero();
    for_vectors(y.columns, [&](int64_t i, auto access) FERRULE_INLINE {
      access.store(
          apply(kFunction, kBroadcastA ? fixed : access.load(left + i), kBroadcastB ? fixed : access.load(right + i)),
          to + i);
    });
  }
}

template <Binary kFunction>
void run_binary(const Source& a, const Source& b, const Target& y) {
  if (a.is_broadcast) return run_binary_rows<kFunction, true, false>(a, b, y);
  if (b.is_broadcast) return run_binary_rows<kFunction, false, true>(a, b, y);
  run_binary_rows<kFunction, false, false>(a, b, y);
}

template <int kIndex = static_cast<int>(Unary::Tanh)>
UnaryKernel unary(Unary function) {
  if constexpr (kIndex > 0) {
    if (static_cast<int>(function) < kIndex) return unary<kIndex - 1>(function);
  }
  return run_unary<static_cast<Unary>(kIndex)>;
}

template <int kIndex = static_cast<int>(Binary::Sub)>
BinaryKernel binary(Binary function) {
  if constexpr (kIndex > 0) {
    if (static_cast<int>(function) < kIndex) return binary<kIndex - 1>(function);
  }
  return run_binary<static_cast<Binary>(kIndex)>;
}

void lstm_cell(const float* gates, int64_t size, float* cell, float* hidden) {
  for_vectors(size, [&](int64_t i, auto access) FERRULE_INLINE {
    const Vec fresh = hn::Mul(sigmoid(access.load(gates + i)), tanh(access.load(gates + 3 * size + i)));
    access.store(hn::MulAdd(sigmoid(access.load(gates + 2 * size + i)), access.load(cell + i), fresh), cell + i);
  });
  // A loop of its own: one long chain of dependent operations would leave the processor idle.
  for_vectors(size, [&](int64_t i, auto access) FERRULE_INLINE {
    access.store(hn::Mul(sigmoid(access.load(gates + size + i)), tanh(access.load(cell + i))), hidden + i);
  });
}

constexpr ElementwiseKernels kTable{unary<>, binary<>, lstm_cell};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const ElementwiseKernels& elementwise_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
