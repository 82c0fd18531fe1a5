#include "base/convert.h"
#include "ops/builder.h"
#include "ops/families.h"
#include "ops/listed.h"
#include "ops/movement.h"
#include "ops/tensor/arguments.h"

namespace ferrule {
namespace {

using RegionVisitor = FunctionRef<void(const Region&)>;

enum class PadMode { Constant, Reflect, Edge, Wrap };

// One axis of the output: padding, what cropping keeps of the input, and more padding.
struct PaddedAxis {
  int64_t size = 0;
  int64_t before = 0;
  int64_t kept = 0;
  int64_t first_kept = 0;  // in the input
  int64_t input_stride = 0;
  int64_t output_stride = 0;
};

// `before` holds what is added at the front of each axis; a negative number crops.
std::vector<PaddedAxis> padded_axes(const CallShapes& call, const Ints& before) {
  const Shape& input = call.input(0).shape;
  const Shape& output = call.output().shape;
  const Ints input_strides = strides_of(input);
  const Ints output_strides = strides_of(output);
  std::vector<PaddedAxis> axes;
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    const int64_t added = std::clamp<int64_t>(before[axis], 0, output[axis]);
    const int64_t cropped = -std::clamp<int64_t>(before[axis], -input[axis], 0);
    const int64_t kept = std::min(input[axis] - cropped, output[axis] - added);
    axes.push_back({output[axis], added, kept, cropped, input_strides[axis], output_strides[axis]});
  }
  return axes;
}

// The kept block, and a slab on either side of it for each axis. `filler` is an input that holds one element.
void pad_with_constant(const std::vector<PaddedAxis>& axes, size_t filler, RegionVisitor visit) {
  Region kept;
  for (const PaddedAxis& axis : axes) kept.add_axis(axis.size, axis.input_stride, axis.output_stride);
  for (size_t index = 0; index < axes.size(); ++index) {
    const PaddedAxis& axis = axes[index];
    const auto fill_slab = [&](int64_t first, int64_t last) {
      Region slab{kept.sizes, {.tensor = filler, .strides = Ints(axes.size(), 0)}, kept.to};
      slab.sizes[index] = last - first;
      slab.to.offset += first * axis.output_stride;
      if (first < last) visit(slab);
    };
    fill_slab(0, axis.before);
    fill_slab(axis.before + axis.kept, axis.size);
    if (axis.kept == 0) return;
    kept.sizes[index] = axis.kept;
    kept.from.offset += axis.first_kept * axis.input_stride;
    kept.to.offset += axis.before * axis.output_stride;
  }
  visit(kept);
}

// A stretch of one output axis that reads the kept input in steps of 1, 0 or -1, and recurs every `period`.
struct Segment {
  int64_t to = 0;
  int64_t length = 0;
  int64_t from = 0;
  int64_t step = 0;
  int64_t repeats = 1;
  int64_t period = 0;
};

// Adds the segments for the padding in [first, last): at most six, however wide it is.
void add_padding(const PaddedAxis& axis, PadMode mode, int64_t first, int64_t last, std::vector<Segment>& segments) {
  if (first == last) return;
  if (mode == PadMode::Edge) {
    return segments.push_back({first, last - first, first < axis.before ? 0 : axis.kept - 1, 0});
  }
  const int64_t sweep = mode == PadMode::Wrap ? axis.kept : axis.kept - 1;
  const int64_t period = mode == PadMode::Wrap ? sweep : 2 * sweep;
  const auto add_sweeps = [&](int64_t to, int64_t end, int64_t repeats) {
    for (; to < end; to += segments.back().length) {
      const int64_t phase = ((to - axis.before) % period + period) % period;
      const bool is_forward = phase < sweep;
      const int64_t length = std::min(sweep - phase % sweep, end - to);
      segments.push_back({to, length, is_forward ? phase : period - phase, is_forward ? 1 : -1, repeats, period});
    }
  };
  const int64_t whole_periods = (last - first) / period;
  if (whole_periods > 0) add_sweeps(first, first + period, whole_periods);
  add_sweeps(first + whole_periods * period, last, 1);
}

std::vector<Segment> segments_of(const PaddedAxis& axis, PadMode mode) {
  require(axis.kept > 0, "only the mode 'constant' can pad an axis that has no elements");
  if (axis.kept == 1) return {{0, axis.size, 0, 0}};
  std::vector<Segment> segments{{axis.before, axis.kept, 0, 1}};
  add_padding(axis, mode, 0, axis.before, segments);
  add_padding(axis, mode, axis.before + axis.kept, axis.size, segments);
  return segments;
}

// Visits each choice of one segment for every axis that is left.
void pad_from_input(std::span<const PaddedAxis> axes, PadMode mode, const Region& outer, RegionVisitor visit) {
  if (axes.empty()) return visit(outer);
  const PaddedAxis& axis = axes.front();
  for (const Segment& segment : segments_of(axis, mode)) {
    Region region = outer;
    region.from.offset += (axis.first_kept + segment.from) * axis.input_stride;
    region.to.offset += segment.to * axis.output_stride;
    if (segment.repeats > 1) region.add_axis(segment.repeats, 0, segment.period * axis.output_stride);
    region.add_axis(segment.length, segment.step * axis.input_stride, axis.output_stride);
    pad_from_input(axes.subspan(1), mode, region, visit);
  }
}

class Pad final : public MovementOperator {
 public:
  explicit Pad(const Node& node)
      : mode_(node.attributes.choice<PadMode>("mode", {"constant", "reflect", "edge", "wrap"})) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(1, types::kIndices);  // Of any rank: some exporters write one row.
    axes_.check(node);
    node.set_dtype(0, node.check_same_dtype(node.dtype(0), {0, 2}));
  }

  void infer_shapes(const Inference& node) const override {
    Dims output = node.dims(0);
    if (mode_ == PadMode::Constant) node.check_scalar(2);
    const std::optional<Ints> named = axes_.integers(node);
    if (!named) return set_rank(node, 0, output.size());
    const size_t count = node.has_input(3) ? named->size() : output.size();
    const std::vector<size_t> axes = distinct_axes(*named, count, output.size());
    const Dims pads = pads_.elements(node).value_or(Dims(2 * count));
    require(pads.size() == 2 * count, "expected {} pads, found {}", 2 * count, pads.size());
    for (size_t i = 0; i < count; ++i) output[axes[i]] = output[axes[i]] + pads[i] + pads[count + i];
    node.set_dims(0, std::move(output));
  }

  void for_each_region(const CallShapes& call, RegionVisitor visit) const override {
    if (call.output().size() == 0) return;
    const Ints pads = pads_.integers(call);
    Ints before(call.output().rank(), 0);
    const std::vector<size_t> named = distinct_axes(axes_.integers(call), pads.size() / 2, before.size());
    for (size_t i = 0; i < named.size(); ++i) before[named[i]] = pads[i];
    const std::vector<PaddedAxis> axes = padded_axes(call, before);
    if (mode_ != PadMode::Constant) return pad_from_input(axes, mode_, {}, visit);
    pad_with_constant(axes, call.has_input(2) ? 2 : Region::kZeros, visit);
  }

 private:
  PadMode mode_;
  ListArgument pads_{1};
  ListArgument axes_{3};
};

// Before opset 11, the pads and the value were attributes.
void expand_early_pad(Node& node) {
  const Builder add(node);
  std::vector<EdgePtr> inputs{node.input(0), integers_edge(node.attributes.get<Ints>("pads"))};
  if (const float value = node.attributes.get<float>("value"); value != 0) {
    inputs.push_back(add("CastLike", {scalar_edge(value), node.input(0)}));
  }
  replace_edge(node.output(), add("Pad", inputs, {{"mode", node.attributes.get<std::string>("mode")}}));
}

class CenterCropPad final : public MovementOperator {
 public:
  explicit CenterCropPad(const Node& node) : axes_(node.attributes.integers("axes")) {}

  void infer_types(const Inference& node) const override {
    ListArgument(1).check(node);
    node.set_dtype(0, node.dtype(0));
  }

  void infer_shapes(const Inference& node) const override {
    Dims output = node.dims(0);
    const std::vector<size_t> axes = distinct_axes(axes_, axes_.empty() ? output.size() : axes_.size(), output.size());
    const Dims sizes = node.elements(1).value_or(Dims(axes.size()));
    require(sizes.size() == axes.size(), "expected {} sizes, found {}", axes.size(), sizes.size());
    for (size_t i = 0; i < axes.size(); ++i) output[axes[i]] = sizes[i];
    node.set_dims(0, std::move(output));
  }

  void for_each_region(const CallShapes& call, RegionVisitor visit) const override {
    if (call.output().size() == 0) return;
    Ints before;
    for (size_t axis = 0; axis < call.output().rank(); ++axis) {
      before.push_back((call.output().shape[axis] - call.input(0).shape[axis]) / 2);
    }
    pad_with_constant(padded_axes(call, before), Region::kZeros, visit);
  }

 private:
  Ints axes_;
};

}  // namespace

OperatorFamily pad_operators() {
  const AttributeSpecs pad_attributes{
      "mode:constant|reflect|edge|wrap paddings:ints!@1 pads:ints!@2-10 value:float=0@1-10"};
  return {
      {.name = "Pad", .since = 2, .expand = expand_early_pad, .attributes = pad_attributes},
      {.name = "Pad",
       .since = 11,
       .inputs = {2, 4},
       .shape_inputs = inputs_at(1, 3),
       .make = make<Pad>,
       .older = {.before = 18, .inputs = {2, 3}},
       .attributes = pad_attributes},
      {.name = "CenterCropPad",
       .since = 18,
       .inputs = {2},
       .shape_inputs = inputs_at(1),
       .make = if_listed("CenterCropPad", make<CenterCropPad>),
       .attributes = {"axes:ints"}},
  };
}

}  // namespace ferrule
