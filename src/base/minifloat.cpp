#include "base/minifloat.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace ferrule {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

enum class Specials {
  Ieee,          // the top exponent is infinity and NaN
  TopIsNaN,      // only the top code is NaN, and there is no infinity
  MinusZeroNaN,  // NaN takes the place of -0, and there is no infinity
  None,
};

struct Format {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  unsigned sign_bit() const { return 1U << (exponent_bits + mantissa_bits); }
  unsigned largest() const {
    const unsigned reserved = specials == Specials::Ieee ? 1U << mantissa_bits : specials == Specials::TopIsNaN ? 1 : 0;
    return sign_bit() - 1 - reserved;
  }
};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::Float16: return {5, 10, 15, Specials::Ieee};
    case DType::BFloat16: return {8, 7, 127, Specials::Ieee};
    case DType::Float8E4M3FN: return {4, 3, 7, Specials::TopIsNaN};
    case DType::Float8E4M3FNUZ: return {4, 3, 8, Specials::MinusZeroNaN};
    case DType::Float8E5M2: return {5, 2, 15, Specials::Ieee};
    case DType::Float8E5M2FNUZ: return {5, 2, 16, Specials::MinusZeroNaN};
    case DType::Float6E2M3: return {2, 3, 1, Specials::None};
    case DType::Float6E3M2: return {3, 2, 3, Specials::None};
    case DType::Float4E2M1: return {2, 1, 1, Specials::None};
    default: unsupported("{} is no narrow float", dtype);
  }
}

// Exact and much cheaper than std::ldexp, for exponents that a double can hold.
double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52U);
}

int exponent_of(double magnitude) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> 52U) - 1023;
}

unsigned nan_code(const Format& format, unsigned sign) {
  switch (format.specials) {
    case Specials::Ieee: return sign | (format.largest() + 1) | (1U << (format.mantissa_bits - 1));
    case Specials::TopIsNaN: return sign | (format.largest() + 1);
    default: return format.sign_bit();
  }
}

// float8e8m0 is a bare exponent: no sign, no zero, and 255 for NaN.
std::uint16_t encode_exponent(double value, const ConvertOptions& options) {
  constexpr int kNaNCode = 255;
  if (std::isnan(value)) return kNaNCode;
  const double magnitude = std::fabs(value);
  int code = exponent_of(magnitude) + 127;
  if (code >= 0 && code < kNaNCode) {
    const double mantissa = magnitude / power_of_two(code - 127);
    if (options.exponent_rounding == ExponentRounding::Up && mantissa > 1) ++code;
    if (options.exponent_rounding == ExponentRounding::Nearest && mantissa >= 1.5) ++code;
  }
  if (!options.saturate && (code < 0 || code >= kNaNCode)) return kNaNCode;
  return static_cast<std::uint16_t>(std::clamp(code, 0, kNaNCode - 1));
}

// What follows has no branches, so that loops over it become vector code.

std::uint32_t select(bool condition, std::uint32_t if_true, std::uint32_t if_false) {
  const std::uint32_t mask = 0U - static_cast<std::uint32_t>(condition);
  return (if_true & mask) | (if_false & ~mask);
}

constexpr std::uint32_t kSignBit = 1U << 31U;
constexpr std::uint32_t kInfinityBits = 0xFFU << 23U;
// What float32's exponent bias has over float16's.
constexpr std::uint32_t kExtraBias = (127U - 15U) << 23U;

float widen_float16(std::uint16_t half) {
  const std::uint32_t code = half & 0x7FFFU;
  const std::uint32_t normal = ((code << 13U) + kExtraBias) | select(code >= 0x7C00, kInfinityBits, 0);
  const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<int>(code)) * 0x1p-24F);
  return std::bit_cast<float>(select(code < 0x400, subnormal, normal) | (half & 0x8000U) << 16U);
}

std::uint16_t narrow_to_float16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & ~kSignBit;
  const std::uint32_t normal = (magnitude - kExtraBias + 0xFFFU + ((magnitude >> 13U) & 1U)) >> 13U;
  // The floats just above 0.5 lie 2^-24 apart, as subnormal halves do, so the addition does the rounding.
  const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(std::fabs(value) + 0.5F) & 0x7FFU;
  const std::uint32_t finite = select(magnitude < std::bit_cast<std::uint32_t>(0x1p-14F), subnormal, normal);
  const std::uint32_t special = select(magnitude > kInfinityBits, 0x7E00, 0x7C00);
  const std::uint32_t code = select(magnitude < std::bit_cast<std::uint32_t>(0x1p16F), finite, special);
  return static_cast<std::uint16_t>(code | (bits & kSignBit) >> 16U);
}

float widen_bfloat16(std::uint16_t half) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(half) << 16U);
}

std::uint16_t narrow_to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rounded = bits + 0x7FFFU + ((bits >> 16U) & 1U);
  const std::uint32_t quiet_nan = (bits & kSignBit) | 0x7FC00000U;
  return static_cast<std::uint16_t>(select((bits & ~kSignBit) > kInfinityBits, quiet_nan, rounded) >> 16U);
}

template <auto kFunction, class From, class To>
[[gnu::flatten]] void map_elements(const From* from, To* to, int64_t count) {
  // At -O2, GCC vectorises only loops of a fixed length.
  constexpr int64_t kGroup = 16;
  for (; count >= kGroup; count -= kGroup, from += kGroup, to += kGroup) {
    for (int64_t i = 0; i < kGroup; ++i) to[i] = kFunction(from[i]);
  }
  for (int64_t i = 0; i < count; ++i) to[i] = kFunction(from[i]);
}

}  // namespace

void widen_halves(DType dtype, const std::uint16_t* from, float* to, int64_t count) {
  if (dtype == DType::Float16) return map_elements<widen_float16>(from, to, count);
  map_elements<widen_bfloat16>(from, to, count);
}

void narrow_to_halves(DType dtype, const float* from, std::uint16_t* to, int64_t count) {
  if (dtype == DType::Float16) return map_elements<narrow_to_float16>(from, to, count);
  map_elements<narrow_to_bfloat16>(from, to, count);
}

double decode_minifloat(DType dtype, std::uint16_t bits) {
  if (dtype == DType::Float8E8M0) return bits == 255 ? kNaN : power_of_two(bits - 127);
  const Format format = format_of(dtype);
  const double sign = (bits & format.sign_bit()) != 0 ? -1 : 1;
  const unsigned code = bits & (format.sign_bit() - 1);
  if (format.specials == Specials::MinusZeroNaN && bits == format.sign_bit()) return kNaN;
  if (code > format.largest()) {
    const bool is_infinite = format.specials == Specials::Ieee && code == format.largest() + 1;
    return std::copysign(is_infinite ? std::numeric_limits<double>::infinity() : kNaN, sign);
  }
  const unsigned one = 1U << format.mantissa_bits;
  const auto exponent = static_cast<int>(code >> format.mantissa_bits);
  const unsigned mantissa = (code & (one - 1)) | (exponent > 0 ? one : 0);
  return sign * mantissa * power_of_two(std::max(exponent, 1) - format.bias - format.mantissa_bits);
}

std::uint16_t encode_minifloat(DType dtype, double value, const ConvertOptions& options) {
  if (dtype == DType::Float8E8M0) return encode_exponent(value, options);
  const Format format = format_of(dtype);
  const unsigned sign = std::signbit(value) ? format.sign_bit() : 0;
  if (std::isnan(value)) return static_cast<std::uint16_t>(nan_code(format, sign));

  // Capped far above every format's range, so that infinity needs no case of its own.
  const double magnitude = std::min(std::fabs(value), 0x1p200);
  const int lowest = 1 - format.bias;
  const int exponent = std::max(exponent_of(magnitude), lowest);
  const auto steps = static_cast<unsigned>(std::rint(magnitude * power_of_two(format.mantissa_bits - exponent)));
  // A mantissa that rounds up to the next power of two carries into the exponent by itself.
  unsigned code = (static_cast<unsigned>(exponent - lowest) << format.mantissa_bits) + steps;

  if (code > format.largest()) {
    const bool saturates = format.specials == Specials::None || (options.saturate && stored_bits(dtype) == 8);
    if (!saturates && format.specials != Specials::Ieee) return static_cast<std::uint16_t>(nan_code(format, sign));
    code = format.largest() + (saturates ? 0 : 1);
  }
  if (code == 0 && format.specials == Specials::MinusZeroNaN) return 0;
  return static_cast<std::uint16_t>(sign | code);
}

}  // namespace ferrule
