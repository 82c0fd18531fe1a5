#include "graph/query.h"
#include "ops/families.h"
#include "ops/movement.h"

namespace ferrule {
namespace {

class Transpose final : public MovementOperator {
 public:
  explicit Transpose(const Node& node) : perm_(node.attributes.integers("perm")) { check_permutation(perm_, "perm"); }

  void infer_types(const Inference& node) const override { node.set_dtype(0, node.dtype(0)); }

  void infer_shapes(const Inference& node) const override {
    const Dims& input = perm_.empty() ? node.dims(0) : node.dims(0, perm_.size());
    Dims output;
    for (size_t axis = 0; axis < input.size(); ++axis) output.push_back(input[source_axis(axis, input.size())]);
    node.set_dims(0, std::move(output));
  }

  void for_each_region(const CallShapes& call, FunctionRef<void(const Region&)> visit) const override {
    const Shape& shape = call.output().shape;
    const Ints strides = strides_of(call.input(0).shape);
    Region region{shape.to_vector(), {}, {.strides = strides_of(shape)}};
    for (size_t axis = 0; axis < shape.rank(); ++axis) {
      region.from.strides.push_back(strides[source_axis(axis, shape.rank())]);
    }
    visit(region);
  }

 private:
  // Without `perm` the axes are reversed.
  size_t source_axis(size_t axis, size_t rank) const {
    return perm_.empty() ? rank - 1 - axis : static_cast<size_t>(perm_[axis]);
  }

  Ints perm_;
};

}  // namespace

OperatorFamily transpose_operators() {
  return {
      {.name = "Transpose", .make = make<Transpose>, .attributes = {"perm:ints"}},
  };
}

}  // namespace ferrule
