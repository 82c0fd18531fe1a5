// Activations, norms and attention as exporters spell them. Generator::near and random axes make the near misses.
#include <cmath>
#include <limits>

#include "engine/random/generator.h"

namespace ferrule::testing {
namespace {

// a * b * factor, grouped in any way.
EdgePtr product(Generator& g, const EdgePtr& a, const EdgePtr& b, float factor) {
  const auto scaled = [&](const EdgePtr& x) {
    return g.chance(0.5) ? g("Mul", {x, g.near(factor)}) : g("Div", {x, g.near(1 / factor)});
  };
  if (!b) return scaled(a);
  return g.chance(0.4) ? scaled(g("Mul", {a, b})) : g.chance(0.5) ? g("Mul", {scaled(a), b}) : g("Mul", {a, scaled(b)});
}

EdgePtr square(Generator& g, const EdgePtr& x) {
  return g.chance(0.5) ? g("Mul", {x, x}) : g("Pow", {x, scalar_edge(g.chance(0.95) ? 2.0F : 4.0F)});
}

EdgePtr spelled_activation(Generator& g, const EdgePtr& x) {
  const EdgePtr gated = g.chance(0.95) ? x : g("Neg", {x});
  const auto gelu = [&](const EdgePtr& curve) { return product(g, gated, g("Add", {curve, g.near(1)}), 0.5F); };
  switch (g.between(0, 5)) {
    case 0: return gelu(g("Erf", {product(g, x, nullptr, std::sqrt(0.5F))}));
    case 1: {
      const EdgePtr cubic = g("Add", {x, product(g, x, square(g, x), 0.044715F)});
      return gelu(g("Tanh", {product(g, cubic, nullptr, 0.7978846F)}));
    }
    case 2:
      return g("Mul", {gated, g("Sigmoid", {g.chance(0.5) ? x : product(g, x, nullptr, g.pick({1.702F, -1.0F}))})});
    case 3: return g("Mul", {gated, g("Tanh", {g("Softplus", {x})})});
    case 4:
      return product(g, clip(g, g("Add", {x, g.near(3)}), 0, g.pick({6.0F, 6.0F, 4.0F})),
                     g.chance(0.7) ? gated : nullptr, 1.0F / 6);
    default: return g("Mul", {gated, g("HardSigmoid", {x}, {{"alpha", g.pick({1.0F / 6, 0.2F})}})});
  }
}

EdgePtr norm(Generator& g, const EdgePtr& x) {
  const auto choose_axes = [&] { return g.chance(0.7) ? Ints{-1} : g.chance(0.5) ? Ints{-2, -1} : Ints{g.axis_of(x)}; };
  const Ints axes = choose_axes();
  const auto mean = [&](const EdgePtr& of) {
    return g.with_axes("ReduceMean", 18, of, g.chance(0.93) ? axes : choose_axes());
  };
  const auto parameter = [&] {
    return g.chance(0.8) && g.dim(x, -1).is_number() ? g.weights({g.dim(x, -1).number()}) : g.partner(x);
  };
  if (g.opset() >= 17 && g.chance(0.2)) {
    return g("LayerNormalization", {x, g.weights({g.dim(x, -1).number()}), g.weights({g.dim(x, -1).number()})},
             {{"axis", axes.front()}, {"epsilon", 0.01F}});
  }
  require(!g.has_huge_values, "the squares would overflow as written, and do not in a recognised norm");
  const EdgePtr center = g.chance(0.7) ? mean(x) : nullptr;
  EdgePtr y = center ? g("Sub", {x, center}) : x;
  const EdgePtr variance = center && g.chance(0.15)
                               ? g("Max", {g("Sub", {mean(square(g, x)), square(g, center)}), scalar_edge(0.0F)})
                               : mean(square(g, y));
  const EdgePtr deviation = g("Sqrt", {g("Add", {variance, g.near(g.pick({1e-3F, 0.5F}))})});
  const EdgePtr inverse = g.chance(0.5) ? g("Reciprocal", {deviation}) : g("Div", {g.near(1), deviation});
  if (center && g.chance(0.15)) {
    const EdgePtr factor = g("Mul", {inverse, parameter()});
    return g("Add", {g("Mul", {x, factor}), g("Sub", {parameter(), g("Mul", {center, factor})})});
  }
  if (g.chance(0.5)) {
    y = g("Div", {y, deviation});
  } else {
    EdgePtr factor = inverse;
    if (!g.chance(0.8)) factor = g("Mul", {inverse, parameter()});
    y = g("Mul", {y, factor});
  }
  if (g.chance(0.8)) y = g("Mul", {y, parameter()});
  return g.chance(0.7) ? g("Add", {y, parameter()}) : y;
}

class AttentionRecipe {
 public:
  AttentionRecipe(Generator& generator, EdgePtr input) : g_(generator), x_(std::move(input)) {
    require(g_.rank(x_) == 3, "this is no batch of sequences");
    source_ = g_.chance(0.7) ? x_ : g_("Concat", {x_, g_("Neg", {x_})}, {{"axis", int64_t{1}}});
  }

  EdgePtr make() {
    const EdgePtr q = maybe_scaled(heads_of(x_, {0, 2, 1, 3}));
    const EdgePtr k = merges_ || g_.chance(0.5)
                          ? transpose(heads_of(source_, {0, 2, 1, 3}), merges_ ? Ints{0, 2, 1} : Ints{0, 1, 3, 2})
                          : heads_of(source_, {0, 2, 3, 1});
    EdgePtr scores = maybe_scaled(g_("MatMul", {q, maybe_scaled(k)}));
    while (g_.chance(0.5)) scores = maybe_scaled(masked(scores));
    EdgePtr weights = g_("Softmax", {scores},
                         {{"axis", g_.chance(0.9) ? g_.pick<int64_t>({-1, g_.rank(scores) - 1}) : g_.axis_of(scores)}});
    if (may_be_nan_ || g_.chance(0.1)) weights = g_("Where", {g_("IsNaN", {weights}), g_.near(0), weights});
    EdgePtr mixed = g_("MatMul", {weights, heads_of(source_, {0, 2, 1, 3})});
    if (merges_) mixed = reshape(mixed, {batch(), number(heads_), g_.size_of(x_, 1), number(depth_)});
    if (g_.chance(0.15)) return transpose(mixed, g_.pick<Ints>({{0, 1, 3, 2}, {2, 0, 1, 3}, {0, 1, 2, 3}}));
    return reshape(transpose(mixed, {0, 2, 1, 3}), {batch(), g_.size_of(x_, 1), number(heads_ * depth_)});
  }

 private:
  static EdgePtr number(int64_t value) { return integers_edge({value}); }
  EdgePtr batch() { return g_.size_of(x_, 0); }
  EdgePtr batch_times_heads() { return g_("Mul", {batch(), number(heads_)}); }
  EdgePtr transpose(const EdgePtr& x, const Ints& perm) { return g_("Transpose", {x}, {{"perm", perm}}); }
  EdgePtr reshape(const EdgePtr& x, const std::vector<EdgePtr>& sizes) {
    return g_("Reshape", {x, g_("Concat", sizes, {{"axis", int64_t{0}}})});
  }
  EdgePtr maybe_scaled(const EdgePtr& x) {
    if (!g_.chance(0.3)) return x;
    return g_(g_.pick({"Mul", "Div"}), {x, scalar_edge(g_.pick({0.7F, 1.0F / 0.7F, has_fill_ ? 1.0F : -1.0F}))});
  }

  EdgePtr heads_of(const EdgePtr& x, const Ints& perm) {
    const int64_t width = g_.dim(x, 2).number();
    EdgePtr y = g_("MatMul", {x, g_.weights({width, heads_ * depth_}, 1 / std::sqrt(static_cast<float>(width + 1)))});
    if (g_.chance(0.5)) y = g_("Add", {y, g_.weights({heads_ * depth_})});
    y = transpose(reshape(maybe_scaled(y),
                          {batch(), g_.chance(0.5) ? number(-1) : g_.size_of(x, 1), number(heads_), number(depth_)}),
                  perm);
    return merges_ ? reshape(y, {batch_times_heads(), number(-1), number(depth_)}) : y;
  }

  EdgePtr positions(const EdgePtr& x, int64_t first) {
    const EdgePtr count = g_("Gather", {g_("Shape", {x}), scalar_edge(int64_t{1})});
    return g_("Range", {scalar_edge(first), g_("Add", {count, scalar_edge(first)}), scalar_edge(int64_t{1})});
  }

  EdgePtr masked(const EdgePtr& scores) {
    const bool splits = merges_ && g_.chance(0.8);
    EdgePtr y = splits ? reshape(scores, {batch(), number(heads_), g_.size_of(x_, 1), g_.size_of(source_, 1)}) : scores;
    if (g_.chance(0.5) && g_.rank(y) == 4) {
      const EdgePtr per_key = g_.with_axes("ReduceMean", 18, source_, {-1});
      y = g_("Add",
             {y, g_.chance(0.7) ? reshape(per_key, {batch(), number(1), number(1), number(-1)}) : g_.partner(y)});
    } else {
      // Causal, and now and then with a first row that has no key at all.
      const EdgePtr rows = g_.with_axes("Unsqueeze", 13, positions(x_, g_.chance(0.8) ? 1 : 0), {1});
      const EdgePtr keeps = g_("Less", {positions(source_, 0), rows});
      const float fill =
          g_.pick({std::numeric_limits<float>::lowest(), -std::numeric_limits<float>::infinity(), -1e9F, -5.0F});
      g_.has_huge_values |= fill == std::numeric_limits<float>::lowest();
      has_fill_ = true;
      may_be_nan_ |= fill < -1e30F;
      y = g_.chance(0.3)   ? g_("Add", {y, g_("Where", {keeps, scalar_edge(0.0F), scalar_edge(fill)})})
          : g_.chance(0.5) ? g_("Where", {keeps, y, scalar_edge(fill)})
                           : g_("Where", {g_("Not", {keeps}), scalar_edge(fill), y});
    }
    return splits ? reshape(y, {batch_times_heads(), g_.size_of(x_, 1), g_.size_of(source_, 1)}) : y;
  }

  Generator& g_;
  EdgePtr x_;
  EdgePtr source_;  // of keys and values
  int64_t heads_ = g_.between(1, 3);
  int64_t depth_ = g_.channels();
  bool merges_ = g_.chance(0.3);  // the batch and the heads into one axis
  bool has_fill_ = false;
  bool may_be_nan_ = false;
};

EdgePtr attention(Generator& g, const EdgePtr& x) {
  return AttentionRecipe(g, x).make();
}

}  // namespace

std::vector<Recipe> pattern_recipes() {
  return {spelled_activation, norm, attention, attention};
}

}  // namespace ferrule::testing
