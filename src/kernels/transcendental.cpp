// Exponentials, logarithms, powers, and circular and hyperbolic functions of float32 and float64, to within a few units
// in the last place. Vectors take the range in which Highway's functions hold, and the C library the rare rest.
#include <numbers>

#include "kernels/maps.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/transcendental.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"
#include "kernels/typed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

using enum Operation;

constexpr double kEndless = std::numeric_limits<double>::infinity();

struct Interval {
  double low = -kEndless;
  double high = kEndless;
};

// Outside it the function is NaN.
constexpr Interval domain_of(Operation operation) {
  switch (operation) {
    case Acos:
    case Asin:
    case Atanh: return {-1, 1};
    case Acosh: return {1, kEndless};
    case Log: return {0, kEndless};
    case Log1p: return {-1, kEndless};
    default: return {};
  }
}

// Where the vector form holds, ends included.
template <class T>
constexpr Interval reach_of(Operation operation) {
  using Limits = std::numeric_limits<T>;
  constexpr double kLargestExponent = sizeof(T) == 4 ? 87 : 700;
  constexpr double kAlmostOne = 1 - Limits::epsilon();
  // Its square is still finite.
  constexpr double kHuge = 1e18;
  switch (operation) {
    case Acosh: return {1, kHuge};
    case Asinh:
    case Atan: return {-kHuge, kHuge};
    case Atanh: return {-kAlmostOne, kAlmostOne};
    case Cos:
    case Sin:
    case Tan: return {-8192, 8192};
    case Cosh:
    case Sinh: return {-kLargestExponent, kLargestExponent};
    case Exp:
    case Expm1: return {-kEndless, kLargestExponent};
    case Log: return {Limits::min(), Limits::max()};
    case Log1p: return {-kAlmostOne, kHuge};
    default: return domain_of(operation);
  }
}

template <class T>
HWY_NOINLINE T from_library(Operation operation, T x) {
  switch (operation) {
    case Acosh: return std::acosh(x);
    case Asinh: return std::asinh(x);
    case Atan: return std::atan(x);
    case Atanh: return std::atanh(x);
    case Cos: return std::cos(x);
    case Cosh: return std::cosh(x);
    case Exp: return std::exp(x);
    case Expm1: return std::expm1(x);
    case Log: return std::log(x);
    case Log1p: return std::log1p(x);
    case Sin: return std::sin(x);
    case Sinh: return std::sinh(x);
    default: return std::tan(x);
  }
}

template <class T>
struct Functions {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kCount = hn::MaxLanes(D());

  static HWY_INLINE V all(double value) { return hn::Set(D(), static_cast<T>(value)); }
  // Below these bounds nothing changes, and Highway's exponents would overflow.
  static HWY_INLINE V exp(V x) { return hn::Exp(D(), hn::Max(x, all(-750))); }
  static HWY_INLINE V expm1(V x) { return hn::Expm1(D(), hn::Max(x, all(-50))); }
  static HWY_INLINE V sigmoid(V x) {
    const V small = exp(hn::Neg(hn::Abs(x)));
    const V result = hn::Div(hn::IfThenElse(hn::Lt(x, all(0)), small, all(1)), hn::Add(small, all(1)));
    return hn::IfThenElse(hn::IsNaN(x), x, result);
  }
  static HWY_INLINE V negative_part(V x) { return hn::Min(x, all(0)); }
  static HWY_INLINE V unless_positive(V x, V y) { return hn::IfThenElse(hn::Gt(x, all(0)), x, y); }

  // Of a number within reach. A copied sign keeps that of zero.
  template <Operation kOperation>
  static HWY_INLINE V near(V x, Parameters p) {
    const D d;
    if constexpr (kOperation == Acos) return hn::Acos(d, x);
    if constexpr (kOperation == Acosh) return hn::Acosh(d, x);
    if constexpr (kOperation == Asin) return hn::Asin(d, x);
    if constexpr (kOperation == Asinh) return hn::Asinh(d, x);
    if constexpr (kOperation == Atan) return hn::Atan(d, x);
    if constexpr (kOperation == Atanh) return hn::Atanh(d, x);
    if constexpr (kOperation == Cos) return hn::Cos(d, x);
    if constexpr (kOperation == Exp) return exp(x);
    if constexpr (kOperation == Expm1) return hn::CopySign(expm1(x), x);
    if constexpr (kOperation == Log) return hn::Log(d, x);
    if constexpr (kOperation == Log1p) return hn::Log1p(d, x);
    if constexpr (kOperation == Sin) return hn::Sin(d, x);
    if constexpr (kOperation == Sinh) return hn::Sinh(d, x);
    if constexpr (kOperation == Tan) return hn::Div(hn::Sin(d, x), hn::Cos(d, x));
    if constexpr (kOperation == Tanh) return hn::Tanh(d, hn::Max(hn::Min(x, all(25)), all(-25)));
    if constexpr (kOperation == Celu) {
      return unless_positive(x, hn::Mul(all(p.alpha), expm1(hn::Div(negative_part(x), all(p.alpha)))));
    }
    if constexpr (kOperation == Selu) {
      return hn::Mul(all(p.gamma), unless_positive(x, hn::Mul(all(p.alpha), expm1(negative_part(x)))));
    }
    if constexpr (kOperation == Cosh) {
      const V power = hn::Exp(d, hn::Abs(x));
      return hn::MulAdd(power, all(0.5), hn::Div(all(0.5), power));
    }
    if constexpr (kOperation == Sigmoid) return sigmoid(x);
    if constexpr (kOperation == Swish) return hn::Mul(x, sigmoid(hn::Mul(x, all(p.alpha))));
    if constexpr (kOperation == Softplus) return hn::Add(hn::Max(x, all(0)), hn::Log1p(d, exp(hn::Neg(hn::Abs(x)))));
    if constexpr (kOperation == GeluTanh) {
      const V cubic = hn::Add(x, hn::Mul(hn::Mul(hn::Mul(all(0.044715), x), x), x));
      return hn::Mul(x, sigmoid(hn::Mul(all(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi), cubic)));
    }
    if constexpr (kOperation == Mish) {
      // tanh(log(1 + e)) is n / (n + 2) for n = e * (e + 2). From 25 on that is 1.
      const V e = exp(hn::Min(x, all(25)));
      const V n = hn::Mul(e, hn::Add(e, all(2)));
      return hn::Mul(x, hn::Div(n, hn::Add(n, all(2))));
    }
  }

  static HWY_INLINE auto is_within(V x, Interval interval) {
    return hn::And(hn::Ge(x, all(interval.low)), hn::Le(x, all(interval.high)));
  }

  // Two vectors a turn, since each is one long chain of dependent operations.
  static constexpr int64_t kStep = kCount > 1 ? 2 * kCount : 1;

  template <Operation kOperation>
  static HWY_NOINLINE void map_vectors(const T* x, const T* /*same*/, T* y, int64_t count, Parameters parameters) {
    constexpr Interval kReach = reach_of<T>(kOperation);
    for (int64_t first = 0; first < count; first += kStep) {
      V results[kStep / kCount];
      auto is_far = hn::FirstN(D(), 0);
      FERRULE_UNROLL for (int64_t i = 0; i < kStep / kCount; ++i) {
        const V value = hn::LoadU(D(), x + first + i * kCount);
        const auto is_near = is_within(value, kReach);
        const V safe = hn::IfThenElse(is_near, value, all(kOperation == Acosh ? 2 : 0.5));
        results[i] =
            hn::IfThenElse(is_near, near<kOperation>(safe, parameters), all(std::numeric_limits<T>::quiet_NaN()));
        is_far = hn::Or(is_far, hn::AndNot(is_near, is_within(value, domain_of(kOperation))));
      }
      FERRULE_UNROLL for (int64_t i = 0; i < kStep / kCount; ++i) hn::StoreU(results[i], D(), y + first + i * kCount);
      if (hn::AllFalse(D(), is_far)) continue;
      for (int64_t i = first; i < first + kStep; ++i) {
        if (x[i] < kReach.low || x[i] > kReach.high) y[i] = from_library(kOperation, x[i]);
      }
    }
  }

  // The last elements are padded to a step, so that the function is compiled once.
  template <void (*kMapVectors)(const T*, const T*, T*, int64_t, Parameters)>
  static bool map(const MapInputs& x, void* result, int64_t count) {
    const auto* a = static_cast<const T*>(x.data[0]);
    const auto* b = static_cast<const T*>(x.data[1]);
    auto* y = static_cast<T*>(result);
    const int64_t whole = count / kStep * kStep;
    kMapVectors(a, b, y, whole, x.parameters);
    if (whole == count) return true;
    T last[3][kStep] = {};
    const size_t bytes = static_cast<size_t>(count - whole) * sizeof(T);
    std::memcpy(last[0], a + whole, bytes);
    std::memcpy(last[1], b + whole, bytes);
    kMapVectors(last[0], last[1], last[2], kStep, x.parameters);
    std::memcpy(y + whole, last[2], bytes);
    return true;
  }
};

// A power of floats is e^(y log |x|) in float64, whose error is then far below a float's rounding.
struct FloatPowers : Functions<double> {
  static HWY_INLINE V load(const float* from) { return hn::PromoteTo(D(), hn::LoadU(hn::Rebind<float, D>(), from)); }
  static HWY_INLINE auto is_ordinary(V x) { return is_within(hn::Abs(x), {1e-300, 1e300}); }
  static HWY_INLINE auto is_product(V y) { return hn::Or(hn::Eq(y, all(2)), hn::Eq(y, all(3))); }

  // 1e100 stands in for infinity: no factor that comes from a float makes up for it, and 0 times it is 0.
  static HWY_INLINE V logarithm(V x, V y) {
    const V size = hn::Abs(x);
    const V of_x = hn::IfThenElse(is_ordinary(x), hn::Log(D(), hn::IfThenElse(is_ordinary(x), size, all(1))),
                                  hn::CopySignToAbs(all(1e100), hn::Sub(size, all(1))));
    const V product = hn::IfThenZeroElse(hn::IsNaN(y), hn::Mul(hn::Max(hn::Min(y, all(1e100)), all(-1e100)), of_x));
    return hn::Max(hn::Min(product, all(100)), all(-120));
  }

  static HWY_INLINE V with_special_cases(V x, V y, V size) {
    // The sum rounds the half of any float that can be odd.
    const V half = hn::Mul(hn::Min(hn::Abs(y), all(0x1p30)), all(0.5));
    const V excess = hn::Abs(hn::Sub(hn::Sub(hn::Add(half, all(0x1p52)), all(0x1p52)), half));
    const auto is_odd = hn::Eq(excess, all(0.5));
    const auto is_complex =
        hn::AndNot(hn::Or(is_odd, hn::Eq(excess, all(0))), hn::And(is_ordinary(x), hn::Lt(x, all(0))));
    V result = hn::IfThenElse(is_odd, hn::CopySignToAbs(size, x), size);
    result = hn::IfThenElse(hn::Or(is_complex, hn::Or(hn::IsNaN(x), hn::IsNaN(y))),
                            all(std::numeric_limits<double>::quiet_NaN()), result);
    return hn::IfThenElse(hn::Or(hn::Eq(x, all(1)), hn::Eq(y, all(0))), all(1), result);
  }

  static HWY_INLINE void store(V values, float* to) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
    // Highway's portable conversion stops at the largest float.
    double lanes[kCount];
    hn::StoreU(values, D(), lanes);
    for (int64_t lane = 0; lane < kCount; ++lane) to[lane] = static_cast<float>(lanes[lane]);
#else
    const hn::Rebind<float, D> floats;
    hn::StoreU(hn::DemoteTo(floats, values), floats, to);
#endif
  }

  // In three loops, whose turns are short enough for the processor to overlap.
  static HWY_NOINLINE void run(const float* bases, const float* exponents, float* result, int64_t count,
                               Parameters /*none*/) {
    constexpr int64_t kPiece = 256;
    for (int64_t first = 0; first < count; first += kPiece) {
      const int64_t size = HWY_MIN(kPiece, count - first);
      const float* x = bases + first;
      const float* y = exponents + first;
      double sizes[kPiece];
      bool has_only_products = true;
      for (int64_t i = 0; i < size && has_only_products; i += kCount)
        has_only_products = hn::AllTrue(D(), is_product(load(y + i)));
      if (!has_only_products) {
        for (int64_t i = 0; i < size; i += kCount) hn::StoreU(logarithm(load(x + i), load(y + i)), D(), sizes + i);
        for (int64_t i = 0; i < size; i += kCount) hn::StoreU(hn::Exp(D(), hn::LoadU(D(), sizes + i)), D(), sizes + i);
      }
      for (int64_t i = 0; i < size; i += kCount) {
        const V base = load(x + i);
        const V exponent = load(y + i);
        V power = hn::Mul(hn::Mul(base, base), hn::IfThenElse(hn::Eq(exponent, all(2)), all(1), base));
        if (!has_only_products) {
          power = hn::IfThenElse(is_product(exponent), power,
                                 with_special_cases(base, exponent, hn::LoadU(D(), sizes + i)));
        }
        store(power, result + first + i);
      }
    }
  }
};

// There is no wider type in which to take the logarithm.
bool double_powers(const MapInputs& inputs, void* result, int64_t count) {
  const auto* x = static_cast<const double*>(inputs.data[0]);
  const auto* exponents = static_cast<const double*>(inputs.data[1]);
  for (int64_t i = 0; i < count; ++i) {
    static_cast<double*>(result)[i] = exponents[i] == 2   ? x[i] * x[i]
                                      : exponents[i] == 3 ? x[i] * x[i] * x[i]
                                                          : std::pow(x[i], exponents[i]);
  }
  return true;
}

template <Operation kOperation>
struct Mapped {
  template <class T>
  static constexpr MapKernel of = Functions<T>::template map<Functions<T>::template map_vectors<kOperation>>;
};

MapKernel find(Operation operation, DType dtype) {
  constexpr FloatTypes kFloats;
  constexpr TypeList<double> kDoubles;
  switch (operation) {
    case Acos: return for_type<Mapped<Acos>>(kFloats, dtype);
    case Acosh: return for_type<Mapped<Acosh>>(kFloats, dtype);
    case Asin: return for_type<Mapped<Asin>>(kFloats, dtype);
    case Asinh: return for_type<Mapped<Asinh>>(kFloats, dtype);
    case Atan: return for_type<Mapped<Atan>>(kFloats, dtype);
    case Atanh: return for_type<Mapped<Atanh>>(kFloats, dtype);
    case Celu: return for_type<Mapped<Celu>>(kFloats, dtype);
    case Cos: return for_type<Mapped<Cos>>(kDoubles, dtype);
    case Cosh: return for_type<Mapped<Cosh>>(kFloats, dtype);
    case Exp: return for_type<Mapped<Exp>>(kDoubles, dtype);
    case Expm1: return for_type<Mapped<Expm1>>(kFloats, dtype);
    case GeluTanh: return for_type<Mapped<GeluTanh>>(kDoubles, dtype);
    case Log: return for_type<Mapped<Log>>(kDoubles, dtype);
    case Log1p: return for_type<Mapped<Log1p>>(kFloats, dtype);
    case Mish: return for_type<Mapped<Mish>>(kDoubles, dtype);
    case Selu: return for_type<Mapped<Selu>>(kFloats, dtype);
    case Sigmoid: return for_type<Mapped<Sigmoid>>(kDoubles, dtype);
    case Sin: return for_type<Mapped<Sin>>(kDoubles, dtype);
    case Sinh: return for_type<Mapped<Sinh>>(kFloats, dtype);
    case Softplus: return for_type<Mapped<Softplus>>(kDoubles, dtype);
    case Swish: return for_type<Mapped<Swish>>(kDoubles, dtype);
    case Tan: return for_type<Mapped<Tan>>(kFloats, dtype);
    case Tanh: return for_type<Mapped<Tanh>>(kDoubles, dtype);
    case Pow:
      if (dtype == DType::Float32) return Functions<float>::map<FloatPowers::run>;
      return dtype == DType::Float64 ? double_powers : nullptr;
    default: return nullptr;
  }
}

constexpr auto* kFind = find;

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

MapKernel find_transcendental(Isa isa, Operation operation, DType dtype) {
  return FERRULE_TABLE_FOR(isa, kFind)(operation, dtype);
}

}  // namespace ferrule::kernels
#endif
