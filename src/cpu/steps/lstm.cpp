// LSTM with its default activations. The inputs of all time steps go through their weights in one product.
#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

enum Input : size_t { kX, kInputWeights, kHiddenWeights, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
enum Output : size_t { kAllHidden, kLastHidden, kLastCell };

struct Direction {
  bool is_reversed;
  kernels::PackedMatrix input_weights;
  kernels::PackedMatrix hidden_weights;
  const float* bias;
};

class LstmPlan final : public Plan {
 public:
  LstmPlan(const Machine& machine, std::span<const Direction> directions, const Call& call)
      : Plan("lstm"),
        machine_(machine),
        directions_(directions),
        steps_(call.input(kX).shape[0]),
        batch_(call.input(kX).shape[1]),
        size_(directions[0].hidden_weights.depth),
        input_tiling_(std::max<int64_t>(steps_ * batch_, 1), directions[0].input_weights, call.workers().count()),
        hidden_tiling_(batch_, directions[0].hidden_weights, call.workers().count()) {
    ScratchLayout scratch(*this);
    gates_ = scratch.add(checked_multiply(steps_ * batch_, 4 * size_));
    hidden_ = scratch.add(batch_ * size_);
    cell_ = scratch.add(batch_ * size_);
  }

  void run(const Call& call, std::byte* scratch) const override {
    const std::span lengths =
        call.has_input(kLengths) ? call.input(kLengths).span<std::int32_t>() : std::span<std::int32_t>();
    for (const std::int32_t length : lengths) {
      require(length >= 0 && length <= steps_, "a sequence length must lie in [0, {}], found {}", steps_, length);
    }
    for (int64_t index = 0; index < std::ssize(directions_); ++index) run_direction(call, index, lengths, scratch);
  }

 private:
  void run_direction(const Call& call, int64_t index, std::span<const std::int32_t> lengths, std::byte* scratch) const {
    const Direction& direction = directions_[index];
    const int64_t state_size = batch_ * size_;
    float* hidden = hidden_.in(scratch);
    float* cell = cell_.in(scratch);
    for (const auto& [input, state] : {std::pair(kInitialHidden, hidden), {kInitialCell, cell}}) {
      if (call.has_input(input)) {
        std::copy_n(floats(call.input(input)) + index * state_size, state_size, state);
      } else {
        std::fill_n(state, state_size, 0.0F);
      }
    }
    const kernels::Rows inputs{steps_ * batch_, floats(call.input(kX)), direction.input_weights.depth};
    if (steps_ > 0) {
      multiply(machine_, input_tiling_,
               {inputs, direction.input_weights, gates_.in(scratch), 4 * size_, {.bias = direction.bias}},
               call.workers());
    }
    for (int64_t turn = 0; turn < steps_; ++turn) {
      const int64_t step = direction.is_reversed ? steps_ - 1 - turn : turn;
      float* gates = gates_.in(scratch) + step * 4 * state_size;
      multiply(machine_, hidden_tiling_,
               {{batch_, hidden, size_}, direction.hidden_weights, gates, 4 * size_, {.residual = gates}},
               call.workers());
      float* result = floats(call.output(kAllHidden)) + (step * std::ssize(directions_) + index) * state_size;
      for (int64_t entry = 0, at = 0; entry < batch_; ++entry, at += size_) {
        // Past the end of its sequence an entry keeps its state and gives zeros.
        if (!lengths.empty() && step >= lengths[entry]) {
          std::fill_n(result + at, size_, 0.0F);
          continue;
        }
        machine_.elementwise.lstm_cell(gates + 4 * at, size_, cell + at, hidden + at);
        std::copy_n(hidden + at, size_, result + at);
      }
    }
    for (const auto& [output, state] : {std::pair(kLastHidden, hidden), {kLastCell, cell}}) {
      if (call.has_output(output)) std::copy_n(state, state_size, floats(call.output(output)) + index * state_size);
    }
  }

  const Machine& machine_;
  std::span<const Direction> directions_;
  int64_t steps_;
  int64_t batch_;
  int64_t size_;
  Tiling input_tiling_;
  Tiling hidden_tiling_;
  ScratchPart<> gates_;
  ScratchPart<> hidden_;
  ScratchPart<> cell_;
};

class Lstm final : public PackedOperator {
 public:
  Lstm(Node& node, Lowering& lowering) : PackedOperator(node, lowering.machine) {
    const Shape shape = node.input(kInputWeights)->constant()->shape();
    const int64_t gates = shape[1];
    const auto pack = [&](Input input, int64_t direction) {
      const Tensor& weights = *node.input(input)->constant();
      const int64_t depth = weights.shape()[2];
      kernels::PackedMatrix matrix = machine_.packed(depth, gates);
      memory_.push_back(lowering.weights.pack_once(
          node.input(input), format_text("lstm {}", direction), matrix.size(), [&](float* packed) {
            matrix.data = packed;
            machine_.gemm.pack(weights.data<float>() + direction * gates * depth, 1, depth, matrix);
          }));
      matrix.data = memory_.back().get();
      return matrix;
    };
    for (int64_t direction = 0; direction < shape[0]; ++direction) {
      // The two halves of the bias are only ever added together.
      float* bias = node.input(kBias) ? memory_.emplace_back(lowering.weights.allocate(gates)).get() : nullptr;
      if (bias != nullptr) {
        const float* halves = node.input(kBias)->constant()->data<float>() + direction * 2 * gates;
        std::transform(halves, halves + gates, halves + gates, bias, std::plus());
      }
      const bool is_reversed = direction == 1 || node.attributes.text("direction", "") == "reverse";
      directions_.push_back({is_reversed, pack(kInputWeights, direction), pack(kHiddenWeights, direction), bias});
    }
    for (const Input input : {kInputWeights, kHiddenWeights, kBias}) absorb(node, input);
  }

  std::unique_ptr<Plan> plan(const Call& call) const override {
    return std::make_unique<LstmPlan>(machine_, directions_, call);
  }

 private:
  std::vector<std::shared_ptr<float>> memory_;
  std::vector<Direction> directions_;
};

bool has_default_cell(const Node& node) {
  const Strings activations = node.attributes.texts("activations");
  for (size_t i = 0; i < activations.size(); ++i) {
    if (activations[i] != (i % 3 == 0 ? "Sigmoid" : "Tanh")) return false;
  }
  return !node.attributes.has("clip") && !node.attributes.flag("input_forget") && !node.input(kPeepholes);
}

// The rule may not have seen the weights yet, if it could not tell the input's type or rank.
bool has_packable_weights(const Node& node) {
  const Tensor* input = float_constant(node.input(kInputWeights));
  const Tensor* hidden = float_constant(node.input(kHiddenWeights));
  if (input == nullptr || hidden == nullptr || input->shape().rank() != 3 || input->shape()[1] % 4 != 0) return false;
  const int64_t directions = input->shape()[0];
  const int64_t gates = input->shape()[1];
  const Tensor* bias = float_constant(node.input(kBias));
  return directions <= 2 && hidden->shape() == Shape{directions, gates, gates / 4} &&
         (!node.input(kBias) || (bias != nullptr && bias->shape() == Shape{directions, 2 * gates}));
}

}  // namespace

Tuned tune_lstm(Node& node, Lowering& lowering) {
  if (!node.is("LSTM") || node.outputs().empty() || node.attributes.flag("layout")) return nullptr;
  return has_default_cell(node) && has_packable_weights(node) ? std::make_shared<Lstm>(node, lowering) : nullptr;
}

}  // namespace ferrule::cpu
