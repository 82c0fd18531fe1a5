// Quantisation, and the product of unsigned by signed bytes. Its 32-bit sums are exact on every processor.
#pragma once

#include <cstddef>

#include "base/checked.h"
#include "kernels/epilogue.h"

namespace ferrule::kernels {

// real = (byte - zero_point) * scale, for unsigned bytes. A signed byte is the unsigned one with its top bit flipped.
struct ByteScale {
  float scale = 1;
  int zero_point = 0;
  bool is_signed = false;  // as it is stored; `zero_point` is still that of the unsigned form
};

constexpr int64_t kByteGroup = 4;
// So many bytes past the last row of A are read, though they do not count.
constexpr int64_t kByteRowSlack = 64;

// Weights in panels of columns. In a panel, each column has kByteGroup neighbours in depth side by side.
// The depth, and every array with an entry for each column, are padded with zeros.
struct ByteMatrix {
  const std::int8_t* data = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  const float* scales = nullptr;
  const std::int32_t* sums = nullptr;         // of the weights less their zero point
  const std::int32_t* zero_points = nullptr;  // null where all are 0
};

struct IntegerProduct {
  const std::uint8_t* a = nullptr;
  int64_t a_stride = 0;
  int64_t rows = 0;
  const std::int32_t* row_sums = nullptr;  // needed where the weights have zero points
  ByteScale a_scale;

  ByteMatrix b;
  float* c = nullptr;  // dense
  Epilogue epilogue;
  int64_t first_column = 0;
  int64_t last_column = 0;
  std::byte* scratch = nullptr;  // aligned to a cache line
};

struct IntegerKernels {
  int64_t (*scratch_bytes)(int64_t rows, int64_t depth);
  std::int32_t (*sum)(const std::uint8_t* bytes, int64_t count);
  void (*multiply)(const IntegerProduct& product);
  void (*quantize)(const float* x, int64_t count, ByteScale scale, std::uint8_t* y);
  void (*dequantize)(const std::uint8_t* x, int64_t count, ByteScale scale, float* y);
};

// Panels are as wide as the float product's. The second needs an instruction that sums products of bytes.
const IntegerKernels& widening_integer_kernels(Isa isa);
const IntegerKernels& dot_integer_kernels(Isa isa);

}  // namespace ferrule::kernels
