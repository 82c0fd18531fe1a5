// Exponentials, logarithms, powers, and circular and hyperbolic functions of float32 and float64, to within a few units
// in the last place. Vectors take the range in which Highway's functions hold, and the C library the rare rest.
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
  static HWY_INLINE V negative_part(V x) { return hn::Min(x, all(0)); }
  static HWY_INLINE V unless_positive(V x, V y) { return hn::IfThenElse(hn::Gt(x, all(0)), x, y); }

  // Of a number within reach. A copied sign keeps that of zero.
  template <Operation kOperation>
  static HWY_INLINE V near(V x, Parameters p) {
    const D d;
    const V one = all(1);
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
    if constexpr (kOperation == Sigmoid || kOperation == Softplus) {
      const V small = exp(hn::Neg(hn::Abs(x)));
      if constexpr (kOperation == Softplus) return hn::Add(hn::Max(x, all(0)), hn::Log1p(d, small));
      return hn::Div(hn::IfThenElse(hn::Lt(x, all(0)), small, one), hn::Add(small, one));
    }
  }

  static HWY_INLINE auto is_within(V x, Interval interval) {
    return hn::And(hn::Ge(x, all(interval.low)), hn::Le(x, all(interval.high)));
  }

  template <Operation kOperation>
  static HWY_NOINLINE void map_vectors(const T* x, const T* /*same*/, T* y, int64_t count, Parameters parameters) {
    constexpr Interval kReach = reach_of<T>(kOperation);
    constexpr Interval kDomain = domain_of(kOperation);
    for (int64_t i = 0; i < count; i += kCount) {
      const V value = hn::LoadU(D(), x + i);
      const auto is_near = is_within(value, kReach);
      const V result = near<kOperation>(hn::IfThenElse(is_near, value, all(kOperation == Acosh ? 2 : 0.5)), parameters);
      hn::StoreU(hn::IfThenElse(is_near, result, all(std::numeric_limits<T>::quiet_NaN())), D(), y + i);
      if (hn::AllFalse(D(), hn::AndNot(is_near, is_within(value, kDomain)))) continue;
      for (int64_t lane = i; lane < i + kCount; ++lane) {
        if (x[lane] < kReach.low || x[lane] > kReach.high) y[lane] = from_library(kOperation, x[lane]);
      }
    }
  }

  // The last elements are padded to a vector, so that the function is compiled once.
  template <void (*kMapVectors)(const T*, const T*, T*, int64_t, Parameters)>
  static bool map(const MapInputs& x, void* result, int64_t count) {
    const auto* a = static_cast<const T*>(x.data[0]);
    const auto* b = static_cast<const T*>(x.data[1]);
    auto* y = static_cast<T*>(result);
    const int64_t whole = count / kCount * kCount;
    kMapVectors(a, b, y, whole, x.parameters);
    if (whole == count) return true;
    T last[3][kCount] = {};
    const size_t bytes = static_cast<size_t>(count - whole) * sizeof(T);
    std::memcpy(last[0], a + whole, bytes);
    std::memcpy(last[1], b + whole, bytes);
    kMapVectors(last[0], last[1], last[2], kCount, x.parameters);
    std::memcpy(y + whole, last[2], bytes);
    return true;
  }
};

// e^(y log |x|) in float64, whose error is then far below a float's rounding.
HWY_INLINE Functions<double>::V power(Functions<double>::V x, Functions<double>::V y) {
  using F = Functions<double>;
  const F::D d;
  const F::V size = hn::Abs(x);
  // The logarithms of these stand in for infinite ones: no exponent that is a float makes up for them.
  const auto is_ordinary = F::is_within(size, {1e-300, 1e300});
  const F::V logarithm = hn::IfThenElse(is_ordinary, hn::Log(d, hn::IfThenElse(is_ordinary, size, F::all(1))),
                                        hn::CopySignToAbs(F::all(1e100), hn::Sub(size, F::all(1))));
  const F::V finite_y = hn::Max(hn::Min(y, F::all(1e100)), F::all(-1e100));
  const F::V exponent = hn::IfThenZeroElse(hn::IsNaN(y), hn::Mul(finite_y, logarithm));
  F::V result = hn::Exp(d, hn::Max(hn::Min(exponent, F::all(100)), F::all(-120)));
  // The sum rounds the half of any float that can be odd.
  const F::V half = hn::Mul(hn::Min(hn::Abs(y), F::all(0x1p30)), F::all(0.5));
  const F::V excess = hn::Abs(hn::Sub(hn::Sub(hn::Add(half, F::all(0x1p52)), F::all(0x1p52)), half));
  const auto is_odd = hn::Eq(excess, F::all(0.5));
  const auto is_whole = hn::Or(is_odd, hn::Eq(excess, F::all(0)));
  result = hn::IfThenElse(is_odd, hn::CopySignToAbs(result, x), result);
  const auto is_complex = hn::AndNot(is_whole, hn::And(is_ordinary, hn::Lt(x, F::all(0))));
  result = hn::IfThenElse(hn::Or(is_complex, hn::Or(hn::IsNaN(x), hn::IsNaN(y))),
                          F::all(std::numeric_limits<double>::quiet_NaN()), result);
  return hn::IfThenElse(hn::Or(hn::Eq(x, F::all(1)), hn::Eq(y, F::all(0))), F::all(1), result);
}

HWY_NOINLINE void float_powers(const float* x, const float* exponents, float* y, int64_t count, Parameters /*none*/) {
  using F = Functions<double>;
  const hn::Rebind<float, F::D> floats;
  for (int64_t i = 0; i < count; i += F::kCount) {
    const F::V base = hn::PromoteTo(F::D(), hn::LoadU(floats, x + i));
    const F::V exponent = hn::PromoteTo(F::D(), hn::LoadU(floats, exponents + i));
    const auto is_square = hn::Eq(exponent, F::all(2));
    const auto is_product = hn::Or(is_square, hn::Eq(exponent, F::all(3)));
    F::V result = hn::Mul(hn::Mul(base, base), hn::IfThenElse(is_square, F::all(1), base));
    if (!hn::AllTrue(F::D(), is_product)) result = hn::IfThenElse(is_product, result, power(base, exponent));
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
    // Highway's portable conversion stops at the largest float.
    double lanes[F::kCount];
    hn::StoreU(result, F::D(), lanes);
    for (int64_t lane = 0; lane < F::kCount; ++lane) y[i + lane] = static_cast<float>(lanes[lane]);
#else
    hn::StoreU(hn::DemoteTo(floats, result), floats, y + i);
#endif
  }
}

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
    case Log: return for_type<Mapped<Log>>(kDoubles, dtype);
    case Log1p: return for_type<Mapped<Log1p>>(kFloats, dtype);
    case Selu: return for_type<Mapped<Selu>>(kFloats, dtype);
    case Sigmoid: return for_type<Mapped<Sigmoid>>(kDoubles, dtype);
    case Sin: return for_type<Mapped<Sin>>(kDoubles, dtype);
    case Sinh: return for_type<Mapped<Sinh>>(kFloats, dtype);
    case Softplus: return for_type<Mapped<Softplus>>(kDoubles, dtype);
    case Tan: return for_type<Mapped<Tan>>(kFloats, dtype);
    case Tanh: return for_type<Mapped<Tanh>>(kDoubles, dtype);
    case Pow:
      if (dtype == DType::Float32) return Functions<float>::map<float_powers>;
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
