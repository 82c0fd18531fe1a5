// Reading the lists and axes that steer an operator.
#pragma once

#include <bitset>
#include <optional>

#include "ops/call_shapes.h"

namespace ferrule {

// A list of integers that early opsets give as an attribute, and later ones as an input. Absent, it is empty.
class ListArgument {
 public:
  explicit ListArgument(size_t input) : input_(input) {}
  ListArgument(size_t input, const Node& node, std::string_view attribute);

  bool is_given(const Inference& node) const { return node.has_input(input_) || attribute_.has_value(); }
  // For infer_types.
  void check(const Inference& node) const;

  // As Inference's methods of these names.
  std::optional<Dims> elements(const Inference& node) const;
  std::optional<Ints> integers(const Inference& node) const;
  Ints integers(const CallShapes& call) const;
  Ints integers(const Call& call) const { return integers(CallShapes::of_run(call)); }

 private:
  size_t input_;
  std::optional<Ints> attribute_;
};

using AxisSet = std::bitset<Shape::kMaxRank>;

// An axis may be named twice.
AxisSet axis_set(const Ints& axes, size_t rank);

// Counted from the front, in the given order, and each named once. An empty list stands for the first `count` axes;
// any other must be that long.
std::vector<size_t> distinct_axes(const Ints& axes, size_t count, size_t rank);

// Sets the output's rank alone.
void set_rank(const Inference& node, size_t output, size_t rank);

// A tensor seen as three axes: those before one axis, that axis, and those after it.
struct AroundAxis {
  AroundAxis(const TensorInfo& view, size_t axis)
      : outer(view.extent(0, axis)), length(view.shape[axis]), inner(view.extent(axis + 1, view.rank())) {}

  // The lines that run along the axis, and where each starts. Their elements lie `inner` apart.
  int64_t line_count() const { return outer * inner; }
  int64_t line_start(int64_t line) const { return line / inner * length * inner + line % inner; }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

// In any order, and on any of the workers.
void for_each_line(const AroundAxis& around, Workers& workers, FunctionRef<void(int64_t line)> visit);

}  // namespace ferrule
