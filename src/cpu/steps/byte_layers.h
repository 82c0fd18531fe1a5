// The steps on quantised tensors. Each tune_ function gives null for a node that it does not take.
#pragma once

#include "cpu/steps/step.h"
#include "kernels/bytes.h"
#include "ops/broadcast.h"

namespace ferrule::cpu {

// The fused products, whose weights and scales are constants.
Tuned tune_int8_product(const Node& node, const Lowering& lowering);
// The standard integer products and their scaled forms, any of whose inputs may be computed.
Tuned tune_integer_operator(const Node& node, const Lowering& lowering);
// Arithmetic, tables and pools.
Tuned tune_byte_layer(const Node& node, const Lowering& lowering);

// What DynamicQuantizeLinear chooses for these numbers.
kernels::ByteScale dynamic_scale(const Machine& machine, const float* x, int64_t count, Workers& workers);

// Two tensors that broadcast, cut into stretches in which each is dense or stays on one element.
class BroadcastPair {
 public:
  struct Stretch {
    int64_t a;
    int64_t b;
    int64_t output;
    int64_t count;
  };

  BroadcastPair(const Shape& a, const Shape& b, const Shape& output)
      : walk_(StridedWalk::broadcasting(std::array{a, b}, output)) {}

  bool repeats(size_t side) const { return walk_.row_stride(side) == 0; }
  void for_each(Workers& workers, FunctionRef<void(const Stretch&)> body) const;
  // `kernel` is ByteKernels::add or the like.
  void combine(decltype(kernels::ByteKernels::add) kernel, kernels::ByteOperand a, kernels::ByteOperand b,
               const kernels::ByteRounding& rounding, std::uint8_t* output, Workers& workers) const;

 private:
  StridedWalk walk_;
};

inline std::uint8_t* bytes_of(const TensorView& view) {
  return static_cast<std::uint8_t*>(view.memory);
}

}  // namespace ferrule::cpu
