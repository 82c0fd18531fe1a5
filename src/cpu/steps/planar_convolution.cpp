// Conv, ConvTranspose and Col2Im with the channels first, and the weights as they lie. They take what has no packed
// form: computed weights, float64, and three axes of a transposed convolution.
#include <cstring>
#include <numeric>

#include "cpu/steps/planar_window.h"
#include "cpu/steps/steps.h"
#include "kernels/matrices.h"
#include "ops/nn/scratch.h"
#include "ops/nn/transposed_window.h"

namespace ferrule::cpu {
namespace {

using Piece = PlanarWindow::Piece;

// The elements of an input or output, from one on.
std::byte* element_at(const TensorView& view, int64_t index, int64_t width) {
  return view.bytes() + index * width;
}

// What both directions share. A task is some filters of one group of one image, or a band of that.
class PlanarPlan : public Plan {
 protected:
  PlanarPlan(std::string_view name, kernels::Isa isa, const CallShapes& call, const PlanarWindow& window,
             int64_t groups)
      : Plan(name),
        kernels_(*kernels::matrix_kernels(isa, call.output().dtype)),
        copy_(kernels::plane_copy(isa, element_size(call.output().dtype))),
        width_(static_cast<int64_t>(element_size(call.output().dtype))),
        window_(window),
        groups_(groups),
        all_groups_(call.output().shape[0] * groups),
        channels_(call.input(0).shape[1] / groups),
        filters_(call.output().shape[1] / groups) {}

  // Enough rows to fill a few panels, and more while `depth` elements for each window fit the first-level cache.
  void choose_bands(int64_t depth) {
    const int64_t height = window_.height.output;
    const int64_t columns = std::max<int64_t>(256, (24 << 10) / width_ / depth);
    const int64_t whole_panels = 64 / std::gcd(window_.width.output, int64_t{64});
    band_ = ceil_divide(height, std::max<int64_t>(1, height / ceil_divide(columns, window_.width.output)));
    if (whole_panels <= band_) band_ = std::min(height, round_up(band_, whole_panels));
    bands_ = ceil_divide(height, band_);
  }

  // The pieces of one band, for its first `copies` taps along the height.
  void find_pieces(int64_t z, int64_t top, int64_t rows, int64_t copies, Piece* pieces) const {
    for (int64_t tap_z = 0; tap_z < window_.depth.kernel; ++tap_z) {
      for (int64_t tap_y = 0; tap_y < copies; ++tap_y) {
        for (int64_t tap_x = 0; tap_x < window_.width.kernel; ++tap_x) {
          *pieces++ = window_.piece(z, top, rows, tap_z, tap_y, tap_x);
        }
      }
    }
  }

  const kernels::MatrixKernels& kernels_;
  kernels::PlaneCopy copy_;
  int64_t width_;  // of an element
  PlanarWindow window_;
  int64_t groups_;
  int64_t all_groups_;  // counted through the batch
  int64_t channels_;    // of a group
  int64_t filters_;
  int64_t band_ = 0;  // its rows
  int64_t bands_ = 0;
};

// The filters times a matrix with a row for each channel and tap, and a column for each window of a band. Taps that
// differ by whole strides along the height read one copy of the image, at a shift.
class ConvolutionPlan final : public PlanarPlan {
 public:
  ConvolutionPlan(kernels::Isa isa, const CallShapes& call, const PlanarWindow& window, int64_t groups)
      : PlanarPlan("planar conv", isa, call, window, groups), depth_(channels_ * window.taps()), b_rows_(depth_) {
    const WindowAxis& height = window.height;
    const int64_t common = std::gcd(height.stride, height.dilation);
    const int64_t shift = height.dilation / common;
    const int64_t across = window.depth.kernel * window.width.kernel;
    copies_ = std::min(height.kernel, height.stride / common);
    choose_bands(channels_ * across * copies_);
    if (shift >= band_) copies_ = height.kernel;
    halo_ = (height.kernel - 1) / copies_ * shift;
    pieces_per_channel_ = across * copies_;
    // An odd number of cache lines, so that the rows of the product fall into different sets of the cache.
    piece_size_ = (ceil_divide(checked_multiply(band_ + halo_, window.width.output), 16) | 1) * 16;
    for (int64_t k = 0; k < depth_; ++k) {
      const int64_t line = k / window.width.kernel;
      const int64_t tap_y = line % height.kernel;
      const int64_t piece =
          (line / height.kernel * copies_ + tap_y % copies_) * window.width.kernel + k % window.width.kernel;
      b_rows_.data()[k] = checked_multiply(piece, piece_size_) + tap_y / copies_ * shift * window.width.output;
    }
    const int64_t tasks = all_groups_ * window.depth.output * bands_;
    if (call.worker_count() > 1) {
      filter_blocks_ = std::min(ceil_divide(2 * int64_t{call.worker_count()}, tasks), ceil_divide(filters_, 12));
    }
    if (window.is_pointwise()) return;
    ScratchLayout scratch(*this);
    unfolded_bytes_ = checked_add(checked_multiply(channels_ * pieces_per_channel_ * width_, piece_size_),
                                  kernels::StridedProduct::kRowSlack);
    unfolded_ = scratch.add<std::byte>(unfolded_bytes_, call.worker_count());
    pieces_ = scratch.add<Piece>(pieces_per_channel_, call.worker_count());
  }

  void run(const Call& call, std::byte* scratch) const override {
    const int64_t per_band = all_groups_ * filter_blocks_;
    const double cost = static_cast<double>(band_ * window_.width.output) * static_cast<double>(depth_) *
                        static_cast<double>(ceil_divide(filters_, filter_blocks_) + 4) / 16;
    const auto run_tasks = [&](int64_t first, int64_t last, int worker) {
      std::byte* unfolded = unfolded_.in(scratch, worker);
      Piece* pieces = pieces_.in(scratch, worker);
      const bool unfolds = !window_.is_pointwise();
      if (unfolds) std::memset(unfolded, 0, static_cast<size_t>(unfolded_bytes_));
      for (int64_t task = first; task < last;) {
        const int64_t z = task / per_band / bands_;
        const int64_t top = task / per_band % bands_ * band_;
        const int64_t rows = std::min(band_, window_.height.output - top);
        if (unfolds) find_pieces(z, top, rows + halo_, copies_, pieces);
        if (unfolds && task > first) clear_padding(pieces, rows + halo_, unfolded);
        const int64_t start = (z * window_.height.output + top) * window_.width.output;
        for (const int64_t end = std::min(last, (task / per_band + 1) * per_band); task < end; ++task) {
          const int64_t group = task % per_band / filter_blocks_;
          if (unfolds)
            unfold(element_at(call.input(0), group * channels_ * window_.pixels(), width_), pieces, unfolded);
          multiply(call, group, task % filter_blocks_, start, rows * window_.width.output,
                   unfolds ? unfolded : nullptr);
        }
      }
    };
    call.workers().for_ranges(window_.depth.output * bands_ * per_band, cost, run_tasks);
  }

 private:
  // The padding beside the rows is the same in each band, and stays zero. This clears that above and below them.
  void clear_padding(const Piece* pieces, int64_t rows, std::byte* unfolded) const {
    const int64_t row_bytes = window_.width.output * width_;
    for (int64_t index = 0; index < pieces_per_channel_; ++index) {
      const int64_t above = pieces[index].in_band / window_.width.output;
      const int64_t end = above + pieces[index].plane.rows;
      for (int64_t channel = 0; channel < channels_ && (above > 0 || end < rows); ++channel) {
        std::byte* copy = unfolded + (channel * pieces_per_channel_ + index) * piece_size_ * width_;
        std::memset(copy, 0, static_cast<size_t>(above * row_bytes));
        std::memset(copy + end * row_bytes, 0, static_cast<size_t>((rows - end) * row_bytes));
      }
    }
  }

  void unfold(const std::byte* image, const Piece* pieces, std::byte* to) const {
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const std::byte* from = image + channel * window_.pixels() * width_;
      for (const Piece& piece : std::span(pieces, static_cast<size_t>(pieces_per_channel_))) {
        if (piece.plane.rows > 0) copy_(from + piece.in_image * width_, to + piece.in_band * width_, piece.plane);
        to += piece_size_ * width_;
      }
    }
  }

  void multiply(const Call& call, int64_t group, int64_t block, int64_t start, int64_t count,
                const std::byte* unfolded) const {
    const int64_t first = filters_ * block / filter_blocks_;
    const int64_t filter = group % groups_ * filters_ + first;
    const int64_t windows = window_.windows();
    kernels_.multiply(
        {.rows = filters_ * (block + 1) / filter_blocks_ - first,
         .columns = count,
         .depth = depth_,
         .a = {element_at(call.input(1), filter * depth_, width_), depth_},
         .b = {unfolded != nullptr ? unfolded : element_at(call.input(0), group * channels_ * windows + start, width_),
               windows},
         .c = element_at(call.output(), (group * filters_ + first) * windows + start, width_),
         .c_stride = windows,
         .row_bias = call.has_input(2) ? element_at(call.input(2), filter, width_) : nullptr,
         .b_rows = unfolded != nullptr ? b_rows_.data() : nullptr});
  }

  int64_t depth_;
  Scratch<int64_t> b_rows_;
  int64_t copies_;  // for the taps along the height
  int64_t halo_;    // the rows that their shifts add to a band
  int64_t pieces_per_channel_;
  int64_t piece_size_;
  int64_t filter_blocks_ = 1;
  int64_t unfolded_bytes_ = 0;
  ScratchPart<std::byte> unfolded_;
  ScratchPart<Piece> pieces_;
};

// A product gives what a band of the input sends through each tap, and those shares are added to the output. Col2Im is
// given the shares. The window is that of the convolution which this is the transpose of.
class SpreadPlan final : public PlanarPlan {
 public:
  SpreadPlan(kernels::Isa isa, const CallShapes& call, const PlanarWindow& window, int64_t groups, bool multiplies)
      : PlanarPlan(multiplies ? "planar transposed conv" : "fold", isa, call, window, groups), multiplies_(multiplies) {
    // So many rows of the product pay for copying the input's panels.
    constexpr int64_t kRows = 192;
    const int64_t for_threads = ceil_divide(all_groups_ * filters_, 2 * int64_t{call.worker_count()});
    block_ = std::min({filters_, multiplies ? ceil_divide(kRows, window.taps()) : 1, for_threads});
    choose_bands(multiplies ? window.taps() : 1);
    ScratchLayout scratch(*this);
    const int64_t shares = multiplies ? checked_multiply(block_ * window.taps(), band_ * window.width.output) : 0;
    shares_ = scratch.add<std::byte>(checked_multiply(shares, width_), call.worker_count());
    pieces_ = scratch.add<Piece>(window.taps(), call.worker_count());
  }

  void run(const Call& call, std::byte* scratch) const override {
    const int64_t blocks = ceil_divide(filters_, block_);
    const double cost = static_cast<double>(block_ * window_.taps()) * static_cast<double>(window_.windows()) *
                        static_cast<double>(multiplies_ ? channels_ + 16 : 8) / 16;
    call.workers().for_ranges(all_groups_ * blocks, cost, [&](int64_t first, int64_t last, int worker) {
      for (int64_t task = first; task < last; ++task) {
        spread(call, task / blocks, task % blocks * block_, shares_.in(scratch, worker), pieces_.in(scratch, worker));
      }
    });
  }

 private:
  void spread(const Call& call, int64_t group, int64_t first, std::byte* room, Piece* pieces) const {
    static constexpr double kZero = 0;
    const int64_t count = std::min(block_, filters_ - first);
    const int64_t taps = window_.taps();
    const int64_t pixels = window_.pixels();
    const int64_t windows = window_.windows();
    std::byte* output = element_at(call.output(), (group * filters_ + first) * pixels, width_);
    const bool has_bias = multiplies_ && call.has_input(2);
    const void* bias = has_bias ? element_at(call.input(2), group % groups_ * filters_ + first, width_) : nullptr;
    copy_(has_bias ? bias : &kZero, output, {count, pixels, has_bias ? 1 : 0, 0, pixels, 1});
    for (int64_t band = 0; band < window_.depth.output * bands_; ++band) {
      const int64_t top = band % bands_ * band_;
      const int64_t rows = std::min(band_, window_.height.output - top);
      const int64_t start = (band / bands_ * window_.height.output + top) * window_.width.output;
      const int64_t stride = multiplies_ ? rows * window_.width.output : windows;
      const std::byte* shares =
          multiplies_ ? room : element_at(call.input(0), (group * filters_ + first) * taps * windows + start, width_);
      if (multiplies_) {
        const int64_t kernel_start = (group % groups_ * channels_ * filters_ + first) * taps;
        kernels_.multiply({count * taps,
                           stride,
                           channels_,
                           {element_at(call.input(1), kernel_start, width_), 1, filters_ * taps},
                           {element_at(call.input(0), group * channels_ * windows + start, width_), windows},
                           room,
                           stride});
      }
      find_pieces(band / bands_, top, rows, window_.height.kernel, pieces);
      for (int64_t filter = 0; filter < count; ++filter) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          const Piece& piece = pieces[tap];
          kernels_.add(shares + ((filter * taps + tap) * stride + piece.in_band) * width_,
                       output + (filter * pixels + piece.in_image) * width_, piece.back());
        }
      }
    }
  }

  bool multiplies_;
  int64_t block_;  // the filters of a task
  ScratchPart<std::byte> shares_;
  ScratchPart<Piece> pieces_;
};

class PlanarConvolution final : public TunedOperator {
 public:
  PlanarConvolution(const Node& node, kernels::Isa isa)
      : TunedOperator(node),
        isa_(isa),
        window_(node.attributes),
        folds_(node.is("Col2Im")),
        groups_(folds_ ? 1 : node.attributes.get<int64_t>("group")) {
    if (node.is("ConvTranspose")) transposed_.emplace(node.attributes);
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& x = call.input(0);
    const TensorInfo& weights = call.input(1);
    if (kernels::matrix_kernels(isa_, x.dtype) == nullptr || x.size() == 0) return nullptr;
    if (!folds_ && weights.size() / weights.shape[0] > kDeepestProduct) return nullptr;
    const Ints sizes = folds_ ? to_integers(call.contents(1)) : spatial_sizes(x.shape);
    const Ints taps = folds_ ? to_integers(call.contents(2)) : spatial_sizes(weights.shape);
    const auto window =
        PlanarWindow::of(transposed_ ? transposed_->resolve(sizes, taps) : window_.resolve(sizes, taps));
    if (!window) return nullptr;
    if (folds_ || transposed_) return std::make_unique<SpreadPlan>(isa_, call, *window, groups_, !folds_);
    return std::make_unique<ConvolutionPlan>(isa_, call, *window, groups_);
  }

 private:
  kernels::Isa isa_;
  Window window_;
  std::optional<TransposedWindow> transposed_;
  bool folds_;
  int64_t groups_;
};

}  // namespace

Tuned tune_planar_convolution(const Node& node, const Lowering& lowering) {
  if (!is_one_of(node, {"Col2Im", "Conv", "ConvTranspose"})) return nullptr;
  return std::make_shared<PlanarConvolution>(node, lowering.machine.isa);
}

}  // namespace ferrule::cpu
