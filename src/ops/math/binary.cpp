#include "ops/math/binary.h"

#include "ops/tensor/elements.h"

namespace ferrule {

void combine(RowKernel kernel, const TensorView& a, const TensorView& b, const TensorView& result, Workers& workers) {
  for_each_broadcast_row({a.shape, b.shape}, result.shape, workers,
                         [&](const Row& row) { kernel(a.memory, b.memory, result.memory, row); });
}

void Binary::infer_types(const Inference& node) const {
  const DType dtype = node.check_same_dtype(function_->allowed);
  node.set_dtype(0, function_->gives_bool ? DType::Bool : dtype);
}

void Binary::infer_shapes(const Inference& node) const {
  Dims dims = node.dims(0);
  for (size_t index = 1; index < node.input_count(); ++index) {
    if (node.has_input(index)) dims = broadcast(dims, node.dims(index));
  }
  node.set_dims(0, std::move(dims));
}

void Binary::run(const Call& call) const {
  const TensorView& first = call.input(0);
  const RowKernel kernel = function_->kernel_for(first.dtype);
  const TensorView* so_far = &first;
  for (size_t index = 1; index < call.input_count(); ++index) {
    if (!call.has_input(index)) continue;
    combine(kernel, *so_far, call.input(index), call.output(), call.workers());
    so_far = &call.output();
  }
  if (so_far == &first) copy_all(first, call.output());
}

}  // namespace ferrule
