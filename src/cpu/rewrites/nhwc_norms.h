// Norms over the pixels of an image, in NHWC. They become NhwcMoments and element-wise nodes, which then join the chain
// of the activation that follows.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace ferrule::cpu {

struct ImageNorm {
  EdgePtr image;  // in NCHW
  int64_t groups;
  const Node* norm;
  bool has_scale_and_bias;  // for each channel, as the norm's inputs 1 and 2
};

// The norm whose result the node gives: an InstanceNormalization, a GroupNormalization, a LayerNormalization of whole
// planes, or the last Reshape of Reshape(InstanceNormalization(Reshape(image))), which is how PyTorch spells groups.
std::optional<ImageNorm> as_image_norm(const Node& node);

// Replaces that node, given the image in NHWC.
void move_to_nhwc(Node& node, const ImageNorm& norm, const EdgePtr& image);

}  // namespace ferrule::cpu
