// Repeating a tensor, and moving blocks between its depth and its space.
#include "base/convert.h"
#include "ops/broadcast.h"
#include "ops/families.h"
#include "ops/movement.h"
#include "ops/tensor/arguments.h"

namespace ferrule {
namespace {

class Repeating : public MovementOperator {
 public:
  void infer_types(const Inference& node) const final {
    ListArgument(1).check(node);
    node.set_dtype(0, node.dtype(0));
  }
};

class Expand final : public Repeating {
 public:
  void infer_shapes(const Inference& node) const override {
    if (const std::optional<Dims> target = node.elements(1)) node.set_dims(0, broadcast(node.dims(0), *target));
  }

  void for_each_region(const CallShapes& call, FunctionRef<void(const Region&)> visit) const override {
    const Shape& output = call.output().shape;
    visit({output.to_vector(),
           {.strides = broadcast_strides(call.input(0).shape, output)},
           {.strides = strides_of(output)}});
  }
};

class Tile final : public Repeating {
 public:
  void infer_shapes(const Inference& node) const override {
    Dims output = node.dims(0);
    const Dims repeats = node.elements(1).value_or(Dims(output.size()));
    require(repeats.size() == output.size(), "expected {} repeats, found {}", output.size(), repeats.size());
    for (size_t axis = 0; axis < output.size(); ++axis) {
      require(!repeats[axis].is_number() || repeats[axis].number() >= 0, "repeats must not be negative, found {}",
              repeats);
      output[axis] = output[axis] * repeats[axis];
    }
    node.set_dims(0, std::move(output));
  }

  void for_each_region(const CallShapes& call, FunctionRef<void(const Region&)> visit) const override {
    if (call.output().size() == 0) return;
    const Shape& input = call.input(0).shape;
    const Ints repeats = to_integers(call.contents(1));
    const Ints input_strides = strides_of(input);
    const Ints output_strides = strides_of(call.output().shape);
    Region region;
    for (size_t axis = 0; axis < input.rank(); ++axis) {
      region.add_axis(repeats[axis], 0, input[axis] * output_strides[axis]);
      region.add_axis(input[axis], input_strides[axis], output_strides[axis]);
    }
    visit(region);
  }
};

// DepthToSpace and SpaceToDepth, which undo each other.
class MoveBlocks final : public MovementOperator {
 public:
  MoveBlocks(const Node& node, bool to_space)
      : block_(node.attributes.get<int64_t>("blocksize")),
        is_channel_major_(node.attributes.choice<bool>("mode", {"DCR", "CRD"})),
        to_space_(to_space) {
    require(block_ > 0 && block_ <= INT32_MAX, "blocksize must be from 1 to {}, found {}", INT32_MAX, block_);
  }

  void infer_types(const Inference& node) const override { node.set_dtype(0, node.dtype(0)); }

  void infer_shapes(const Inference& node) const override {
    Dims dims = node.dims(0, 4);
    for (size_t axis = 1; axis < 4; ++axis) {
      const int64_t factor = axis == 1 ? block_ * block_ : block_;
      const bool shrinks = to_space_ == (axis == 1);
      require(!shrinks || !dims[axis].is_number() || dims[axis].number() % factor == 0,
              "the size of axis {} must be a multiple of {}, found the shape {}", axis, factor, node.dims(0));
      dims[axis] = shrinks ? exact_divide(dims[axis], factor) : dims[axis] * factor;
    }
    node.set_dims(0, std::move(dims));
  }

  void for_each_region(const CallShapes& call, FunctionRef<void(const Region&)> visit) const override {
    if (call.output().size() == 0) return;
    const Shape& deep = to_space_ ? call.input(0).shape : call.output().shape;
    const Shape& wide = to_space_ ? call.output().shape : call.input(0).shape;
    const Ints deep_strides = strides_of(deep);
    const Ints wide_strides = strides_of(wide);
    const int64_t channel_stride = deep_strides[1] * (is_channel_major_ ? block_ * block_ : 1);
    const int64_t column_stride = deep_strides[1] * (is_channel_major_ ? 1 : wide[1]);
    Region region;
    region.add_axis(wide[0], deep_strides[0], wide_strides[0]);
    region.add_axis(wide[1], channel_stride, wide_strides[1]);
    region.add_axis(deep[2], deep_strides[2], block_ * wide_strides[2]);
    region.add_axis(block_, block_ * column_stride, wide_strides[2]);
    region.add_axis(block_, column_stride, 1);
    region.add_axis(deep[3], 1, block_);
    if (!to_space_) std::swap(region.from, region.to);
    visit(region);
  }

 private:
  int64_t block_;
  bool is_channel_major_;
  bool to_space_;
};

}  // namespace

OperatorFamily rearrange_operators() {
  return {
      {.name = "Expand", .since = 8, .inputs = {2}, .shape_inputs = inputs_at(1), .make = make<Expand>},
      {.name = "Tile", .since = 6, .inputs = {2}, .shape_inputs = inputs_at(1), .make = make<Tile>},
      {.name = "DepthToSpace", .make = make<MoveBlocks, true>, .attributes = {"blocksize:int! mode:DCR|CRD@11+"}},
      {.name = "SpaceToDepth", .make = make<MoveBlocks, false>, .attributes = {"blocksize:int! mode:DCR|CRD@28+"}},
  };
}

}  // namespace ferrule
