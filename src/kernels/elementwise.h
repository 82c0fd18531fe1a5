// Element-wise kernels on blocks of floats. A source may be the target itself.
#pragma once

#include "kernels/isa.h"

namespace ferrule::kernels {

struct Source {
  const float* data = nullptr;
  int64_t row_stride = 0;
  bool is_broadcast = false;  // one element serves a whole row; binary kernels only, and one side at most
};

struct Target {
  float* data = nullptr;
  int64_t row_stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

struct Parameters {
  float alpha = 0;
  float beta = 0;
  float gamma = 0;
};

using UnaryKernel = void (*)(const Source& x, const Target& y, Parameters parameters);
using BinaryKernel = void (*)(const Source& a, const Source& b, const Target& y);

enum class Unary {
  Abs,
  Clamp,  // to [alpha, beta]
  Cos,
  Cube,
  Erf,
  Exp,
  FakeQuantize,  // gamma * clamp(round(x / gamma), alpha, beta)
  Gelu,
  GeluTanh,
  HardSigmoid,  // clamp(alpha * x + beta, 0, 1)
  HardSwish,
  LeakyRelu,  // alpha is the slope
  Log,
  Mish,
  Neg,
  Reciprocal,
  Sigmoid,
  Sin,
  Softplus,
  Sqrt,
  Square,
  Swish,  // x * sigmoid(alpha * x)
  Tanh,
};

enum class Binary { Add, Div, Max, Min, Mul, PRelu, Sub };

struct ElementwiseKernels {
  UnaryKernel (*unary)(Unary function);
  BinaryKernel (*binary)(Binary function);
  // One LSTM step for one batch entry. `gates` holds the sums in ONNX's order: input, output, forget, cell.
  void (*lstm_cell)(const float* gates, int64_t size, float* cell, float* hidden);
};

const ElementwiseKernels& elementwise_kernels(Isa isa);

}  // namespace ferrule::kernels
