// Operators that combine broadcast inputs element by element.
#pragma once

#include "ops/math/rows.h"
#include "ops/math/scalar.h"
#include "ops/table.h"

namespace ferrule {

// Computes one row of `result`, which may be `a` itself.
using RowKernel = void (*)(const void* a, const void* b, void* result, Row row);

// A Function that gives bool writes a boolean tensor.
template <class Function, class A, class B = A>
void combine_row(const void* a, const void* b, void* result, Row row) {
  using Result = std::invoke_result_t<Function, A, B>;
  Result* target = static_cast<Result*>(result) + row.starts[2];
  for (int64_t i = 0; i < row.length; ++i) {
    target[i] = Function()(static_cast<const A*>(a)[row.at(0, i)], static_cast<const B*>(b)[row.at(1, i)]);
  }
}

template <class Types, class Function>
RowKernel row_kernel(DType dtype) {
  RowKernel kernel = nullptr;
  dispatch(Types{}, dtype, [&]<class T>(const T&) { kernel = combine_row<Function, T>; });
  return kernel;
}

// result = kernel(a, b), with both broadcast to the result.
void combine(RowKernel kernel, const TensorView& a, const TensorView& b, const TensorView& result, Workers& workers);

struct BinaryFunction {
  DTypeSet allowed;
  RowKernel (*kernel_for)(DType dtype);
  bool gives_bool = false;
};

template <class Types, class Function>
constexpr BinaryFunction binary_function(Function /*lambda*/) {
  return {dtypes_of(Types{}), row_kernel<Types, Function>};
}

// The scatters reduce with these too.
extern const BinaryFunction kAdd;
extern const BinaryFunction kMul;
extern const BinaryFunction kMax;
extern const BinaryFunction kMin;

// More than two inputs are combined from the left, and one alone is copied.
class Binary : public Operator {
 public:
  explicit Binary(const BinaryFunction* function) : function_(function) {}

  void infer_types(const Inference& node) const override;
  void infer_shapes(const Inference& node) const override;
  void run(const Call& call) const override;

 private:
  const BinaryFunction* function_;
};

}  // namespace ferrule
