// The steps that move, add and remove axes.
#include <algorithm>

#include "wrap/steps/steps.h"

namespace ferrule::wrapping {
namespace {

constexpr auto kMostAxes = static_cast<int64_t>(Shape::kMaxRank);

Ints take_axes(Arguments& arguments) {
  std::vector<double> numbers = arguments.take_numbers();
  if (const std::optional<double> first = arguments.take_number("axis axes dim")) numbers.push_back(*first);
  Ints axes;
  for (const double number : numbers) axes.push_back(whole_number(number, -kMostAxes, kMostAxes - 1, "an axis"));
  return axes;
}

// Counts them from the front of `rank` axes, in rising order.
void sort_axes(Ints& axes, int64_t rank, const Flow& flow) {
  for (int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) refuse("the axis {} is out of range for {}", axis, flow);
    if (axis < 0) axis += rank;
  }
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) refuse("an axis is given twice: {}", axes);
}

// Those of size 1; or else the first, if its size is open, since that is a batch.
Ints axes_to_squeeze(const Flow& flow) {
  Ints axes;
  for (int64_t axis = 0; axis < flow.rank(); ++axis) {
    if (flow.sizes[axis].size == 1) axes.push_back(axis);
  }
  if (axes.empty() && flow.rank() > 0 && flow.sizes.front().size < 0) return {0};
  if (axes.empty()) refuse("{} has no axis of size 1", flow);
  return axes;
}

// Applies a step to each result.
void for_each_result(Chain& chain, FunctionRef<void()> step) {
  step();
  for (Flow& other : chain.other_results) {
    std::swap(chain.flow, other);
    step();
    std::swap(chain.flow, other);
  }
}

void remove_axes(Chain& chain, Ints axes) {
  Flow& flow = chain.flow;
  if (!flow.has_rank) return axes.empty() ? chain.apply("Squeeze") : chain.apply_on_axes("Squeeze", axes);
  if (axes.empty()) axes = axes_to_squeeze(flow);
  sort_axes(axes, flow.rank(), flow);
  for (const int64_t axis : axes) {
    if (flow.sizes[axis].size < 0 || flow.sizes[axis].size == 1) continue;
    Flow wanted = flow;
    wanted.sizes[axis].size = 1;
    refuse("expected {}, with a size of 1 on axis {}, found {}", wanted, axis, flow);
  }
  if (axes.back() >= flow.rank() - 3) flow.layout = Layout::Unknown;
  chain.apply_on_axes("Squeeze", axes);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) flow.sizes.erase(flow.sizes.begin() + *axis);
}

void insert_axes(Chain& chain, Ints axes) {
  Flow& flow = chain.flow;
  if (!flow.has_rank) return chain.apply_on_axes("Unsqueeze", axes);
  const int64_t rank = flow.rank() + std::ssize(axes);
  if (rank > kMostAxes) fail(ErrorCode::LimitExceeded, "a rank of {} is over the limit of {}", rank, kMostAxes);
  sort_axes(axes, rank, flow);
  chain.apply_on_axes("Unsqueeze", axes);
  for (const int64_t axis : axes) flow.sizes.insert(flow.sizes.begin() + axis, {1, ""});
  if (axes.back() >= rank - 3) flow.layout = Layout::Unknown;
}

}  // namespace

void channels_first(Chain& chain, Arguments& /*arguments*/) {
  Flow& flow = chain.flow;
  if (flow.layout != Layout::ChannelsLast) refuse("expected [height, width, channels], found {}", flow);
  chain.move_axis(flow.axis(-1), flow.axis(-3));
  flow.layout = Layout::ChannelsFirst;
}

void channels_last(Chain& chain, Arguments& /*arguments*/) {
  Flow& flow = chain.flow;
  if (flow.has_rank && flow.rank() < 3) refuse("expected [channels, height, width], found {}", flow);
  chain.move_axis(flow.axis(-3), flow.axis(-1));
  flow.layout = Layout::ChannelsLast;
}

void unsqueeze(Chain& chain, Arguments& arguments) {
  const Ints axes = take_axes(arguments);
  for_each_result(chain, [&] { insert_axes(chain, axes.empty() ? Ints{0} : axes); });
}

void squeeze(Chain& chain, Arguments& arguments) {
  const Ints axes = take_axes(arguments);
  for_each_result(chain, [&] { remove_axes(chain, axes); });
}

int64_t count_axes(Arguments arguments) {
  return std::max<int64_t>(std::ssize(take_axes(arguments)), 1);
}

}  // namespace ferrule::wrapping
