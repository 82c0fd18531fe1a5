// Operators that apply one function to each element.
#pragma once

#include "ops/math/scalar.h"
#include "ops/table.h"

namespace ferrule {

class UnaryOperator : public Operator {
 public:
  explicit UnaryOperator(DTypeSet allowed) : allowed_(allowed) {}

  void infer_types(const Inference& node) const override;
  void infer_shapes(const Inference& node) const override;
  void run(const Call& call) const final;

 private:
  // Computes elements [first, last) of the output.
  virtual void map(const Call& call, int64_t first, int64_t last) const = 0;

  DTypeSet allowed_;
};

// A Function with attributes has a constructor that takes the node.
template <class Function>
Function function_for(const Node& node) {
  if constexpr (std::is_default_constructible_v<Function>) {
    return Function();
  } else {
    return Function(node);
  }
}

template <class Types, class Function>
class Unary final : public UnaryOperator {
 public:
  explicit Unary(const Node& node) : UnaryOperator(dtypes_of(Types{})), function_(function_for<Function>(node)) {}

 private:
  void map(const Call& call, int64_t first, int64_t last) const override {
    dispatch(Types{}, call.input(0).dtype, [&]<class T>(T) {
      const T* x = call.input(0).data<T>();
      T* y = call.output().data<T>();
      for (int64_t i = first; i < last; ++i) y[i] = static_cast<T>(function_(x[i]));
    });
  }

  Function function_;
};

using SignedTypes = TypeList<float, double, std::int8_t, std::int16_t, std::int32_t, std::int64_t>;

}  // namespace ferrule
