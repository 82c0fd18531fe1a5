#include "exec/backend.h"

#include "base/device_memory.h"
#include "base/memory.h"

namespace ferrule {

TunedOperator::TunedOperator(const Node& node, std::uint32_t packed_inputs) : spec_(node.spec), plain_(node.op) {
  if (packed_inputs != 0) packed_.resize(node.inputs().size());
  for (size_t index = 0; index < packed_.size(); ++index) {
    const EdgePtr& input = node.input(index);
    if (input && ((packed_inputs >> index) & 1U) != 0)
      packed_[index] = {.dtype = input->fact.dtype, .dims = input->fact.dims};
  }
}

void TunedOperator::infer_types(const Inference& node) const {
  apply_with_packed(&Operator::infer_types, node);
}

void TunedOperator::infer_shapes(const Inference& node) const {
  apply_with_packed(&Operator::infer_shapes, node);
}

void TunedOperator::apply_with_packed(void (Operator::*rule)(const Inference&) const, const Inference& node) const {
  if (packed_.empty()) return (*plain_.*rule)(node);
  std::vector<const Fact*> inputs(packed_.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    inputs[index] = node.has_input(index) ? &node.input(index) : packed_input(index);
  }
  (*plain_.*rule)(node.with_inputs(inputs));
}

void install(Node& node, std::shared_ptr<const TunedOperator> op) {
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    if (op->packed_input(index) != nullptr) node.set_input(index, nullptr);
  }
  node.op = std::move(op);
}

void TunedOperator::run(const Call& call) const {
  const std::unique_ptr<Plan> chosen = plan_for(call);
  if (!chosen) return run_untuned(call);
  const std::shared_ptr<void> scratch = chosen->device != nullptr ? chosen->device->allocate(chosen->scratch_bytes)
                                                                  : allocate_buffer(chosen->scratch_bytes);
  chosen->run(call, static_cast<std::byte*>(scratch.get()));
}

}  // namespace ferrule
