// Element-wise operators, reductions, views and data movement.
#include "engine/random/generator.h"
#include "passes/edit.h"

namespace ferrule::testing {

EdgePtr clip(Generator& g, const EdgePtr& x, float low, float high) {
  return g("Clip", {x, g.chance(0.9) ? scalar_edge(low) : nullptr, g.chance(0.9) ? scalar_edge(high) : nullptr});
}

EdgePtr activation(Generator& g, const EdgePtr& x) {
  switch (g.between(0, 9)) {
    case 0: return clip(g, x, g.pick({0.0F, -0.5F, 1.0F}), g.pick({6.0F, 0.7F}));
    case 1: return g(g.pick({"LeakyRelu", "HardSigmoid", "Elu"}), {x}, {{"alpha", g.pick({0.1F, 1.5F, -0.3F})}});
    case 2: return g(g.pick({"Sqrt", "Log", "Reciprocal"}), {g("Add", {g("Abs", {x}), g.near(0.5F)})});
    case 3: return g("Pow", {g("Tanh", {x}), scalar_edge(g.pick({1.0F, 2.0F, 3.0F, 4.0F}))});
    case 4: return g("Exp", {g("Neg", {g("Abs", {x})})});
    case 5: return g.opset() < 24 ? g("Softplus", {x}) : g(g.pick({"Gelu", "HardSwish", "Mish", "Swish"}), {x});
    default: return g(g.pick({"Relu", "Relu", "Sigmoid", "Tanh", "Erf"}), {x});
  }
}

EdgePtr pad(Generator& g, const EdgePtr& x, const Ints& pads) {
  const std::string mode = g.pick({"constant", "constant", "constant", "edge", x->fact.shape() ? "reflect" : "edge"});
  return g("Pad", {x, integers_edge(pads), g.chance(0.5) ? scalar_edge(g.pick({0.0F, 0.0F, 1.0F})) : nullptr},
           {{"mode", mode}});
}

namespace {

const Attributes kFirstAxis{{"axis", int64_t{0}}};

EdgePtr elementwise_chain(Generator& g, const EdgePtr& x) {
  EdgePtr y = x;
  for (int64_t count = g.chance(0.9) ? g.between(1, 3) : g.between(4, 24); count > 0; --count) {
    const EdgePtr other = g.chance(0.15) ? y : g.partner(y);
    switch (g.between(0, 8)) {
      case 0: y = g("Div", {y, g("Add", {g("Abs", {other}), g.near(1)})}); break;
      case 1: y = g("Mul", {g("Tanh", {y}), other}); break;
      case 2: y = g("Sub", {other, y}); break;
      case 3: y = g(g.pick({"Sum", "Mean", "Max"}), {y, other, y}); break;
      case 4:
        y = g("PRelu", {y, g.weights({g.chance(0.5) && g.dim(y, -1).is_number() ? g.dim(y, -1).number() : 1})});
        break;
      case 5:
      case 6: y = activation(g, y); break;
      default: y = g(g.pick({"Add", "Add", "Sub", "Max", "Min"}), {y, other});
    }
  }
  return y;
}

EdgePtr no_op(Generator& g, const EdgePtr& x) {
  const auto cast = [&](const EdgePtr& from, DType to) {
    return g("Cast", {from}, {{"to", static_cast<int64_t>(to)}});
  };
  switch (g.between(0, 5)) {
    case 0: return g(g.pick({"Identity", "Dropout", "Sum"}), {x});
    case 1: return cast(cast(x, g.pick({DType::Float32, DType::Float64})), DType::Float32);
    case 2: return g(g.pick({"Mul", "Div"}), {x, g.near(1)});
    case 3: return g(g.pick({"Add", "Sub"}), {x, g.near(g.pick({0.0F, -0.0F}))});
    case 4: return g(g.pick({"Expand", "Reshape"}), {x, g("Shape", {x})});
    default: return g("Concat", {x}, {{"axis", g.axis_of(x)}});
  }
}

EdgePtr reduction(Generator& g, const EdgePtr& x) {
  if (g.chance(0.3)) return g(g.pick({"Softmax", "Softmax", "LogSoftmax"}), {x}, {{"axis", g.axis_of(x)}});
  const std::string_view type = g.pick({"ReduceMean", "ReduceMean", "ReduceSum", "ReduceMax"});
  Ints axes;
  for (int64_t axis = 0; axis < g.rank(x); ++axis) {
    if (g.chance(0.4)) axes.push_back(g.chance(0.5) ? axis : axis - g.rank(x));
  }
  require(!axes.empty(), "there is nothing to reduce");
  return g.with_axes(type, type == "ReduceSum" ? 13 : 18, x, axes, {{"keepdims", g.between(0, 1)}});
}

EdgePtr transposes(Generator& g, const EdgePtr& x) {
  Ints perm = identity_permutation(x->fact.dims->size());
  require(!perm.empty(), "a scalar has no axes");
  if (perm.size() > 2 && g.chance(0.4)) {
    std::rotate(perm.begin() + 1, g.chance(0.5) ? perm.begin() + 2 : perm.end() - 1, perm.end());
  } else {
    for (int64_t last = std::ssize(perm) - 1; last > 0; --last) std::swap(perm[last], perm[g.between(0, last)]);
  }
  const EdgePtr y = g.chance(0.9) ? g("Transpose", {x}, {{"perm", perm}}) : g("Transpose", {x});
  return g.chance(0.3) ? transposes(g, y) : y;
}

// Keeps, merges and splits axes, with a target that is computed from the input's shape.
EdgePtr reshape(Generator& g, const EdgePtr& x) {
  std::vector<EdgePtr> sizes;
  for (int64_t axis = 0; axis < g.rank(x); ++axis) {
    const Dim& size = g.dim(x, axis);
    if (axis + 1 < g.rank(x) && g.chance(0.25)) {
      sizes.push_back(g("Mul", {g.size_of(x, axis), g.size_of(x, axis + 1)}));
      ++axis;
    } else if (size.is_number() && size.number() % 2 == 0 && g.chance(0.3)) {
      sizes.insert(sizes.end(), {integers_edge({2}), g("Div", {g.size_of(x, axis), scalar_edge(int64_t{2})})});
    } else {
      sizes.push_back(std::ssize(sizes) == axis && g.chance(0.2) ? integers_edge({0}) : g.size_of(x, axis));
    }
  }
  if (sizes.empty() || g.chance(0.1)) sizes.push_back(integers_edge({1}));
  const auto place = [&]() -> EdgePtr& { return sizes[g.between(0, std::ssize(sizes) - 1)]; };
  if (g.chance(0.1)) std::swap(place(), place());
  if (g.chance(0.4)) place() = integers_edge({-1});
  return g("Reshape", {x, g("Concat", sizes, kFirstAxis)});
}

EdgePtr views(Generator& g, const EdgePtr& x) {
  const int64_t axis = g.between(0, g.rank(x));
  const bool can_squeeze = axis < g.rank(x) && g.dim(x, axis).is(1);
  const EdgePtr y = g.chance(0.5)   ? reshape(g, x)
                    : g.chance(0.3) ? g("Flatten", {x}, {{"axis", axis}})
                                    : g.with_axes(can_squeeze ? "Squeeze" : "Unsqueeze", 13, x, {axis});
  return g.chance(0.3) ? views(g, y) : y;
}

EdgePtr slice(Generator& g, const EdgePtr& x) {
  const int64_t axis = g.axis_of(x);
  const int64_t step = g.pick<int64_t>({1, 1, 1, 2, -1, -2});
  const bool has_room = g.dim(x, axis).lower_bound() > 1 || g.chance(0.1);
  const int64_t margin = has_room ? g.between(0, 1) : 0;
  const EdgePtr end = step < 0        ? integers_edge({INT64_MIN})
                      : g.chance(0.3) ? g.size_of(x, axis)
                                      : integers_edge({g.pick<int64_t>({INT64_MAX, INT64_MAX, 2, 5})});
  return g("Slice",
           {x, integers_edge({step < 0 ? -1 - margin : margin}), end, integers_edge({axis}), integers_edge({step})});
}

EdgePtr split(Generator& g, const EdgePtr& x) {
  const int64_t axis = g.axis_of(x);
  const int64_t size = g.dim(x, axis).number();
  const int64_t first = g.chance(0.6) ? size / 2 : g.between(0, size);
  const Ints sizes{first, size - first};
  const Node& parts = g.opset() >= 13 ? g.node("Split", {x, integers_edge(sizes)}, {{"axis", axis}}, 2)
                                      : g.node("Split", {x}, {{"axis", axis}, {"split", sizes}}, 2);
  if (2 * first == size && g.chance(0.5)) return g("Mul", {parts.output(0), g("Sigmoid", {parts.output(1)})});
  if (g.chance(0.5)) return g("Concat", {activation(g, parts.output(1)), parts.output(0)}, {{"axis", axis}});
  return parts.output(1);
}

EdgePtr concat(Generator& g, const EdgePtr& x) {
  const EdgePtr other = g.partner(x);
  std::vector<EdgePtr> parts{x, surely_equal(*other->fact.dims, *x->fact.dims) ? other : activation(g, x)};
  if (g.chance(0.3)) parts.push_back(x);
  return g("Concat", parts, {{"axis", g.chance(0.5) ? 1 : g.axis_of(x)}});
}

EdgePtr gather(Generator& g, const EdgePtr& x) {
  if (g.chance(0.3)) {
    // One of several parts, as PyTorch exports unbind().
    const EdgePtr y = transposes(g, x);
    const int64_t count = g.dim(y, 0).number();
    const int64_t index = g.between(0, count - 1);
    const EdgePtr part = g.opset() < 18
                             ? g.node("Split", {y}, {}, static_cast<size_t>(count)).output(index)
                             : g("Slice", {y, integers_edge({index}), integers_edge({index + 1}), integers_edge({0})});
    return g.with_axes("Squeeze", 13, part, {0});
  }
  const EdgePtr indices = g.chance(0.6) ? scalar_edge(g.between(-1, 0)) : integers_edge({0, -1, 0});
  return g("Gather", {x, indices}, {{"axis", g.axis_of(x)}});
}

EdgePtr enlarge(Generator& g, const EdgePtr& x) {
  Ints counts(static_cast<size_t>(2 * g.rank(x)));
  for (int64_t& count : counts) count = g.chance(0.3) ? g.between(1, 2) : 0;
  if (g.chance(0.6)) return pad(g, x, counts);
  counts.resize(counts.size() / 2);
  for (int64_t& count : counts) ++count;
  if (g.chance(0.5)) return g("Tile", {x, integers_edge(counts)});
  // As PyTorch exports expand(2, -1, ...).
  Ints sizes(counts.size() + 1, -1);
  sizes[0] = 2;
  const EdgePtr target = integers_edge(sizes);
  const EdgePtr ones = g("ConstantOfShape", {g("Shape", {target})}, {{"value", Tensor::from<int64_t>({1}, {1})}});
  return g("Expand", {x, g("Where", {g("Equal", {target, g("Neg", {ones})}), ones, target})});
}

// Arithmetic on sizes, whose result goes into the data.
EdgePtr size_arithmetic(Generator& g, const EdgePtr& x) {
  const auto operand = [&] { return g.chance(0.5) ? g.size_of(x, g.axis_of(x)) : integers_edge({g.between(-2, 4)}); };
  EdgePtr size = g.size_of(x, g.axis_of(x));
  for (int64_t count = g.between(1, 3); count > 0; --count) {
    if (g.chance(0.5)) {
      size = g(g.pick({"Add", "Sub", "Mul", g.opset() >= 12 ? g.pick({"Min", "Max"}) : "Sub"}), {size, operand()});
    } else if (g.chance(0.5)) {
      size = g(g.pick({"Div", "Mod"}), {size, integers_edge({g.pick<int64_t>({2, 3, -2})})});
    } else {
      size = g("Where", {g(g.pick({"Less", "Equal", "Greater"}), {size, operand()}), g("Abs", {size}), operand()});
    }
  }
  return g("Add", {x, g("Sin", {g("Cast", {size}, {{"to", int64_t{1}}})})});
}

}  // namespace

std::vector<Recipe> tensor_recipes() {
  return {elementwise_chain,
          elementwise_chain,
          no_op,
          reduction,
          reduction,
          transposes,
          transposes,
          views,
          views,
          slice,
          split,
          concat,
          gather,
          enlarge,
          size_arithmetic};
}

}  // namespace ferrule::testing
