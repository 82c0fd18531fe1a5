#include "cpu/operators/nhwc.h"

#include <array>

#include "cpu/operators/operators.h"
#include "ops/evaluate.h"
#include "ops/shared_attributes.h"

namespace ferrule::cpu {
namespace {

class NhwcPool final : public LoweredOperator {
 public:
  NhwcPool(const Node& node, std::string_view type) : rule_(node, type, node.attributes) {}

  void infer_shapes(const Inference& node) const override { node.set_dims(0, rule_.output_dims(node.dims(0))); }

 private:
  NhwcRule rule_;
};

OperatorSpec nhwc_form(const char* name, std::string_view type, AttributeSpecs attributes) {
  return {.name = name,
          .make = [type](const Node& node) { return std::make_shared<NhwcPool>(node, type); },
          .attributes = std::move(attributes)};
}

}  // namespace

Ints to_nhwc(size_t rank) {
  Ints perm{0};
  for (size_t axis = 2; axis < rank; ++axis) perm.push_back(static_cast<int64_t>(axis));
  perm.push_back(1);
  return perm;
}

Ints to_nchw(size_t rank) {
  return inverse(to_nhwc(rank));
}

NhwcRule::NhwcRule(const Node& node, std::string_view type, const Attributes& attributes, const EdgePtr& weights) {
  // It is in no graph's list, and lives only until its operator is made.
  Node standard(node.graph(), {std::string(type), attributes, "", kNewestOpset, node.name});
  standard.set_input(0, node.input(0));
  if (weights) standard.set_input(1, weights);
  standard.add_output();
  bind(standard);
  spec_ = standard.spec;
  op_ = standard.op;
  if (weights) weights_ = Fact{.dtype = DType::Float32, .dims = weights->fact.dims};
}

Dims NhwcRule::output_dims(const Dims& image) const {
  const Fact input{.dtype = DType::Float32, .dims = permuted(image, to_nchw(image.size()))};
  const std::array inputs{&input, weights_ ? &*weights_ : nullptr};
  Fact output;
  apply_rule(*spec_, *op_, inputs, {&output, 1});
  return permuted(output.dims.value(), to_nhwc(image.size()));
}

OperatorFamily nhwc_pool_operators() {
  return {
      nhwc_form(kNhwcAveragePool, "AveragePool",
                {kPoolAttributes, "ceil_mode:flag count_include_pad:flag dilations:ints"}),
      nhwc_form(kNhwcMaxPool, "MaxPool", {kPoolAttributes, "ceil_mode:flag dilations:ints storage_order:flag"}),
      nhwc_form(kNhwcLrn, "LRN", {"alpha:float! beta:float! bias:float! size:int!"}),
  };
}

}  // namespace ferrule::cpu
