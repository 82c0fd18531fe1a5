#pragma once

#include "graph/weight.h"
#include "kernels/gemm.h"

namespace ferrule::cpu {

// Reads weights that are about to be packed. One buffer serves them all, since new pages would cost more than the read.
class WeightReader {
 public:
  // A band along the first axis, as the model stores it. Each result is valid until the next call.
  TensorView rows(const Weight& weight, int64_t first, int64_t count);
  TensorView whole(const Weight& weight) { return rows(weight, 0, weight.shape()[0]); }

  // The same for float32 or 16-bit weights, in the type that they are packed in.
  TensorView rows(const Weight& weight, int64_t first, int64_t count, kernels::WeightType type);
  TensorView whole(const Weight& weight, kernels::WeightType type) { return rows(weight, 0, weight.shape()[0], type); }

 private:
  Tensor borrowed_;  // a band of a weight that is in memory
  Tensor stored_;
  Tensor widened_;
};

}  // namespace ferrule::cpu
