// RNN, GRU and LSTM.
#include "cuda/steps/steps.h"
#include "ops/recurrent/settings.h"

namespace ferrule::cuda {
namespace {

enum Input : size_t { kX, kWeights, kRecurrence, kBias, kLengths, kHidden, kCell, kPeepholes };

constexpr std::pair<std::string_view, Cell> kCells[] = {{"RNN", Cell::Rnn}, {"GRU", Cell::Gru}, {"LSTM", Cell::Lstm}};

// A sigmoid for the gates, where there are any, and tanh for the rest.
bool has_usual_activations(const RecurrentSettings& settings) {
  using enum GateFunction;
  const size_t count = settings.activations.size() / static_cast<size_t>(settings.directions);
  for (size_t index = 0; index < settings.activations.size(); ++index) {
    if (settings.activations[index].function != (count > 1 && index % count == 0 ? Sigmoid : Tanh)) return false;
  }
  return true;
}

// The products of all steps' inputs, for each direction.
const float* input_sums(Launch& launch) {
  const Shape& weights = launch.input(kWeights).shape;
  ProductArguments p{};
  p.a = launch.in(kX);
  p.b = launch.in(kWeights);
  p.batches = narrow(weights[0]);
  p.rows = narrow(launch.input(kX).extent(0, 2));
  p.columns = p.y_stride = narrow(weights[1]);
  p.depth = p.a_stride = p.b_column_stride = narrow(weights[2]);
  p.b_depth_stride = 1;
  p.scale = 1;
  p.y = launch.scratch(weights[0] * p.rows * p.columns);
  p.batch = walk_of<4>(StridedWalk({weights[0]}, {{0}, {weights[1] * weights[2]}, {p.rows * weights[1]}, {0}}));
  if (p.rows > 0) multiply(launch, p);
  return p.y;
}

void launch_recurrent(Launch& launch, const RecurrentSettings& settings) {
  const Shape& x = launch.input(kX).shape;
  const RecurrentArguments p{.sums = input_sums(launch),
                             .recurrence = launch.in(kRecurrence),
                             .bias = launch.in(kBias),
                             .peepholes = launch.in(kPeepholes),
                             .lengths = launch.in<int>(kLengths),
                             .initial = {launch.in(kHidden), launch.in(kCell)},
                             .y = launch.out(0),
                             .last = {launch.out(1), launch.out(2)},
                             .gates = narrow(settings.gates),
                             .size = narrow(launch.input(kRecurrence).shape[2]),
                             .steps = narrow(x[settings.is_batch_first ? 1 : 0]),
                             .batch = narrow(x[settings.is_batch_first ? 0 : 1]),
                             .directions = narrow(settings.directions),
                             .is_reversed = settings.direction == Direction::Reverse,
                             .is_batch_first = settings.is_batch_first,
                             .couples_gates = settings.couples_gates,
                             .resets_after_product = settings.resets_after_product,
                             .clip = static_cast<float>(settings.clip),
                             .reporter = launch.reporter()};
  launch.blocks(kernel::recur, settings.directions * p.batch, p);
}

}  // namespace

std::optional<Step> recurrent_step(const Node& node) {
  const std::optional<Cell> cell = cpu::named(node, kCells);
  if (!cell || !is_float(node.input(kX))) return std::nullopt;
  const RecurrentSettings settings(node, *cell);
  const Dim size =
      rank_of(node.input(kRecurrence)) == 3U ? node.input(kRecurrence)->fact.dims.value()[2] : settings.hidden_size;
  if (!has_usual_activations(settings) || !size.is_number() || size.number() > kMostHidden) return std::nullopt;
  return Step{"recurrent", [settings](Launch& launch) { launch_recurrent(launch, settings); }};
}

}  // namespace ferrule::cuda
