// Element-wise kernels of every type, on dense arrays. The commonest functions of float32 are in elementwise.h instead.
#pragma once

#include <array>

#include "ferrule/dtype.h"
#include "kernels/elementwise.h"

namespace ferrule::kernels {

// Each does what the plain kernel of its name does. Those without one are explained.
enum class Operation {
  // Of one operand.
  Abs,
  Acos,
  Acosh,
  Asin,
  Asinh,
  Atan,
  Atanh,
  BitwiseNot,
  Cast,
  Ceil,
  Celu,  // for a positive alpha
  Clip,  // to [alpha, beta]
  Cos,
  Cosh,
  DivideByAlpha,
  Exp,
  Expm1,
  Floor,
  GeluTanh,
  HalfPower,  // x^0.5, which unlike a root is positive for -0 and minus infinity
  HardSigmoid,
  HardSwish,
  IsInf,  // alpha asks for the positive one and beta for the negative one
  IsNaN,
  LeakyRelu,
  Log,
  Log1p,
  Mish,
  Neg,
  Not,
  Reciprocal,
  Relu,
  Round,
  RoundToOdd,  // float64 to float32, such that rounding on to 16 bits is as good as rounding once
  Selu,        // with a gamma of 1 it is Elu
  Shrink,      // alpha is lambd and beta is the bias
  Sigmoid,
  Sign,
  Sin,
  Sinh,
  Softplus,
  Softsign,
  Sqrt,
  Swish,
  Tan,
  Tanh,
  ThresholdedRelu,
  // Of two.
  Add,
  And,
  AtLeast,  // a, or b if that is greater
  AtMost,
  BitwiseAnd,
  BitwiseOr,
  BitwiseXor,
  Div,
  Equal,
  FlooredMod,
  Less,
  LessOrEqual,
  Max,
  Min,
  Mul,
  Or,
  Pow,
  PRelu,
  ShiftLeft,
  ShiftRight,
  Sub,
  TruncatedMod,
  Xor,
  // Of three, of which the first is a bool.
  Where,
};

constexpr size_t operand_count(Operation operation) {
  return operation < Operation::Add ? 1 : operation < Operation::Where ? 2 : 3;
}

struct MapInputs {
  // Those that the operation does not have are the first again.
  std::array<const void*, 3> data{};
  Parameters parameters{};
};

// `y` is apart from the inputs. False if an integer is divided by zero.
using MapKernel = bool (*)(const MapInputs& x, void* y, int64_t count);

// Null where there is none. That does not depend on the instruction set. Only a Cast needs to be told `to`, and it
// takes 16-bit floats only to and from float32.
MapKernel find_map(Isa isa, Operation operation, DType from, DType to);

// The parts of find_map.
MapKernel find_arithmetic(Isa isa, Operation operation, DType dtype);
MapKernel find_cast(Isa isa, DType from, DType to);
MapKernel find_rounding_to_odd(Isa isa);
MapKernel find_transcendental(Isa isa, Operation operation, DType dtype);

// These make a broadcast operand dense.
struct SpreadKernels {
  // Each of `count` elements is written `times` times. Up to kSpreadSlack bytes after the last are overwritten.
  void (*repeat)(const void* x, int64_t count, int64_t times, void* y);
  void (*gather)(const void* x, const std::uint16_t* offsets, int64_t count, void* y);
};
constexpr int64_t kSpreadSlack = 64;

// For elements of 1, 2, 4 or 8 bytes.
const SpreadKernels& spread_kernels(Isa isa, int64_t width);

}  // namespace ferrule::kernels
