// RNN, GRU and LSTM in float32. The inputs of all time steps go through their weights in one product.
#include <cmath>

#include "cpu/steps/steps.h"
#include "kernels/gates.h"
#include "ops/recurrent/settings.h"

namespace ferrule::cpu {
namespace {

enum Input : size_t { kX, kInputWeights, kHiddenWeights, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
enum Output : size_t { kAllHidden, kLastHidden, kLastCell };

// The weights of one direction, as the products take them.
struct Weights {
  kernels::PackedMatrix input;
  kernels::PackedMatrix hidden;
  kernels::PackedMatrix candidate;  // a GRU's last gate has these apart
  // For each gate, and then what the reset gate scales where it comes after the product.
  const float* bias;
};

// The bias has a half for each product. They are added up front, but for the part that the reset gate scales.
void add_halves(const RecurrentSettings& settings, const float* halves, int64_t size, float* bias) {
  const int64_t width = settings.gates * size;
  std::fill_n(bias, width + size, 0.0F);
  for (int64_t i = 0; halves != nullptr && i < width; ++i) {
    const bool is_scaled = settings.resets_after_product && i >= width - size;
    bias[i] += halves[i];
    bias[i + (is_scaled ? size : 0)] += halves[width + i];
  }
}

// The columns that the state reaches in one product.
int64_t hidden_columns(const RecurrentSettings& settings, int64_t size) {
  return (settings.cell == Cell::Gru ? 2 : settings.gates) * size;
}

class RecurrentPlan final : public Plan {
 public:
  // Without `packed` weights it packs them in each run.
  RecurrentPlan(const Machine& machine, const RecurrentSettings& settings, std::span<const Weights> packed,
                const CallShapes& call)
      : Plan(settings.cell == Cell::Gru    ? "gru"
             : settings.cell == Cell::Lstm ? "lstm"
                                           : "rnn"),
        machine_(machine),
        functions_(kernels::gate_kernels(machine.isa)),
        settings_(settings),
        packed_(packed),
        steps_(call.input(kX).shape[settings.is_batch_first ? 1 : 0]),
        batch_(call.input(kX).shape[settings.is_batch_first ? 0 : 1]),
        size_(call.output().shape[3]),
        width_(settings.gates * size_),
        step_stride_(settings.is_batch_first ? width_ : batch_ * width_),
        entry_stride_(settings.is_batch_first ? steps_ * width_ : width_),
        layout_{machine.packed(call.input(kX).shape[2], width_), machine.packed(size_, hidden_columns(settings, size_)),
                machine.packed(size_, settings.cell == Cell::Gru ? size_ : 0), nullptr},
        // Two threads gain more from a direction each than from sharing steps.
        shares_directions_(settings.directions == 2 && call.worker_count() > 1 &&
                           (call.worker_count() == 2 || batch_ * layout_.hidden.size() < 1 << 20)),
        input_tiling_(std::max<int64_t>(steps_ * batch_, 1), layout_.input,
                      shares_directions_ ? 1 : call.worker_count()),
        hidden_tiling_(batch_, layout_.hidden, shares_directions_ ? 1 : call.worker_count()) {
    ScratchLayout scratch(*this);
    const int copies = shares_directions_ ? 2 : 1;
    gates_ = scratch.add(checked_multiply(steps_ * batch_, width_), copies);
    hidden_ = scratch.add(batch_ * size_, copies);
    cell_ = scratch.add(batch_ * size_, copies);
    if (packed.empty()) {
      weights_ =
          scratch.add(layout_.input.size() + layout_.hidden.size() + layout_.candidate.size() + width_ + size_, copies);
    }
    for (const Activation& activation : settings.activations) {
      // An LSTM's third function is not clipped.
      const bool is_clipped = settings.cell != Cell::Lstm || gates_of_.size() % 3 != 2;
      gates_of_.push_back({activation.function, static_cast<float>(activation.alpha),
                           static_cast<float>(activation.beta),
                           is_clipped ? static_cast<float>(settings.clip) : INFINITY});
      const auto usual = gates_of_.size() % 3 == 1 ? GateFunction::Sigmoid : GateFunction::Tanh;
      is_usual_lstm_ &= activation.function == usual;
    }
    is_usual_lstm_ &= settings.cell == Cell::Lstm && std::isinf(settings.clip) && !settings.couples_gates &&
                      !call.has_input(kPeepholes);
  }

  void run(const Call& call, std::byte* scratch) const override {
    const std::span lengths =
        call.has_input(kLengths) ? call.input(kLengths).span<std::int32_t>() : std::span<std::int32_t>();
    for (const std::int32_t length : lengths) {
      require(length >= 0 && length <= steps_, "sequence_lens must lie in [0, {}], found {}", steps_, length);
    }
    Workers alone;
    const double cost = static_cast<double>(steps_ * batch_) * static_cast<double>(layout_.hidden.size()) / 16;
    (shares_directions_ ? call.workers() : alone)
        .for_ranges(settings_.directions, cost, [&](int64_t first, int64_t last, int) {
          for (int64_t index = first; index < last; ++index) run_direction(call, index, lengths, scratch);
        });
  }

 private:
  Weights pack(const Call& call, int64_t index, float* room) const {
    Weights weights = layout_;
    const auto pack_rows = [&](kernels::PackedMatrix& to, Input input, int64_t first) {
      to.data = std::exchange(room, room + to.size());
      if (to.columns > 0)
        machine_.gemm.pack(floats(call.input(input)) + (index * width_ + first) * to.depth, 1, to.depth, to);
    };
    pack_rows(weights.input, kInputWeights, 0);
    pack_rows(weights.hidden, kHiddenWeights, 0);
    pack_rows(weights.candidate, kHiddenWeights, weights.hidden.columns);
    add_halves(settings_, call.has_input(kBias) ? floats(call.input(kBias)) + index * 2 * width_ : nullptr, size_,
               room);
    weights.bias = room;
    return weights;
  }

  int64_t state_offset(int64_t index, int64_t entry) const {
    return size_ * (settings_.is_batch_first ? entry * settings_.directions + index : index * batch_ + entry);
  }

  void run_direction(const Call& call, int64_t index, std::span<const std::int32_t> lengths, std::byte* scratch) const {
    const int copy = shares_directions_ ? static_cast<int>(index) : 0;
    const Weights weights = packed_.empty() ? pack(call, index, weights_.in(scratch, copy)) : packed_[index];
    const kernels::Gate* functions = &gates_of_[static_cast<size_t>(index) * gates_of_.size() / 2];
    const float* peepholes = call.has_input(kPeepholes) ? floats(call.input(kPeepholes)) + index * 3 * size_ : nullptr;
    float* hidden = hidden_.in(scratch, copy);
    float* cell = cell_.in(scratch, copy);
    for (const auto& [input, state] : {std::pair(kInitialHidden, hidden), {kInitialCell, cell}}) {
      for (int64_t entry = 0; entry < batch_; ++entry) {
        // A sequence whose length is given as 0 ends in a state of zeros.
        if (call.has_input(input) && (lengths.empty() || lengths[entry] > 0)) {
          std::copy_n(floats(call.input(input)) + state_offset(index, entry), size_, state + entry * size_);
        } else {
          std::fill_n(state + entry * size_, size_, 0.0F);
        }
      }
    }
    const kernels::Rows inputs{steps_ * batch_, floats(call.input(kX)), weights.input.depth};
    if (steps_ > 0) {
      multiply(machine_, input_tiling_,
               {inputs, weights.input, gates_.in(scratch, copy), width_, {.bias = weights.bias}}, call.workers());
    }
    const bool is_reversed = index == 1 || settings_.direction == Direction::Reverse;
    for (int64_t turn = 0; turn < steps_; ++turn) {
      const int64_t step = is_reversed ? steps_ - 1 - turn : turn;
      float* gates = gates_.in(scratch, copy) + step * step_stride_;
      project({{batch_, hidden, size_}, weights.hidden, gates, entry_stride_, {.residual = gates}}, turn,
              call.workers());
      if (settings_.cell == Cell::Gru) open_gates(weights, functions, gates, hidden, cell);
      for (int64_t entry = 0, at = 0; entry < batch_; ++entry, at += size_) {
        const int64_t row = settings_.is_batch_first ? (entry * steps_ + step) * settings_.directions + index
                                                     : (step * settings_.directions + index) * batch_ + entry;
        float* result = floats(call.output(kAllHidden)) + row * size_;
        // Past the end of its sequence an entry keeps its state and gives zeros.
        if (!lengths.empty() && step >= lengths[entry]) {
          std::fill_n(result, size_, 0.0F);
          continue;
        }
        update(functions, peepholes, gates + entry * entry_stride_, cell + at, hidden + at);
        std::copy_n(hidden + at, size_, result);
      }
    }
    for (const auto& [output, state] : {std::pair(kLastHidden, hidden), {kLastCell, cell}}) {
      for (int64_t entry = 0; call.has_output(output) && entry < batch_; ++entry) {
        std::copy_n(state + entry * size_, size_, floats(call.output(output)) + state_offset(index, entry));
      }
    }
  }

  // Weights that do not fit the cache are read backwards in every other step, which finds its first part still there.
  void project(kernels::Product product, int64_t turn, Workers& workers) const {
    constexpr int64_t kColumns = 128;
    const bool is_alone = shares_directions_ || workers.count() == 1;
    if (!is_alone || turn % 2 == 0 || product.b.size() * int64_t{sizeof(float)} <= block_cache_bytes() / 2) {
      return multiply(machine_, hidden_tiling_, product, workers);
    }
    for (int64_t last = product.b.columns; last > 0; last = product.first_column) {
      product.first_column = (last - 1) / kColumns * kColumns;
      product.last_column = last;
      machine_.gemm.multiply(product);
    }
  }

  // A GRU's gates are update, reset and candidate. This activates all three. `spare` is as large as the state.
  void open_gates(const Weights& weights, const kernels::Gate* functions, float* gates, const float* hidden,
                  float* spare) const {
    const bool is_late = settings_.resets_after_product;
    for (int64_t entry = 0; entry < batch_; ++entry) {
      float* row = gates + entry * entry_stride_;
      functions_.open(functions[0], row, nullptr, nullptr, 2 * size_, row);
    }
    float* candidate = gates + 2 * size_;
    if (is_late) {
      machine_.gemm.multiply(
          {{batch_, hidden, size_}, weights.candidate, spare, size_, {.bias = weights.bias + width_}});
    } else {
      machine_.elementwise.binary(kernels::Binary::Mul)({hidden, size_}, {gates + size_, entry_stride_},
                                                        {spare, size_, batch_, size_});
      machine_.gemm.multiply(
          {{batch_, spare, size_}, weights.candidate, candidate, entry_stride_, {.residual = candidate}});
    }
    for (int64_t entry = 0; entry < batch_; ++entry, candidate += entry < batch_ ? entry_stride_ : 0) {
      functions_.open(functions[1], candidate, is_late ? spare + entry * size_ : nullptr, candidate - size_, size_,
                      candidate);
    }
  }

  // An LSTM's gates are input, output, forget and candidate.
  void update(const kernels::Gate* functions, const float* peepholes, float* gates, float* cell, float* hidden) const {
    if (settings_.cell == Cell::Rnn) return functions_.open(functions[0], gates, nullptr, nullptr, size_, hidden);
    if (settings_.cell == Cell::Gru) return functions_.mix(gates, nullptr, gates + 2 * size_, size_, hidden);
    if (is_usual_lstm_) return machine_.elementwise.lstm_cell(gates, size_, cell, hidden);
    const auto opened = [&](int64_t gate) {
      float* sums = gates + gate * size_;
      const bool peeps = peepholes != nullptr && gate < 3;
      functions_.open(functions[gate / 3], sums, peeps ? peepholes + gate * size_ : nullptr, cell, size_, sums);
      return sums;
    };
    functions_.mix(settings_.couples_gates ? nullptr : opened(2), opened(0), opened(3), size_, cell);
    functions_.open(functions[2], cell, nullptr, nullptr, size_, hidden);
    machine_.elementwise.binary(kernels::Binary::Mul)({opened(1)}, {hidden}, {hidden, 0, 1, size_});
  }

  const Machine& machine_;
  const kernels::GateKernels& functions_;
  const RecurrentSettings& settings_;
  std::span<const Weights> packed_;
  int64_t steps_;
  int64_t batch_;
  int64_t size_;
  int64_t width_;        // of all the gates
  int64_t step_stride_;  // of their sums
  int64_t entry_stride_;
  Weights layout_;
  bool shares_directions_;
  Tiling input_tiling_;
  Tiling hidden_tiling_;
  std::vector<kernels::Gate> gates_of_;  // the activations of each direction
  bool is_usual_lstm_ = true;
  ScratchPart<> gates_;
  ScratchPart<> hidden_;
  ScratchPart<> cell_;
  ScratchPart<> weights_;
};

class Recurrent final : public TunedOperator {
 public:
  Recurrent(const Node& node, const RecurrentSettings& settings, bool packs, const Lowering& lowering)
      : TunedOperator(node, packs ? inputs_at(kInputWeights, kHiddenWeights, kBias) : 0),
        machine_(lowering.machine),
        settings_(settings) {
    for (int64_t index = 0; packs && index < settings.directions; ++index) {
      const int64_t size = shape_of(node.input(kHiddenWeights))[2];
      const int64_t width = settings.gates * size;
      const int64_t columns = hidden_columns(settings, size);
      const auto pack = [&](Input input, int64_t first, int64_t count) {
        return count > 0 ? pack_rows(node.input(input), index * width + first, count, lowering)
                         : kernels::PackedMatrix();
      };
      const EdgePtr& halves = node.input(kBias);
      const std::shared_ptr<const float> bias = find_or_pack(
          lowering, {halves}, format_text("gates {} {} {} {}", index, width, size, settings.resets_after_product),
          width + size, [&](float* sums) {
            add_halves(settings, halves ? halves->constant()->data<float>() + index * 2 * width : nullptr, size, sums);
          });
      memory_.push_back(bias);
      packed_.push_back({pack(kInputWeights, 0, width), pack(kHiddenWeights, 0, columns),
                         pack(kHiddenWeights, columns, width - columns), bias.get()});
    }
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& x = call.input(kX);
    if (packed_.empty() && (x.dtype != DType::Float32 || x.shape[2] == 0 || x.shape[2] > kDeepestProduct))
      return nullptr;
    return std::make_unique<RecurrentPlan>(machine_, settings_, packed_, call);
  }

 private:
  kernels::PackedMatrix pack_rows(const EdgePtr& weights, int64_t first, int64_t count, const Lowering& lowering) {
    const int64_t depth = shape_of(weights)[2];
    const PackedWeights packed(
        lowering, weights, format_text("rows {} {}", first, count), machine_.packed(depth, count), 1,
        [&](const kernels::PackedMatrix& to) {
          const Tensor rows = weights->weight().reshaped({weights->weight().size() / depth, depth}).rows(first, count);
          pack_in_parallel(lowering, {rows.raw_data(), 1, depth, 0, depth, 0, count}, to);
        });
    memory_.push_back(packed.memory);
    return static_cast<const kernels::PackedMatrix&>(packed);
  }

  Machine machine_;
  RecurrentSettings settings_;
  std::vector<Weights> packed_;  // for each direction, where the weights are constants
  std::vector<std::shared_ptr<const void>> memory_;
};

// The rule may not have seen the weights yet, if it could not tell the input's type or rank.
bool has_packable_weights(const Node& node, const RecurrentSettings& settings) {
  if (!is_float_constant(node.input(kInputWeights)) || !is_float_constant(node.input(kHiddenWeights))) return false;
  const Shape input = shape_of(node.input(kInputWeights));
  if (input.rank() != 3 || input[0] != settings.directions || input[1] % settings.gates != 0) return false;
  const int64_t width = input[1];
  const EdgePtr& bias = node.input(kBias);
  return shape_of(node.input(kHiddenWeights)) == Shape{settings.directions, width, width / settings.gates} &&
         (!bias || (is_float_constant(bias) && shape_of(bias) == Shape{settings.directions, 2 * width}));
}

}  // namespace

Tuned tune_recurrent(const Node& node, const Lowering& lowering) {
  if (!is_one_of(node, {"GRU", "LSTM", "RNN"}) || node.outputs().empty()) return nullptr;
  const RecurrentSettings settings(node, node.is("GRU") ? Cell::Gru : node.is("LSTM") ? Cell::Lstm : Cell::Rnn);
  return std::make_shared<Recurrent>(node, settings, has_packable_weights(node, settings), lowering);
}

}  // namespace ferrule::cpu
