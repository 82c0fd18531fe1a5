// One pass suffices: in float64, a mean's square swallows none of the variance that float32 elements can have.
#include "kernels/moments.h"

#include <cmath>

#include "cpu/operators/moments.h"
#include "cpu/steps/step.h"

namespace ferrule::cpu {
namespace {

struct Settings {
  kernels::MomentsKernel kernel;
  int64_t groups;
  double epsilon;
};

class MomentsPlan final : public Plan {
 public:
  MomentsPlan(const Settings& settings, const TensorInfo& x)
      : Plan("moments"),
        settings_(settings),
        images_(x.shape[0]),
        pixels_(x.extent(1, x.rank() - 1)),
        channels_(x.shape[x.rank() - 1]),
        // Parts are for threads to share, and depend on the shape alone.
        parts_(std::max<int64_t>(std::min({pixels_ * channels_ / 32768, pixels_ / 16, 32 / images_}), 1)),
        totals_(ScratchLayout(*this).add<double>(checked_multiply(images_ * parts_, 2 * channels_))) {}

  void run(const Call& call, std::byte* scratch) const override {
    const auto totals_of = [&](int64_t part) { return totals_.in(scratch) + part * 2 * channels_; };
    const double cost = static_cast<double>(ceil_divide(pixels_, parts_) * channels_) / 2;
    call.workers().for_ranges(images_ * parts_, cost, [&](int64_t first, int64_t last, int /*worker*/) {
      const auto start_of = [&](int64_t part) { return part / parts_ * pixels_ + part % parts_ * pixels_ / parts_; };
      for (int64_t part = first; part < last; ++part) {
        double* const totals = totals_of(part);
        std::fill_n(totals, 2 * channels_, 0);
        settings_.kernel(floats(call.input(0)) + start_of(part) * channels_, start_of(part + 1) - start_of(part),
                         channels_, totals, totals + channels_);
      }
    });
    for (int64_t image = 0; image < images_; ++image) {
      finish(totals_of(image * parts_), floats(call.output(0)) + image * channels_,
             floats(call.output(1)) + image * channels_);
    }
  }

 private:
  void finish(const double* totals, float* means, float* factors) const {
    const int64_t members = channels_ / settings_.groups;
    const auto count = static_cast<double>(members * pixels_);
    for (int64_t first = 0; first < channels_; first += members) {
      double sum = 0;
      double squares = 0;
      for (int64_t part = 0; part < parts_; ++part) {
        for (int64_t channel = first; channel < first + members; ++channel) {
          sum += totals[2 * part * channels_ + channel];
          squares += totals[(2 * part + 1) * channels_ + channel];
        }
      }
      const double mean = sum / count;
      const double variance = std::max(squares / count - mean * mean, 0.0);
      std::fill_n(means + first, members, static_cast<float>(mean));
      std::fill_n(factors + first, members, static_cast<float>(1 / std::sqrt(variance + settings_.epsilon)));
    }
  }

  const Settings& settings_;
  int64_t images_;
  int64_t pixels_;
  int64_t channels_;
  int64_t parts_;
  ScratchPart<double> totals_;
};

class Moments final : public TunedOperator {
 public:
  Moments(const Node& node, const Machine& machine)
      : TunedOperator(node),
        settings_{kernels::moments_kernel(machine.isa), node.attributes.get<int64_t>("groups"),
                  node.attributes.get<float>("epsilon")} {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    return std::make_unique<MomentsPlan>(settings_, call.input(0));
  }

 private:
  Settings settings_;
};

}  // namespace

Tuned tune_moments(const Node& node, const Lowering& lowering) {
  return is_internal(node, kNhwcMoments) ? std::make_shared<Moments>(node, lowering.machine) : nullptr;
}

}  // namespace ferrule::cpu
