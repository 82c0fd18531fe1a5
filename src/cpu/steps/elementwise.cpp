// The step of an ElementwiseChain, and of an element-wise node that has stayed itself.
#include "cpu/rewrites/node_chain.h"
#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

class Elementwise final : public TunedOperator {
 public:
  Elementwise(const Node& node, const NodeChain& chain, const Machine& machine)
      : TunedOperator(node), chain_(with_kernels(chain.chain, machine)), inputs_(chain.inputs) {
    // The plain kernel needs the inputs of a chain that failed.
    if (!chain.can_join) return;
    const KernelInstruction& last = chain_.instructions.back();
    // Only the kernels of float32 may write over their operands.
    if (last.map != nullptr && std::ranges::any_of(last.operands, &ChainOperand::is_input)) return;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (chain_.input_widths[i] == last.width) in_place_ |= inputs_at(inputs_[i]);
    }
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    std::array<Shape, kMostChainInputs> shapes;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const TensorInfo& x = call.input(inputs_[i]);
      // A bound of Clip may have any rank.
      if (x.size() != 1) shapes[i] = x.shape;
    }
    return std::make_unique<ChainPlan>(*this, std::span(shapes).first(inputs_.size()), call);
  }

 private:
  class ChainPlan final : public Plan {
   public:
    ChainPlan(const Elementwise& op, std::span<const Shape> inputs, const CallShapes& call)
        : Plan("elementwise"),
          op_(op),
          loops_(op.chain_, inputs, call.output().shape, call.worker_count(), ScratchLayout(*this)) {
      in_place = op.in_place_;
    }

    void run(const Call& call, std::byte* scratch) const override {
      const size_t count = op_.inputs_.size();
      std::array<const void*, kMostChainInputs> inputs{};
      for (size_t i = 0; i < count; ++i) inputs[i] = call.input(op_.inputs_[i]).memory;
      // The plain kernel says what is wrong.
      if (!loops_.run(std::span(inputs).first(count), call.output().memory, call.workers(), scratch))
        op_.run_untuned(call);
    }

   private:
    const Elementwise& op_;
    ChainLoops loops_;
  };

  KernelChain chain_;
  std::vector<size_t> inputs_;
  std::uint32_t in_place_ = 0;
};

}  // namespace

Tuned tune_chain(const Node& node, const Lowering& lowering) {
  const std::optional<NodeChain> chain = chain_as_lowered(node);
  return chain ? std::make_shared<Elementwise>(node, *chain, lowering.machine) : nullptr;
}

}  // namespace ferrule::cpu
