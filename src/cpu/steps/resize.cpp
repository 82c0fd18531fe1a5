// Resize and Upsample, an axis at a time.
#include "cpu/steps/axis_passes.h"
#include "cpu/steps/pictures.h"
#include "cpu/steps/steps.h"
#include "kernels/pictures.h"
#include "ops/tensor/indexing.h"

namespace ferrule::cpu {
namespace {

bool is_outside(const AxisSampling& sampling, int64_t out) {
  return *sampling.indices.row(out) == AxisSampling::kOutside;
}

// Taps of weight 0 are left out: they would turn an infinity next door into NaN.
AxisPass pass_for(const AxisSampling& sampling, float outside, kernels::BlendKernel kernel, int64_t scale) {
  const Scratch<int64_t> starts(sampling.output + 1);
  const Scratch<std::int32_t> positions(sampling.output * sampling.taps);
  const Scratch<float> weights(sampling.output * sampling.taps);
  int64_t count = 0;
  for (int64_t out = 0; out < sampling.output; ++out) {
    starts.data()[out] = count;
    for (int64_t tap = 0; tap < sampling.taps && !is_outside(sampling, out); ++tap) {
      positions.data()[count] = static_cast<std::int32_t>(sampling.indices.row(out)[tap]);
      weights.data()[count] = static_cast<float>(sampling.weights.row(out)[tap]);
      const bool is_needed = tap + 1 == sampling.taps && count == starts.data()[out];
      if (weights.data()[count] != 0 || is_needed) ++count;
    }
  }
  starts.data()[sampling.output] = count;
  return {sampling.axis, sampling.output, sampling.taps, [=](kernels::Lines lines) {
            lines.inner *= scale;
            kernel(lines, {starts.data(), positions.data(), weights.data(), outside});
          }};
}

bool only_repeats(const AxisSampling& sampling) {
  const int64_t times = sampling.output / sampling.input;
  for (int64_t out = 0; times > 0 && out < sampling.output; ++out) {
    if (*sampling.indices.row(out) != out / times) return false;
  }
  return times > 0 && sampling.output == times * sampling.input;
}

// Repeating the elements of a last axis needs no transposed band. `general` takes parts of lines.
AxisPass repeating_pass(AxisPass general, kernels::PlaneCopy copy) {
  general.run = [copy, pick = general.run](const kernels::Lines& lines) {
    if (lines.last - lines.first < lines.output) return pick(lines);
    const int64_t times = lines.output / lines.input;
    copy(lines.from, lines.to, {lines.slabs * lines.input, times, 1, 0, times, 1});
  };
  general.fills_vectors = true;
  return general;
}

// It moves elements of any type if it `picks`, and otherwise blends floats, or bytes as floats.
class ResizePlan final : public Plan {
 public:
  ResizePlan(const Machine& machine, const CallShapes& call, const Resizing& resizing,
             const std::vector<AxisSampling>& axes, bool picks)
      : Plan("resize"),
        kernels_(machine.pictures()),
        widens_(!picks && call.output().dtype != DType::Float32),
        halves_go_up_(resizing.rounds_halves_up(call.output().dtype)),
        width_(picks ? element_size(call.output().dtype) : sizeof(float)),
        passes_(machine.isa, call.input(0).shape, width_,
                passes(machine.isa, call.output().rank(), axes, resizing.extrapolation_value(), picks), widens_,
                call.worker_count(), ScratchLayout(*this)) {}

  void run(const Call& call, std::byte* scratch) const override {
    if (!widens_) return passes_.run(call, scratch);
    const TensorView& x = call.input(0);
    const TensorView& y = call.output();
    const auto widen = [&](int64_t first, int64_t count, void* buffer) {
      auto* values = static_cast<float*>(buffer);
      if (x.dtype == DType::UInt8) return kernels_.widen(x.data<std::uint8_t>() + first, count, values);
      kernels_.widen_signed(x.data<std::int8_t>() + first, count, values);
    };
    const auto narrow = [&](int64_t first, int64_t count, void* buffer) {
      const auto* values = static_cast<const float*>(buffer);
      if (y.dtype == DType::UInt8) return kernels_.narrow(values, count, halves_go_up_, y.data<std::uint8_t>() + first);
      kernels_.narrow_signed(values, count, y.data<std::int8_t>() + first);
    };
    passes_.run(call, widen, narrow, scratch);
  }

 private:
  std::vector<AxisPass> passes(kernels::Isa isa, size_t rank, const std::vector<AxisSampling>& axes, float outside,
                               bool picks) const {
    const kernels::LineKernels& kernels = kernels::line_kernels(isa);
    std::vector<AxisPass> result;
    result.reserve(axes.size());
    for (const AxisSampling& axis : axes) {
      result.push_back(
          pass_for(axis, outside, picks ? kernels.pick : kernels.blend, picks ? static_cast<int64_t>(width_) : 1));
      if (picks && axis.axis + 1 == rank && only_repeats(axis))
        result.back() = repeating_pass(result.back(), kernels::plane_copy(isa, width_));
    }
    return result;
  }

  const kernels::PictureKernels& kernels_;
  bool widens_;
  bool halves_go_up_;
  size_t width_;
  AxisPasses passes_;
};

// Nearest neighbours along a last axis that does not grow. Most of the input is then not needed, so no pass copies it.
class PickPlan final : public Plan {
 public:
  PickPlan(kernels::Isa isa, const CallShapes& call, const std::vector<AxisSampling>& axes)
      : Plan("resize"),
        length_(axes.back().output),
        lines_(call.output().size() / length_),
        starts_(lines_),
        columns_(length_) {
    std::copy_n(axes.back().indices.data(), length_, columns_.data());
    const std::span columns(columns_.data(), static_cast<size_t>(length_));
    if (std::ranges::adjacent_find(columns, [](int64_t a, int64_t b) { return b != a + 2; }) == columns.end()) {
      halve_ = kernels::plane_copy(isa, element_size(call.output().dtype));
    }
    // Each line so far becomes one for each position of the next axis. Going backwards, none is lost before it is read.
    int64_t* starts = starts_.data();
    starts[0] = 0;
    int64_t count = 1;
    for (size_t axis = 0; axis < axes.back().axis; count *= call.output().shape[axis++]) {
      const auto sampling = std::ranges::find(axes, axis, &AxisSampling::axis);
      const int64_t size = call.output().shape[axis];
      const int64_t stride = call.input(0).extent(axis + 1, call.input(0).rank());
      for (int64_t old = count; old-- > 0;) {
        const int64_t start = starts[old];
        for (int64_t out = 0; out < size; ++out) {
          starts[old * size + out] = start + stride * (sampling != axes.end() ? *sampling->indices.row(out) : out);
        }
      }
    }
  }

  void run(const Call& call, std::byte* /*scratch*/) const override {
    call.workers().for_ranges(lines_, static_cast<double>(length_), [&](int64_t first, int64_t last, int /*worker*/) {
      const auto width = static_cast<int64_t>(element_size(call.output().dtype));
      for (int64_t line = first; line < last; ++line) {
        if (halve_ != nullptr) {
          halve_(call.input(0).bytes() + (starts_.data()[line] + *columns_.data()) * width,
                 call.output().bytes() + line * length_ * width, {1, length_, 0, 2, 0, 1});
          continue;
        }
        gather_rows(call.input(0), {columns_.data(), static_cast<size_t>(length_)}, 1, call.output(),
                    {starts_.data()[line], line * length_});
      }
    });
  }

 private:
  int64_t length_;
  int64_t lines_;
  Scratch<int64_t> starts_;  // of the input's line, for each of the output
  Scratch<int64_t> columns_;
  kernels::PlaneCopy halve_ = nullptr;  // where they are every other one
};

class Resize final : public TunedOperator {
 public:
  Resize(const Node& node, const Machine& machine) : TunedOperator(node), resizing_(node), machine_(machine) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const DType dtype = call.output().dtype;
    const std::vector<AxisSampling> axes = resizing_.resolve(call);
    bool extrapolates = false;
    for (const AxisSampling& axis : axes) {
      if (axis.input > INT32_MAX) return nullptr;
      for (int64_t out = 0; out < axis.output; ++out) extrapolates |= is_outside(axis, out);
    }
    if (axes.empty() || dtype == DType::String || (extrapolates && dtype != DType::Float32)) return nullptr;
    const bool picks = resizing_.mode() == Resizing::Mode::Nearest && !extrapolates;
    if (picks && axes.back().axis + 1 == call.output().rank() && axes.back().output < axes.back().input &&
        axes.back().output >= 8) {
      return std::make_unique<PickPlan>(machine_.isa, call, axes);
    }
    const bool is_byte_image = types::kBytes.contains(dtype) && axes.size() <= 3;
    if (!picks && dtype != DType::Float32 && !is_byte_image) return nullptr;
    if (!picks && !extrapolates && dtype != DType::Int8 && call.output().size() <= call.input(0).size()) {
      if (std::unique_ptr<Plan> plan = plan_picture_resize(call, resizing_, axes, machine_)) return plan;
    }
    return std::make_unique<ResizePlan>(machine_, call, resizing_, axes, picks);
  }

 private:
  Resizing resizing_;
  const Machine machine_;
};

}  // namespace

Tuned tune_resize(const Node& node, const Lowering& lowering) {
  return is_one_of(node, {"Resize", "Upsample"}) ? std::make_shared<Resize>(node, lowering.machine) : nullptr;
}

}  // namespace ferrule::cpu
