// The element-wise operations whose results are exact or rounded once: arithmetic, comparisons, logic and selection.
#include "kernels/maps.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/arithmetic.cpp"
#include <hwy/foreach_target.h>

#include "kernels/typed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

using enum Operation;
using Truth = std::uint8_t;

template <class T>
HWY_INLINE T clamped(T x, T low, T high) {
  const T raised = x < low ? low : x;
  return high < raised ? high : raised;
}

template <class T>
HWY_INLINE T sign_of(T x) {
  if constexpr (kIsReal<T>) return std::fabs(x) > 0 ? std::copysign(T{1}, x) : x;
  return clamped<T>(x, std::is_signed_v<T> ? -1 : 0, 1);
}

template <class T>
HWY_INLINE T shrunk(T x, float lambda, float bias) {
  if constexpr (kIsReal<T>) {
    const T above = x > lambda ? x - bias : 0;
    return x < -lambda ? x + bias : above;
  } else {
    // x + shift, rounded towards zero. The bias fits an int.
    const auto value = static_cast<double>(x);
    const double shift = value < -lambda ? bias : -bias;
    const double whole = value + shift < 0 ? std::ceil(shift) : std::floor(shift);
    const T moved = plus(x, static_cast<T>(static_cast<int>(whole)));
    return (value < -lambda) | (value > lambda) ? moved : 0;
  }
}

// A negative count shifts everything out too.
template <bool kGoesLeft, class T>
HWY_INLINE T shifted(T x, T count) {
  constexpr Signless<T> kLast = 8 * sizeof(T) - 1;
  const auto steps = static_cast<Signless<T>>(count);
  if constexpr (std::is_signed_v<T>) return static_cast<T>(x >> (steps < kLast ? steps : kLast));
  const auto moved = static_cast<T>(kGoesLeft ? static_cast<Wrapping<T>>(x) << (steps & kLast) : x >> (steps & kLast));
  return steps <= kLast ? moved : 0;
}

// Each case converts to T or to Truth, which is then the result's type.
template <Operation kOperation, class T>
HWY_INLINE auto unary(T x, Parameters p) {
  constexpr T kInfinite = std::numeric_limits<T>::infinity();
  if constexpr (kOperation == Abs) return magnitude_of(x);
  if constexpr (kOperation == BitwiseNot) return static_cast<T>(~x);
  if constexpr (kOperation == Ceil) return std::ceil(x);
  if constexpr (kOperation == Clip) return clamped<T>(x, p.alpha, p.beta);
  if constexpr (kOperation == DivideByAlpha) return x / p.alpha;
  if constexpr (kOperation == Floor) return std::floor(x);
  if constexpr (kOperation == HalfPower) return std::fabs(std::sqrt(x == -kInfinite ? kInfinite : x));
  if constexpr (kOperation == HardSigmoid) return clamped<T>(p.alpha * x + p.beta, 0, 1);
  if constexpr (kOperation == HardSwish) return x * clamped<T>(x / 6 + T{0.5}, 0, 1);
  if constexpr (kOperation == IsInf) return Truth((x == p.alpha * kInfinite) | (x == p.beta * -kInfinite));
  if constexpr (kOperation == IsNaN) return Truth(is_nan(x));
  if constexpr (kOperation == LeakyRelu) return x * (x < 0 ? T{p.alpha} : 1);
  if constexpr (kOperation == Neg) return negated(x);
  if constexpr (kOperation == Not) return Truth(x == 0);
  if constexpr (kOperation == Reciprocal) return 1 / x;
  if constexpr (kOperation == Relu) return x < 0 ? T{0} : x;
  if constexpr (kOperation == Round) return std::rint(x);
  if constexpr (kOperation == Shrink) return shrunk(x, p.alpha, p.beta);
  if constexpr (kOperation == Sign) return sign_of(x);
  if constexpr (kOperation == Softsign) return x / (1 + std::fabs(x));
  if constexpr (kOperation == Sqrt) return std::sqrt(x);
  if constexpr (kOperation == ThresholdedRelu) return x > p.alpha ? x : T{0};
}

template <Operation kOperation, class T>
HWY_INLINE auto binary(T a, T b) {
  if constexpr (kOperation == Add) return plus(a, b);
  if constexpr (kOperation == And) return Truth((a < b ? a : b) != 0);
  if constexpr (kOperation == AtLeast) return a < b ? b : a;
  if constexpr (kOperation == AtMost) return b < a ? b : a;
  if constexpr (kOperation == BitwiseAnd) return static_cast<T>(a & b);
  if constexpr (kOperation == BitwiseOr) return static_cast<T>(a | b);
  if constexpr (kOperation == BitwiseXor) return static_cast<T>(a ^ b);
  if constexpr (kOperation == Div) return a / b;
  if constexpr (kOperation == Equal) return Truth(a == b);
  if constexpr (kOperation == Less) return Truth(a < b);
  if constexpr (kOperation == LessOrEqual) return Truth(a <= b);
  if constexpr (kOperation == Max) return greater_of(a, b);
  if constexpr (kOperation == Min) return lesser_of(a, b);
  if constexpr (kOperation == Mul) return times(a, b);
  if constexpr (kOperation == Or) return Truth((a | b) != 0);
  if constexpr (kOperation == PRelu) return times(a, is_negative(a) ? b : T{1});
  if constexpr (kOperation == ShiftLeft || kOperation == ShiftRight) return shifted<kOperation == ShiftLeft>(a, b);
  if constexpr (kOperation == Sub) return static_cast<T>(a - b);
  if constexpr (kOperation == Xor) return Truth(Truth(a != 0) ^ Truth(b != 0));
}

template <Operation kOperation, class T>
bool map(const MapInputs& x, void* result, int64_t count) {
  const auto* a = static_cast<const T*>(x.data[0]);
  if constexpr (operand_count(kOperation) == 1) {
    const Parameters parameters = x.parameters;
    auto* y = static_cast<decltype(unary<kOperation>(T(), {}))*>(result);
    FERRULE_INDEPENDENT for (int64_t i = 0; i < count; ++i) y[i] = unary<kOperation>(a[i], parameters);
  } else {
    const auto* b = static_cast<const T*>(x.data[1]);
    auto* y = static_cast<decltype(binary<kOperation>(T(), T()))*>(result);
    FERRULE_INDEPENDENT for (int64_t i = 0; i < count; ++i) y[i] = binary<kOperation>(a[i], b[i]);
  }
  return true;
}

template <class T>
bool select(const MapInputs& x, void* result, int64_t count) {
  const auto* condition = static_cast<const Truth*>(x.data[0]);
  const auto* a = static_cast<const T*>(x.data[1]);
  const auto* b = static_cast<const T*>(x.data[2]);
  FERRULE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
    const T if_true = a[i];
    const T if_false = b[i];
    static_cast<T*>(result)[i] = condition[i] != 0 ? if_true : if_false;
  }
  return true;
}

// Vectors divide only floats. A quotient of integers that a float holds exactly never rounds to the next whole number.
template <Operation kOperation, class T>
struct Division {
  using Real = std::conditional_t<sizeof(T) <= 2, float, double>;
  // What the quotient is converted to. The lowest int32 over -1 is left out, so that it fits.
  using Whole = std::conditional_t<sizeof(T) <= 2, int, T>;

  static HWY_INLINE bool is_easy(T a, T b) {
    if constexpr (kIsReal<T>) {
      // The remainder needs a fused product, and a quotient that is at most 1 too large.
      return (HWY_NATIVE_FMA != 0) & (std::fabs(a) < std::fabs(b) * 0x1p22F) &
             (std::fabs(b) < std::numeric_limits<T>::max() * 0x1p-22F);
    } else if constexpr (sizeof(T) == 8) {
      return (b != 0) & (static_cast<Signless<T>>(magnitude_of(a) | magnitude_of(b)) >> 53U == 0);
    } else {
      return (b != 0) & (!std::is_same_v<T, std::int32_t> || a != std::numeric_limits<T>::min());
    }
  }

  static HWY_INLINE T from_remainder(T rest, T b) {
    if constexpr (kOperation == TruncatedMod) return rest;
    const T moved = plus(rest, is_negative(rest) != is_negative(b) ? b : T{0});
    if constexpr (kIsReal<T>) return rest == 0 ? std::copysign(T{0}, b) : moved;
    return rest == 0 ? T{0} : moved;
  }

  static HWY_INLINE T easily(T a, T b) {
    if constexpr (kIsReal<T>) {
      const T size = std::fabs(b);
      const T rest = std::fma(-std::floor(std::fabs(a) / size), size, std::fabs(a));
      return from_remainder(std::copysign(rest + (rest < 0 ? size : 0), a), b);
    } else {
      const auto quotient = static_cast<T>(static_cast<Whole>(static_cast<Real>(a) / static_cast<Real>(b)));
      return kOperation == Div ? quotient : from_remainder(plus(a, negated(times(quotient, b))), b);
    }
  }

  static HWY_NOINLINE bool one_by_one(const T* a, const T* b, T* y, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (kIsReal<T>) {
        y[i] = from_remainder(std::fmod(a[i], b[i]), b[i]);
      } else {
        if (b[i] == 0) return false;
        y[i] = kOperation == Div ? checked_divide(a[i], b[i]) : from_remainder(checked_remainder(a[i], b[i]), b[i]);
      }
    }
    return true;
  }

  static bool run(const MapInputs& x, void* result, int64_t count) {
    constexpr int64_t kPiece = 512;
    for (int64_t first = 0; first < count; first += kPiece) {
      const int64_t size = HWY_MIN(kPiece, count - first);
      const T* a = static_cast<const T*>(x.data[0]) + first;
      const T* b = static_cast<const T*>(x.data[1]) + first;
      T* y = static_cast<T*>(result) + first;
      hwy::MakeUnsigned<T> hard = 0;
      for (int64_t i = 0; i < size; ++i) hard |= is_easy(a[i], b[i]) ? 0 : 1;
      if (hard == 0) {
        FERRULE_INDEPENDENT for (int64_t i = 0; i < size; ++i) y[i] = easily(a[i], b[i]);
      } else if (!one_by_one(a, b, y, size)) {
        return false;
      }
    }
    return true;
  }
};

// By squaring, a bit of all the exponents at a time. A negative one gives the reciprocal, rounded towards zero.
template <class T>
bool integer_power(const MapInputs& x, void* result, int64_t count) {
  constexpr int64_t kPiece = 256;
  for (int64_t first = 0; first < count; first += kPiece) {
    const int64_t size = HWY_MIN(kPiece, count - first);
    const T* base = static_cast<const T*>(x.data[0]) + first;
    const T* exponent = static_cast<const T*>(x.data[1]) + first;
    T* y = static_cast<T*>(result) + first;
    T squares[kPiece];
    T bits = 0;
    FERRULE_INDEPENDENT for (int64_t i = 0; i < size; ++i) {
      squares[i] = base[i];
      y[i] = (exponent[i] & 1) != 0 ? squares[i] : 1;
      bits |= exponent[i];
    }
    for (int bit = 1; bit < 8 * kWidth<T> - 1 && bits >> bit != 0; ++bit) {
      FERRULE_INDEPENDENT for (int64_t i = 0; i < size; ++i) {
        squares[i] = times(squares[i], squares[i]);
        y[i] = times(y[i], (exponent[i] >> bit & 1) != 0 ? squares[i] : 1);
      }
    }
    for (int64_t i = 0; bits < 0 && i < size; ++i) {
      if (exponent[i] < 0 && base[i] == 0) return false;
      if (exponent[i] < 0 && magnitude_of(base[i]) != 1) y[i] = 0;
    }
  }
  return true;
}

template <Operation kOperation>
struct Exact {
  template <class T>
  static constexpr MapKernel of = map<kOperation, T>;
};
template <Operation kOperation>
struct Wrapped {
  template <class T>
  static constexpr MapKernel of = map<kOperation, Signless<T>>;
};
template <Operation kOperation>
struct Divided {
  template <class T>
  static constexpr MapKernel of = Division<kOperation, T>::run;
};
struct Raised {
  template <class T>
  static constexpr MapKernel of = integer_power<T>;
};

MapKernel selection(DType dtype) {
  switch (dtype == DType::String ? 0 : element_size(dtype)) {
    case 1: return select<std::uint8_t>;
    case 2: return select<std::uint16_t>;
    case 4: return select<std::uint32_t>;
    case 8: return select<std::uint64_t>;
    default: return nullptr;
  }
}

MapKernel logic(Operation operation) {
  switch (operation) {
    case And: return map<And, Truth>;
    case Not: return map<Not, Truth>;
    case Or: return map<Or, Truth>;
    case Xor: return map<Xor, Truth>;
    default: return nullptr;
  }
}

MapKernel find(Operation operation, DType dtype) {
  if (operation == Where) return selection(dtype);
  if (dtype == DType::Bool) return logic(operation);
  constexpr NumberTypes kNumbers;
  constexpr IntegerTypes kIntegers;
  constexpr FloatTypes kFloats;
  constexpr TypeList<double> kDoubles;
  const bool is_real = dtype == DType::Float32 || dtype == DType::Float64;
  switch (operation) {
    case Abs: return for_type<Exact<Abs>>(kNumbers, dtype);
    case Add: return for_type<Wrapped<Add>>(kNumbers, dtype);
    case AtLeast: return is_real ? for_type<Exact<AtLeast>>(kFloats, dtype) : find(Max, dtype);
    case AtMost: return is_real ? for_type<Exact<AtMost>>(kFloats, dtype) : find(Min, dtype);
    case BitwiseAnd: return for_type<Wrapped<BitwiseAnd>>(kIntegers, dtype);
    case BitwiseNot: return for_type<Wrapped<BitwiseNot>>(kIntegers, dtype);
    case BitwiseOr: return for_type<Wrapped<BitwiseOr>>(kIntegers, dtype);
    case BitwiseXor: return for_type<Wrapped<BitwiseXor>>(kIntegers, dtype);
    case Ceil: return for_type<Exact<Ceil>>(kFloats, dtype);
    case Clip: return for_type<Exact<Clip>>(kDoubles, dtype);
    case Div: return is_real ? for_type<Exact<Div>>(kDoubles, dtype) : for_type<Divided<Div>>(kIntegers, dtype);
    case DivideByAlpha: return for_type<Exact<DivideByAlpha>>(kFloats, dtype);
    case Equal: return for_type<Wrapped<Equal>>(kNumbers, dtype);
    case Floor: return for_type<Exact<Floor>>(kFloats, dtype);
    case FlooredMod: return for_type<Divided<FlooredMod>>(kNumbers, dtype);
    case HalfPower: return for_type<Exact<HalfPower>>(kFloats, dtype);
    case HardSigmoid: return for_type<Exact<HardSigmoid>>(kDoubles, dtype);
    case HardSwish: return for_type<Exact<HardSwish>>(kDoubles, dtype);
    case IsInf: return for_type<Exact<IsInf>>(kFloats, dtype);
    case IsNaN: return for_type<Exact<IsNaN>>(kFloats, dtype);
    case LeakyRelu: return for_type<Exact<LeakyRelu>>(kDoubles, dtype);
    case Less: return for_type<Exact<Less>>(kNumbers, dtype);
    case LessOrEqual: return for_type<Exact<LessOrEqual>>(kNumbers, dtype);
    case Max: return for_type<Exact<Max>>(kNumbers, dtype);
    case Min: return for_type<Exact<Min>>(kNumbers, dtype);
    case Mul: return for_type<Wrapped<Mul>>(kNumbers, dtype);
    case Neg: return for_type<Wrapped<Neg>>(kNumbers, dtype);
    case Pow: return for_type<Raised>(IndexTypes(), dtype);
    case PRelu: return for_type<Exact<PRelu>>(kNumbers, dtype);
    case Reciprocal: return for_type<Exact<Reciprocal>>(kDoubles, dtype);
    case Relu:
      return for_type<Exact<Relu>>(TypeList<double, std::int8_t, std::int16_t, std::int32_t, int64_t>(), dtype);
    case Round: return for_type<Exact<Round>>(kFloats, dtype);
    case ShiftLeft: return for_type<Wrapped<ShiftLeft>>(kIntegers, dtype);
    case ShiftRight: return for_type<Exact<ShiftRight>>(kIntegers, dtype);
    case Shrink: return for_type<Exact<Shrink>>(kNumbers, dtype);
    case Sign: return for_type<Exact<Sign>>(kNumbers, dtype);
    case Softsign: return for_type<Exact<Softsign>>(kFloats, dtype);
    case Sqrt: return for_type<Exact<Sqrt>>(kDoubles, dtype);
    case Sub: return for_type<Wrapped<Sub>>(kNumbers, dtype);
    case ThresholdedRelu: return for_type<Exact<ThresholdedRelu>>(kFloats, dtype);
    case TruncatedMod: return for_type<Divided<TruncatedMod>>(kNumbers, dtype);
    default: return nullptr;
  }
}

constexpr auto* kFind = find;

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

MapKernel find_arithmetic(Isa isa, Operation operation, DType dtype) {
  return FERRULE_TABLE_FOR(isa, kFind)(operation, dtype);
}

}  // namespace ferrule::kernels
#endif
