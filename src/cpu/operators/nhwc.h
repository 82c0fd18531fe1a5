// NHWC stands for any layout with the channels last, whether there are one, two or three spatial axes.
#pragma once

#include "graph/query.h"
#include "ops/operator.h"

namespace ferrule::cpu {

// The permutations between ONNX's layout, NCHW, and NHWC.
Ints to_nhwc(size_t rank);
Ints to_nchw(size_t rank);

// The rule of a standard operator, applied to an NHWC image. So each operator still has one rule, and its messages
// speak of the shapes that the model has.
class NhwcRule {
 public:
  // `weights` is null for a pool. The operator takes those of `attributes` that it knows.
  NhwcRule(const Node& node, std::string_view type, const Attributes& attributes, const EdgePtr& weights = nullptr);

  Dims output_dims(const Dims& image) const;

 private:
  const OperatorSpec* spec_;
  std::shared_ptr<const Operator> op_;
  std::optional<Fact> weights_;
};

}  // namespace ferrule::cpu
