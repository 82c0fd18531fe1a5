// Resize and Upsample, an axis at a time. In NHWC, every pass blends whole vectors.
#include "cpu/steps/pictures.h"
#include "cpu/steps/steps.h"
#include "kernels/rows.h"

namespace ferrule::cpu {
namespace {

// Resamples the middle axis of [outer, input, inner].
struct Pass {
  Taps taps;
  int64_t outer;
  int64_t inner;
  ScratchPart<> result{};  // unless this is the last pass

  void run(const float* from, float* to, const kernels::RowKernels& kernels, Workers& workers) const {
    const auto blend_rows = [&](int64_t first, int64_t last, int /*worker*/) {
      const float* slab = from + first / taps.output * taps.input * inner;
      for (int64_t row = first, out = first % taps.output; row < last; ++row) {
        const int64_t* offsets = taps.offsets.row(out);
        const float* factors = taps.weights.row(out);
        const int64_t used = taps.counts.data()[out];
        if (inner > 1) {
          kernels.blend(slab, offsets, factors, used, inner, to + row * inner);
        } else {
          float sum = slab[offsets[0]] * factors[0];
          for (int64_t tap = 1; tap < used; ++tap) sum += slab[offsets[tap]] * factors[tap];
          to[row] = sum;
        }
        if (++out < taps.output) continue;
        out = 0;
        slab += taps.input * inner;
      }
    };
    workers.for_ranges(outer * taps.output, static_cast<double>(inner * taps.most) / 4, blend_rows);
  }
};

class ResizePlan final : public Plan {
 public:
  ResizePlan(const kernels::RowKernels& kernels, const Shape& input, std::vector<AxisSampling> axes)
      : Plan("resize"), kernels_(kernels) {
    // The innermost axis is the slowest to resample, so it goes where the tensor is smallest: last among the axes that
    // shrink, and first among those that grow.
    std::reverse(std::stable_partition(axes.begin(), axes.end(),
                                       [](const AxisSampling& axis) { return axis.output < axis.input; }),
                 axes.end());
    Ints sizes = input.to_vector();
    for (const AxisSampling& axis : axes) {
      sizes[axis.axis] = axis.output;
      const TensorView result(DType::Float32, sizes, nullptr);
      const int64_t inner = result.extent(axis.axis + 1, result.rank());
      Pass& pass = passes_.emplace_back(Pass{Taps(axis, inner), result.extent(0, axis.axis), inner});
      if (passes_.size() < axes.size()) pass.result = ScratchLayout(*this).add(result.size());
    }
  }

  void run(const Call& call, std::byte* scratch) const override {
    const float* from = floats(call.input(0));
    for (const Pass& pass : passes_) {
      float* to = &pass == &passes_.back() ? floats(call.output()) : pass.result.in(scratch);
      pass.run(from, to, kernels_, call.workers());
      from = to;
    }
  }

 private:
  const kernels::RowKernels& kernels_;
  std::vector<Pass> passes_;
};

class Resize final : public TunedOperator {
 public:
  Resize(const Node& node, const Machine& machine) : TunedOperator(node), resizing_(node), machine_(machine) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    std::vector<AxisSampling> axes = resizing_.resolve(call);
    for (const AxisSampling& axis : axes) {
      for (int64_t out = 0; out < axis.output; ++out) {
        if (*axis.indices.row(out) == AxisSampling::kOutside) return nullptr;
      }
    }
    if (std::unique_ptr<Plan> plan = plan_picture_resize(call, resizing_, axes, machine_)) return plan;
    if (axes.empty() || call.output().dtype != DType::Float32) return nullptr;
    return std::make_unique<ResizePlan>(machine_.rows, call.input(0).shape, std::move(axes));
  }

 private:
  Resizing resizing_;
  const Machine machine_;
};

}  // namespace

Tuned tune_resize(const Node& node, const Lowering& lowering) {
  if (!is_one_of(node, {"Resize", "Upsample"})) return nullptr;
  if (!is_float(node.output()) && node.output()->fact.dtype != DType::UInt8) return nullptr;
  return std::make_shared<Resize>(node, lowering.machine);
}

}  // namespace ferrule::cpu
