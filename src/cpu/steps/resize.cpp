// Resize and Upsample, an axis at a time. With the channels last, every pass blends whole vectors.
#include "cpu/steps/steps.h"
#include "ops/image/resizing.h"

namespace ferrule::cpu {
namespace {

// Resamples the middle axis of [outer, input, inner].
struct Pass {
  AxisSampling sampling;  // its indices are multiplied by `inner`
  Scratch<float> weights;
  int64_t outer;
  int64_t inner;
  ScratchPart<> result{};  // unless this is the last pass

  // A run skips the taps of weight 0, which would turn an infinity next door into NaN.
  void move_idle_taps_last() {
    for (int64_t out = 0; out < sampling.output; ++out) {
      for (int64_t tap = 0, used = 0; tap < sampling.taps; ++tap) {
        if (weights.row(out)[tap] == 0) continue;
        std::swap(weights.row(out)[used], weights.row(out)[tap]);
        std::swap(sampling.indices.row(out)[used], sampling.indices.row(out)[tap]);
        ++used;
      }
    }
  }

  void run(const float* from, float* to, const kernels::RowKernels& kernels, Workers& workers) const {
    const int64_t taps = sampling.taps;
    workers.for_ranges(outer * sampling.output, static_cast<double>(inner * taps) / 4,
                       [&](int64_t first, int64_t last, int) {
                         const float* slab = from + first / sampling.output * sampling.input * inner;
                         for (int64_t row = first, out = first % sampling.output; row < last; ++row) {
                           const int64_t* offsets = sampling.indices.row(out);
                           const float* factors = weights.row(out);
                           int64_t used = taps;
                           while (used > 1 && factors[used - 1] == 0) --used;
                           if (inner > 1) {
                             kernels.blend(slab, offsets, factors, used, inner, to + row * inner);
                           } else {
                             float sum = slab[offsets[0]] * factors[0];
                             for (int64_t tap = 1; tap < used; ++tap) sum += slab[offsets[tap]] * factors[tap];
                             to[row] = sum;
                           }
                           if (++out < sampling.output) continue;
                           out = 0;
                           slab += sampling.input * inner;
                         }
                       });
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
      Pass& pass = passes_.emplace_back(Pass{axis, Scratch<float>(axis.output, axis.taps), result.extent(0, axis.axis),
                                             result.extent(axis.axis + 1, result.rank())});
      for (int64_t i = 0; i < axis.output * axis.taps; ++i) {
        pass.sampling.indices.data()[i] *= pass.inner;
        pass.weights.data()[i] = static_cast<float>(axis.weights.data()[i]);
      }
      pass.move_idle_taps_last();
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
  Resize(const Node& node, const Machine& machine) : TunedOperator(node), resizing_(node), kernels_(machine.rows) {}

  std::unique_ptr<Plan> plan(const Call& call) const override {
    std::vector<AxisSampling> axes = resizing_.resolve(call);
    for (const AxisSampling& axis : axes) {
      for (int64_t out = 0; out < axis.output; ++out) {
        if (*axis.indices.row(out) == AxisSampling::kOutside) return nullptr;
      }
    }
    return axes.empty() ? nullptr : std::make_unique<ResizePlan>(kernels_, call.input(0).shape, std::move(axes));
  }

 private:
  Resizing resizing_;
  const kernels::RowKernels& kernels_;
};

}  // namespace

Tuned tune_resize(Node& node, Lowering& lowering) {
  if (!is_one_of(node, {"Resize", "Upsample"}) || !is_float(node.output())) return nullptr;
  return std::make_shared<Resize>(node, lowering.machine);
}

}  // namespace ferrule::cpu
