// Convolutions, pools, products and recurrent layers, with what may be fused before and after them.
#include <cmath>

#include "engine/random/generator.h"
#include "passes/edit.h"

namespace ferrule::testing {
namespace {

int64_t spatial_rank(const EdgePtr& x) {
  require(Generator::rank(x) >= 3 && Generator::rank(x) <= 5, "this is no image");
  return Generator::rank(x) - 2;
}

// Keeps the sum of `terms` products about as large as one of them.
float spread_for(int64_t terms) {
  return 1.5F / std::sqrt(static_cast<float>(std::max<int64_t>(terms, 1)));
}

EdgePtr batch_normalization(Generator& g, const EdgePtr& x) {
  const Ints channels{g.dim(x, 1).number()};
  return g("BatchNormalization",
           {x, g.weights(channels), g.weights(channels), g.weights(channels), g.weights(channels, 0.5F, 1)},
           {{"epsilon", g.pick({1e-5F, 0.3F})}});
}

EdgePtr instance_normalization(Generator& g, const EdgePtr& x) {
  const Ints channels{g.dim(x, 1).number()};
  return g("InstanceNormalization", {x, g.weights(channels), g.weights(channels)}, {{"epsilon", 0.01F}});
}

EdgePtr epilogue(Generator& g, EdgePtr y) {
  if (g.rank(y) > 1 && g.dim(y, 1).is_number() && g.chance(0.2)) y = batch_normalization(g, y);
  if (g.chance(0.2)) y = g(g.pick({"Mul", "Div"}), {y, g.near(g.pick({0.5F, -2.0F}))});
  while (g.chance(0.45)) y = g(g.pick({"Add", "Add", "Add", "Mul", "Sub"}), {y, g.partner(y)});
  return g.chance(0.5) ? activation(g, y) : y;
}

EdgePtr maybe_padded(Generator& g, const EdgePtr& x) {
  if (!g.chance(0.15)) return x;
  Ints pads(static_cast<size_t>(2 * g.rank(x)));
  for (size_t index = 0; index < pads.size(); ++index) {
    if (index % (pads.size() / 2) >= 2 || g.chance(0.03)) pads[index] = g.between(0, 2);
  }
  return pad(g, x, pads);
}

// The kind that Winograd's algorithm takes, where the image is large enough.
EdgePtr wide_convolution(Generator& g, const EdgePtr& x) {
  const int64_t inputs = g.dim(x, 1).number();
  const int64_t filters = g.pick<int64_t>({inputs, inputs, 16, 19, 40});
  const Ints pads = g.chance(0.7) ? Ints(4, 1) : Ints{g.between(0, 2), g.between(0, 2), g.between(0, 2), 2};
  return epilogue(g, g("Conv", {x, g.weights({filters, inputs, 3, 3}, spread_for(9 * inputs)), g.weights({filters})},
                       {{"pads", pads}}));
}

EdgePtr convolution(Generator& g, const EdgePtr& image) {
  if (g.rank(image) == 4 && g.dim(image, 1).lower_bound() >= 16 && g.chance(0.6)) return wide_convolution(g, image);
  const bool is_transposed = g.chance(0.15);
  const EdgePtr x = maybe_padded(g, image);
  Attributes attributes = window(g, x, true);
  const int64_t inputs = g.dim(x, 1).number();
  const int64_t groups = g.pick<int64_t>({1, 1, 1, inputs, inputs % 2 == 0 ? 2 : inputs % 3 == 0 ? 3 : 1});
  const int64_t group_outputs =
      groups == 1 ? (g.chance(0.4) ? inputs : g.channels()) : g.pick<int64_t>({1, 1, 1, 2, 5});
  attributes.set("group", groups);
  Ints sizes = attributes.integers("kernel_shape");
  const int64_t depth = checked_divide(inputs, groups);
  const float spread = spread_for(Shape(sizes).element_count() * depth);
  sizes.insert(sizes.begin(), {is_transposed ? inputs : groups * group_outputs, is_transposed ? group_outputs : depth});
  if (g.chance(0.3)) attributes.erase("kernel_shape");
  if (is_transposed && g.chance(0.4)) {
    Ints extra = attributes.integers("strides");
    for (int64_t& count : extra) count = g.between(0, count - 1);
    attributes.set("output_padding", extra);
  }
  std::vector<EdgePtr> operands{x, g.weights(sizes, spread)};
  if (g.chance(0.7)) operands.push_back(g.weights({groups * group_outputs}));
  return epilogue(g, g(is_transposed ? "ConvTranspose" : "Conv", operands, attributes));
}

// Pointwise, depthwise or narrowly grouped, and pointwise again, each with a chance of something in between.
EdgePtr separable_block(Generator& g, const EdgePtr& image) {
  require(g.rank(image) == 4, "this is no picture");
  const auto pointwise = [&](const EdgePtr& x, int64_t filters) {
    const int64_t inputs = g.dim(x, 1).number();
    Attributes attributes;
    if (g.chance(0.05)) attributes.set("pads", Ints{0, 1, 1, 0});
    if (g.chance(0.05)) attributes.set("strides", Ints{1, 2});
    return g("Conv", {x, g.weights({filters, inputs, 1, 1}, spread_for(inputs)), g.weights({filters})}, attributes);
  };
  const auto finished = [&](const EdgePtr& y) { return g.chance(0.3) ? epilogue(g, y) : activation(g, y); };
  EdgePtr x = g.chance(0.8) ? finished(pointwise(image, g.pick<int64_t>({8, 12, 16, 40}))) : image;
  const int64_t channels = g.dim(x, 1).number();
  const int64_t size = channels % 4 == 0 ? g.pick<int64_t>({1, 1, 2, 4}) : 1;
  Attributes attributes = window(g, x, true);
  attributes.set("group", channels / size);
  const Ints kernel = attributes.integers("kernel_shape");
  const EdgePtr weights = g.weights({channels, size, kernel[0], kernel[1]}, spread_for(size * kernel[0] * kernel[1]));
  x = pointwise(finished(g("Conv", {x, weights}, attributes)), g.dim(image, 1).number());
  return g.chance(0.5) && surely_equal(*x->fact.dims, *image->fact.dims) ? g("Add", {x, image}) : epilogue(g, x);
}

// ShuffleNet's, or another order of the same axes.
EdgePtr channel_shuffle(Generator& g, const EdgePtr& image) {
  require(g.rank(image) == 4, "this is no picture");
  const int64_t groups = g.between(1, 4);
  const int64_t inputs = g.dim(image, 1).number();
  const int64_t members = g.pick<int64_t>({1, 3, 17});
  const EdgePtr x = g("Conv", {image, g.weights({groups * members, inputs, 1, 1}, spread_for(inputs))});
  const auto reshape = [&](const EdgePtr& edge, const Ints& channels) {
    const int64_t first = g.chance(0.9) ? 2 : 3;
    const std::vector sizes{g.size_of(x, 0), integers_edge(channels), g.size_of(x, first), g.size_of(x, 5 - first)};
    return g("Reshape", {edge, g("Concat", sizes, {{"axis", int64_t{0}}})});
  };
  const Ints perm = g.chance(0.8) ? Ints{0, 2, 1, 3, 4} : Ints{0, 2, 1, 4, 3};
  return reshape(g("Transpose", {reshape(x, {groups, members})}, {{"perm", perm}}), {groups * members});
}

EdgePtr local_response(Generator& g, const EdgePtr& x) {
  spatial_rank(x);
  return g("LRN", {x},
           {{"size", g.between(1, 6)}, {"alpha", g.pick({1e-4F, 0.5F})}, {"beta", g.pick({0.75F, 0.5F, 1.5F})}});
}

EdgePtr pool(Generator& g, const EdgePtr& image) {
  spatial_rank(image);
  if (g.chance(0.25)) {
    const EdgePtr pooled = g(g.pick({"GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool"}), {image});
    return g.chance(0.5) ? g("Mul", {image, g("Sigmoid", {pooled})}) : pooled;
  }
  const bool is_max = g.chance(0.5);
  const EdgePtr x = maybe_padded(g, image);
  Attributes attributes = window(g, x, is_max || g.opset() >= 19);
  if (attributes.has("pads")) attributes.set("ceil_mode", g.between(0, 1));
  if (!is_max) attributes.set("count_include_pad", g.between(0, 1));
  return g(is_max ? "MaxPool" : "AveragePool", {x}, attributes);
}

EdgePtr resize(Generator& g, const EdgePtr& x) {
  Floats scales{1, g.chance(0.05) ? 2.0F : 1.0F};
  for (int64_t axis = 0; axis < spatial_rank(x); ++axis) scales.push_back(g.pick({2.0F, 2.0F, 1.0F, 1.5F, 3.0F}));
  const Attributes attributes{
      {"mode", std::string(g.pick({"nearest", "nearest", "linear", "linear", "cubic"}))},
      {"coordinate_transformation_mode",
       std::string(g.pick({"half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"}))},
      {"nearest_mode", std::string(g.pick({"floor", "round_prefer_floor", "ceil"}))}};
  const EdgePtr none = g.opset() < 13 ? Edge::constant(Tensor()) : nullptr;
  if (g.chance(0.6)) return g("Resize", {x, none, Edge::constant(Tensor::from({g.rank(x)}, scales))}, attributes);
  std::vector<EdgePtr> sizes{g.size_of(x, 0), g.size_of(x, 1)};
  while (std::ssize(sizes) < g.rank(x)) sizes.push_back(integers_edge({g.between(1, 9)}));
  return g("Resize", {x, none, none, g("Concat", sizes, {{"axis", int64_t{0}}})}, attributes);
}

EdgePtr gemm(Generator& g, const EdgePtr& x) {
  const EdgePtr a = g.rank(x) == 2 ? x : g("Flatten", {x}, {{"axis", g.between(0, g.rank(x))}});
  const int64_t transposes_a = g.chance(0.2) ? 1 : 0;
  const int64_t transposes_b = g.between(0, 1);
  const int64_t depth = g.dim(a, 1 - transposes_a).number();
  const int64_t columns = g.channels();
  const Dim& rows = g.dim(a, transposes_a);
  const int64_t bias_rows = rows.is_number() ? rows.number() : 1;
  const EdgePtr b = g.weights(transposes_b != 0 ? Ints{columns, depth} : Ints{depth, columns}, spread_for(depth));
  const EdgePtr c =
      g.weights(g.pick<Ints>({{columns}, {columns}, {}, {1, columns}, {bias_rows, 1}, {bias_rows, columns}}));
  const Attributes attributes{{"transA", transposes_a},
                              {"transB", transposes_b},
                              {"alpha", g.pick({1.0F, 1.0F, 0.5F})},
                              {"beta", g.pick({1.0F, 1.0F, 0.0F, -2.0F})}};
  return epilogue(g, g("Gemm", g.chance(0.8) ? std::vector{a, b, c} : std::vector{a, b}, attributes));
}

// As GPT-2 and TensorFlow have it.
EdgePtr flattened_dense(Generator& g, const EdgePtr& x) {
  const EdgePtr rows = g("Reshape", {x, integers_edge({-1, g.dim(x, -1).number()})});
  const int64_t columns = g.channels();
  const EdgePtr b = g.weights({g.dim(x, -1).number(), columns}, spread_for(g.dim(x, -1).number()));
  const EdgePtr y = g.chance(0.3) ? g("MatMul", {rows, b})
                                  : g("Gemm", {rows, b, g.weights({columns})}, {{"beta", g.pick({1.0F, 1.0F, 2.0F})}});
  std::vector<EdgePtr> sizes;
  for (int64_t axis = 0; axis + 1 < g.rank(x); ++axis) sizes.push_back(g.size_of(x, axis));
  if (g.chance(0.1)) std::ranges::reverse(sizes);
  sizes.push_back(integers_edge({columns}));
  return epilogue(g, g("Reshape", {y, g("Concat", sizes, {{"axis", int64_t{0}}})}));
}

EdgePtr matrix_product(Generator& g, const EdgePtr& x) {
  if (g.chance(0.15)) {
    Ints perm = identity_permutation(x->fact.dims->size());
    require(perm.size() >= 2, "this is no matrix");
    std::swap(perm[perm.size() - 2], perm.back());
    return epilogue(g, g("MatMul", {g("Tanh", {x}), g("Transpose", {x}, {{"perm", perm}})}));
  }
  if (g.chance(0.1)) {
    const int64_t rows = g.dim(x, -2).number();
    return epilogue(g, g("MatMul", {g.weights({g.channels(), rows}, spread_for(rows)), x}));
  }
  const int64_t depth = g.dim(x, -1).number();
  const int64_t columns = g.chance(0.4) ? depth : g.channels();
  if (g.chance(0.15))
    return epilogue(g, g("MatMul", {x, g("Transpose", {g.weights({columns, depth}, spread_for(depth))})}));
  const Ints sizes = g.chance(0.85) ? Ints{depth, columns} : g.pick<Ints>({{depth}, {1, depth, columns}});
  return epilogue(g, g("MatMul", {x, g.weights(sizes, spread_for(depth))}));
}

EdgePtr recurrent(Generator& g, const EdgePtr& x) {
  const bool is_gru = g.chance(0.4);
  const int64_t gates = is_gru ? 3 : 4;
  require(g.rank(x) == 3, "this is no sequence");
  const int64_t hidden = g.pick<int64_t>({1, 3, 4, 16, 17});
  const std::string direction = g.pick({"forward", "forward", "reverse", "bidirectional"});
  const int64_t ways = direction == "bidirectional" ? 2 : 1;
  const int64_t width = g.dim(x, 2).number();
  Attributes attributes{{"hidden_size", hidden}, {"direction", direction}};
  if (g.chance(0.1)) attributes.set("clip", 0.7F);
  if (g.chance(is_gru ? 0.5 : 0.1)) attributes.set(is_gru ? "linear_before_reset" : "input_forget", int64_t{1});
  const int64_t layout = g.opset() >= 14 && g.chance(0.15) ? 1 : 0;
  if (layout != 0) attributes.set("layout", layout);
  std::vector<EdgePtr> inputs{x, g.weights({ways, gates * hidden, width}, spread_for(width)),
                              g.weights({ways, gates * hidden, hidden}, spread_for(hidden))};
  inputs.resize(8);
  if (g.chance(0.8)) inputs[3] = g.weights({ways, 2 * gates * hidden});
  if (const Dim& batch = g.dim(x, 1 - layout); batch.is_number()) {
    const Ints state = layout != 0 ? Ints{batch.number(), ways, hidden} : Ints{ways, batch.number(), hidden};
    if (g.chance(0.15))
      inputs[4] = Edge::constant(Tensor::from({batch.number()}, std::vector<std::int32_t>(batch.number(), 1)));
    if (g.chance(0.6)) inputs[5] = g.weights(state);
    if (g.chance(0.6)) inputs[6] = g.weights(state);
  }
  if (g.chance(0.1)) inputs[7] = g.weights({ways, 3 * hidden});
  if (is_gru) inputs.resize(6);
  const auto outputs = static_cast<size_t>(g.between(1, gates - 1));
  return g.pick_from(g.node(is_gru ? "GRU" : "LSTM", inputs, attributes, outputs).outputs());
}

}  // namespace

Attributes window(Generator& g, const EdgePtr& x, bool dilates) {
  const bool is_square = g.chance(0.7);
  const bool is_plain = g.chance(0.5);
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads(static_cast<size_t>(2 * spatial_rank(x)));
  for (int64_t axis = 0; axis < spatial_rank(x); ++axis) {
    const bool repeats = is_square && axis > 0;
    kernel.push_back(repeats ? kernel[0]
                             : g.pick<int64_t>({1, 1, 2, 3, 3, 3, spatial_rank(x) < 3 ? g.between(4, 7) : 1}));
    strides.push_back(repeats ? strides[0] : g.pick<int64_t>({1, 1, 1, 2, is_plain ? 1 : 3}));
    dilations.push_back(dilates && !is_plain && g.chance(0.3) ? 2 : 1);
    const int64_t reach = (kernel.back() - 1) * dilations.back();
    const bool keeps_size = is_plain || !g.dim(x, axis + 2).is_number();
    pads[axis] = keeps_size ? reach / 2 : g.between(0, kernel.back() - 1);
    pads[axis + spatial_rank(x)] = keeps_size ? reach - reach / 2 : g.between(0, kernel.back() - 1);
  }
  Attributes attributes{{"kernel_shape", kernel}, {"strides", strides}};
  if (dilates) attributes.set("dilations", dilations);
  if (g.chance(0.85)) {
    attributes.set("pads", pads);
  } else {
    attributes.set("auto_pad",
                   std::string(g.pick({"SAME_UPPER", "SAME_LOWER", x->fact.shape() ? "VALID" : "SAME_UPPER"})));
  }
  return attributes;
}

std::vector<Recipe> layer_recipes() {
  return {convolution,
          convolution,
          convolution,
          convolution,
          convolution,
          pool,
          pool,
          resize,
          gemm,
          matrix_product,
          matrix_product,
          flattened_dense,
          batch_normalization,
          instance_normalization,
          separable_block,
          separable_block,
          channel_shuffle,
          local_response,
          recurrent};
}

}  // namespace ferrule::testing
