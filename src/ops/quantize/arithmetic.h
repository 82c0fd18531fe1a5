// Linear quantisation, for the standard operators and those that are built like them.
#pragma once

#include "base/tensor.h"
#include "base/workers.h"

namespace ferrule {

// real = (quantised - zero_point) * scale. One scale serves the whole tensor. More serve one index of `axis` each, or,
// with a block size, that many indices of it; `scale` then has the tensor's rank. The caller's rule checks the shapes.
struct Quantization {
  TensorView scale;
  const TensorView* zero_point = nullptr;
  int64_t axis = 1;
  int64_t block_size = 0;
};

// Every tensor may have any number type. The division is rounded to `precision`, and ties go to even integers.
void quantize(const TensorView& x, const Quantization& quantization, const TensorView& y, Workers& workers,
              DType precision = DType::Float32, bool saturate = true);
void dequantize(const TensorView& x, const Quantization& quantization, const TensorView& y, Workers& workers);

// The parameters with which uint8 covers zero and every element of a float32 tensor.
struct DynamicRange {
  float scale;
  std::uint8_t zero_point;
};
DynamicRange dynamic_range(const TensorView& x);
// The same, given the least and the greatest of those.
DynamicRange dynamic_range(float lowest, float highest);

}  // namespace ferrule
