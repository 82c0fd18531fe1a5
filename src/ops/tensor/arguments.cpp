#include "ops/tensor/arguments.h"

#include "base/convert.h"

namespace ferrule {

ListArgument::ListArgument(size_t input, const Node& node, std::string_view attribute) : input_(input) {
  if (const Ints* values = node.attributes.find<Ints>(attribute)) attribute_ = *values;
}

void ListArgument::check(const Inference& node) const {
  if (!node.has_input(input_)) return;
  node.check_dtype(input_, types::kIndices);
  const Fact& list = node.input(input_);
  require(!list.dims || list.dims->size() <= 1, "input {} must have rank 1, found {}", input_, list);
}

std::optional<Dims> ListArgument::elements(const Inference& node) const {
  return node.has_input(input_) ? node.elements(input_) : to_dims(attribute_.value_or(Ints()));
}

std::optional<Ints> ListArgument::integers(const Inference& node) const {
  const std::optional<Dims> known = elements(node);
  return known ? to_numbers(*known) : std::nullopt;
}

Ints ListArgument::integers(const CallShapes& call) const {
  return call.has_input(input_) ? to_integers(call.contents(input_)) : attribute_.value_or(Ints());
}

AxisSet axis_set(const Ints& axes, size_t rank) {
  if (rank > Shape::kMaxRank) {
    fail(ErrorCode::LimitExceeded, "a rank of {} is over the limit of {}", rank, Shape::kMaxRank);
  }
  AxisSet set;
  for (const int64_t axis : axes) set[checked_axis(axis, rank)] = true;
  return set;
}

std::vector<size_t> distinct_axes(const Ints& axes, size_t count, size_t rank) {
  require(count <= rank, "expected at most {} axes, found {}", rank, count);
  require(axes.empty() || axes.size() == count, "expected {} axes, found {}", count, axes.size());
  require(axis_set(axes, rank).count() == axes.size(), "the axes {} name one twice", axes);
  std::vector<size_t> positions(count);
  for (size_t i = 0; i < count; ++i) positions[i] = axes.empty() ? i : checked_axis(axes[i], rank);
  return positions;
}

void set_rank(const Inference& node, size_t output, size_t rank) {
  node.set_dims(output, Dims(rank));
}

void for_each_line(const AroundAxis& around, Workers& workers, FunctionRef<void(int64_t line)> visit) {
  workers.for_ranges(around.line_count(), static_cast<double>(around.length), [&](int64_t first, int64_t last, int) {
    for (int64_t line = first; line < last; ++line) visit(line);
  });
}

}  // namespace ferrule
