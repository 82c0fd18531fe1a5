// LSTM and GRU with their default activations. The inputs of all time steps go through their weights in one product.
#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

enum Input : size_t { kX, kInputWeights, kHiddenWeights, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
enum Output : size_t { kAllHidden, kLastHidden, kLastCell };

struct Direction {
  bool is_reversed;
  PackedWeights input_weights;
  PackedWeights hidden_weights;
  std::shared_ptr<const float> bias;
  // A GRU's last gate has these apart. The bias is null unless the reset gate comes after the product.
  PackedWeights candidate_weights{};
  const float* candidate_bias = nullptr;
};

class RecurrentPlan final : public Plan {
 public:
  RecurrentPlan(const Machine& machine, std::span<const Direction> directions, const CallShapes& call)
      : Plan(directions[0].candidate_weights.data != nullptr ? "gru" : "lstm"),
        machine_(machine),
        directions_(directions),
        steps_(call.input(kX).shape[0]),
        batch_(call.input(kX).shape[1]),
        size_(directions[0].hidden_weights.depth),
        width_(directions[0].input_weights.columns),
        input_tiling_(std::max<int64_t>(steps_ * batch_, 1), directions[0].input_weights, call.worker_count()),
        hidden_tiling_(batch_, directions[0].hidden_weights, call.worker_count()) {
    ScratchLayout scratch(*this);
    gates_ = scratch.add(checked_multiply(steps_ * batch_, width_));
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
    const bool is_gru = direction.candidate_weights.data != nullptr;
    const int64_t state_size = batch_ * size_;
    float* hidden = hidden_.in(scratch);
    float* cell = cell_.in(scratch);
    for (const auto& [input, state] : {std::pair(kInitialHidden, hidden), {kInitialCell, cell}}) {
      if (call.has_input(input)) {
        std::copy_n(floats(call.input(input)) + index * state_size, state_size, state);
      } else {
        std::fill_n(state, state_size, 0.0F);
      }
      // A sequence whose length is given as 0 ends in a state of zeros.
      for (int64_t entry = 0; entry < std::ssize(lengths); ++entry) {
        if (lengths[entry] == 0) std::fill_n(state + entry * size_, size_, 0.0F);
      }
    }
    const kernels::Rows inputs{steps_ * batch_, floats(call.input(kX)), direction.input_weights.depth};
    if (steps_ > 0) {
      multiply(machine_, input_tiling_,
               {inputs, direction.input_weights, gates_.in(scratch), width_, {.bias = direction.bias.get()}},
               call.workers());
    }
    for (int64_t turn = 0; turn < steps_; ++turn) {
      const int64_t step = direction.is_reversed ? steps_ - 1 - turn : turn;
      float* gates = gates_.in(scratch) + step * batch_ * width_;
      multiply(machine_, hidden_tiling_,
               {{batch_, hidden, size_}, direction.hidden_weights, gates, width_, {.residual = gates}}, call.workers());
      if (is_gru) open_gates(direction, gates, hidden, cell);
      float* result = floats(call.output(kAllHidden)) + (step * std::ssize(directions_) + index) * state_size;
      for (int64_t entry = 0, at = 0; entry < batch_; ++entry, at += size_) {
        // Past the end of its sequence an entry keeps its state and gives zeros.
        if (!lengths.empty() && step >= lengths[entry]) {
          std::fill_n(result + at, size_, 0.0F);
          continue;
        }
        if (is_gru) {
          blend_state(gates + entry * width_, hidden + at);
        } else {
          machine_.elementwise.lstm_cell(gates + entry * width_, size_, cell + at, hidden + at);
        }
        std::copy_n(hidden + at, size_, result + at);
      }
    }
    for (const auto& [output, state] : {std::pair(kLastHidden, hidden), {kLastCell, cell}}) {
      if (call.has_output(output)) std::copy_n(state, state_size, floats(call.output(output)) + index * state_size);
    }
  }

  // Activates a GRU's gates, which are update, reset and candidate. `spare` is as large as the state.
  void open_gates(const Direction& direction, float* gates, const float* hidden, float* spare) const {
    const kernels::ElementwiseKernels& functions = machine_.elementwise;
    const kernels::Source reset{gates + size_, width_};
    const kernels::Target candidate{gates + 2 * size_, width_, batch_, size_};
    const kernels::Target gated{spare, size_, batch_, size_};
    functions.unary(kernels::Unary::Sigmoid)({gates, width_}, {gates, width_, batch_, 2 * size_}, {});
    if (direction.candidate_bias != nullptr) {
      machine_.gemm.multiply(
          {{batch_, hidden, size_}, direction.candidate_weights, spare, size_, {.bias = direction.candidate_bias}});
      functions.binary(kernels::Binary::Mul)({spare, size_}, reset, gated);
      functions.binary(kernels::Binary::Add)({spare, size_}, {candidate.data, width_}, candidate);
    } else {
      functions.binary(kernels::Binary::Mul)({hidden, size_}, reset, gated);
      machine_.gemm.multiply(
          {{batch_, spare, size_}, direction.candidate_weights, candidate.data, width_, {.residual = candidate.data}});
    }
    functions.unary(kernels::Unary::Tanh)({candidate.data, width_}, candidate, {});
  }

  void blend_state(const float* gates, float* hidden) const {
    for (int64_t i = 0; i < size_; ++i) hidden[i] = (1 - gates[i]) * gates[2 * size_ + i] + gates[i] * hidden[i];
  }

  const Machine& machine_;
  std::span<const Direction> directions_;
  int64_t steps_;
  int64_t batch_;
  int64_t size_;
  int64_t width_;  // of all the gates
  Tiling input_tiling_;
  Tiling hidden_tiling_;
  ScratchPart<> gates_;
  ScratchPart<> hidden_;
  ScratchPart<> cell_;
};

class Recurrent final : public TunedOperator {
 public:
  Recurrent(const Node& node, const Lowering& lowering)
      : TunedOperator(node, inputs_at(kInputWeights, kHiddenWeights, kBias)), machine_(lowering.machine) {
    const Shape shape = shape_of(node.input(kHiddenWeights));
    const int64_t gates = shape[1];
    const int64_t size = shape[2];
    const bool is_gru = node.is("GRU");
    const bool resets_late = is_gru && node.attributes.flag("linear_before_reset");
    for (int64_t index = 0; index < shape[0]; ++index) {
      const auto pack = [&](Input input, int64_t first, int64_t count) {
        return pack_rows(node.input(input), index * gates + first, count, lowering);
      };
      // The bias has a half for each product. They are added up front, but for the part that the reset gate scales.
      const auto add_halves = [&](float* bias) {
        for (int64_t i = 0; node.input(kBias) && i < 2 * gates; ++i) {
          const bool is_scaled = resets_late && i >= 2 * gates - size;
          bias[i % gates + (is_scaled ? size : 0)] +=
              node.input(kBias)->constant()->data<float>()[index * 2 * gates + i];
        }
      };
      const std::shared_ptr<const float> bias = find_or_pack(
          lowering, {node.input(kBias)}, format_text("gates {} {}", index, resets_late), gates + size, add_halves);
      const bool is_reversed = index == 1 || node.attributes.get<std::string>("direction") == "reverse";
      directions_.push_back({is_reversed, pack(kInputWeights, 0, gates),
                             pack(kHiddenWeights, 0, is_gru ? 2 * size : gates), bias,
                             is_gru ? pack(kHiddenWeights, 2 * size, size) : PackedWeights(),
                             resets_late ? bias.get() + gates : nullptr});
    }
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    return std::make_unique<RecurrentPlan>(machine_, directions_, call);
  }

 private:
  PackedWeights pack_rows(const EdgePtr& weights, int64_t first, int64_t count, const Lowering& lowering) const {
    const int64_t depth = shape_of(weights)[2];
    return {lowering,
            weights,
            format_text("rows {} {}", first, count),
            machine_.packed(depth, count),
            1,
            [&](const kernels::PackedMatrix& to) {
              const Tensor rows =
                  weights->weight().reshaped({weights->weight().size() / depth, depth}).rows(first, count);
              pack_in_parallel(lowering, {rows.raw_data(), 1, depth, 0, depth, 0, count}, to);
            }};
  }

  Machine machine_;
  std::vector<Direction> directions_;
};

bool has_default_cell(const Node& node) {
  const Strings activations = node.attributes.texts("activations");
  for (size_t i = 0; i < activations.size(); ++i) {
    if (activations[i] != (i % (node.is("GRU") ? 2 : 3) == 0 ? "Sigmoid" : "Tanh")) return false;
  }
  return !node.attributes.has("clip") && !node.attributes.flag("input_forget") && !node.input(kPeepholes);
}

// The rule may not have seen the weights yet, if it could not tell the input's type or rank.
bool has_packable_weights(const Node& node) {
  if (!is_float_constant(node.input(kInputWeights)) || !is_float_constant(node.input(kHiddenWeights))) return false;
  const Shape input = shape_of(node.input(kInputWeights));
  const int64_t count = node.is("GRU") ? 3 : 4;
  if (input.rank() != 3 || input[1] % count != 0) return false;
  const int64_t directions = input[0];
  const int64_t gates = input[1];
  const EdgePtr& bias = node.input(kBias);
  return directions <= 2 && shape_of(node.input(kHiddenWeights)) == Shape{directions, gates, gates / count} &&
         (!bias || (is_float_constant(bias) && shape_of(bias) == Shape{directions, 2 * gates}));
}

}  // namespace

Tuned tune_recurrent(const Node& node, const Lowering& lowering) {
  if (!is_one_of(node, {"GRU", "LSTM"}) || node.outputs().empty() || node.attributes.flag("layout")) return nullptr;
  return has_default_cell(node) && has_packable_weights(node) ? std::make_shared<Recurrent>(node, lowering) : nullptr;
}

}  // namespace ferrule::cpu
