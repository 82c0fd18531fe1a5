// The steps that a picture takes on its way into a model.
#include "cpu/steps/pictures.h"

#include <algorithm>

#include "cpu/steps/steps.h"
#include "kernels/pictures.h"
#include "kernels/rows.h"

namespace ferrule::cpu {
namespace {

using kernels::kBandRows;

// Resizes [outer, height, width, channels] a band of output rows at a time: first down the columns, with whole vectors,
// and then along the few rows that this leaves, while they are in the cache. Bytes are rounded once, at the end.
class PicturePlan final : public Plan {
 public:
  PicturePlan(const CallShapes& call, const AxisSampling* rows, const AxisSampling* columns, bool halves_go_up,
              const Machine& machine)
      : Plan("picture resize"), machine_(machine), halves_go_up_(halves_go_up) {
    const TensorInfo& x = call.input(0);
    const size_t first_inner = columns != nullptr ? columns->axis : rows->axis + 1;
    wide_ = add_band(x.extent(first_inner, x.rank()), call);
    narrow_ = columns != nullptr ? add_band(call.output().extent(first_inner, x.rank()), call) : wide_;
    if (rows != nullptr) rows_.emplace(*rows, wide_.length);
    if (columns != nullptr) columns_.emplace(*columns, wide_.length / columns->input);
  }

  void run(const Call& call, std::byte* scratch) const override {
    const int64_t rows = call.output().size() / narrow_.length;
    const int64_t cost = wide_.length * (rows_ ? rows_->most : 1) + narrow_.length * (columns_ ? columns_->most : 1);
    const auto run_bands = [&](int64_t first, int64_t last, int worker) {
      float* const wide = wide_.part.in(scratch, worker);
      // What the kernel reads beyond the pixels is never used, but a subnormal number there would slow it down.
      std::fill_n(wide, kBandRows * wide_.stride, 0);
      for (int64_t row = first * kBandRows; row < std::min(last * kBandRows, rows); row += kBandRows) {
        run_band(call, row, std::min(kBandRows, rows - row), wide, narrow_.part.in(scratch, worker));
      }
    };
    call.workers().for_ranges(ceil_divide(rows, kBandRows), static_cast<double>(cost), run_bands);
  }

 private:
  struct Band {
    int64_t length = 0;  // of a row, in elements
    int64_t stride = 0;
    ScratchPart<> part{};
  };

  // Rows are an odd number of cache lines apart, so that they do not compete for the same places in the cache.
  Band add_band(int64_t length, const CallShapes& call) {
    constexpr int64_t kLine = kAlignment / sizeof(float);
    const int64_t stride = (ceil_divide(length + kernels::kPixelSlack, kLine) | 1) * kLine;
    return {length, stride, ScratchLayout(*this).add(kBandRows * stride, call.worker_count())};
  }

  void run_band(const Call& call, int64_t first, int64_t count, float* wide, float* narrow) const {
    for (int64_t row = 0; row < count; ++row) blend_rows(call.input(0), first + row, wide + row * wide_.stride);
    if (const std::optional<Taps>& taps = columns_) {
      machine_.pictures().blend_pixels(
          wide, wide_.stride,
          {taps->offsets.data(), taps->weights.data(), taps->counts.data(), taps->most, taps->output},
          wide_.length / taps->input, narrow, narrow_.stride);
    }
    const TensorView& y = call.output();
    for (int64_t row = 0; row < count; ++row) {
      const float* from = narrow + row * narrow_.stride;
      const int64_t start = (first + row) * narrow_.length;
      if (y.dtype == DType::UInt8) {
        machine_.pictures().narrow(from, narrow_.length, halves_go_up_, y.data<std::uint8_t>() + start);
      } else {
        std::copy_n(from, narrow_.length, floats(y) + start);
      }
    }
  }

  // Only bytes come without rows to blend.
  void blend_rows(const TensorView& x, int64_t row, float* to) const {
    const int64_t length = wide_.length;
    if (!rows_) return machine_.pictures().widen(x.data<std::uint8_t>() + row * length, length, to);
    const int64_t out = row % rows_->output;
    const int64_t start = row / rows_->output * rows_->input * length;
    const int64_t* offsets = rows_->offsets.row(out);
    const float* weights = rows_->weights.row(out);
    const int64_t count = rows_->counts.data()[out];
    if (x.dtype == DType::UInt8) {
      machine_.pictures().blend_bytes(x.data<std::uint8_t>() + start, offsets, weights, count, length, to);
    } else {
      machine_.rows.blend(floats(x) + start, offsets, weights, count, length, to);
    }
  }

  const Machine machine_;
  const bool halves_go_up_;
  Band wide_;
  Band narrow_;
  std::optional<Taps> rows_;
  std::optional<Taps> columns_;
};

}  // namespace

Taps::Taps(const AxisSampling& sampling, int64_t step)
    : input(sampling.input),
      output(sampling.output),
      most(sampling.taps),
      offsets(output, most),
      weights(output, most),
      counts(output) {
  for (int64_t out = 0; out < output; ++out) {
    int64_t count = 0;
    for (int64_t tap = 0; tap < most; ++tap) {
      offsets.row(out)[count] = sampling.indices.row(out)[tap] * step;
      weights.row(out)[count] = static_cast<float>(sampling.weights.row(out)[tap]);
      if (weights.row(out)[count] != 0) ++count;
    }
    counts.data()[out] = std::max<int64_t>(count, 1);
  }
}

std::unique_ptr<Plan> plan_picture_resize(const CallShapes& call, const Resizing& resizing,
                                          const std::vector<AxisSampling>& axes, const Machine& machine) {
  if (axes.empty() || axes.back().axis - axes.front().axis + 1 != axes.size() || axes.size() > 2) return nullptr;
  const TensorInfo& x = call.input(0);
  const bool has_pixels = x.extent(axes.back().axis + 1, x.rank()) <= kernels::kPixelSlack + 1;
  const bool shrinks = std::ranges::count_if(axes, [](auto& axis) { return axis.output < axis.input; }) == 2;
  if (x.dtype != DType::UInt8 && !(has_pixels && shrinks)) return nullptr;
  const AxisSampling* rows = axes.size() == 2 || !has_pixels ? &axes.front() : nullptr;
  const AxisSampling* columns = axes.size() == 2 || has_pixels ? &axes.back() : nullptr;
  return std::make_unique<PicturePlan>(call, rows, columns, resizing.rounds_halves_up(x.dtype), machine);
}

}  // namespace ferrule::cpu
