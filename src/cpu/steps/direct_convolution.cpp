#include "cpu/steps/convolution.h"
#include "kernels/rows.h"

namespace ferrule::cpu {
namespace {

// A row of the product is an output pixel, and its taps are the input pixels under the window.
class DirectLoops final : public ProductLoops {
 public:
  // `weights` is the first group's; the others follow it.
  DirectLoops(const Machine& machine, const Geometry& geometry, const kernels::PackedMatrix& weights, int64_t groups,
              int workers, ScratchLayout scratch)
      : machine_(machine),
        source_(geometry),
        geometry_(geometry),
        weights_(weights),
        groups_(groups),
        run_(geometry.channels / groups),
        is_pointwise_(geometry.is_pointwise()),
        tiling_(geometry.output_pixels(), weights, workers, groups),
        product_scratch_(scratch.add(weights.scratch_size(tiling_.most_rows()), workers)) {
    if (is_pointwise_) return;
    merge_window_rows(scratch);
    // Following a pointer costs more than copying a short tap does.
    if (run_ > geometry.channels && run_ <= 32 && weights.depth <= weights.kDeepestBlock) {
      patches_ = scratch.add(weights.depth * tiling_.most_rows(), workers);
    } else {
      taps_ = scratch.add<const float*>(weights.depth / run_ * tiling_.most_rows(), workers);
    }
    zeros_ = scratch.add(run_ * groups);
  }

  void run(const float* input, float* output, const kernels::Epilogue& epilogue, Workers& workers,
           std::byte* scratch) const override {
    if (padded_) input = pad_rows(input, padded_->in(scratch));
    if (!is_pointwise_) std::fill_n(zeros_.in(scratch), run_ * groups_, 0.0F);
    const int64_t stride = weights_.columns * groups_;
    tiling_.run(workers, [&](const Tiling::Task& task, int worker) {
      kernels::Rows rows{.count = task.rows, .stride = geometry_.channels, .run = run_};
      if (is_pointwise_) {
        rows.data = input + task.first_row * geometry_.channels;
      } else if (patches_) {
        rows.data = copy_patches(input, zeros_.in(scratch), task, patches_->in(scratch, worker));
        rows.stride = weights_.depth;
      } else {
        rows.zeros = zeros_.in(scratch);
        rows.taps = locate_taps(input, rows.zeros, task, taps_.in(scratch, worker));
      }
      for (int64_t group = 0; group < groups_; ++group, rows.offset += run_) {
        const int64_t column = group * weights_.columns;
        const int64_t offset = task.first_row * stride + column;
        machine_.gemm.multiply({rows, weights_.nth(group), output + offset, stride, epilogue.at(offset, column),
                                task.first_column, task.last_column, nullptr, product_scratch_.in(scratch, worker)});
      }
    });
  }

 private:
  // The pixels under a row of the window lie side by side, so without padding they are one long tap. That matters most
  // where there are few channels, and then a copy of the image with its padding costs less than short taps would.
  void merge_window_rows(ScratchLayout scratch) {
    constexpr int64_t kFewChannels = 16;
    WindowAxis& width = geometry_.width;
    if (groups_ > 1 || width.dilation > 1 || width.kernel == 1) return;
    const int64_t reach = width.position(width.output - 1, width.kernel - 1) + 1;
    if (width.pad_begin > 0 || reach > width.input) {
      const int64_t padded = width.pad_begin + std::max(reach, width.input);
      if (geometry_.channels >= kFewChannels || width.input == 0 || padded > width.input + 2 * width.kernel) return;
      width.input = padded;
      width.pad_begin = 0;
      padded_ = scratch.add(checked_multiply(input_rows() * geometry_.channels, padded));
    }
    run_ *= std::exchange(width.kernel, 1);
  }

  int64_t input_rows() const { return source_.images * source_.depth.input * source_.height.input; }

  const float* pad_rows(const float* input, float* padded) const {
    const int64_t left = source_.width.pad_begin * source_.channels;
    const int64_t length = source_.width.input * source_.channels;
    const int64_t right = geometry_.width.input * source_.channels - left - length;
    float* to = padded;
    for (int64_t row = 0; row < input_rows(); ++row) {
      to = std::fill_n(std::copy_n(input + row * length, length, std::fill_n(to, left, 0.0F)), right, 0.0F);
    }
    return padded;
  }

  // Calls body(row, count, tap, line, x) for each row of the window over each stretch of one row of the output.
  template <class Body>
  void for_each_stretch(const Tiling::Task& task, const Body& body) const {
    const auto& [images, channels, depth, height, width] = geometry_;
    for (int64_t row = 0, count = 0; row < task.rows; row += count) {
      const Geometry::Place place = geometry_.place_of(task.first_row + row);
      count = std::min(width.output - place.x, task.rows - row);
      for (int64_t tap_z = 0, tap = 0; tap_z < depth.kernel; ++tap_z) {
        for (int64_t tap_y = 0; tap_y < height.kernel; ++tap_y, tap += width.kernel) {
          body(row, count, tap, geometry_.line_under(place, tap_z, tap_y), place.x);
        }
      }
    }
  }

  const float* const* locate_taps(const float* input, const float* zeros, const Tiling::Task& task,
                                  const float** taps) const {
    const WindowAxis width = geometry_.width;
    const int64_t channels = geometry_.channels;
    for_each_stretch(task, [&](int64_t row, int64_t count, int64_t tap, int64_t line, int64_t first) {
      for (int64_t tap_x = 0; tap_x < width.kernel; ++tap_x) {
        const float** to = taps + (tap + tap_x) * task.rows + row;
        for (int64_t i = 0, x = width.position(first, tap_x); i < count; ++i, x += width.stride) {
          to[i] = line >= 0 && x >= 0 && x < width.input ? input + (line + x) * channels : zeros;
        }
      }
    });
    return taps;
  }

  const float* copy_patches(const float* input, const float* zeros, const Tiling::Task& task, float* patches) const {
    const WindowAxis& width = geometry_.width;
    const int64_t depth = weights_.depth;
    for_each_stretch(task, [&](int64_t row, int64_t count, int64_t tap, int64_t line, int64_t first) {
      const float* from = line >= 0 ? input + (line + width.position(first, 0)) * geometry_.channels : zeros;
      const int64_t stride = line >= 0 && count > 1 ? width.stride * geometry_.channels : 0;
      machine_.rows.copy(from, stride, count, run_, patches + row * depth + tap * run_, depth);
    });
    return patches;
  }

  const Machine& machine_;
  Geometry source_;
  Geometry geometry_;  // as the taps see it
  kernels::PackedMatrix weights_;
  int64_t groups_;
  int64_t run_;
  bool is_pointwise_;
  Tiling tiling_;
  ScratchPart<> product_scratch_;
  std::optional<ScratchPart<>> patches_;
  std::optional<ScratchPart<>> padded_;
  ScratchPart<const float*> taps_;
  ScratchPart<> zeros_;
};

}  // namespace

DirectConvolution::DirectConvolution(const LayerSpec& spec, const Lowering& lowering)
    : ConvolutionLayer("conv", spec, lowering),
      is_pointwise_(is_pointwise_convolution(spec.attributes, shape_of(spec.weights))) {
  const kernels::PackedMatrix layout =
      machine_.packed(taps() * group_channels(), filters() / groups(), stored_type(spec.weights));
  const auto pack = [&](const kernels::PackedMatrix& to) {
    pack_filters(lowering.reader.whole(spec.weights->weight(), to.type), to, lowering);
  };
  // Widely dilated windows lie mostly on padding, which only the float32 kernel skips.
  const bool is_wide =
      std::ranges::any_of(spec.attributes.integers("dilations"), [](int64_t step) { return step >= 8; });
  weights_ = PackedWeights(lowering, spec.weights, format_text("direct {}", groups()), layout, groups(), pack,
                           is_wide ? nullptr : machine_.low_precision_for(layout));
  name_kernel(weights_);
}

std::unique_ptr<ProductLoops> DirectConvolution::loops(const Shape& input, const Shape& /*output*/, int workers,
                                                       ScratchLayout scratch) const {
  const Geometry windows = geometry(input);
  if (is_pointwise_) return std::make_unique<DenseLoops>(machine_, weights_, windows.output_pixels(), workers, scratch);
  return std::make_unique<DirectLoops>(machine_, windows, weights_, groups(), workers, scratch);
}

}  // namespace ferrule::cpu
