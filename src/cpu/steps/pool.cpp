// The pools in either layout, and LRN in NHWC.
#include "cpu/steps/geometry.h"
#include "cpu/steps/separable_pool.h"
#include "cpu/steps/steps.h"
#include "kernels/pools.h"
#include "kernels/window.h"

namespace ferrule::cpu {
namespace {

class TunedPool final : public TunedOperator {
 public:
  TunedPool(const Node& node, const Machine& machine)
      : TunedOperator(node), machine_(machine), pooling_(node), is_nhwc_(!node.domain.empty()) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    if (!is_nhwc_) return plan_separable_pool(call, pooling_, 2, machine_.isa);
    const Geometry geometry(pooling_.window, call.input(0).shape, pooling_.window.kernel_shape());
    // Whole windows at once need channels that fill a vector, and repeat work where they overlap much.
    const auto overlap = [](const WindowAxis& axis) { return ceil_divide(axis.kernel, axis.stride); };
    if (geometry.channels < 16 || overlap(geometry.height) * overlap(geometry.width) > 4) {
      if (std::unique_ptr<Plan> plan = plan_separable_pool(call, pooling_, 1, machine_.isa)) return plan;
    }
    const kernels::PoolKernels& pools = machine_.pools();
    if (pooling_.statistic == Pooling::Statistic::Max) {
      return make_plan("max pool", 0, [geometry, &pools](const Call& run) {
        geometry.for_each_row(floats(run.input(0)), floats(run.output()), run.workers(),
                              [&](const kernels::WindowRow& row, int64_t /*y*/) { pools.max(row); });
      });
    }
    Tensor column_scales = allocate_tensor(DType::Float32, {geometry.width.output});
    for (int64_t x = 0; x < geometry.width.output; ++x) column_scales.data<float>()[x] = scale(geometry.width, x);
    return make_plan("average pool", 0, [this, geometry, column_scales](const Call& run) {
      geometry.for_each_row(floats(run.input(0)), floats(run.output()), run.workers(),
                            [&](const kernels::WindowRow& row, int64_t y) {
                              machine_.pools().sum(row, scale(geometry.height, y), column_scales.data<float>());
                            });
    });
  }

 private:
  // One over the number of taps that count. With ceil_mode, those past the declared padding never do.
  float scale(const WindowAxis& axis, int64_t out) const {
    const int64_t taps = pooling_.counts_padding ? axis.padded_taps(out) : axis.last_tap(out) - axis.first_tap(out);
    return 1 / static_cast<float>(std::max<int64_t>(taps, 1));
  }

  Machine machine_;
  Pooling pooling_;
  bool is_nhwc_;
};

class ResponsePlan final : public Plan {
 public:
  ResponsePlan(const Machine& machine, kernels::LocalResponse options, const CallShapes& call)
      : Plan("local response"), machine_(machine), options_(options), channels_(call.input(0).shape.end()[-1]) {
    // A wider window sees no more.
    options_.size = std::min(options.size, 2 * channels_);
    squares_ = ScratchLayout(*this).add(channels_ + options_.size, call.worker_count());
    in_place = inputs_at(0);
  }

  void run(const Call& call, std::byte* scratch) const override {
    const auto run_pixels = [&](int64_t first, int64_t last, int worker) {
      float* squares = squares_.in(scratch, worker);
      std::fill_n(squares, channels_ + options_.size, 0.0F);
      for (int64_t at = first * channels_; at < last * channels_; at += channels_) {
        machine_.pools().local_response(floats(call.input(0)) + at, channels_, options_, squares,
                                        floats(call.output()) + at);
      }
    };
    call.workers().for_ranges(call.output().size() / channels_, 4 * static_cast<double>(channels_), run_pixels);
  }

 private:
  const Machine& machine_;
  kernels::LocalResponse options_;
  int64_t channels_;
  ScratchPart<> squares_;
};

class LocalResponse final : public TunedOperator {
 public:
  LocalResponse(const Node& node, const Machine& machine)
      : TunedOperator(node), machine_(machine), options_(options_of(node.attributes)) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    return std::make_unique<ResponsePlan>(machine_, options_, call);
  }

 private:
  static kernels::LocalResponse options_of(const Attributes& attributes) {
    const auto size = attributes.get<int64_t>("size");
    return {size, attributes.get<float>("alpha") / static_cast<float>(size), attributes.get<float>("bias"),
            attributes.get<float>("beta")};
  }

  Machine machine_;
  kernels::LocalResponse options_;
};

}  // namespace

Tuned tune_pool(const Node& node, const Lowering& lowering) {
  if (is_internal(node, kNhwcLrn)) return std::make_shared<LocalResponse>(node, lowering.machine);
  const bool is_nhwc = is_internal(node, kNhwcMaxPool) || is_internal(node, kNhwcAveragePool);
  if (!is_nhwc &&
      !is_one_of(node, {"AveragePool", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "LpPool", "MaxPool"}))
    return nullptr;
  return std::make_shared<TunedPool>(node, lowering.machine);
}

}  // namespace ferrule::cpu
