// Folds what stands before and after Conv, ConvTranspose and Gemm into their weights and attributes.
#include <cmath>
#include <utility>

#include "base/convert.h"
#include "ops/folding.h"
#include "passes/simplify.h"

namespace ferrule::passes {
namespace {

// Scaling gives a node weights of its own, so weights that many share stay as they are.
constexpr size_t kMostSharers = 8;

// y = x * scale + shift, for each channel.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;
};

// A layer's weights as [groups, rows, channels of a group, inner].
struct WeightLayout {
  int64_t groups = 1;
  int64_t rows = 1;
  int64_t group_channels = 0;
  int64_t inner = 1;
  size_t channel_axis = 1;  // of the output

  size_t channels() const { return static_cast<size_t>(groups * group_channels); }
};

// The contents of an edge that is known at load, which may be narrower than the edge.
const Weight& stored_weight(const EdgePtr& edge) {
  const EdgePtr narrow = widened_constant(edge);
  return (narrow ? narrow : edge)->weight();
}

// A layer that computes in a narrower type is left alone, since its weights would be rounded again.
bool has_plain_weights(const Node& layer) {
  if (!is_one_of(layer, {"Conv", "ConvTranspose", "Gemm"}) || !layer.output()->fact.dims) return false;
  const EdgePtr& weights = layer.input(1);
  return is_known_at_load(weights) && weights->fact.dtype == DType::Float32 && stored_weight(weights).size() > 0 &&
         rank_of(weights) >= 2U && (!layer.input(2) || layer.input(2)->fact.dtype == DType::Float32);
}

WeightLayout layout_of(const Node& layer) {
  const TensorView weights(DType::Float32, stored_weight(layer.input(1)).shape(), nullptr);
  const int64_t groups = layer.is("ConvTranspose") ? layer.attributes.get<int64_t>("group") : 1;
  const size_t axis = layer.is("Conv") || (layer.is("Gemm") && layer.attributes.flag("transB")) ? 0 : 1;
  return {groups, checked_divide(weights.extent(0, axis), groups), weights.shape[axis],
          weights.extent(axis + 1, weights.rank()), layer.is("Gemm") ? *rank_of(layer.output()) - 1 : 1};
}

// The values of a constant that, broadcast to rank `rank`, varies along `axis` alone.
std::optional<std::vector<double>> per_channel(const EdgePtr& edge, size_t rank, size_t axis, size_t channels) {
  if (!edge->is_constant() || rank_of(edge) > rank || axis >= rank) return std::nullopt;
  const Weight& values = edge->weight();
  if (values.size() == 1) return std::vector(channels, to_doubles(values.load()).front());
  const size_t missing = rank - values.shape().rank();
  const bool fits =
      axis >= missing && std::cmp_equal(values.size(), channels) && values.shape()[axis - missing] == values.size();
  return fits ? std::optional(to_doubles(values.load())) : std::nullopt;
}

std::optional<Affine> batch_normalization(const Node& node, size_t channels) {
  if (node.outputs().size() > 1 || node.attributes.flag("training_mode")) return std::nullopt;
  std::vector<std::vector<double>> inputs;  // scale, bias, mean, variance
  for (size_t index = 1; index <= 4; ++index) {
    std::optional<std::vector<double>> values = per_channel(node.input(index), 1, 0, channels);
    if (!values) return std::nullopt;
    inputs.push_back(*std::move(values));
  }
  Affine affine{inputs[0], inputs[1]};
  const double epsilon = node.attributes.get<float>("epsilon");
  for (size_t channel = 0; channel < channels; ++channel) {
    affine.scale[channel] /= std::sqrt(inputs[3][channel] + epsilon);
    affine.shift[channel] -= inputs[2][channel] * affine.scale[channel];
  }
  return affine;
}

// What `node` does to its input number `position`.
std::optional<Affine> affine_of(const Node& node, size_t position, const WeightLayout& layout) {
  const size_t channels = layout.channels();
  if (node.is("BatchNormalization")) {
    return position == 0 && layout.channel_axis == 1 ? batch_normalization(node, channels) : std::nullopt;
  }
  if (position == 1 && !is_one_of(node, {"Add", "Mul"})) return std::nullopt;
  std::optional<std::vector<double>> values =
      per_channel(node.input(1 - position), *rank_of(node.input(position)), layout.channel_axis, channels);
  if (!values) return std::nullopt;
  for (double& value : *values) value = node.is("Div") ? 1 / value : node.is("Sub") ? -value : value;
  if (is_one_of(node, {"Add", "Sub"})) return Affine{std::vector(channels, 1.0), *std::move(values)};
  return Affine{*std::move(values), std::vector(channels, 0.0)};
}

// Multiplies each weight by its channel's factor. False if one is then not finite.
bool scale_in_place(float* weights, const WeightLayout& layout, const std::vector<double>& scale) {
  bool is_finite = true;
  for (int64_t row = 0; row < layout.groups * layout.rows; ++row) {
    for (int64_t channel = 0; channel < layout.group_channels; ++channel, weights += layout.inner) {
      const auto factor = static_cast<float>(scale[row / layout.rows * layout.group_channels + channel]);
      for (int64_t index = 0; index < layout.inner; ++index) {
        weights[index] *= factor;
        is_finite &= std::isfinite(weights[index]);
      }
    }
  }
  return is_finite;
}

// Null where a weight would not be finite: infinities of both signs would then add up to NaN.
EdgePtr scaled_weights(const Node& layer, const WeightLayout& layout, const std::vector<double>& scale) {
  const EdgePtr& weights = layer.input(1);
  if (std::ranges::count(scale, 1.0) == std::ssize(scale)) return weights;
  const Weight& stored = stored_weight(weights);
  const auto count = static_cast<double>(stored.size());
  const double growth =
      count * sizeof(float) - (weights->uses().size() == 1 ? static_cast<double>(stored.byte_size()) : 0);
  if (weights->uses().size() > kMostSharers || !spend_on_folding(layer.graph(), count, growth)) return nullptr;
  Tensor scaled = allocate_tensor(DType::Float32, stored.shape());
  if (stored.dtype() == DType::Float32) {
    stored.read(0, scaled);
  } else {
    convert(stored.load(), scaled);
  }
  return scale_in_place(scaled.data<float>(), layout, scale) ? Edge::constant(scaled, weights->name) : nullptr;
}

EdgePtr fold_affine(const Node& node, size_t position, const Builder& add) {
  const EdgePtr& input = node.input(position);
  const Node* layer = input->producer();
  if (layer == nullptr || input->only_user() != &node || !has_plain_weights(*layer)) return nullptr;
  const WeightLayout layout = layout_of(*layer);
  const Dims& dims = *input->fact.dims;
  if (layout.channel_axis >= dims.size() || !dims[layout.channel_axis].is(layout.channels())) return nullptr;
  const std::optional<Affine> affine = affine_of(node, position, layout);
  const auto channels = static_cast<double>(layout.channels());
  if (!affine || !spend_on_folding(node.graph(), channels, channels * sizeof(float))) return nullptr;
  const double beta = layer->is("Gemm") ? layer->attributes.get<float>("beta") : 1;
  // Only Gemm's bias broadcasts.
  const size_t bias_rank = layer->is("Gemm") ? dims.size() : 1;
  std::optional<std::vector<double>> bias =
      layer->input(2) && beta != 0 ? per_channel(layer->input(2), bias_rank, bias_rank - 1, layout.channels())
                                   : std::vector(layout.channels(), 0.0);
  if (!bias) return nullptr;
  for (size_t channel = 0; channel < bias->size(); ++channel) {
    (*bias)[channel] = (*bias)[channel] * beta * affine->scale[channel] + affine->shift[channel];
  }
  const EdgePtr weights = scaled_weights(*layer, layout, affine->scale);
  if (!weights) return nullptr;
  Attributes attributes = layer->attributes;
  attributes.erase("beta");
  const Tensor new_bias = converted(list_tensor(*bias), DType::Float32);
  return add.like(*layer, {layer->input(0), weights, Edge::constant(new_bias)}, std::move(attributes));
}

// The zeros that a Pad adds before every axis, and then after every axis.
std::optional<Ints> zero_padding(const Node& pad, size_t rank) {
  const bool fills_zeros = pad.input(2) ? number_of(pad.input(2)) == 0.0 : pad.attributes.get<float>("value") == 0;
  const std::optional<Ints> pads = list_argument(pad, "pads", 1);
  const std::optional<Ints> axes = pad.input(3) ? integers_of(pad.input(3)) : identity_permutation(rank);
  if (pad.attributes.get<std::string>("mode") != "constant" || !fills_zeros || !pads || !axes) return std::nullopt;
  if (pads->size() != 2 * axes->size()) return std::nullopt;
  Ints all(2 * rank, 0);
  for (size_t index = 0; index < axes->size(); ++index) {
    const size_t axis = checked_axis((*axes)[index], rank);
    all[axis] = (*pads)[index];
    all[rank + axis] = (*pads)[axes->size() + index];
  }
  return all;
}

EdgePtr fold_padding(const Node& conv, const Builder& add) {
  const Node* pad = producer_of(conv.input(0), "Pad");
  const std::string auto_pad = conv.attributes.get<std::string>("auto_pad");
  if (pad == nullptr || (auto_pad != "NOTSET" && auto_pad != "VALID")) return nullptr;
  const size_t rank = rank_of(pad->input(0)).value_or(0);
  const std::optional<Ints> added = rank > 2 ? zero_padding(*pad, rank) : std::nullopt;
  if (!added) return nullptr;
  Ints pads = auto_pad == "NOTSET" ? conv.attributes.integers("pads") : Ints();
  pads.resize(2 * (rank - 2));
  for (size_t index = 0; index < added->size(); ++index) {
    const int64_t count = (*added)[index];
    const size_t axis = index % rank;
    if (count < 0 || (axis < 2 && count != 0)) return nullptr;
    if (axis < 2) continue;
    int64_t& total = pads[index / rank * (rank - 2) + axis - 2];
    total = checked_add(total, count);
  }
  Attributes attributes = conv.attributes;
  attributes.erase("auto_pad");
  attributes.set("pads", pads);
  std::vector<EdgePtr> inputs = conv.inputs();
  inputs[0] = pad->input(0);
  return add.like(conv, inputs, std::move(attributes));
}

}  // namespace

EdgePtr fold_into_layer(const Node& node, const Builder& add) {
  if (node.is("Conv")) return fold_padding(node, add);
  if (!is_one_of(node, {"BatchNormalization", "Add", "Sub", "Mul", "Div"})) return nullptr;
  const EdgePtr folded = fold_affine(node, 0, add);
  return folded ? folded : fold_affine(node, 1, add);
}

}  // namespace ferrule::passes
