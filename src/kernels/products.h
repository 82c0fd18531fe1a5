// The list of matrix product kernels. A line in it makes a kernel available to the backend, and gives it a test
// (tests/engine/cpu/product_kernels_test.cpp) and a row in a benchmark (bench/product_kernels.cpp).
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "kernels/gemm.h"
#include "kernels/integer.h"
#include "kernels/nbits.h"

namespace ferrule::kernels {

// The types of the rows and of the weights. Sums are float32, or int32 for Bytes.
enum class Operands {
  Float32,
  Float16Weights,
  BFloat16Weights,
  Bytes,
  FourBitWeights,
  EightBitWeights,
  RoundedRows,  // with weights of 2, 4 or 8 bits
  // These are made of floats: see low_precision.h.
  ScaledInt16,
  BFloat16,
  SplitBFloat16,
  SplitFloat16Weights,
};

enum class ErrorClass {
  Exact,     // the sums are integers
  Float32,   // that of float32 multiply-adds on the weights' exact values
  Split,     // about ten times that
  Int16,     // about a tenth of the next
  BFloat16,  // that of rounding both operands to bfloat16
  Int8,      // that of rounding the rows to bytes, in runs of 32
};

struct ProductKernel {
  Features features;
  Operands operands;
  ErrorClass error;
  // The type of the table tells the packing: PackedMatrix, ByteMatrix or BlockMatrix.
  std::variant<const GemmKernels*, const IntegerKernels*, const BlockKernels*, const RoundedBlockKernels*,
               const LowPrecisionKernels*>
      table;

  // The tile of sums that stays in registers.
  int64_t tile_rows() const;
  int64_t panel_width() const;
  // Such as "avx512_vnni_int8".
  std::string name() const;
};

// The kernels that need no more than these features. Of those for the same operands, a later one is faster.
std::vector<ProductKernel> product_kernels(Features features);

// Those for bytes, whatever features they need.
std::vector<ProductKernel> byte_product_kernels();

// There must be one.
ProductKernel fastest_product_kernel(Features features, Operands operands);

}  // namespace ferrule::kernels
