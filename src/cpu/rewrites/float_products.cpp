// Chooses the internal operators for float32 matrix products, convolutions and pools.
#include <bit>
#include <cmath>

#include "base/convert.h"
#include "base/parts.h"
#include "cpu/packing.h"
#include "cpu/rewrites/building.h"
#include "kernels/depthwise.h"
#include "kernels/winograd.h"
#include "ops/window.h"

namespace ferrule::cpu {
namespace {

enum : passes::Capture { kWeights, kTranspose };

constexpr std::string_view kTooDeep = "it is so deep that float32 sums would drift";

bool suits_dense(Match& match) {
  if (!is_float(match.root->input(0)) || !is_float(match.root->input(1))) return match.decline("it is not float32");
  const Shape shape = shape_of(match[kWeights]);
  if (shape.rank() != 2 || shape.element_count() == 0) return match.decline("its weights are not one matrix");
  return shape[match[kTranspose] ? 1 : 0] <= kDeepestProduct || match.decline(kTooDeep);
}

EdgePtr add_dense(const Match& match, const Builder& add) {
  return add_internal(add, *match.root, kDense, {match.root->input(0), match[kWeights]},
                      match[kTranspose] ? Attributes{{"transposed_weights", int64_t{1}}} : Attributes());
}

bool multiplies_matrices(Match& match) {
  return is_float(match.root->output()) && rank_of(match.root->input(0)) >= 2U &&
         permutation_of(match.node(kTranspose)).value_or(Ints()).size() >= 2;
}

EdgePtr add_transposed_matmul(const Match& match, const Builder& add) {
  const Node& transpose = match.node(kTranspose);
  return add_internal(add, *match.root, kTransposedMatMul, {match.root->input(0), transpose.input(0)},
                      {{"b_perm", permutation_of(transpose).value()}});
}

bool is_float_image(Match& match, size_t highest_rank) {
  const Node& node = *match.root;
  if (!is_float(node.input(0))) return match.decline("it is not float32");
  if (node.outputs().size() != 1) return match.decline("it has a second output");
  const size_t rank = rank_of(node.output()).value_or(0);
  return (rank >= 3 && rank <= highest_rank) || match.decline("it has too many spatial axes, or an unknown number");
}

// Groups of one channel with a few filters, or of a few channels with as many filters.
bool suits_depthwise(const Node& node, const Shape& weights, const Machine& machine) {
  const auto groups = node.attributes.get<int64_t>("group");
  const int64_t group_size = weights[1];
  if (!has(BuildPart::Depthwise) || weights.rank() > 4 || groups == 1) return false;
  if (group_size == 1) return weights[0] <= 8 * groups;
  const Window window(node.attributes);
  const size_t last = weights.rank() - 3;
  return weights[0] == groups * group_size && group_size <= machine.depthwise().widest_group &&
         std::has_single_bit(static_cast<size_t>(group_size)) && weights.end()[-1] == 3 && window.stride(last) <= 2 &&
         window.dilation(last) == 1;
}

// A few filters would leave most lanes of an NHWC kernel idle, so on a large image the lanes take pixels.
bool suits_planes(const Node& node, const Shape& weights, const Machine& machine) {
  const Dims& output = *node.output()->fact.dims;
  const Dim pixels = product(output, 2);
  if (weights.element_count() == weights[0] * weights[1]) return false;
  if (pixels.is_number() && pixels.number() < (weights.rank() > 4 ? 2048 : 512)) return false;
  if (output[1].is_number() && output[1].number() <= 3) return true;
  return node.is("Conv") && weights[0] <= 8 * node.attributes.get<int64_t>("group") &&
         !suits_depthwise(node, weights, machine);
}

bool suits_convolution(Match& match, const Machine* machine) {
  const Node& node = *match.root;
  if (!is_float_image(match, node.is("Conv") ? 5 : 4)) return false;
  if (!has(BuildPart::TransposedConvolution) && !node.is("Conv")) return match.decline("this build has no step for it");
  if (!match[kWeights] || !is_filled_constant(match[kWeights]) ||
      (node.input(2) && !is_float_constant(node.input(2)))) {
    return match.decline("its weights or its bias are not constants");
  }
  const Shape shape = shape_of(match[kWeights]);
  if (has(BuildPart::PlanarConvolution) && machine != nullptr && suits_planes(node, shape, *machine))
    return match.decline("it has so few filters that vectors of pixels are faster");
  return shape.element_count() / shape[0] <= kDeepestProduct || match.decline(kTooDeep);
}

// Whether Winograd's method fits the node and is worth weights that are five times as large.
bool winograd_pays(const Node& node, const Shape& weights) {
  if (weights.rank() != 4 || weights[2] != 3 || weights[3] != 3 || node.attributes.get<int64_t>("group") != 1)
    return false;
  const Window window(node.attributes);
  if (window.stride(0) != 1 || window.stride(1) != 1 || window.dilation(0) != 1 || window.dilation(1) != 1)
    return false;
  // With fewer channels the transforms cost more than the products save.
  if (weights[0] < 16 || weights[1] < 16) return false;

  // Each weight is read once for a batch of tiles, so large weights need many tiles. An image of unknown size counts
  // as the smallest that is worth it.
  const Dims& output = *node.output()->fact.dims;
  const auto tiles_along = [&](size_t axis) {
    return output[axis].is_number() ? ceil_divide(output[axis].number(), kernels::kWinogradOutput) : 4;
  };
  const double tiles = static_cast<double>(tiles_along(2)) * static_cast<double>(tiles_along(3));
  const bool is_thin = output[2].is(1) || output[3].is(1);
  return !is_thin && tiles >= (weights[0] * weights[1] <= 256 * 256 ? 9 : 36);
}

// A blur, a count or an edge detector is expected to keep signs and whole numbers, and Winograd's rounding does not:
// it can make a sum of squares negative. A trained filter of 144 or more weights has both signs and is not whole.
bool is_designed_filter(std::span<const float> weights) {
  const auto is_whole = [](float weight) {
    return std::abs(weight) <= 4096 && std::rint(weight * 256) == weight * 256;
  };
  const bool has_negative = std::ranges::any_of(weights, [](float weight) { return weight < 0; });
  const bool has_positive = std::ranges::any_of(weights, [](float weight) { return weight > 0; });
  // A pruned filter of zeros gives zeros either way.
  return has_negative != has_positive || (has_negative && std::ranges::all_of(weights, is_whole));
}

bool needs_direct_sums(const EdgePtr& edge) {
  const Tensor weights = float_weights(edge);
  const std::span<const float> all = TensorView(weights).span<float>();
  const size_t size = all.size() / static_cast<size_t>(weights.shape()[0]);
  for (size_t first = 0; first < all.size(); first += size) {
    if (is_designed_filter(all.subspan(first, size))) return true;
  }
  // Without a branch, so that it is vectorised. The transforms would spread such a weight over all taps.
  unsigned extreme = 0;
  for (const float weight : all) extreme |= std::abs(weight) < 0x1p40F ? 0 : 1;
  return extreme != 0;
}

// Direct sums in bfloat16 are faster than Winograd's in float32.
bool precision_allows_winograd(const Shape& weights, const Machine& machine) {
  const bool takes_bfloat16 = machine.fast != nullptr && !machine.is_fast_fine_enough_for_winograd &&
                              Machine::is_worth_rounding(weights.element_count() / weights[0], weights[0]);
  return machine.precision != Precision::Exact && !takes_bfloat16;
}

ConvolutionMethod best_method(const Node& node, const EdgePtr& weights, const Machine& machine) {
  if (suits_depthwise(node, shape_of(weights), machine)) return ConvolutionMethod::Depthwise;
  const bool takes_winograd = has(BuildPart::Winograd) && winograd_pays(node, shape_of(weights)) &&
                              precision_allows_winograd(shape_of(weights), machine) && !needs_direct_sums(weights);
  return takes_winograd ? ConvolutionMethod::Winograd : ConvolutionMethod::Direct;
}

EdgePtr add_convolution(const Match& match, const Builder& add, const Machine* machine) {
  const Node& node = *match.root;
  const char* type = node.is("Conv") ? kNhwcConv : kNhwcConvTranspose;
  Attributes attributes = attributes_for(type, node);
  if (node.is("Conv"))
    attributes.set("method", to_string(machine != nullptr ? best_method(node, match[kWeights], *machine)
                                                          : ConvolutionMethod::Direct));
  return add_nhwc(add, node, type, {node.input(0), match[kWeights], node.input(2)}, attributes);
}

bool suits_lrn(Match& match) {
  // The kernel's logarithm needs a positive base, and its power must stay within float's range.
  const Attributes& attributes = match.root->attributes;
  const float power = attributes.get<float>("beta");
  const float factor = attributes.get<float>("alpha") / static_cast<float>(attributes.get<int64_t>("size"));
  return is_float_image(match, Shape::kMaxRank) && factor > 0 && attributes.get<float>("bias") > 1e-6F && power > 0 &&
         power <= 1;
}

EdgePtr add_pool(const Match& match, const Builder& add) {
  const Node& node = *match.root;
  const char* type = node.is("MaxPool") ? kNhwcMaxPool : node.is("LRN") ? kNhwcLrn : kNhwcAveragePool;
  return add_nhwc(add, node, type, {node.input(0)}, attributes_for(type, node));
}

}  // namespace

Rewrites float_product_rewrites(const Machine* machine) {
  // The second choice is there to say why computed weights are declined.
  const std::vector<Pattern> image_and_filters{any(), either({stored_constant(kWeights), any()})};
  Rewrites rewrites{
      {op("MatMul", {any(), maybe_transposed(stored_constant(kWeights), kTranspose)}), suits_dense, add_dense,
       "packed weights"},
      {op("MatMul", {any(), op("Transpose", {}).as(kTranspose).shared()}), multiplies_matrices, add_transposed_matmul,
       "Transpose into MatMul", "its operands are not known to be float32 matrices"},
      {either({op("Conv", image_and_filters), op("ConvTranspose", image_and_filters)}),
       [machine](Match& match) { return suits_convolution(match, machine); },
       [machine](const Match& match, const Builder& add) { return add_convolution(match, add, machine); },
       "NHWC convolution"},
  };
  if (has(BuildPart::Pooling)) {
    rewrites.push_back({either({op("MaxPool", {}), op("AveragePool", {})}),
                        [](Match& match) { return is_float_image(match, 4); }, add_pool, "NHWC pool"});
    rewrites.push_back(
        {op("LRN", {}), suits_lrn, add_pool, "NHWC pool", "its alpha, beta or bias is outside the usual range"});
  }
  return rewrites;
}

}  // namespace ferrule::cpu
