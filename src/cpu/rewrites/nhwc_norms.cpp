#include "cpu/rewrites/nhwc_norms.h"

#include "cpu/operators/moments.h"
#include "cpu/operators/nhwc.h"
#include "ops/builder.h"
#include "passes/edit.h"

namespace ferrule::cpu {
namespace {

// Zero unless it is known to be a float32 image.
int64_t channels_of(const EdgePtr& edge) {
  if (!is_float(edge) || rank_of(edge).value_or(0) < 3) return 0;
  const Dim& channels = (*edge->fact.dims)[1];
  return channels.is_number() ? channels.number() : 0;
}

bool has_lists_of(const Node& norm, int64_t count) {
  const auto is_list = [&](const EdgePtr& edge) {
    return is_float(edge) && edge->fact.dims && surely_equal(*edge->fact.dims, {count});
  };
  return is_list(norm.input(1)) && is_list(norm.input(2));
}

bool only_standardizes(const Node& norm) {
  return passes::is_all(norm.input(1), 1) && (!norm.input(2) || passes::is_all(norm.input(2), 0));
}

std::optional<ImageNorm> as_spelled_groups(const Node& reshape) {
  const Node* norm = producer_of(reshape.input(0), "InstanceNormalization");
  const Node* split = norm != nullptr ? producer_of(norm->input(0), "Reshape") : nullptr;
  if (split == nullptr || norm->output()->only_user() != &reshape || !reshape.output()->fact.dims) return std::nullopt;
  const EdgePtr& image = split->input(0);
  const int64_t groups = channels_of(split->output());
  if (groups == 0 || channels_of(image) == 0 || channels_of(image) % groups != 0) return std::nullopt;
  const bool fits = surely_equal(*image->fact.dims, *reshape.output()->fact.dims) &&
                    surely_equal(image->fact.dims->front(), split->output()->fact.dims->front());
  if (!fits || !has_lists_of(*norm, groups) || !only_standardizes(*norm)) return std::nullopt;
  return ImageNorm{image, groups, norm, false};
}

}  // namespace

std::optional<ImageNorm> as_image_norm(const Node& node) {
  if (node.is("Reshape")) return as_spelled_groups(node);
  const EdgePtr& image = node.input(0);
  const int64_t channels = channels_of(image);
  if (channels == 0 || node.outputs().size() != 1 || !is_float(node.output())) return std::nullopt;
  if (node.is("LayerNormalization")) {
    const auto axis = node.attributes.get<int64_t>("axis");
    const bool takes_planes = axis == 2 || axis + std::ssize(*image->fact.dims) == 2;
    if (takes_planes && only_standardizes(node)) return ImageNorm{image, channels, &node, false};
  }
  if (!is_one_of(node, {"GroupNormalization", "InstanceNormalization"}) || !has_lists_of(node, channels))
    return std::nullopt;
  const int64_t groups = node.is("GroupNormalization") ? node.attributes.get<int64_t>("num_groups") : channels;
  // Before opset 21, a scale and a bias served a whole group.
  if (channels % groups != 0 || (groups != channels && node.opset < 21)) return std::nullopt;
  return ImageNorm{image, groups, &node, true};
}

void move_to_nhwc(Node& node, const ImageNorm& norm, const EdgePtr& image) {
  const Builder add(node);
  const Attributes attributes{{"epsilon", norm.norm->attributes.get<float>("epsilon")}, {"groups", norm.groups}};
  Node& moments = add.node(kNhwcMoments, {image}, attributes, 2, kInternalDomain);
  moments.name = norm.norm->name;
  moments.written_type = norm.norm->shown_type();
  EdgePtr factor = moments.output(1);
  if (norm.has_scale_and_bias) factor = add("Mul", {factor, norm.norm->input(1)});
  EdgePtr result = add("Mul", {add("Sub", {image, moments.output(0)}), factor});
  if (norm.has_scale_and_bias) result = add("Add", {result, norm.norm->input(2)});
  result->name = node.output()->name;
  replace_edge(node.output(), add("Transpose", {result}, {{"perm", to_nchw(*rank_of(norm.image))}}));
}

}  // namespace ferrule::cpu
