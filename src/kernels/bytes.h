// Kernels on quantised tensors, other than products: conversions, arithmetic, pools and changes of layout.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace ferrule::kernels {

// real = (byte - zero_point) * scale, for unsigned bytes. A signed byte is the unsigned one with its top bit flipped.
struct ByteScale {
  float scale = 1;
  int zero_point = 0;
  bool is_signed = false;  // as it is stored; `zero_point` is still that of the unsigned form

  std::uint8_t flip() const { return is_signed ? 128 : 0; }
  bool operator==(const ByteScale&) const = default;
};

// How real numbers become bytes. A clamp before the rounding is the same as these bounds after it.
struct ByteRounding : ByteScale {
  int low = 0;
  int high = 255;
};

struct ByteOperand {
  const std::uint8_t* data;
  ByteScale scale;
  bool is_broadcast = false;     // one element serves all
  const float* reals = nullptr;  // where there are no bytes
};

// The pixels of one window in a channels-last image, without those in the padding. There may be none.
struct ByteWindow {
  struct Axis {
    int64_t taps;
    int64_t stride;
  };

  const std::uint8_t* first;
  int64_t channels;
  Axis depth;
  Axis height;
  Axis width;
};

// One scale and zero point, or one of each for every element.
struct LinearTerms {
  const float* scales;
  const void* zero_points;  // of the quantised type; may be null
  bool is_single;
};

struct LinearKernels {
  void (*quantize)(const float* x, int64_t count, const LinearTerms& terms, void* y);
  void (*dequantize)(const void* x, int64_t count, const LinearTerms& terms, float* y);
};

// All but the averages give the very bits that DequantizeLinear, the operator and QuantizeLinear would.
struct ByteKernels {
  void (*quantize)(const float* x, int64_t count, ByteScale scale, std::uint8_t* y);
  // For integers of one or two bytes, and of four if they are signed and only dequantised, with no zero points.
  const LinearKernels& (*linear)(int64_t size, bool is_signed);

  void (*add)(const ByteOperand& a, const ByteOperand& b, int64_t count, const ByteRounding& to, std::uint8_t* y);
  void (*multiply)(const ByteOperand& a, const ByteOperand& b, int64_t count, const ByteRounding& to, std::uint8_t* y);
  // y = table[x], for a table of 256.
  void (*look_up)(const std::uint8_t* x, int64_t count, const std::uint8_t* table, std::uint8_t* y);

  void (*largest)(const ByteWindow& window, bool is_signed, std::uint8_t* y);
  // The sum is an exact integer, for windows of up to kLargestByteWindow pixels.
  void (*average)(const ByteWindow& window, ByteScale from, float divisor, const ByteRounding& to, std::uint8_t* y);

  // The same for each of some dense rows.
  void (*average_rows)(const std::uint8_t* x, int64_t rows, int64_t length, ByteScale from, const ByteRounding& to,
                       std::uint8_t* y);

  // y = x ^ flip. They may be the same memory.
  void (*copy)(const std::uint8_t* x, int64_t count, std::uint8_t flip, std::uint8_t* y);
  // y[4 * i + line] = lines[line][i] ^ flip
  void (*interleave)(const std::uint8_t* const* lines, int64_t count, std::uint8_t flip, std::uint8_t* y);
  // to[column * to_stride + row] = from[row * from_stride + column]
  void (*transpose)(const std::uint8_t* from, int64_t from_stride, int64_t rows, int64_t columns, std::uint8_t* to,
                    int64_t to_stride);
};

constexpr int64_t kLargestByteWindow = INT32_MAX / 255;

const ByteKernels& byte_kernels(Isa isa);

}  // namespace ferrule::kernels
