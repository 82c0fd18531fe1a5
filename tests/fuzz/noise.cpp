#include "fuzz/noise.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/convert.h"
#include "ops/movement.h"
#include "ops/table.h"
#include "support/comparison.h"

namespace ferrule::testing {
namespace {

// A few units in the last place, or 0 for types that do not round. Some float64 operators have float32 constants.
double noise_of(DType dtype) {
  if (dtype == DType::Float16) return 0x1p-10;
  if (dtype == DType::BFloat16) return 0x1p-7;
  return types::kFloats.contains(dtype) ? 0x1p-19 : 0;
}

class NoisyOperator final : public Operator {
 public:
  NoisyOperator(const Node& node, std::uint64_t seed) : inner_(node.op), random_(seed) {
    for (size_t index = 0; index < node.inputs().size(); ++index) {
      // The outputs were sized from the true value of an input that decides a shape.
      const bool is_exact = !node.input(index) || node.spec->reads_for_shape(index);
      noises_.push_back(is_exact ? 0 : noise_of(node.input(index)->fact.dtype));
    }
  }

  void infer_types(const Inference& node) const override { inner_->infer_types(node); }
  void infer_shapes(const Inference& node) const override { inner_->infer_shapes(node); }

  void run(const Call& call) const override {
    std::deque<Operand> operands;
    std::vector<const Operand*> inputs;
    for (size_t index = 0; index < call.input_count(); ++index) {
      inputs.push_back(call.has_input(index) ? &call.operand(index) : nullptr);
      if (!call.has_input(index) || noises_[index] == 0) continue;
      operands.emplace_back().hold(shaken(call.input(index), noises_[index]));
      inputs.back() = &operands.back();
    }
    std::vector<Operand*> outputs;
    for (size_t index = 0; index < call.output_count(); ++index) {
      outputs.push_back(&operands.emplace_back(Operand{call.output(index), {}}));
    }
    inner_->run(Call(inputs, outputs, call.workers()));
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (outputs[index]->value.kind() != Kind::None) call.set_output(index, outputs[index]->value);
    }
  }

 private:
  // A sum's error goes with its terms, so small elements also move by a little of the largest.
  Tensor shaken(const TensorView& view, double noise) const {
    std::vector<double> values = to_doubles(view);
    double largest = 0;
    for (const double value : values) largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
    const auto share = [&] { return static_cast<double>(random_.between(-8, 8)) / 8; };
    for (double& value : values) value = value * (1 + noise * share()) + largest * 0x1p-22 * share();
    return converted(Tensor::from(view.shape, values), view.dtype);
  }

  std::shared_ptr<const Operator> inner_;
  std::vector<double> noises_;
  mutable Random random_;
};

}  // namespace

void add_rounding_noise(Graph& graph) {
  std::uint64_t seed = 0;
  for_each_node(graph, [&](Node& node) {
    const Operator* op = node.op.get();
    const bool only_moves =
        dynamic_cast<const ViewOperator*>(op) != nullptr || dynamic_cast<const MovementOperator*>(op) != nullptr;
    if (op == nullptr || only_moves || node.spec->has(kShapeOnly) || node.spec->has(kAnyKind)) return;
    node.op = std::make_shared<NoisyOperator>(node, ++seed);
  });
}

}  // namespace ferrule::testing
