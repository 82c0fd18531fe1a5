// The ways to convolve a channels-last image. Each packs its weights its own way, so the choice is made at load.
#pragma once

#include "cpu/steps/geometry.h"
#include "cpu/steps/product.h"

namespace ferrule::cpu {

class ConvolutionOperator : public ProductOperator {
 public:
  Geometry geometry(const Shape& input) const { return {window_, input, spatial_sizes(weight_shape_)}; }
  // Null unless the convolution is a product of the pixels with one matrix, whatever the image's size.
  virtual const kernels::PackedMatrix* pointwise_weights() const { return nullptr; }

 protected:
  ConvolutionOperator(const Node& node, std::string_view kernel, const Fusion& fusion, Lowering& lowering)
      : ProductOperator(node, kernel, fusion, lowering),
        window_(node.attributes),
        weight_shape_(node.input(1)->constant()->shape()),
        groups_(node.attributes.integer("group", 1)) {}

  int64_t filters() const { return weight_shape_[0]; }
  int64_t group_channels() const { return weight_shape_[1]; }
  int64_t taps() const { return weight_shape_.element_count() / filters() / group_channels(); }
  int64_t groups() const { return groups_; }

  // Fills the packed weights with pack(weights, packed), and takes the weights and the bias from the node.
  void pack_weights(Node& node, Lowering& lowering, std::string_view form, int64_t count,
                    FunctionRef<void(const float*, float*)> pack) {
    packed_ = lowering.weights.pack_once(node.input(1), format_text("{} {}", form, groups_), count, [&](float* packed) {
      pack(node.input(1)->constant()->data<float>(), packed);
    });
    absorb(node, 1);
    absorb(node, 2);
  }
  float* packed() const { return packed_.get(); }

 private:
  Shape product_shape(const Shape& input) const final { return geometry(input).output_shape(input.rank(), filters()); }

  Window window_;
  Shape weight_shape_;
  int64_t groups_;
  std::shared_ptr<float> packed_;
};

// Any convolution, as a matrix product whose rows are lists of pointers into the image.
Tuned make_direct_convolution(Node& node, const Fusion& fusion, Lowering& lowering);

// Whether Winograd's method fits the node and is worth weights that are four times as large.
bool suits_winograd(const Node& node);
Tuned make_winograd_convolution(Node& node, const Fusion& fusion, Lowering& lowering);

}  // namespace ferrule::cpu
