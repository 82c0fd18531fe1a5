// A depthwise convolution with the pointwise ones on either side of it, a band of rows at a time. The images between
// them are the largest in a mobile network, and this way they never leave the second-level cache.
#include "cpu/steps/depthwise.h"
#include "cpu/steps/steps.h"
#include "kernels/window.h"

namespace ferrule::cpu {
namespace {

struct Layers {
  std::optional<DirectConvolution> expand;
  std::optional<Depthwise> depthwise;  // always there
  std::optional<DirectConvolution> project;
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
    // The bands take three eighths of the cache, which leaves room for the weights.
    const double band_floats = static_cast<double>(block_cache_bytes()) * 3 / 8 / sizeof(float);
    band_rows_ = std::clamp<int64_t>(static_cast<int64_t>(band_floats / row_size) - reach / 2, 1, height.output);
    ring_rows_ = std::clamp<int64_t>(height.input, 1, (band_rows_ - 1) * height.stride + reach);
    // Each part expands again the rows that it shares with the one before.
    parts_ = std::clamp<int64_t>(images * height.output / (Workers::always_split ? 1 : 2 * reach), 1, workers);
    ScratchLayout scratch(*this);
    ring_ = scratch.add(layers.expand ? checked_multiply(ring_rows_, input_row_) : 0, workers);
    band_ = scratch.add(layers.project ? band_rows_ * output_row_ : 0, workers);
    const auto scratch_size = [](const std::optional<DirectConvolution>& layer, int64_t pixels) {
      return layer ? layer->weights().scratch_size(pixels) : 0;
    };
    product_scratch_ = scratch.add(std::max(scratch_size(layers.expand, ring_rows_ * width.input),
                                            scratch_size(layers.project, band_rows_ * width.output)),
                                   workers);
  }

  void run(const Call& call, std::byte* scratch) const override {
    const int64_t height = geometry_.height.output;
    const int64_t rows = geometry_.images * height;
    call.workers().run(parts_, [&](int64_t part, int worker) {
      const int64_t last = rows * (part + 1) / parts_;
      for (int64_t row = rows * part / parts_, count = 0; row < last; row += count) {
        count = std::min(last - row, height - row % height);
        run_rows(call, row / height, row % height, row % height + count, ring_.in(scratch, worker),
                 band_.in(scratch, worker), product_scratch_.in(scratch, worker));
      }
    });
  }

 private:
  // Row y of the expanded image is row y % ring_rows_ of the ring.
  void run_rows(const Call& call, int64_t image, int64_t first, int64_t last, float* ring, float* band,
                float* product_scratch) const {
    const auto& [images, channels, depth, height, width] = geometry_;
    const int64_t source_row = layers_.expand ? width.input * layers_.expand->weights().depth : input_row_;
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
                 ring + expanded % ring_rows_ * input_row_, product_scratch);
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
      const float* residual =
          call.has_input(SeparableInput::kResidual) ? floats(call.input(SeparableInput::kResidual)) + offset : nullptr;
      multiply(*layers_.project, band, (bottom - top) * width.output, residual, result, product_scratch);
    }
  }

  void multiply(const DirectConvolution& layer, const float* input, int64_t pixels, const float* residual,
                float* output, float* product_scratch) const {
    const kernels::PackedMatrix& weights = layer.weights();
    kernels::Epilogue epilogue = layer.epilogue();
    epilogue.residual = residual;
    machine_.gemm.multiply({{pixels, input, weights.depth},
                            weights,
                            output,
                            weights.columns,
                            epilogue,
                            0,
                            weights.columns,
                            nullptr,
                            product_scratch});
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
  ScratchPart<> product_scratch_;
};

class Separable final : public TunedOperator {
 public:
  Separable(const Node& node, const Lowering& lowering)
      : TunedOperator(node, ~inputs_at(SeparableInput::kInput, SeparableInput::kResidual)), machine_(lowering.machine) {
    const auto add_pointwise = [&](std::optional<DirectConvolution>& layer, size_t weights, const std::string& prefix,
                                   bool has_residual) {
      if (!node.input(weights)) return;
      Attributes attributes{{"group", int64_t{1}}};
      set_activation(attributes, activation_of(node.attributes, prefix));
      layer.emplace(LayerSpec{attributes, node.input(weights), node.input(weights + 1), has_residual}, lowering);
    };
    add_pointwise(layers_.expand, SeparableInput::kExpandWeights, "expand_", false);
    layers_.depthwise.emplace(
        LayerSpec{node.attributes, node.input(SeparableInput::kWeights), node.input(SeparableInput::kBias)}, lowering);
    add_pointwise(layers_.project, SeparableInput::kProjectWeights, "project_",
                  node.input(SeparableInput::kResidual) != nullptr);
    name_ = (layers_.expand ? layers_.expand->kernel() + ", " : "") + layers_.depthwise->kernel() +
            (layers_.project ? ", " + layers_.project->kernel() : "");
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    Ints sizes = call.input(0).shape.to_vector();
    if (layers_.expand) sizes.back() = layers_.expand->weights().columns;
    return std::make_unique<SeparablePlan>(name_, machine_, layers_, layers_.depthwise->geometry(sizes),
                                           call.worker_count());
  }

 private:
  Machine machine_;
  Layers layers_;
  std::string name_;
};

}  // namespace

Tuned tune_separable(const Node& node, const Lowering& lowering) {
  return is_internal(node, kNhwcSeparableConv) ? std::make_shared<Separable>(node, lowering) : nullptr;
}

}  // namespace ferrule::cpu
