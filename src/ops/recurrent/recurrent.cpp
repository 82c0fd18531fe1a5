// RNN, GRU and LSTM. They share their inputs, outputs and walk through time, and differ in one step.
#include <cmath>
#include <cstring>

#include "ops/families.h"
#include "ops/linalg/matrix.h"
#include "ops/nn/checks.h"
#include "ops/nn/scratch.h"
#include "ops/recurrent/settings.h"
#include "ops/shared_attributes.h"

namespace ferrule {
namespace {

enum Input : size_t { kX, kWeights, kRecurrence, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };

Strings default_activations(Cell cell) {
  if (cell == Cell::Rnn) return {"Tanh"};
  return cell == Cell::Gru ? Strings{"Sigmoid", "Tanh"} : Strings{"Sigmoid", "Tanh", "Tanh"};
}

// One direction of one layer.
template <class T>
class Pass {
 public:
  Pass(const RecurrentSettings& settings, const Call& call, int64_t direction)
      : settings_(settings),
        call_(call),
        direction_(direction),
        steps_(call.input(kX).shape[settings.is_batch_first ? 1 : 0]),
        batch_(call.input(kX).shape[settings.is_batch_first ? 0 : 1]),
        size_(call.input(kRecurrence).shape[2]),
        width_(settings.gates * size_),
        lengths_(call.has_input(kLengths) ? call.input(kLengths).data<std::int32_t>() : nullptr),
        activations_(&settings.activations[static_cast<size_t>(direction) * settings.activations.size() / 2]),
        from_input_(steps_ * batch_, width_),
        from_state_(batch_, width_),
        hidden_(batch_, size_),
        cell_(batch_, size_) {}

  void run() const {
    load_state(kInitialHidden, hidden_);
    load_state(kInitialCell, cell_);
    const int64_t features = call_.input(kX).shape[2];
    start_with_bias(from_input_, steps_ * batch_, 0);
    multiply_add<T>({steps_ * batch_, width_, features}, {call_.input(kX).template data<T>(), features},
                    {part_of(kWeights), 1, features}, {from_input_.data(), width_}, call_.workers());
    for (int64_t step = 0; step < steps_; ++step) advance(step);
    store_state(hidden_, 1);
    store_state(cell_, 2);
  }

 private:
  // This direction's part of the weights at `index`; null where they are omitted.
  const T* part_of(Input index) const {
    const TensorView* input = call_.find_input(index);
    return input == nullptr ? nullptr : input->data<T>() + direction_ * input->extent(1, input->rank());
  }

  int64_t length_of(int64_t item) const { return lengths_ == nullptr ? steps_ : lengths_[item]; }

  int64_t time_of(int64_t step, int64_t item) const {
    return settings_.direction == Direction::Reverse || direction_ == 1 ? length_of(item) - 1 - step : step;
  }

  int64_t state_offset(int64_t item) const {
    return size_ * (settings_.is_batch_first ? item * settings_.directions + direction_ : direction_ * batch_ + item);
  }

  void load_state(Input index, const Scratch<T>& state) const {
    const TensorView* initial = call_.find_input(index);
    for (int64_t item = 0; item < batch_; ++item) {
      std::fill_n(state.row(item), size_, T{});
      // A sequence whose length is given as 0 ends in a state of zeros, as in ONNX Runtime.
      if (initial == nullptr || (lengths_ != nullptr && lengths_[item] == 0)) continue;
      std::copy_n(initial->data<T>() + state_offset(item), size_, state.row(item));
    }
  }

  void store_state(const Scratch<T>& state, size_t output) const {
    for (int64_t item = 0; call_.has_output(output) && item < batch_; ++item) {
      std::copy_n(state.row(item), size_, call_.output(output).template data<T>() + state_offset(item));
    }
  }

  // The bias holds the input's half, and then the state's.
  void start_with_bias(const Scratch<T>& sums, int64_t rows, int64_t half) const {
    const T* bias = part_of(kBias);
    if (bias == nullptr) std::fill_n(sums.data(), rows * width_, T{});
    for (int64_t row = 0; bias != nullptr && row < rows; ++row)
      std::copy_n(bias + half * width_, width_, sums.row(row));
  }

  // Adds the product of `state` and the recurrence weights of gates [first, last) to from_state_.
  void project(const Scratch<T>& state, int64_t first, int64_t last) const {
    multiply_add<T>({batch_, (last - first) * size_, size_}, {state.data(), size_},
                    {part_of(kRecurrence) + first * size_ * size_, 1, size_},
                    {from_state_.data() + first * size_, width_}, call_.workers());
  }

  double gate(size_t activation, double sum) const {
    return activations_[activation](std::clamp(sum, -settings_.clip, settings_.clip));
  }

  const T* input_sums(int64_t step, int64_t item) const {
    const int64_t time = time_of(step, item);
    return from_input_.row(settings_.is_batch_first ? item * steps_ + time : time * batch_ + item);
  }

  void advance(int64_t step) const {
    start_with_bias(from_state_, batch_, 1);
    if (settings_.cell == Cell::Gru && !settings_.resets_after_product) {
      project(hidden_, 0, 2);
      reset_state(step);
      project(cell_, 2, 3);
    } else {
      project(hidden_, 0, settings_.gates);
    }
    for (int64_t item = 0; item < batch_; ++item) {
      if (step >= length_of(item)) continue;
      update(input_sums(step, item), from_state_.row(item), hidden_.row(item), cell_.row(item));
      const int64_t time = time_of(step, item);
      const int64_t row = settings_.is_batch_first ? (item * steps_ + time) * settings_.directions + direction_
                                                   : (time * settings_.directions + direction_) * batch_ + item;
      std::copy_n(hidden_.row(item), size_, call_.output().template data<T>() + row * size_);
    }
  }

  // A GRU has no cell state, so that holds the hidden state times the reset gate.
  void reset_state(int64_t step) const {
    for (int64_t item = 0; item < batch_; ++item) {
      if (step >= length_of(item)) continue;
      const T* x = input_sums(step, item) + size_;
      const T* r = from_state_.row(item) + size_;
      for (int64_t i = 0; i < size_; ++i)
        cell_.row(item)[i] = static_cast<T>(gate(0, x[i] + r[i]) * hidden_.row(item)[i]);
    }
  }

  // `x` and `r` are the gates' sums from the input and from the state. A GRU's gates are update, reset and candidate;
  // an LSTM's are input, output, forget and candidate.
  void update(const T* x, const T* r, T* hidden, T* cell) const {
    const T* peepholes = part_of(kPeepholes);
    for (int64_t i = 0; i < size_; ++i) {
      const auto sum = [&](int64_t index) -> double { return x[index * size_ + i] + r[index * size_ + i]; };
      const auto peep = [&](int64_t index) {
        return peepholes == nullptr ? 0 : peepholes[index * size_ + i] * cell[i];
      };
      if (settings_.cell == Cell::Rnn) {
        hidden[i] = static_cast<T>(gate(0, sum(0)));
      } else if (settings_.cell == Cell::Gru) {
        const double keep = gate(0, sum(0));
        const double reset = settings_.resets_after_product ? gate(0, sum(1)) : 1;
        const double candidate = gate(1, x[2 * size_ + i] + reset * r[2 * size_ + i]);
        hidden[i] = static_cast<T>((1 - keep) * candidate + keep * hidden[i]);
      } else {
        const double admit = gate(0, sum(0) + peep(0));
        const double keep = settings_.couples_gates ? 1 - admit : gate(0, sum(2) + peep(2));
        cell[i] = static_cast<T>(keep * cell[i] + admit * gate(1, sum(3)));
        hidden[i] = static_cast<T>(gate(0, sum(1) + peep(1)) * activations_[2](cell[i]));
      }
    }
  }

  const RecurrentSettings& settings_;
  const Call& call_;
  int64_t direction_;
  int64_t steps_;
  int64_t batch_;
  int64_t size_;
  int64_t width_;  // of all gates together
  const std::int32_t* lengths_;
  const Activation* activations_;
  Scratch<T> from_input_;
  Scratch<T> from_state_;
  Scratch<T> hidden_;
  Scratch<T> cell_;
};

class Recurrent final : public Operator {
 public:
  Recurrent(const Node& node, Cell cell) : settings_(node, cell) {}

  void infer_types(const Inference& node) const override {
    const DType dtype = node.check_same_dtype(
        types::kFloats, {kX, kWeights, kRecurrence, kBias, kInitialHidden, kInitialCell, kPeepholes});
    node.check_dtype(kLengths, DType::Int32);
    for (size_t index = 0; index < node.output_count(); ++index) node.set_dtype(index, dtype);
  }

  void infer_shapes(const Inference& node) const override {
    const Dims x = node.dims_or_unknown(kX, 3);
    const Dim size =
        unify(node.dims_or_unknown(kRecurrence, 3)[2], settings_.hidden_size, "the last size of R and hidden_size");
    const Dim width = size * settings_.gates;
    const Dim directions = settings_.directions;
    const bool is_batch_first = settings_.is_batch_first;
    const Dim& batch = x[is_batch_first ? 0 : 1];
    const Dims state = is_batch_first ? Dims{batch, directions, size} : Dims{directions, batch, size};
    const auto check = [&](Input index, const Dims& expected) {
      if (node.has_input(index) && node.input(index).dims) node.check_dims(index, expected);
    };
    check(kWeights, {directions, width, x[2]});
    check(kRecurrence, {directions, width, size});
    check(kBias, {directions, width * 2});
    check(kLengths, {batch});
    check(kInitialHidden, state);
    check(kInitialCell, state);
    check(kPeepholes, {directions, size * 3});
    node.set_dims(0, is_batch_first ? Dims{batch, x[1], directions, size} : Dims{x[0], directions, batch, size});
    node.set_dims(1, state);
    node.set_dims(2, state);
  }

  void run(const Call& call) const override {
    if (const TensorView* lengths = call.find_input(kLengths)) {
      const int64_t steps = call.input(kX).shape[settings_.is_batch_first ? 1 : 0];
      for (const std::int32_t length : lengths->span<std::int32_t>()) {
        require(length >= 0 && length <= steps, "sequence_lens must lie in [0, {}], found {}", steps, length);
      }
      // Steps past a sequence's end give zeros.
      if (call.output().size() > 0) std::memset(call.output().memory, 0, call.output().byte_size());
    }
    dispatch(FloatTypes{}, call.input(kX).dtype, [&]<class T>(T) {
      for (int64_t direction = 0; direction < settings_.directions; ++direction)
        Pass<T>(settings_, call, direction).run();
    });
  }

 private:
  RecurrentSettings settings_;
};

constexpr Traits kTraits = kWidenHalves | kAnyRank;
}  // namespace

RecurrentSettings::RecurrentSettings(const Node& node, Cell kind)
    : cell(kind),
      gates(static_cast<int64_t>(kind)),
      direction(node.attributes.choice<Direction>("direction", {"forward", "reverse", "bidirectional"})),
      directions(direction == Direction::Bidirectional ? 2 : 1),
      hidden_size(node.attributes.has("hidden_size") ? count_attribute(node, "hidden_size") : Dim()),
      is_batch_first(node.attributes.flag("layout")),
      couples_gates(node.attributes.flag("input_forget")),
      resets_after_product(node.attributes.flag("linear_before_reset")),
      clip(node.attributes.get<float>("clip")),
      activations(read_activations(node.attributes, default_activations(kind), directions)) {
  require(clip > 0, "clip must be positive, found {}", clip);
}

OperatorFamily recurrent_operators() {
  return {
      {.name = "GRU",
       .inputs = {3, 6},
       .outputs = {0, 2},
       .traits = kTraits,
       .make = make<Recurrent, Cell::Gru>,
       .attributes = {kRecurrentAttributes,
                      "layout:flag=0@14+ linear_before_reset:flag=0@3+ output_sequence:flag=0@1-6"}},
      {.name = "LSTM",
       .inputs = {3, 8},
       .outputs = {0, 3},
       .traits = kTraits,
       .make = make<Recurrent, Cell::Lstm>,
       .attributes = {kRecurrentAttributes, "input_forget:flag=0 layout:flag=0@14+ output_sequence:flag=0@1-6"}},
      {.name = "RNN",
       .inputs = {3, 6},
       .outputs = {0, 2},
       .traits = kTraits,
       .make = make<Recurrent, Cell::Rnn>,
       .attributes = {kRecurrentAttributes, "layout:flag=0@14+ output_sequence:flag=0@1-6"}},
  };
}

}  // namespace ferrule
