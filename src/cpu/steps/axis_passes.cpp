#include "cpu/steps/axis_passes.h"

#include <algorithm>
#include <numeric>

namespace ferrule::cpu {
namespace {

// What fits the first-level cache, and the bytes of the widest vector.
constexpr int64_t kNearBytes = 32 << 10;
constexpr int64_t kVectorBytes = 64;

}  // namespace

AxisPasses::AxisPasses(kernels::Isa isa, const Shape& input, size_t width, std::vector<AxisPass> passes, bool converts,
                       int workers, ScratchLayout scratch)
    : copy_(kernels::plane_copy(isa, width)), width_(static_cast<int64_t>(width)) {
  const size_t first_axis = std::ranges::min(passes, {}, &AxisPass::axis).axis;
  // The innermost axis is the slowest, so it goes where the tensor is smallest: last among the axes that shrink, and
  // first among those that grow.
  const auto shrinks = [&](const AxisPass& pass) { return pass.output <= input[pass.axis]; };
  std::reverse(std::stable_partition(passes.begin(), passes.end(), shrinks), passes.end());

  TensorInfo tensor{DType::Undefined, input};
  planes_ = tensor.extent(0, first_axis);
  input_size_ = output_size_ = tensor.size() / planes_;
  int64_t largest = converts ? input_size_ : 0;
  int64_t band_input = 0;
  int64_t band_output = 0;
  for (AxisPass& pass : passes) {
    const size_t axis = pass.axis;
    Stage& stage = stages_.emplace_back(Stage{std::move(pass), tensor.extent(first_axis, axis), tensor.shape[axis],
                                              tensor.extent(axis + 1, tensor.rank())});
    Ints sizes = tensor.shape.to_vector();
    sizes[axis] = stage.output;
    tensor.shape = sizes;
    output_size_ = tensor.size() / planes_;
    if (converts || stages_.size() < passes.size()) largest = std::max(largest, output_size_);
    cost_ += static_cast<double>(output_size_) * static_cast<double>(stage.taps + 2) / 8;

    const int64_t lines = planes_ * stage.outer;
    if (stage.fills_vectors || stage.inner * width_ >= kVectorBytes / 4 || lines < 4) continue;
    const int64_t line = checked_multiply(checked_add(stage.input, stage.output), stage.inner);
    stage.band = std::min(lines, std::clamp<int64_t>(kNearBytes / kVectorBytes / line, 1, 4) * kVectorBytes / width_);
    // The last band also takes the lines that would not fill a vector.
    const int64_t widest = std::min(lines, stage.band + kVectorBytes / width_);
    band_input = std::max(band_input, widest * stage.input * stage.inner);
    band_output = std::max(band_output, widest * stage.output * stage.inner);
  }

  planes_together_ = std::clamp<int64_t>(kNearBytes / width_ / std::max(input_size_, output_size_), 1, planes_);
  for (const Stage& stage : stages_) {
    planes_together_ = std::max(planes_together_, ceil_divide(stage.band, stage.outer));
  }
  // Whole vectors of lines need no overlap, and stay aligned.
  if (const auto turned = std::ranges::max(stages_, {}, &Stage::band); turned.band > 0) {
    const int64_t lanes = kVectorBytes / width_;
    const int64_t whole = round_up(planes_together_, lanes / std::gcd(lanes, turned.outer));
    if (whole * std::max(input_size_, output_size_) * width_ <= block_cache_bytes() / 4)
      planes_together_ = std::min(whole, planes_);
  }
  shares_planes_ = ceil_divide(planes_, planes_together_) >= 2 * int64_t{workers};
  for (auto& result : results_) {
    result = scratch.add<std::byte>(checked_multiply(largest * planes_together_, width_), shares_planes_ ? workers : 1);
  }
  band_input_ = scratch.add<std::byte>(checked_multiply(band_input, width_), workers);
  band_output_ = scratch.add<std::byte>(checked_multiply(band_output, width_), workers);
}

void AxisPasses::run_planes(const Call& call, const Conversion* load, const Conversion* store,
                            std::byte* scratch) const {
  Workers alone;
  Workers& outer = shares_planes_ ? call.workers() : alone;
  Workers& inner = shares_planes_ ? alone : call.workers();
  const auto convert = [&](Conversion conversion, int64_t start, int64_t count, std::byte* buffer) {
    inner.for_ranges(count, 0.5, [&](int64_t first, int64_t last, int /*worker*/) {
      conversion(start + first, last - first, buffer + first * width_);
    });
  };
  const auto run_group = [&](int64_t plane, int thread) {
    const int64_t count = std::min(planes_together_, planes_ - plane);
    std::byte* spare = results_[0].in(scratch, thread);
    std::byte* other = results_[1].in(scratch, thread);
    std::byte* from = load != nullptr ? other : call.input(0).bytes() + plane * input_size_ * width_;
    if (load != nullptr) convert(*load, plane * input_size_, count * input_size_, from);
    for (const Stage& stage : stages_) {
      const bool gives_output = store == nullptr && &stage == &stages_.back();
      std::byte* to = gives_output ? call.output().bytes() + plane * output_size_ * width_ : spare;
      run_stage(stage, {from, to, count * stage.outer, stage.input, stage.output, stage.inner}, inner, thread, scratch);
      from = to;
      std::swap(spare, other);
    }
    if (store != nullptr) convert(*store, plane * output_size_, count * output_size_, from);
  };
  outer.for_ranges(ceil_divide(planes_, planes_together_), cost_ * static_cast<double>(planes_together_),
                   [&](int64_t first, int64_t last, int worker) {
                     for (int64_t group = first; group < last; ++group) run_group(group * planes_together_, worker);
                   });
}

void AxisPasses::run_stage(const Stage& stage, const kernels::Lines& lines, Workers& workers, int thread,
                           std::byte* scratch) const {
  const int64_t input = stage.input * stage.inner;
  const int64_t output = stage.output * stage.inner;
  const auto source = [&](int64_t slab) { return static_cast<const std::byte*>(lines.from) + slab * input * width_; };
  const auto target = [&](int64_t slab) { return static_cast<std::byte*>(lines.to) + slab * output * width_; };
  const double cost = static_cast<double>(stage.inner) * static_cast<double>(stage.taps + 2) / 8;

  const auto run_positions = [&](int64_t first, int64_t last, int /*worker*/) {
    while (first < last) {
      const int64_t slab = first / stage.output;
      const int64_t start = first % stage.output;
      const int64_t end = std::min(stage.output, start + last - first);
      const int64_t slabs = end - start == stage.output ? (last - first) / stage.output : 1;
      stage.run({source(slab), target(slab), slabs, stage.input, stage.output, stage.inner, start, end});
      first += slabs * (end - start);
    }
  };
  if (stage.band == 0) return workers.for_ranges(lines.slabs * stage.output, cost, run_positions);

  const int64_t bands = std::max<int64_t>(1, ceil_divide(lines.slabs - kVectorBytes / width_ + 1, stage.band));
  const auto run_bands = [&](int64_t first, int64_t last, int worker) {
    std::byte* before = band_input_.in(scratch, thread + worker);
    std::byte* after = band_output_.in(scratch, thread + worker);
    for (int64_t band = first; band < last; ++band) {
      const int64_t slab = band * stage.band;
      const int64_t count = band + 1 < bands ? stage.band : lines.slabs - slab;
      copy_(source(slab), before, kernels::Plane::transposition(input, count, input, count));
      stage.run({before, after, 1, stage.input, stage.output, stage.inner * count});
      copy_(after, target(slab), kernels::Plane::transposition(count, output, count, output));
    }
  };
  workers.for_ranges(bands, cost * static_cast<double>(stage.band * stage.output), run_bands);
}

}  // namespace ferrule::cpu
