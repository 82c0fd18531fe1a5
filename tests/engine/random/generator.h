// Random valid models, biased towards what the passes and the backend rewrite, and towards near misses of that.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "support/comparison.h"
#include "support/test_model.h"

namespace ferrule::testing {

class Generator : public Random {
 public:
  // One seed gives one model.
  explicit Generator(std::uint64_t seed);

  const TestModel& model() const { return model_; }
  int64_t opset() const { return opset_; }

  // The rest is for recipes. What does not fit, such as an operator that the opset lacks, throws an Error.

  // Adds a node. The operands of Add and Mul may change places, and the result may get more users later.
  EdgePtr operator()(std::string_view type, std::vector<EdgePtr> inputs, Attributes attributes = {}) {
    return node(type, std::move(inputs), std::move(attributes), 1).output();
  }
  Node& node(std::string_view type, std::vector<EdgePtr> inputs, Attributes attributes, size_t outputs);
  // For operators whose `axes` attribute became their second input in opset `since`.
  EdgePtr with_axes(std::string_view type, int64_t since, const EdgePtr& x, const Ints& axes,
                    Attributes attributes = {});

  // Uniform in center ± spread. Now and then it is an input of the model rather than a constant.
  EdgePtr weights(const Ints& sizes, float spread = 1, float center = 0);
  // Nearly always the scalar `value`; else another number, or one of a higher rank.
  EdgePtr near(float value);
  // An earlier value, a constant or an input that surely broadcasts with `x`.
  EdgePtr partner(const EdgePtr& x);
  // One of x's sizes as a list of one, read from its Shape.
  EdgePtr size_of(const EdgePtr& x, int64_t axis);
  // An axis of `x`, counted from either end.
  int64_t axis_of(const EdgePtr& x) { return between(-rank(x), rank(x) - 1); }
  // Whether some value of the model may be too large to square.
  bool has_huge_values = false;
  // A count of channels, around the edges of vectors and tiles.
  int64_t channels();

  static int64_t rank(const EdgePtr& x) { return std::ssize(*x->fact.dims); }
  static const Dim& dim(const EdgePtr& x, int64_t axis) {
    return (*x->fact.dims)[checked_axis(axis, x->fact.dims->size())];
  }

 private:
  EdgePtr first_input();
  EdgePtr new_input(DType dtype, const Ints& sizes);
  // Applies `count` recipes.
  EdgePtr grow(EdgePtr x, int64_t count);
  EdgePtr apply_recipe(const EdgePtr& x);
  EdgePtr grow_inside(Graph& graph, FunctionRef<EdgePtr()> make);
  EdgePtr branch(const EdgePtr& x);
  EdgePtr loop(const EdgePtr& x);

  int64_t opset_;
  TestModel model_;
  // Large enough for threads, whole tiles and Winograd's convolution.
  bool is_large_;
  bool is_dynamic_;
  Graph* graph_;
  int depth_ = 0;
  std::vector<EdgePtr> values_;  // the float values that are in scope
};

// Extends the model from `x`, which is float32 and has a rank, and gives another such value.
using Recipe = EdgePtr (*)(Generator& g, const EdgePtr& x);

// A recipe that is listed twice is twice as likely.
std::vector<Recipe> layer_recipes();
std::vector<Recipe> tensor_recipes();
std::vector<Recipe> pattern_recipes();
// Only for an input of the model, since a computed value's last bit could change which integer it is rounded to.
EdgePtr quantized_layers(Generator& g, const EdgePtr& x);

// Recipes that others build on.
EdgePtr activation(Generator& g, const EdgePtr& x);
// A window that fits any free size of `x`. Its kernel_shape is set.
Attributes window(Generator& g, const EdgePtr& x, bool dilates);
EdgePtr clip(Generator& g, const EdgePtr& x, float low, float high);
EdgePtr pad(Generator& g, const EdgePtr& x, const Ints& pads);

}  // namespace ferrule::testing
