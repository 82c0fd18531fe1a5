#include "ops/families.h"
#include "ops/movement.h"
#include "ops/tensor/arguments.h"

namespace ferrule {
namespace {

// No size reaches it, so larger indices and steps all mean the same, and can be cut to it before arithmetic.
constexpr int64_t kBeyondAnySize = 2 * Shape::kMaxElements;

int64_t bounded(int64_t index) {
  return std::clamp(index, -kBeyondAnySize, kBeyondAnySize);
}

struct Stretch {
  int64_t start;
  int64_t length;
};

Stretch stretch_of(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (size == 0) return {0, 0};
  const auto place = [&](int64_t index, int64_t lowest) {
    return std::clamp(index < 0 ? index + size : index, lowest, step > 0 ? size : size - 1);
  };
  const int64_t first = place(start, 0);
  const int64_t distance = step > 0 ? place(end, 0) - first : first - place(end, -1);
  return {first, std::max<int64_t>(ceil_divide(distance, std::abs(bounded(step))), 0)};
}

bool surely_at_most(const Dim& a, const Dim& b) {
  return (b - a).lower_bound() >= 0;
}

// Where a forward slice's start or end falls, if it is sure whether it is clamped.
Dim forward_position(const Dim& given, const Dim& size) {
  Dim index = given.is_number() ? bounded(given.number()) : given;
  if (index.is(0) || index.is(-kBeyondAnySize)) return 0;
  if (index.is(kBeyondAnySize) || surely_at_most(size, index)) return size;
  if (surely_at_most(0, index) && surely_at_most(index, size)) return index;
  if (surely_at_most(index, -1) && surely_at_most(0, index + size)) return index + size;
  return {};
}

Dim sliced_size(const Dim& size, const Dim& start, const Dim& end, const Dim& step) {
  require(!step.is(0), "a step must not be 0");
  if (!step.is_number()) return {};
  if (size.is_number() && start.is_number() && end.is_number()) {
    return stretch_of(size.number(), start.number(), end.number(), step.number()).length;
  }
  if (step.number() < 0) {
    const bool reverses_all = step.is(-1) && start.is(-1) && end.is_number() && end.number() <= -kBeyondAnySize;
    return reverses_all ? size : Dim();
  }
  const Dim distance = forward_position(end, size) - forward_position(start, size);
  return surely_at_most(0, distance) ? ceil_divide(distance, step.number()) : Dim();
}

class Slice final : public MovementOperator {
 public:
  explicit Slice(const Node& node) : starts_(1, node, "starts"), ends_(2, node, "ends"), axes_(3, node, "axes") {}

  void infer_types(const Inference& node) const override {
    require(starts_.is_given(node) && ends_.is_given(node), "the starts or the ends are missing");
    for (const ListArgument* list : {&starts_, &ends_, &axes_, &steps_}) list->check(node);
    node.set_dtype(0, node.dtype(0));
  }

  void infer_shapes(const Inference& node) const override {
    if (!node.input(0).dims) return;
    Dims output = node.dims(0);
    std::optional<Dims> starts = starts_.elements(node);
    const std::optional<Ints> named = axes_.integers(node);
    if (!named || (!starts && named->empty())) return set_rank(node, 0, output.size());
    const size_t count = starts ? starts->size() : named->size();
    const std::vector<size_t> axes = distinct_axes(*named, count, output.size());
    if (!starts) starts.emplace(count);
    const Dims ends = ends_.elements(node).value_or(Dims(count));
    Dims steps = steps_.elements(node).value_or(Dims(count));
    if (steps.empty()) steps.resize(count, 1);
    require(ends.size() == count && steps.size() == count, "expected {} ends and steps, found {} and {}", count,
            ends.size(), steps.size());
    for (size_t i = 0; i < count; ++i) output[axes[i]] = sliced_size(output[axes[i]], (*starts)[i], ends[i], steps[i]);
    node.set_dims(0, std::move(output));
  }

  void for_each_region(const CallShapes& call, FunctionRef<void(const Region&)> visit) const override {
    const Shape& input = call.input(0).shape;
    const Shape& output = call.output().shape;
    const Ints starts = starts_.integers(call);
    const Ints ends = ends_.integers(call);
    const Ints steps = steps_.integers(call);
    const std::vector<size_t> axes = distinct_axes(axes_.integers(call), starts.size(), input.rank());
    Region region{output.to_vector(), {.strides = strides_of(input)}, {.strides = strides_of(output)}};
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t step = steps.empty() ? 1 : steps[i];
      const Stretch stretch = stretch_of(input[axes[i]], starts[i], ends[i], step);
      int64_t& stride = region.from.strides[axes[i]];
      region.from.offset += stretch.start * stride;
      // A step that is never taken may be large enough to overflow.
      if (stretch.length > 1) stride *= step;
    }
    visit(region);
  }

 private:
  ListArgument starts_;
  ListArgument ends_;
  ListArgument axes_;
  ListArgument steps_{4};
};

}  // namespace

OperatorFamily slice_operators() {
  return {
      {.name = "Slice",
       .inputs = {3, 5},
       .shape_inputs = inputs_at(1, 2, 3, 4),
       .traits = kAnyRank,
       .make = make<Slice>,
       .older = {.before = 10},
       .attributes = {"axes:ints@1-9 ends:ints!@1-9 starts:ints!@1-9"}},
  };
}

}  // namespace ferrule
