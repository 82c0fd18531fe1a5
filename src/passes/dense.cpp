// GPT-2's layers, and TensorFlow's, flatten their input to a matrix and shape the product back. MatMul needs neither
// Reshape, and without them the backend can fuse what follows into the product.
#include "passes/recognize.h"

namespace ferrule::passes {
namespace {

enum : Capture { kX, kRows, kWeights, kProduct };

bool is_plain_product(const Node& node) {
  if (node.is("MatMul")) return true;
  const Attributes& attributes = node.attributes;
  return !attributes.flag("transA") && !attributes.flag("transB") && attributes.get<float>("alpha") == 1 &&
         (!node.input(2) || (attributes.get<float>("beta") == 1 && node.input(2)->fact.has_rank(1)));
}

bool restores_shape(Match& match) {
  const Fact& weights = match[kWeights]->fact;
  if (!is_plain_product(match.node(kProduct)) || !weights.has_rank(2) || rank_of(match[kX]) < 2) return false;
  Dims dims = *match[kX]->fact.dims;
  // In a run that succeeds, the rows are as long as the weights are deep.
  const bool keeps_rows =
      match[kRows]->fact.has_rank(2) && (surely_equal(dims.back(), weights.dims->front()) ||
                                         surely_equal(dims.back(), stated_dims(match.node(kRows))->back()));
  dims.back() = weights.dims->back();
  return keeps_rows && surely_equal(dims, stated_dims(*match.root).value_or(Dims()));
}

EdgePtr add_dense(const Match& match, const Builder& add) {
  const EdgePtr product = add("MatMul", {match[kX], match[kWeights]});
  const EdgePtr& bias = match.node(kProduct).input(2);
  return bias ? add("Add", {product, bias}) : product;
}

}  // namespace

std::vector<Rewrite> dense_rewrites() {
  const std::vector<Pattern> operands{op("Reshape", {any(kX)}).as(kRows), any(kWeights)};
  return {{op("Reshape", {either({op("Gemm", operands), op("MatMul", operands)}).as(kProduct)}), restores_shape,
           add_dense, "MatMul without Reshapes", "the result is not known to get back the leading axes of the input"}};
}

}  // namespace ferrule::passes
