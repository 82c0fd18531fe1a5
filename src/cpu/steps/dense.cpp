// A matrix product with weights that are packed at load.
#include "cpu/steps/product.h"

namespace ferrule::cpu {
namespace {

class Dense final : public ProductLayer {
 public:
  Dense(const LayerSpec& spec, const Lowering& lowering) : ProductLayer("matmul", spec, lowering) {
    const bool is_transposed = spec.attributes.flag("transposed_weights");
    const float scale = spec.attributes.get<float>("scale");
    const Shape shape = shape_of(spec.weights);
    const kernels::PackedMatrix layout =
        machine_.packed(shape[is_transposed ? 1 : 0], shape[is_transposed ? 0 : 1], stored_type(spec.weights));
    weights_ = PackedWeights(
        lowering, spec.weights, format_text("dense {} {}", is_transposed, scale), layout, 1,
        [&](const kernels::PackedMatrix& to) {
          pack(spec.weights->weight(), is_transposed, to, lowering);
          if (scale != 1) multiply_by(scale, to);
        },
        machine_.low_precision_for(layout));
    name_kernel(weights_);
  }

  Shape product_shape(const Shape& input) const override { return with_columns(input, weights_.columns); }

  std::unique_ptr<ProductLoops> loops(const Shape& /*input*/, const Shape& output, int workers,
                                      ScratchLayout scratch) const override {
    return std::make_unique<DenseLoops>(machine_, weights_, output.element_count() / weights_.columns, workers,
                                        scratch);
  }

 private:
  // A band of rows at a time, so that a large matrix is never in memory twice, and is packed from the cache.
  static void pack(const Weight& weights, bool is_transposed, const kernels::PackedMatrix& to,
                   const Lowering& lowering) {
    constexpr int64_t kBandElements = 128 << 10;
    const int64_t length = weights.shape()[1];
    const int64_t band_rows = round_up(ceil_divide(kBandElements, length), is_transposed ? to.panel_width : 1);
    for (int64_t first = 0; first < weights.shape()[0]; first += band_rows) {
      const int64_t rows = std::min(band_rows, weights.shape()[0] - first);
      const TensorView band = lowering.reader.rows(weights, first, rows, to.type);
      pack_in_parallel(lowering,
                       is_transposed ? kernels::MatrixPart{band.memory, 1, length, 0, length, first, rows}
                                     : kernels::MatrixPart{band.memory, length, 1, first, rows, 0, length},
                       to);
    }
  }

  // Only float32 weights take a scale.
  void multiply_by(float scale, const kernels::PackedMatrix& matrix) const {
    auto* weights = static_cast<float*>(matrix.data);
    machine_.elementwise.binary(kernels::Binary::Mul)({weights}, {&scale, 0, true}, {weights, 0, 1, matrix.size()});
  }

  PackedWeights weights_;
};

}  // namespace

std::unique_ptr<ProductLayer> make_dense(const LayerSpec& spec, const Lowering& lowering) {
  return std::make_unique<Dense>(spec, lowering);
}

}  // namespace ferrule::cpu
