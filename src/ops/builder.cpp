#include "ops/builder.h"

#include "ops/evaluate.h"

namespace ferrule {

Node& Builder::node(std::string_view op_type, const std::vector<EdgePtr>& inputs, Attributes attributes,
                    size_t output_count, std::string_view domain) const {
  NodeHeader header{std::string(op_type), std::move(attributes), std::string(domain), domain.empty() ? opset_ : 1,
                    before_->name};
  Node& added = before_->graph().insert(*before_, std::move(header), inputs, output_count);
  if (!before_->outputs().empty()) added.output()->name = before_->output()->name;
  bind(added);
  try {
    infer_outputs(added);
  } catch (const Error&) {
    // The node may be in a branch that is never taken. If it runs, its rule fails again and is reported then.
    for (const EdgePtr& output : added.outputs()) output->fact = {};
  }
  return added;
}

EdgePtr integers_edge(const Ints& values) {
  return Edge::constant(list_tensor(values));
}

void infer_outputs(Node& node) {
  if (!node.op) return;
  std::vector<const Fact*> inputs;
  inputs.reserve(node.inputs().size());
  for (const EdgePtr& input : node.inputs()) inputs.push_back(input ? &input->fact : nullptr);
  std::vector<Fact> outputs(node.outputs().size());
  apply_rule(*node.spec, *node.op, inputs, outputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    Fact& fact = outputs[index];
    if (fact.dims) {
      for (Dim& dim : *fact.dims) {
        if (dim.is_unknown()) dim = Dim::fresh_symbol();
      }
    }
    node.output(index)->fact = std::move(fact);
  }
}

}  // namespace ferrule
