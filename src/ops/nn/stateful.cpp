// CausalConvWithState, which carries the last few inputs from run to run.
#include <cmath>

#include "ops/families.h"
#include "ops/nn/checks.h"
#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

constexpr DTypeSet kSingleOrLess = types::kHalves | DType::Float32;

class CausalConvWithState final : public Operator {
 public:
  explicit CausalConvWithState(const Node& node)
      : dilation_(node.attributes.get<int64_t>("dilation")),
        applies_silu_(node.attributes.choice<bool>("activation", {"none", "silu", "swish"})) {
    require(dilation_ > 0, "dilation must be positive, found {}", dilation_);
  }

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_same_dtype(kSingleOrLess));
    node.set_dtype(1, node.dtype(0));
  }

  void infer_shapes(const Inference& node) const override {
    const Dims& x = node.dims(kX, 3);
    const Dim& taps = node.dims(kWeights, 3)[2];
    require(!taps.is(0), "the kernel is empty");
    const Dims state{x[0], x[1], (taps - 1) * dilation_};
    node.check_dims(kWeights, {x[1], 1, taps});
    node.check_dims(kBias, {x[1]});
    node.check_dims(kPast, state);
    node.set_dims(0, x);
    node.set_dims(1, state);
  }

  void run(const Call& call) const override {
    const TensorView& x = call.input(kX);
    const int64_t length = x.shape[2];
    const int64_t taps = call.input(kWeights).shape[2];
    const int64_t history = call.output(1).shape[2];
    if (length == 1 && dilation_ == 1 && taps <= kFewTaps && !applies_silu_ && call.has_input(kPast))
      return step(call, taps);
    const Scratch<float> lines(call.workers().count(), history + length);
    const double cost = static_cast<double>(length) * static_cast<double>(taps + 10);
    call.workers().for_ranges(x.extent(0, 2), cost, [&](int64_t first, int64_t last, int worker) {
      float* line = lines.row(worker);
      for (int64_t plane = first; plane < last; ++plane) {
        const int64_t channel = plane % x.shape[1];
        std::fill_n(line, history, 0);
        if (call.has_input(kPast)) std::copy_n(call.input(kPast).data<float>() + plane * history, history, line);
        std::copy_n(x.data<float>() + plane * length, length, line + history);
        std::copy_n(line + length, history, call.output(1).data<float>() + plane * history);
        const float* weights = call.input(kWeights).data<float>() + channel * taps;
        const float bias = call.has_input(kBias) ? call.input(kBias).data<float>()[channel] : 0;
        float* y = call.output().data<float>() + plane * length;
        // A few taps are summed well enough in floats, and then for all times at once.
        if (taps <= kFewTaps) {
          std::fill_n(y, length, bias);
          for (int64_t tap = 0; tap < taps; ++tap) {
            const float weight = weights[tap];
            const float* shifted = line + tap * dilation_;
            for (int64_t time = 0; time < length; ++time) y[time] += weight * shifted[time];
          }
        }
        for (int64_t time = 0; taps > kFewTaps && time < length; ++time) {
          double sum = bias;
          for (int64_t tap = 0; tap < taps; ++tap) sum += double{weights[tap]} * line[time + tap * dilation_];
          y[time] = static_cast<float>(sum);
        }
        for (int64_t time = 0; applies_silu_ && time < length; ++time) y[time] /= 1 + std::exp(-y[time]);
      }
    });
  }

 private:
  enum Input : size_t { kX, kWeights, kBias, kPast };
  static constexpr int64_t kFewTaps = 16;

  // A decoder's one token, for which the loops over time would cost more than the sums.
  static void step(const Call& call, int64_t taps) {
    const float* x = call.input(kX).data<float>();
    const float* biases = call.has_input(kBias) ? call.input(kBias).data<float>() : nullptr;
    const float* past = call.input(kPast).data<float>();
    float* present = call.output(1).data<float>();
    float* y = call.output().data<float>();
    const int64_t channels = call.input(kX).shape[1];
    for (int64_t item = 0; item < call.input(kX).shape[0]; ++item) {
      const float* weights = call.input(kWeights).data<float>();
      for (int64_t channel = 0; channel < channels; ++channel, ++x) {
        float sum = biases != nullptr ? biases[channel] : 0;
        for (int64_t tap = 1; tap < taps; ++tap, ++past) {
          sum += *weights++ * *past;
          *present++ = tap + 1 < taps ? past[1] : *x;
        }
        *y++ = sum + *weights++ * *x;
      }
    }
  }

  int64_t dilation_;
  bool applies_silu_;
};

}  // namespace

OperatorFamily stateful_operators() {
  return {
      {.name = "CausalConvWithState",
       .since = 27,
       .inputs = {2, 4},
       .outputs = {2},
       .traits = kWidenHalves,
       .make = make<CausalConvWithState>,
       .attributes = {"activation:none|silu|swish dilation:int=1@29+"}},
  };
}

}  // namespace ferrule
