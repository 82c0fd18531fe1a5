#include "cpu/steps/step.h"

namespace ferrule::cpu {

PackedOperator::PackedOperator(const Node& node, const Machine& machine)
    : TunedOperator(node),
      machine_(machine),
      absorbed_(node.inputs().size()),
      is_channels_last_(node.domain == kChannelsLast) {}

void PackedOperator::absorb(Node& node, size_t input) {
  if (!node.input(input)) return;
  const Fact& fact = node.input(input)->fact;
  absorbed_[input] = Fact{.dtype = fact.dtype, .dims = fact.dims};
  Node* producer = node.input(input)->producer();
  node.set_input(input, nullptr);
  if (producer != nullptr) remove_if_unused(*producer);
}

void PackedOperator::infer_types(const Inference& node) const {
  node.check_dtype(0, DType::Float32);
  for (size_t index = 0; index < node.output_count(); ++index) node.set_dtype(index, DType::Float32);
}

std::vector<Fact> PackedOperator::plain_outputs(const Inference& node) const {
  std::vector<const Fact*> inputs;
  inputs.reserve(absorbed_.size());
  for (size_t i = 0; i < absorbed_.size(); ++i) {
    inputs.push_back(absorbed_[i] ? &*absorbed_[i] : node.has_input(i) ? &node.input(i) : nullptr);
  }
  const size_t rank = node.dims(0).size();
  Fact image{.dtype = node.dtype(0)};
  if (is_channels_last_) {
    image.dims = permuted(node.dims(0), to_channels_first(rank));
    inputs[0] = &image;
  }
  std::vector<Fact> outputs(node.output_count());
  apply_rule(spec(), plain(), inputs, outputs);
  if (is_channels_last_) outputs[0].dims = permuted(outputs[0].dims.value(), to_channels_last(rank));
  return outputs;
}

void PackedOperator::infer_shapes(const Inference& node) const {
  std::vector<Fact> outputs = plain_outputs(node);
  for (size_t index = 0; index < outputs.size(); ++index) node.set_dims(index, std::move(outputs[index].dims.value()));
}

}  // namespace ferrule::cpu
