// The only place that names every family. The linker drops those that a small build leaves out here.
#include "ops/families.h"

#include <algorithm>
#include <iterator>

#include "base/parts.h"
#include "ops/family_list.h"

namespace ferrule {
std::vector<NamedFamily> built_families() {
  std::vector<NamedFamily> families;
#define ADD(name) \
  if constexpr (is_built(#name)) families.push_back({#name, name##_operators})
  ADD(contrib::attention);
  ADD(contrib::bnb4);
  ADD(contrib::cached_attention);
  ADD(contrib::decoder);
  ADD(contrib::expert);
  ADD(contrib::fused);
  ADD(contrib::gather_quantized);
  ADD(contrib::integer_product);
  ADD(contrib::matmul_nbits);
  ADD(contrib::normalization);
  ADD(contrib::qlinear);
  ADD(contrib::stateful);
  ADD(contrib::alias);
  ADD(contrib::blocked);
  ADD(contrib::branch);
  ADD(contrib::hash);
  ADD(contrib::matrix);
  ADD(contrib::token);
  ADD(contrib::window);
  ADD(control_flow);
  ADD(image_decoder);
  ADD(fill);
  ADD(random);
  ADD(grid);
  ADD(region);
  ADD(resize);
  ADD(fake_quantize);
  ADD(scaled_attention);
  ADD(batched_matrix);
  ADD(einsum);
  ADD(matmul);
  ADD(activation);
  ADD(arithmetic);
  ADD(cast);
  ADD(experimental);
  ADD(logic);
  ADD(unary);
  ADD(category);
  ADD(feature);
  ADD(linear_model);
  ADD(map);
  ADD(tree);
  ADD(attention);
  ADD(convolution);
  ADD(deformable);
  ADD(flex_attention);
  ADD(linear_attention);
  ADD(loss);
  ADD(normalization);
  ADD(pooling);
  ADD(rotary);
  ADD(softmax);
  ADD(stateful);
  ADD(transposed_convolution);
  ADD(quantization);
  ADD(packed_format);
  ADD(quantized_product);
  ADD(recurrent);
  ADD(cumulative);
  ADD(ranking);
  ADD(reduce);
  ADD(search);
  ADD(search_step);
  ADD(optional);
  ADD(scan);
  ADD(scan_part);
  ADD(sequence);
  ADD(fourier);
  ADD(signal_window);
  ADD(concat);
  ADD(gather);
  ADD(pack);
  ADD(pad);
  ADD(place);
  ADD(rearrange);
  ADD(scatter);
  ADD(select);
  ADD(shape);
  ADD(slice);
  ADD(transpose);
  ADD(tokenizer);
  ADD(string);
  ADD(tfidf);
  ADD(optimizer);
#undef ADD
  return families;
}

std::string_view small_build_advice() {
  constexpr std::string_view kChosen = FERRULE_OPERATORS;
  return kChosen.empty() ? ""
                         : ". This is a small build of ferrule: build it again with the FERRULE_OPERATORS that a full "
                           "one's `ferrule inspect --operators` gives for all your models";
}

std::shared_ptr<const Operator> refuse_unlisted(const Node& node) {
  fail(ErrorCode::UnknownOperator, "the operator {} is not supported{}", node.op_type, small_build_advice());
}

OperatorRegistry standard_operators() {
  OperatorFamily all;
  for (const NamedFamily& family : built_families()) std::ranges::move(family.operators(), std::back_inserter(all));
  OperatorRegistry registry;
  registry.add(std::move(all));
  return registry;
}

}  // namespace ferrule
