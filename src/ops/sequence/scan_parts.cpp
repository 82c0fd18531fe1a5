// The internal operators that the expansions in scan.cpp put before and after a Loop.
#include "ops/families.h"
#include "ops/movement.h"

namespace ferrule {
namespace {

// The number of turns, which all inputs must agree on: a tensor's size on its entry of `axes`, or a sequence's length.
class ScanLength final : public Operator {
 public:
  explicit ScanLength(const Node& node) : axes_(node.attributes.integers("axes")) {
    axes_.resize(node.inputs().size());
  }

  void infer_types(const Inference& node) const override { node.set_dtype(0, DType::Int64); }
  void infer_shapes(const Inference& node) const override { node.set_dims(0, {}); }

  void run(const Call& call) const override {
    const int64_t length = length_of(call, 0);
    for (size_t index = 1; index < axes_.size(); ++index) {
      require(length_of(call, index) == length, "the scanned inputs must have one length, found {} and {}", length,
              length_of(call, index));
    }
    *call.output().data<int64_t>() = length;
  }

 private:
  int64_t length_of(const Call& call, size_t index) const {
    const TensorView& input = call.input(index);
    if (input.dtype == DType::Undefined) return static_cast<int64_t>(call.value(index).items().size());
    return input.shape[checked_axis(axes_[index], input.rank())];
  }

  Ints axes_;
};

// Rearranges what a Loop stacked on axis 0: reverses that axis, pads it with zeros to the size in input 1, and moves
// it.
class ScanOutput final : public MovementOperator {
 public:
  explicit ScanOutput(const Node& node)
      : axis_(node.attributes.get<int64_t>("axis")), reverses_(node.attributes.flag("reverse")) {}

  void infer_types(const Inference& node) const override { node.set_dtype(0, node.dtype(0)); }

  void infer_shapes(const Inference& node) const override {
    Dims dims = node.dims(0);
    const auto axis = static_cast<int64_t>(checked_axis(axis_, dims.size()));
    if (node.has_input(1)) {
      const std::optional<Ints> padded = node.integers(1);
      require(!padded || !dims[0].is_number() || dims[0].number() <= padded->at(0), "a sequence length is too large");
      dims[0] = padded ? Dim(padded->at(0)) : Dim();
    }
    std::rotate(dims.begin(), dims.begin() + 1, dims.begin() + axis + 1);
    node.set_dims(0, std::move(dims));
  }

  void for_each_region(const CallShapes& call, FunctionRef<void(const Region&)> visit) const override {
    const Shape& shape = call.input(0).shape;
    const size_t axis = checked_axis(axis_, shape.rank());
    Region region{shape.to_vector(), {.strides = strides_of(shape)}, {.strides = strides_of(call.output().shape)}};
    const auto moved = region.to.strides.begin() + static_cast<int64_t>(axis);
    std::rotate(region.to.strides.begin(), moved, moved + 1);
    if (reverses_) {
      region.from.offset = (shape[0] - 1) * region.from.strides[0];
      region.from.strides[0] *= -1;
    }
    if (shape[0] > 0) visit(region);

    region.sizes[0] = call.output().shape[axis] - shape[0];
    region.from = {Region::kZeros, 0, Ints(shape.rank())};
    region.to.offset = shape[0] * region.to.strides[0];
    if (region.sizes[0] > 0) visit(region);
  }

 private:
  int64_t axis_;
  bool reverses_;
};

}  // namespace

OperatorFamily scan_part_operators() {
  return {
      {.name = "ScanLength",
       .domain = kInternalDomain,
       .inputs = {1, kVariadic},
       .traits = kAnyRank | kShapeOnly,
       .make = make<ScanLength>,
       .attributes = {"axes:ints"}},
      // Not kShapeOnly: a sequence's length is part of its contents.
      {.name = "MapLength",
       .domain = kInternalDomain,
       .inputs = {1, kVariadic},
       .traits = kAnyKind,
       .make = make<ScanLength>},
      {.name = "ScanOutput",
       .domain = kInternalDomain,
       .inputs = {1, 2},
       .shape_inputs = inputs_at(1),
       .make = make<ScanOutput>,
       .attributes = {"axis:int=0 reverse:flag=0"}},
  };
}

}  // namespace ferrule
