// The choice between the convolutions.
#include "cpu/steps/convolution.h"

#include "cpu/steps/depthwise.h"
#include "cpu/steps/quantized.h"
#include "cpu/steps/steps.h"

namespace ferrule::cpu {

size_t channels_last_rank(const Node& node) {
  if (!is_float(node.input(0)) || node.outputs().size() != 1) return 0;
  const size_t rank = rank_of(node.output()).value_or(0);
  if (is_one_of(node, {"MaxPool", "AveragePool"})) return rank == 3 || rank == 4 ? rank : 0;
  if (node.is("LRN")) {
    // The kernel's logarithm needs a positive base, and its power must stay within float's range.
    const kernels::LocalResponse options = local_response_of(node);
    const bool is_usual = options.factor > 0 && options.bias > 1e-6F && options.power > 0 && options.power <= 1;
    return is_usual && rank >= 3 ? rank : 0;
  }
  const bool has_weights = (float_constant(node.input(1)) != nullptr || is_integer_product(node)) &&
                           (!node.input(2) || float_constant(node.input(2)) != nullptr);
  const size_t highest = node.is("Conv") ? 5 : node.is("ConvTranspose") ? 4 : 0;
  return has_weights && rank >= 3 && rank <= highest ? rank : 0;
}

Tuned make_convolution(Node& node, const Fusion& fusion, Lowering& lowering) {
  if (node.op_type == "ConvTranspose") return make_transposed_convolution(node, fusion, lowering);
  if (is_integer_product(node)) return make_integer_product(node, fusion, lowering);
  if (Depthwise::suits(node, lowering.machine)) return std::make_shared<Depthwise>(node, fusion, lowering);
  return (suits_winograd(node) ? make_winograd_convolution : make_direct_convolution)(node, fusion, lowering);
}

}  // namespace ferrule::cpu
