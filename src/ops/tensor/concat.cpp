// Concat and Split, which undo each other.
#include "ops/families.h"
#include "ops/movement.h"
#include "ops/tensor/arguments.h"

namespace ferrule {
namespace {

// Visits the regions that join the inputs into the output, or split the input into the outputs.
void for_each_part(const CallShapes& call, int64_t given_axis, bool joins, FunctionRef<void(const Region&)> visit) {
  const TensorInfo& whole = joins ? call.output() : call.input(0);
  const size_t axis = checked_axis(given_axis, whole.rank());
  const AroundAxis around(whole, axis);
  Placement in_whole{.strides = {around.length * around.inner, 1}};
  for (size_t index = 0; index < (joins ? call.input_count() : call.output_count()); ++index) {
    if (joins && !call.has_input(index)) continue;
    const TensorInfo& part = joins ? call.input(index) : call.output(index);
    if (part.size() == 0) continue;
    const int64_t row = part.shape[axis] * around.inner;
    const Placement in_part{.tensor = index, .strides = {row, 1}};
    visit({{around.outer, row}, joins ? in_part : in_whole, joins ? in_whole : in_part});
    in_whole.offset += row;
  }
}

class Concat final : public MovementOperator {
 public:
  explicit Concat(const Node& node) : axis_(node.attributes.get<int64_t>("axis")) {}

  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_same_dtype(node.dtype(0))); }

  void infer_shapes(const Inference& node) const override {
    std::vector<const Dims*> parts;
    bool has_ranks = true;
    for (size_t index = 0; index < node.input_count(); ++index) {
      if (!node.has_input(index)) continue;
      has_ranks &= node.input(index).dims.has_value();
      if (node.input(index).dims)
        parts.push_back(parts.empty() ? &node.dims(index) : &node.dims(index, parts[0]->size()));
    }
    if (parts.empty()) return;
    const size_t joined = checked_axis(axis_, parts[0]->size());
    Dim length = has_ranks ? Dim(0) : Dim();
    for (const Dims* part : parts) length = length + (*part)[joined];
    Dims output = other_sizes(parts, joined, has_ranks);
    output[joined] = length;
    node.set_dims(0, std::move(output));
  }

  void for_each_region(const CallShapes& call, FunctionRef<void(const Region&)> visit) const override {
    for_each_part(call, axis_, true, visit);
  }

 private:
  // A part of length 0 need not fit the others, unless all have that length: an empty cache [1, 2, 0, 4] joins
  // [3, 2, 5, 4], as in ONNX Runtime. So a part's sizes count only where its length is known to be positive.
  static Dims other_sizes(std::vector<const Dims*> parts, size_t joined, bool are_all_parts) {
    const auto is_empty = [&](const Dims* part) { return (*part)[joined].is(0); };
    const auto may_be_empty = [&](const Dims* part) { return (*part)[joined].lower_bound().value_or(0) <= 0; };
    const bool has_filled = !std::ranges::all_of(parts, may_be_empty);
    if (!has_filled && !are_all_parts) return Dims(parts[0]->size());
    const bool must_fit = has_filled || std::ranges::all_of(parts, is_empty);
    if (has_filled) std::erase_if(parts, may_be_empty);
    if (!must_fit) std::erase_if(parts, is_empty);
    Dims sizes = *parts[0];
    for (const Dims* part : parts) {
      for (size_t axis = 0; axis < sizes.size(); ++axis) {
        if (axis == joined || surely_equal(sizes[axis], (*part)[axis])) continue;
        sizes[axis] = must_fit ? unify(sizes[axis], (*part)[axis], "the sizes of the other axes") : Dim();
      }
    }
    return sizes;
  }

  int64_t axis_;
};

class Split final : public MovementOperator {
 public:
  explicit Split(const Node& node)
      : axis_(node.attributes.get<int64_t>("axis")), may_be_uneven_(node.opset >= 18), lengths_(1, node, "split") {
    const int64_t count = std::ssize(node.outputs());
    const int64_t stated = node.attributes.integer("num_outputs", count);
    require(stated == count, "num_outputs is {}, but the node has {} outputs", stated, count);
  }

  void infer_types(const Inference& node) const override {
    lengths_.check(node);
    for (size_t index = 0; index < node.output_count(); ++index) node.set_dtype(index, node.dtype(0));
  }

  void infer_shapes(const Inference& node) const override {
    Dims part = node.dims(0);
    const size_t axis = checked_axis(axis_, part.size());
    const size_t count = node.output_count();
    Dims lengths = lengths_.elements(node).value_or(Dims(count));
    if (lengths.empty()) lengths = equal_lengths(part[axis], static_cast<int64_t>(count));
    require(lengths.size() == count, "expected {} lengths, one for each output, found {}", count, lengths.size());
    Dim total = 0;
    for (const Dim& length : lengths) total = total + length;
    require(maybe_equal(total, part[axis]), "the lengths add up to {}, but the axis has size {}", total, part[axis]);
    for (size_t index = 0; index < count; ++index) {
      part[axis] = lengths[index];
      node.set_dims(index, part);
    }
  }

  void for_each_region(const CallShapes& call, FunctionRef<void(const Region&)> visit) const override {
    for_each_part(call, axis_, false, visit);
  }

 private:
  Dims equal_lengths(const Dim& size, int64_t count) const {
    const Dim length = ceil_divide(size, count);
    Dims lengths(static_cast<size_t>(count), length);
    if (may_be_uneven_) lengths.back() = size - length * (count - 1);
    const Dim& last = lengths.back();
    require(!last.is_number() || (last.number() >= 0 && (may_be_uneven_ || maybe_equal(last * count, size))),
            "cannot split a size of {} into {} equal parts", size, count);
    return lengths;
  }

  int64_t axis_;
  bool may_be_uneven_;
  ListArgument lengths_;
};

}  // namespace

OperatorFamily concat_operators() {
  return {
      {.name = "Concat",
       .since = 4,
       .inputs = {1, kVariadic},
       .traits = kAnyRank,
       .make = make<Concat>,
       .attributes = {"axis:int=1@1-3 axis:int!@4+"}},
      {.name = "Split",
       .since = 2,
       .inputs = {1, 2},
       .outputs = {1, kVariadic},
       .shape_inputs = inputs_at(1),
       .make = make<Split>,
       .older = {.before = 13, .outputs = {1, kVariadic}},
       .attributes = {"axis:int=0 num_outputs:int@18+ split:ints@1-12"}},
  };
}

}  // namespace ferrule
