#include "cpu/backend.h"

#include "cpu/rewrites/rewrites.h"
#include "cpu/steps/steps.h"

namespace ferrule::cpu {

void CpuBackend::lower(Graph& graph, Workers& /*workers*/) const {
  spell_out_integer_products(graph);
  canonicalize(graph);
  choose_integer_products(graph);
  choose_layouts(graph);
  graph.sweep();

  Lowering lowering{Machine(isa_), WeightStore(graph)};
  // Products come first, since they take element-wise nodes into their epilogues.
  lower_products(graph, lowering);
  lower_elementwise(graph, lowering.machine);
  for_each_node(graph, [&](Node& node) {
    if (!node.op || is_tuned(node)) return;
    for (const auto tune : {tune_attention, tune_byte_cast, tune_gather, tune_recurrent, tune_matmul, tune_movement,
                            tune_normalization, tune_pool, tune_quantization, tune_resize, tune_instance_normalization,
                            tune_reduce, tune_softmax, tune_log_softmax}) {
      if (Tuned op = tune(node, lowering)) {
        node.op = std::move(op);
        return;
      }
    }
  });
  graph.sweep();
}

std::string_view default_instruction_set() {
  return kernels::name_of(kernels::chosen_isa());
}

}  // namespace ferrule::cpu
