// NumPy's matmul, for the operators that are built on it.
#pragma once

#include "base/tensor.h"
#include "base/workers.h"
#include "graph/dim.h"

namespace ferrule {

// Checks the operands' shapes and gives the product's.
Dims matmul_dims(const Dims& a, const Dims& b);

// y = a * b, once matmul_dims has passed. All have one type: float32, float64, or an integer of 32 or 64 bits.
void matmul(const TensorView& a, const TensorView& b, const TensorView& y, Workers& workers);

}  // namespace ferrule
