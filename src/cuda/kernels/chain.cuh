// A chain of element-wise functions, interpreted by a thread for each element. All threads take the same branches, and
// memory is the limit.
#pragma once

#include "cuda/kernels/functions.cuh"

namespace ferrule::cuda::body {

// Floats of every width are `real`. Integers and booleans are `whole`.
union Number {
  float real;
  std::int64_t whole;
};

DEVICE Number real(float value) {
  Number number{};
  number.real = value;
  return number;
}
DEVICE Number whole(std::int64_t value) {
  Number number{};
  number.whole = value;
  return number;
}

DEVICE bool is_real(DType dtype) {
  return dtype == DType::Float32 || dtype == DType::Float16;
}

DEVICE Number read(const void* data, DType dtype, int at) {
  switch (dtype) {
    case DType::Bool: return whole(static_cast<const std::uint8_t*>(data)[at] != 0);
    case DType::UInt8: return whole(static_cast<const std::uint8_t*>(data)[at]);
    case DType::Int8: return whole(static_cast<const std::int8_t*>(data)[at]);
    case DType::Int32:
    case DType::Int64: return whole(index_at(data, dtype == DType::Int64, at));
    default: return real(real_at(data, dtype == DType::Float16, at));
  }
}

DEVICE void write(void* data, DType dtype, int at, Number value) {
  if (is_real(dtype)) {
    set_real(data, dtype == DType::Float16, at, value.real);
  } else if (dtype == DType::Int64) {
    static_cast<std::int64_t*>(data)[at] = value.whole;
  } else if (dtype == DType::Int32) {
    static_cast<int*>(data)[at] = static_cast<int>(value.whole);
  } else {
    static_cast<std::uint8_t*>(data)[at] = static_cast<std::uint8_t>(value.whole);
  }
}

DEVICE Number wrapped(std::uint64_t value, DType dtype) {
  switch (dtype) {
    case DType::Bool: return whole(value != 0);
    case DType::UInt8: return whole(static_cast<std::uint8_t>(value));
    case DType::Int8: return whole(static_cast<std::int8_t>(value));
    case DType::Int32: return whole(static_cast<int>(value));
    default: return whole(static_cast<std::int64_t>(value));
  }
}

DEVICE Number cast(Number x, DType from, DType to) {
  if (is_real(to)) {
    const float value = is_real(from) ? x.real : static_cast<float>(x.whole);
    return real(to == DType::Float16 ? from_half(to_half(value)) : value);
  }
  if (!is_real(from)) return wrapped(static_cast<std::uint64_t>(x.whole), to);
  if (to == DType::Bool) return whole(x.real != 0);
  // As on the CPU, int32 and int64 saturate, bytes wrap through int64, and NaN gives 0.
  const std::int64_t highest = to == DType::Int32 ? INT32_MAX : INT64_MAX;
  std::int64_t value = 0;
  if (x.real >= static_cast<float>(highest)) {
    value = highest;
  } else if (x.real == x.real) {
    value = x.real <= -static_cast<float>(highest) ? -highest - 1 : static_cast<std::int64_t>(x.real);
  }
  return wrapped(static_cast<std::uint64_t>(value), to);
}

DEVICE float floored_remainder(float a, float b) {
  const float rest = fmodf(a, b);
  return rest == 0 ? copysignf(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

DEVICE Number on_reals(kernels::Operation operation, const kernels::Parameters& with, float a, float b) {
  using kernels::Operation;
  switch (operation) {
    case Operation::Add: return real(a + b);
    case Operation::Sub: return real(a - b);
    case Operation::Mul: return real(a * b);
    case Operation::Div: return real(a / b);
    case Operation::Max: return real(larger(a, b));
    case Operation::Min: return real(smaller(a, b));
    case Operation::PRelu: return real(a < 0 ? a * b : a);
    case Operation::AtLeast: return real(a < b ? b : a);
    case Operation::AtMost: return real(b < a ? b : a);
    case Operation::Pow: return real(powf(a, b));
    case Operation::FlooredMod: return real(floored_remainder(a, b));
    case Operation::TruncatedMod: return real(fmodf(a, b));
    case Operation::Equal: return whole(a == b);
    case Operation::Less: return whole(a < b);
    case Operation::LessOrEqual: return whole(a <= b);
    case Operation::IsInf: return whole(a == with.alpha * INFINITY || a == with.beta * -INFINITY);
    case Operation::IsNaN: return whole(a != a);
    case Operation::Acos: return real(acosf(a));
    case Operation::Acosh: return real(acoshf(a));
    case Operation::Asin: return real(asinf(a));
    case Operation::Asinh: return real(asinhf(a));
    case Operation::Atan: return real(atanf(a));
    case Operation::Atanh: return real(atanhf(a));
    case Operation::Ceil: return real(ceilf(a));
    case Operation::Celu: return real(a > 0 ? a : with.alpha * expm1f(a / with.alpha));
    case Operation::Cosh: return real(coshf(a));
    case Operation::DivideByAlpha: return real(a / with.alpha);
    case Operation::Floor: return real(floorf(a));
    case Operation::HalfPower: return real(fabsf(sqrtf(a == -INFINITY ? INFINITY : a)));
    case Operation::Round: return real(rintf(a));
    case Operation::Selu: return real(with.gamma * (a > 0 ? a : with.alpha * expm1f(a)));
    case Operation::Shrink: return real(a < -with.alpha ? a + with.beta : a > with.alpha ? a - with.beta : 0);
    case Operation::Sign: return real(fabsf(a) > 0 ? copysignf(1, a) : a);
    case Operation::Sinh: return real(sinhf(a));
    case Operation::Softsign: return real(a / (1 + fabsf(a)));
    case Operation::Tan: return real(tanf(a));
    case Operation::ThresholdedRelu: return real(a > with.alpha ? a : 0);
    default: return real(NAN);
  }
}

DEVICE std::int64_t divided(const ChainArguments& p, kernels::Operation operation, std::int64_t a, std::int64_t b) {
  if (b == 0) report(p.reporter, Fault::kDivision, a, 0);
  const bool is_quotient = operation == kernels::Operation::Div;
  if (b == 0 || b == -1) return is_quotient ? static_cast<std::int64_t>(0 - static_cast<std::uint64_t>(a)) : 0;
  if (is_quotient) return a / b;
  const std::int64_t rest = a % b;
  return operation == kernels::Operation::FlooredMod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// Unsigned, so that overflow wraps.
DEVICE std::uint64_t on_integers(const ChainArguments& p, kernels::Operation operation, std::int64_t a,
                                 std::int64_t b) {
  using kernels::Operation;
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  switch (operation) {
    case Operation::Add: return x + y;
    case Operation::Sub: return x - y;
    case Operation::Mul: return x * y;
    case Operation::Div:
    case Operation::FlooredMod:
    case Operation::TruncatedMod: return static_cast<std::uint64_t>(divided(p, operation, a, b));
    case Operation::Max:
    case Operation::AtLeast: return a < b ? y : x;
    case Operation::Min:
    case Operation::AtMost: return b < a ? y : x;
    case Operation::Equal: return a == b;
    case Operation::Less: return a < b;
    case Operation::LessOrEqual: return a <= b;
    case Operation::And:
    case Operation::BitwiseAnd: return x & y;
    case Operation::Or:
    case Operation::BitwiseOr: return x | y;
    case Operation::Xor:
    case Operation::BitwiseXor: return x ^ y;
    case Operation::Not: return a == 0;
    case Operation::BitwiseNot: return ~x;
    case Operation::Abs: return a < 0 ? 0 - x : x;
    case Operation::Neg: return 0 - x;
    case Operation::Relu: return a < 0 ? 0 : x;
    case Operation::Sign: return a < 0 ? ~std::uint64_t{0} : a > 0;
    default: return 0;
  }
}

DEVICE void chain(const ChainArguments& p) {
  // Registers cannot be indexed.
  struct Memory {
    Number values[kChainInputs + kChainLength][kChainThreads];
  };
  const int index = element_of(p.count);
  if (index < 0) return;
  const auto value = [](int number) -> Number& { return shared<Memory>().values[number][thread()]; };
  const Offsets<kChainInputs> offsets = offsets_at(p.walk, index);
#pragma unroll
  for (int input = 0; input < kChainInputs; ++input) {
    if (input < p.input_count) value(input) = read(p.inputs[input], p.dtypes[input], offsets.of[input]);
  }
  Number result{};
  for (int step = 0; step < p.length; ++step) {
    const ChainArguments::Instruction& next = p.instructions[step];
    const Number a = value(next.a);
    const Number b = value(next.b);
    if (next.unary.is_set) {
      result = real(activated(next.unary, a.real));
    } else if (next.operation == kernels::Operation::Where) {
      result = a.whole != 0 ? b : value(next.c);
    } else if (next.operation == kernels::Operation::Cast) {
      result = cast(a, next.from, next.to);
    } else if (is_real(next.from)) {
      result = on_reals(next.operation, next.unary.parameters, a.real, b.real);
    } else {
      result = wrapped(on_integers(p, next.operation, a.whole, b.whole), next.to);
    }
    value(kChainInputs + step) = result;
  }
  write(p.y, p.instructions[p.length - 1].to, index, result);
}

}  // namespace ferrule::cuda::body
