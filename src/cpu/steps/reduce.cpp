// Sums, means, norms and extremes over neighbouring axes.
#include <cmath>

#include "cpu/steps/steps.h"
#include "kernels/reductions.h"

namespace ferrule::cpu {
namespace {

using kernels::Reduction;

class Reduce final : public TunedOperator {
 public:
  // No axes stand for all.
  Reduce(const Node& node, Reduction reduction, Ints axes, const Machine& machine)
      : TunedOperator(node),
        kernels_(machine.reductions),
        reduction_(reduction),
        axes_(std::move(axes)),
        takes_mean_(node.is("ReduceMean")),
        takes_root_(node.is("ReduceL2")) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& x = call.input(0);
    if (x.rank() == 0) return nullptr;
    // The reduced axes must be neighbours, apart from those of size 1.
    size_t first = axes_.empty() ? 0 : x.rank();
    size_t last = axes_.empty() ? x.rank() : 0;
    for (const int64_t number : axes_) {
      const size_t axis = checked_axis(number, x.rank());
      if (x.shape[axis] == 1) continue;
      first = std::min(first, axis);
      last = std::max(last, axis + 1);
    }
    const int64_t length = x.extent(first, last);
    if (length == 0 || x.size() != length * call.output().size()) return nullptr;
    const int64_t inner = x.extent(last, x.rank());
    auto plan = make_plan(is_sum() ? "sum" : "extreme", 0,
                          [this, length, inner](const Call& run) { reduce(run, length, inner); });
    if (length == 1 && reduction_ != Reduction::SumOfSquares) plan->view_offsets = {0};
    return plan;
  }

 private:
  bool is_sum() const { return reduction_ == Reduction::Sum || reduction_ == Reduction::SumOfSquares; }

  void reduce(const Call& call, int64_t length, int64_t inner) const {
    const double cost = static_cast<double>(length * inner) / 4;
    call.workers().for_ranges(call.output().size() / inner, cost, [&](int64_t first, int64_t last, int /*worker*/) {
      for (int64_t outer = first; outer < last; ++outer) {
        const float* x = floats(call.input(0)) + outer * length * inner;
        float* y = floats(call.output()) + outer * inner;
        if (inner == 1) {
          *y = kernels_.row(reduction_, x, length);
        } else {
          kernels_.columns(reduction_, x, length, inner, y);
        }
        for (int64_t column = 0; is_sum() && column < inner; ++column)
          y[column] = finish(y[column], x + column, length, inner);
      }
    });
  }

  // A sum can leave float's range on its way to a result within it, as the mean of a mask's lowest floats does.
  float finish(float sum, const float* x, int64_t length, int64_t stride) const {
    if (std::isfinite(sum) && (!takes_root_ || sum > 1e-30F)) {
      return takes_root_ ? std::sqrt(sum) : takes_mean_ ? sum * (1 / static_cast<float>(length)) : sum;
    }
    double total = 0;
    for (int64_t row = 0; row < length; ++row) {
      const double term = x[row * stride];
      total += reduction_ == Reduction::SumOfSquares ? term * term : term;
    }
    return static_cast<float>(takes_root_   ? std::sqrt(total)
                              : takes_mean_ ? total / static_cast<double>(length)
                                            : total);
  }

  const kernels::ReductionKernels& kernels_;
  Reduction reduction_;
  Ints axes_;
  bool takes_mean_;
  bool takes_root_;
};

}  // namespace

Tuned tune_reduce(const Node& node, const Lowering& lowering) {
  static constexpr std::pair<std::string_view, Reduction> kReductions[] = {
      {"ReduceL2", Reduction::SumOfSquares}, {"ReduceMax", Reduction::Max},
      {"ReduceMean", Reduction::Sum},        {"ReduceMin", Reduction::Min},
      {"ReduceSum", Reduction::Sum},         {"ReduceSumSquare", Reduction::SumOfSquares}};
  const std::optional<Reduction> reduction = named(node, kReductions);
  if (!reduction || !is_float(node.output())) return nullptr;
  std::optional<Ints> axes = list_argument(node, "axes", 1);
  if (!axes || (axes->empty() && node.attributes.flag("noop_with_empty_axes"))) return nullptr;
  return std::make_shared<Reduce>(node, *reduction, std::move(*axes), lowering.machine);
}

}  // namespace ferrule::cpu
