// A depthwise convolution with the pointwise ones on either side of it, a band of rows at a time. The images between
// them are the largest in a mobile network, and this way they never leave the second-level cache.
#include "cpu/steps/depthwise.h"
#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

// Of a second-level cache of 512 KB, the bands may take so many floats, and so may each pointwise layer's weights.
constexpr int64_t kBandSize = 48 << 10;
constexpr int64_t kMostWeights = 24 << 10;

using Pointwise = std::shared_ptr<const ConvolutionOperator>;

struct Layers {
  Pointwise expand;  // either may be null
  std::shared_ptr<const Depthwise> depthwise;
  Pointwise project;
};

class SeparablePlan final : public Plan {
 public:
  SeparablePlan(std::string_view name, const Machine& machine, const Layers& layers, const Geometry& geometry,
                int workers)
      : Plan(name), machine_(machine), layers_(layers), geometry_(geometry) {
    const auto& [images, channels, depth, height, width] = geometry;
    input_row_ = checked_multiply(width.input, channels);
    output_row_ = checked_multiply(width.output, channels);
    const int64_t reach = (height.kernel - 1) * height.dilation + 1;
    const auto row_size =
        static_cast<double>(output_row_) + static_cast<double>(input_row_) * static_cast<double>(height.stride);
    band_rows_ = std::clamp<int64_t>(static_cast<int64_t>(kBandSize / row_size) - reach / 2, 1, height.output);
    ring_rows_ = std::clamp<int64_t>(height.input, 1, (band_rows_ - 1) * height.stride + reach);
    // Each part expands again the rows that it shares with the one before.
    parts_ = std::clamp<int64_t>(images * height.output / (2 * reach), 1, workers);
    ScratchLayout scratch(*this);
    ring_ = scratch.add(layers.expand ? checked_multiply(ring_rows_, input_row_) : 0, workers);
    band_ = scratch.add(layers.project ? band_rows_ * output_row_ : 0, workers);
  }

  void run(const Call& call, std::byte* scratch) const override {
    const int64_t height = geometry_.height.output;
    const int64_t rows = geometry_.images * height;
    call.workers().run(parts_, [&](int64_t part, int worker) {
      const int64_t last = rows * (part + 1) / parts_;
      for (int64_t row = rows * part / parts_, count = 0; row < last; row += count) {
        count = std::min(last - row, height - row % height);
        run_rows(call, row / height, row % height, row % height + count, ring_.in(scratch, worker),
                 band_.in(scratch, worker));
      }
    });
  }

 private:
  // Row y of the expanded image is row y % ring_rows_ of the ring.
  void run_rows(const Call& call, int64_t image, int64_t first, int64_t last, float* ring, float* band) const {
    const auto& [images, channels, depth, height, width] = geometry_;
    const int64_t source_row = layers_.expand ? width.input * layers_.expand->pointwise_weights()->depth : input_row_;
    const float* source = floats(call.input(0)) + image * height.input * source_row;
    const int64_t result_row = call.output().size() / images / height.output;
    int64_t expanded = 0;
    for (int64_t top = first; top < last; top += band_rows_) {
      const int64_t bottom = std::min(top + band_rows_, last);
      const int64_t needed = std::min(height.input, height.position(bottom - 1, height.kernel - 1) + 1);
      expanded = std::max(expanded, height.position(top, 0));
      for (int64_t count = 0; layers_.expand && input_row_ > 0 && expanded < needed; expanded += count) {
        count = std::min(needed - expanded, ring_rows_ - expanded % ring_rows_);
        multiply(*layers_.expand, source + expanded * source_row, count * width.input, nullptr,
                 ring + expanded % ring_rows_ * input_row_);
      }
      const int64_t offset = (image * height.output + top) * result_row;
      float* result = floats(call.output()) + offset;
      for (int64_t y = top; y < bottom; ++y) {
        float* output = (layers_.project ? band : result) + (y - top) * output_row_;
        const kernels::WindowRow row = layers_.expand ? geometry_.row_at(y, ring, ring_rows_, output)
                                                      : geometry_.row_at(y, source, height.input, output);
        layers_.depthwise->run_row(geometry_, row, y, layers_.depthwise->epilogue());
      }
      if (!layers_.project) continue;
      const float* residual = call.has_input(kResidualInput) ? floats(call.input(kResidualInput)) + offset : nullptr;
      multiply(*layers_.project, band, (bottom - top) * width.output, residual, result);
    }
  }

  void multiply(const ConvolutionOperator& layer, const float* input, int64_t pixels, const float* residual,
                float* output) const {
    const kernels::PackedMatrix& weights = *layer.pointwise_weights();
    kernels::Epilogue epilogue = layer.epilogue();
    epilogue.residual = residual;
    machine_.gemm.multiply({{pixels, input, weights.depth}, weights, output, weights.columns, epilogue});
  }

  const Machine& machine_;
  const Layers& layers_;
  Geometry geometry_;  // of the depthwise layer
  int64_t input_row_;
  int64_t output_row_;
  int64_t band_rows_;
  int64_t ring_rows_;
  int64_t parts_;
  ScratchPart<> ring_;
  ScratchPart<> band_;
};

class Separable final : public TunedOperator {
 public:
  Separable(const Node& node, Layers layers, const Machine& machine)
      : TunedOperator(node), machine_(machine), layers_(std::move(layers)) {
    for (const ProductOperator* layer : in_order()) name_ += (name_.empty() ? "" : ", ") + layer->kernel();
  }

  void infer_types(const Inference& node) const override { layers_.depthwise->infer_types(node); }

  void infer_shapes(const Inference& node) const override {
    Fact image{.dtype = DType::Float32, .dims = node.dims(0)};
    for (const ProductOperator* layer : in_order()) {
      Fact result;
      apply_rule(spec(), *layer, std::array<const Fact*, 1>{&image}, {&result, 1});
      image = std::move(result);
    }
    if (node.check_dtype(kResidualInput, DType::Float32) == DType::Float32) {
      require(maybe_equal(*image.dims, node.dims(kResidualInput)), "cannot add {} to {}", node.input(kResidualInput),
              image);
    }
    node.set_dims(0, std::move(image.dims.value()));
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    Ints sizes = call.input(0).shape.to_vector();
    if (layers_.expand) sizes.back() = layers_.expand->pointwise_weights()->columns;
    return std::make_unique<SeparablePlan>(name_, machine_, layers_, layers_.depthwise->geometry(sizes),
                                           call.worker_count());
  }

 private:
  std::vector<const ProductOperator*> in_order() const {
    std::vector<const ProductOperator*> layers{layers_.expand.get(), layers_.depthwise.get(), layers_.project.get()};
    std::erase(layers, nullptr);
    return layers;
  }

  Machine machine_;
  Layers layers_;
  std::string name_;
};

// The operator of `neighbour`, if it is a small pointwise convolution, and the image between the two nodes is large.
Pointwise pointwise_across(const EdgePtr& image, const Node* neighbour, const Node& depthwise) {
  if (neighbour == nullptr || &neighbour->graph() != &depthwise.graph() || image->only_user() == nullptr)
    return nullptr;
  Pointwise layer = std::dynamic_pointer_cast<const ConvolutionOperator>(neighbour->op);
  if (!layer || layer->pointwise_weights() == nullptr || layer->pointwise_weights()->size() > kMostWeights)
    return nullptr;
  const Dims& sizes = image->fact.dims.value();
  const Dim size = product(Dims(sizes.begin() + 1, sizes.end()));
  return size.is_number() && size.number() <= 2 * kBandSize ? nullptr : layer;
}

}  // namespace

void fuse_separable(Node& node, const Machine& machine) {
  Layers layers{.depthwise = std::dynamic_pointer_cast<const Depthwise>(node.op)};
  if (!layers.depthwise || layers.depthwise->multiplier() > 1 || rank_of(node.output()) != 4U ||
      node.input(kResidualInput))
    return;
  Node* before = node.input(0)->producer();
  layers.expand = pointwise_across(node.input(0), before, node);
  if (layers.expand && before->input(kResidualInput)) layers.expand = nullptr;

  Node* after = node.output()->only_user();
  layers.project = pointwise_across(node.output(), after, node);
  const EdgePtr residual = layers.project ? after->input(kResidualInput) : nullptr;
  if (residual) {
    // The product's own shape, which a residual that broadcasts would change.
    Dims own = node.output()->fact.dims.value();
    own.back() = layers.project->pointwise_weights()->columns;
    if (residual == node.output() || !residual->fact.dims || !surely_equal(*residual->fact.dims, own))
      layers.project = nullptr;
  }
  if (!layers.expand && !layers.project) return;

  Node& last = layers.project ? *after : node;
  last.set_input(0, (layers.expand ? *before : node).input(0));
  last.op = std::make_shared<Separable>(node, std::move(layers), machine);
}

}  // namespace ferrule::cpu
