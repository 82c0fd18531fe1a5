// Reductions, global pools and running totals.
#include <cmath>

#include "base/parts.h"
#include "cpu/steps/rescaling.h"
#include "cpu/steps/steps.h"
#include "ops/reduce/reduced_axes.h"

namespace ferrule::cpu {
namespace {

using kernels::Total;

struct Method {
  Total total;
  kernels::Finish finish{};
};

std::optional<Method> method_of(const Node& node) {
  constexpr Method kLength{Total::RealSumOfSquares, {.takes_root = true}};
  static constexpr std::pair<std::string_view, Method> kMethods[] = {
      {"GlobalAveragePool", {Total::Mean}},
      {"GlobalMaxPool", {Total::Max}},
      {"ReduceL1", {Total::SumOfMagnitudes}},
      {"ReduceL2", kLength},
      {"ReduceLogSum", {Total::RealSum, {.takes_log = true}}},
      {"ReduceMax", {Total::Max}},
      {"ReduceMean", {Total::Mean}},
      {"ReduceMin", {Total::Min}},
      {"ReduceProd", {Total::Product}},
      {"ReduceSum", {Total::Sum}},
      {"ReduceSumSquare", {Total::SumOfSquares}}};
  if (!node.is("GlobalLpPool")) return named(node, kMethods);
  const auto order = node.attributes.get<int64_t>("p");
  if (order != 1 && order != 2) return std::nullopt;
  return order == 1 ? Method{Total::SumOfMagnitudes} : kLength;
}

bool is_finite(const TensorView& y) {
  bool finite = true;
  if (!types::kFloats.contains(y.dtype)) return true;
  dispatch(FloatTypes(), y.dtype, [&]<class T>(T) {
    for (const T value : y.span<T>()) finite &= std::isfinite(value);
  });
  return finite;
}

class Reduce final : public TunedOperator {
 public:
  Reduce(const Node& node, const Method& method, const kernels::TotalKernels& kernels)
      : TunedOperator(node), axes_(node), method_(method), kernels_(kernels) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    return call.input(0).size() > 0 ? std::make_unique<ReducePlan>(*this, call) : nullptr;
  }

 private:
  class ReducePlan final : public Plan {
   public:
    ReducePlan(const Reduce& op, const CallShapes& call)
        : Plan(op.kernel()),
          op_(op),
          reducer_(op.kernels_, call.input(0), op.axes_.of(call), ScratchLayout(*this)),
          finish_(op.method_.finish) {
      const Total total = op.method_.total;
      if (total == Total::Mean) finish_.count = reducer_.length();
      const bool keeps_one = op.is_extreme() || total == Total::Mean || total == Total::Product || total == Total::Sum;
      if (reducer_.length() == 1 && keeps_one && call.input(0).dtype != DType::Bool) view_offsets = {0};
    }

    void run(const Call& call, std::byte* scratch) const override {
      reducer_.run(call.input(0).memory, finish_, call.output().memory, call.workers(), scratch);
      // Some of the factors can overflow where all of them in their order would not.
      if (op_.method_.total == Total::Product && !is_finite(call.output())) op_.run_untuned(call);
    }

   private:
    const Reduce& op_;
    Reducer reducer_;
    kernels::Finish finish_;
  };

  bool is_extreme() const { return method_.total == Total::Max || method_.total == Total::Min; }
  std::string_view kernel() const {
    return is_extreme() ? "extreme" : method_.total == Total::Product ? "product" : "sum";
  }

  ReducedAxes axes_;
  Method method_;
  const kernels::TotalKernels& kernels_;
};

class LogSumExp final : public TunedOperator {
 public:
  LogSumExp(const Node& node, const Machine& machine)
      : TunedOperator(node),
        axes_(node),
        rescaling_(*this, {Rescaling::Kind::LogSumExp}, node.output()->fact.dtype, machine) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    return rescaling_.plan("log sum exp", {call.input(0).shape, axes_.of(call)}, call);
  }

 private:
  ReducedAxes axes_;
  Rescaling rescaling_;
};

class Cumulative final : public TunedOperator {
 public:
  Cumulative(const Node& node, kernels::RunningKernel kernel)
      : TunedOperator(node),
        kernel_(kernel),
        order_{node.attributes.flag("exclusive"), node.attributes.flag("reverse")} {}

  // The axis is not known before a run.
  std::unique_ptr<Plan> plan(const CallShapes& /*call*/) const override {
    static_assert(LineTiles::kMostLines <= kernels::kMostRunningColumns);
    return make_plan("running total", 0, [this](const Call& call) {
      const TensorView& x = call.input(0);
      const TensorView& given = call.input(1);
      const int64_t axis = given.dtype == DType::Int64 ? *given.data<int64_t>() : *given.data<std::int32_t>();
      const auto width = static_cast<int64_t>(element_size(x.dtype));
      LineTiles(AroundAxis(x, checked_axis(axis, x.rank()))).for_each(call.workers(), [&](const LineTiles::Tile& tile) {
        kernel_(x.bytes() + tile.offset * width, tile.lines, order_, call.output().bytes() + tile.offset * width);
      });
    });
  }

 private:
  kernels::RunningKernel kernel_;
  kernels::RunningOrder order_;
};

}  // namespace

Tuned tune_reduce(const Node& node, const Lowering& lowering) {
  if (node.outputs().size() != 1) return nullptr;
  const Machine& machine = lowering.machine;
  const DType dtype = node.output()->fact.dtype;
  if (node.is("ReduceLogSumExp"))
    return has(BuildPart::AllTypes) && Rescaling::takes(dtype) ? std::make_shared<LogSumExp>(node, machine) : nullptr;
  if (has(BuildPart::AllTypes) && is_one_of(node, {"CumProd", "CumSum"})) {
    const auto kernel =
        kernels::find_running_totals(machine.isa, node.is("CumSum") ? Total::Sum : Total::Product, dtype);
    return kernel != nullptr ? std::make_shared<Cumulative>(node, kernel) : nullptr;
  }
  const std::optional<Method> method = method_of(node);
  const kernels::TotalKernels* kernels = method ? kernels::find_totals(machine.isa, method->total, dtype) : nullptr;
  return kernels != nullptr ? std::make_shared<Reduce>(node, *method, *kernels) : nullptr;
}

}  // namespace ferrule::cpu
