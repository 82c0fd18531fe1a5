// The ways to convolve an NHWC image. Each packs its weights its own way, so the choice is made at load.
#pragma once

#include "cpu/steps/geometry.h"
#include "cpu/steps/product.h"

namespace ferrule::cpu {

// Whether a convolution is a product of the pixels with one matrix, whatever the image's size.
bool is_pointwise_convolution(const Attributes& attributes, const Shape& weights);

class ConvolutionLayer : public ProductLayer {
 public:
  Geometry geometry(const Shape& input) const { return {window_, input, spatial_sizes(weight_shape_)}; }
  Shape product_shape(const Shape& input) const final { return geometry(input).output_shape(input.rank(), filters()); }

 protected:
  ConvolutionLayer(std::string_view kernel, const LayerSpec& spec, const Lowering& lowering)
      : ProductLayer(kernel, spec, lowering),
        window_(spec.attributes),
        weight_shape_(shape_of(spec.weights)),
        groups_(spec.attributes.get<int64_t>("group")) {}

  int64_t filters() const { return weight_shape_[0]; }
  int64_t group_channels() const { return weight_shape_[1]; }
  int64_t taps() const { return weight_shape_.element_count() / filters() / group_channels(); }
  int64_t groups() const { return groups_; }

  // Packs a matrix for each group, with a column for each filter and a row for each channel of each tap.
  void pack_filters(const TensorView& weights, const kernels::PackedMatrix& to, const Lowering& lowering) const;

 private:
  Window window_;
  Shape weight_shape_;
  int64_t groups_;
};

// Any convolution, as a matrix product whose rows are lists of pointers into the image.
class DirectConvolution final : public ConvolutionLayer {
 public:
  DirectConvolution(const LayerSpec& spec, const Lowering& lowering);

  const kernels::PackedMatrix& weights() const { return weights_; }
  std::unique_ptr<ProductLoops> loops(const Shape& input, const Shape& output, int workers,
                                      ScratchLayout scratch) const override;

 private:
  PackedWeights weights_;
  bool is_pointwise_;
};

std::unique_ptr<ProductLayer> make_winograd_convolution(const LayerSpec& spec, const Lowering& lowering);

}  // namespace ferrule::cpu
