// Operators that read a shape, or change it and move nothing.
#include "ops/builder.h"
#include "ops/families.h"
#include "ops/tensor/arguments.h"

namespace ferrule {
namespace {

class Identity final : public ViewOperator {
 public:
  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.dtype(0));
    node.set_container(0, node.input(0).container);
  }

  void infer_shapes(const Inference& node) const override {
    if (node.input(0).is_tensor()) node.set_dims(0, node.dims(0));
  }
};

class ShapeOf final : public Operator {
 public:
  explicit ShapeOf(const Node& node)
      : start_(node.attributes.get<int64_t>("start")), end_(node.attributes.get<int64_t>("end")) {}

  void infer_types(const Inference& node) const override { node.set_dtype(0, DType::Int64); }

  void infer_shapes(const Inference& node) const override {
    if (!node.input(0).dims) return set_rank(node, 0, 1);
    const int64_t rank = std::ssize(node.dims(0));
    node.set_dims(0, {std::max<int64_t>(clamped(end_, rank) - clamped(start_, rank), 0)});
  }

  void run(const Call& call) const override {
    const Shape& shape = call.input(0).shape;
    std::copy_n(shape.begin() + clamped(start_, static_cast<int64_t>(shape.rank())), call.output().size(),
                call.output().data<int64_t>());
  }

 private:
  static int64_t clamped(int64_t axis, int64_t rank) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  }

  int64_t start_;
  int64_t end_;
};

class Size final : public Operator {
 public:
  void infer_types(const Inference& node) const override { node.set_dtype(0, DType::Int64); }
  void infer_shapes(const Inference& node) const override { node.set_dims(0, {}); }
  void run(const Call& call) const override { *call.output().data<int64_t>() = call.input(0).size(); }
};

// A view whose second input, or an attribute, is a list.
class ViewWithList : public ViewOperator {
 public:
  ViewWithList(const Node& node, std::string_view attribute) : list_(1, node, attribute) {}

  void infer_types(const Inference& node) const final {
    list_.check(node);
    ViewOperator::infer_types(node);
  }

 protected:
  ListArgument list_;
};

class Reshape final : public ViewWithList {
 public:
  explicit Reshape(const Node& node) : ViewWithList(node, "shape"), allows_zero_(node.attributes.flag("allowzero")) {}

  void infer_shapes(const Inference& node) const override {
    const std::optional<Dims> target = list_.elements(node);
    if (!target) return;
    const std::optional<Dims>& input = node.input(0).dims;
    Dims output;
    std::optional<size_t> inferred;
    for (const Dim& size : *target) {
      require(!size.is_number() || size.number() > (inferred ? -1 : -2),
              "a shape may have one -1 and no other negative size, found {}", *target);
      if (size.is(-1)) inferred = output.size();
      output.push_back(size.is(-1) ? 1 : size_for(size, output.size(), input));
    }
    const Dim total = input ? product(*input) : Dim();
    const Dim given = product(output);
    if (inferred) output[*inferred] = exact_divide(total, given);
    const bool fits = inferred
                          ? !given.is(0) && (output[*inferred].is_number() || !total.is_number() || !given.is_number())
                          : maybe_equal(total, given);
    require(fits, "cannot reshape {} to {}", node.input(0), *target);
    node.set_dims(0, std::move(output));
  }

 private:
  // A symbolic size may turn out to be -1, or a 0 that copies the input's size.
  Dim size_for(const Dim& size, size_t axis, const std::optional<Dims>& input) const {
    const int64_t least = size.lower_bound().value_or(-1);
    if (least < 0) return {};
    if (least > 0 || allows_zero_) return size;
    if (!input) return {};
    if (axis >= input->size()) {
      require(!size.is(0), "the shape has a 0 at axis {}, but the input {} has no size there to copy", axis, *input);
      return size;
    }
    const Dim& copied = (*input)[axis];
    if (size.is(0)) return copied;
    const bool are_zero_together = !exact_divide(copied, size).is_unknown() || exact_divide(size, copied).is_number();
    return are_zero_together ? size : Dim();
  }

  bool allows_zero_;
};

class Flatten final : public ViewOperator {
 public:
  explicit Flatten(const Node& node) : axis_(node.attributes.get<int64_t>("axis")) {}

  void infer_shapes(const Inference& node) const override {
    if (!node.input(0).dims) return set_rank(node, 0, 2);
    const Dims& input = node.dims(0);
    const size_t axis = axis_ == std::ssize(input) ? input.size() : checked_axis(axis_, input.size());
    node.set_dims(0, {product(input, 0, axis), product(input, axis)});
  }

 private:
  int64_t axis_;
};

class Squeeze final : public ViewWithList {
 public:
  explicit Squeeze(const Node& node) : ViewWithList(node, "axes") {}

  void infer_shapes(const Inference& node) const override {
    const Dims& input = node.dims(0);
    const std::optional<Ints> axes = list_.integers(node);
    if (!axes) return;
    const AxisSet named = axis_set(*axes, input.size());
    Dims output;
    for (size_t axis = 0; axis < input.size(); ++axis) {
      const Dim& size = input[axis];
      if (named[axis]) {
        require(maybe_equal(size, 1), "axis {} must have size 1, found the shape {}", axis, input);
      } else if (!axes->empty() || size.is(0) || size.lower_bound() > 1) {
        output.push_back(size);
      } else if (!size.is(1)) {
        return;  // It may be 1, so the rank is unknown.
      }
    }
    node.set_dims(0, std::move(output));
  }
};

class Unsqueeze final : public ViewWithList {
 public:
  explicit Unsqueeze(const Node& node) : ViewWithList(node, "axes") {}

  void infer_shapes(const Inference& node) const override {
    require(list_.is_given(node), "the axes are missing");
    const Dims& input = node.dims(0);
    const std::optional<Dims> elements = list_.elements(node);
    if (!elements) return;
    const size_t rank = input.size() + elements->size();
    const std::optional<Ints> axes = to_numbers(*elements);
    if (!axes) return set_rank(node, 0, rank);
    const AxisSet added = axis_set(*axes, rank);
    require(added.count() == axes->size(), "the axes {} name one twice", *axes);
    Dims output;
    auto next = input.begin();
    for (size_t axis = 0; axis < rank; ++axis) output.push_back(added[axis] ? 1 : *next++);
    node.set_dims(0, std::move(output));
  }
};

void expand_to_identity(Node& node) {
  replace_edge(node.output(), Builder(node)("Identity", node.inputs()));
}

}  // namespace

OperatorFamily shape_operators() {
  return {
      {.name = "Identity", .traits = kAnyKind, .make = make<Identity>},
      // ONNX Runtime leaves these in a model that it optimised for another device.
      {.name = "MemcpyFromHost", .traits = kAnyKind, .expand = expand_to_identity},
      {.name = "MemcpyToHost", .traits = kAnyKind, .expand = expand_to_identity},
      {.name = "Shape",
       .traits = kShapeOnly | kAnyRank,
       .make = make<ShapeOf>,
       .attributes = {"end:int=9223372036854775807@15+ start:int=0@15+"}},
      {.name = "Size", .traits = kShapeOnly | kAnyRank, .make = make<Size>},
      {.name = "Reshape",
       .since = 5,
       .inputs = {2},
       .shape_inputs = inputs_at(1),
       .traits = kAnyRank,
       .make = make<Reshape>,
       .attributes = {"allowzero:flag=0@14+ shape:ints@1-4"}},
      {.name = "Flatten", .traits = kAnyRank, .make = make<Flatten>, .attributes = {"axis:int=1"}},
      {.name = "Squeeze",
       .inputs = {1, 2},
       .shape_inputs = inputs_at(1),
       .make = make<Squeeze>,
       .older = {.before = 13},
       .attributes = {"axes:ints@1-12"}},
      {.name = "Unsqueeze",
       .inputs = {2},
       .shape_inputs = inputs_at(1),
       .make = make<Unsqueeze>,
       .older = {.before = 13},
       .attributes = {"axes:ints!@1-12"}},
  };
}

}  // namespace ferrule
