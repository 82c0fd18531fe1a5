// Softmax and norms.
#include <cmath>

#include "cpu/steps/steps.h"
#include "kernels/reductions.h"
#include "kernels/rows.h"

namespace ferrule::cpu {
namespace {

// Calls body(x, y) for each row of `length` elements, where the output has the first input's shape.
template <class Body>
void for_each_row(const Call& call, int64_t length, const Body& body) {
  const float* x = floats(call.input(0));
  float* y = floats(call.output());
  call.workers().for_ranges(call.output().size() / length, static_cast<double>(length),
                            [&](int64_t first, int64_t last, int) {
                              for (int64_t row = first; row < last; ++row) body(x + row * length, y + row * length);
                            });
}

class Softmax final : public TunedOperator {
 public:
  // Before opset 13 the axes from `axis` on count as one.
  Softmax(const Node& node, const Machine& machine)
      : TunedOperator(node),
        rows_(machine.rows),
        flattens_(node.opset < 13),
        axis_(node.attributes.get<int64_t>("axis")) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& x = call.input(0);
    if (axis_ >= static_cast<int64_t>(x.rank())) return nullptr;
    const size_t axis = checked_axis(axis_, x.rank());
    const int64_t length = x.extent(axis, x.rank());
    if (!flattens_ && length != x.shape[axis]) return nullptr;
    return make_plan("softmax", inputs_at(0), [this, length](const Call& run) {
      for_each_row(run, length, [&](const float* from, float* to) { rows_.softmax(from, length, to); });
    });
  }

 private:
  const kernels::RowKernels& rows_;
  bool flattens_;
  int64_t axis_;
};

class LogSoftmax final : public TunedOperator {
 public:
  LogSoftmax(const Node& node, const Machine& machine) : TunedOperator(node), machine_(machine) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const int64_t length = call.input(0).shape.end()[-1];
    return make_plan("log softmax", 0, [this, length](const Call& run) {
      for_each_row(run, length, [&](const float* from, float* to) { run_row(from, length, to); });
    });
  }

 private:
  // The largest term, which is 1, stays out of the sum, so that a result near zero keeps its digits.
  void run_row(const float* x, int64_t length, float* y) const {
    const bool is_nan = std::isnan(machine_.rows.exponentiate(x, length, {}, y));
    if (is_nan) return static_cast<void>(std::fill_n(y, length, std::numeric_limits<float>::quiet_NaN()));
    const int64_t peak = std::find(y, y + length - 1, 1.0F) - y;
    y[peak] = 0;
    const float logarithm = std::log1p(machine_.reductions.row(kernels::Reduction::Sum, y, length));
    const kernels::BinaryKernel subtract = machine_.elementwise.binary(kernels::Binary::Sub);
    subtract({x}, {x + peak, 0, true}, {y, 0, 1, length});
    subtract({y}, {&logarithm, 0, true}, {y, 0, 1, length});
  }

  Machine machine_;
};

class Normalization final : public TunedOperator {
 public:
  Normalization(const Node& node, const Machine& machine)
      : TunedOperator(node),
        rows_(machine.rows),
        axis_(node.attributes.get<int64_t>("axis")),
        options_{.epsilon = node.attributes.get<float>("epsilon"), .subtracts_mean = node.is("LayerNormalization")} {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& x = call.input(0);
    const size_t axis = checked_axis(axis_, x.rank());
    const int64_t length = x.extent(axis, x.rank());
    for (size_t i = 1; call.has_input(i); ++i) {
      const TensorInfo& row = call.input(i);
      const size_t inner = std::min(row.rank(), x.rank() - axis);
      if (row.size() != length || row.extent(row.rank() - inner, row.rank()) != length) return nullptr;
    }
    return make_plan("layer norm", inputs_at(0), [this, length](const Call& run) {
      kernels::Normalization options = options_;
      options.scale = floats(run.input(1));
      options.bias = run.has_input(2) ? floats(run.input(2)) : nullptr;
      for_each_row(run, length, [&](const float* from, float* to) { rows_.normalize(from, length, options, to); });
    });
  }

 private:
  const kernels::RowKernels& rows_;
  int64_t axis_;
  kernels::Normalization options_;
};

class InstanceNormalization final : public TunedOperator {
 public:
  InstanceNormalization(const Node& node, const Machine& machine)
      : TunedOperator(node), rows_(machine.rows), epsilon_(node.attributes.get<float>("epsilon")) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const int64_t channels = call.input(0).shape[1];
    const int64_t length = call.input(0).extent(2, call.input(0).rank());
    return make_plan("instance norm", inputs_at(0), [this, channels, length](const Call& run) {
      for_each_row(run, length, [&](const float* from, float* to) {
        const int64_t channel = (to - floats(run.output())) / length % channels;
        rows_.normalize(from, length,
                        {.epsilon = epsilon_,
                         .row_scale = floats(run.input(1))[channel],
                         .row_bias = floats(run.input(2))[channel]},
                        to);
      });
    });
  }

 private:
  const kernels::RowKernels& rows_;
  float epsilon_;
};

class GroupNormalization final : public TunedOperator {
 public:
  GroupNormalization(const Node& node, const Machine& machine)
      : TunedOperator(node),
        machine_(machine),
        groups_(node.attributes.get<int64_t>("num_groups")),
        epsilon_(node.attributes.get<float>("epsilon")) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const int64_t length = call.input(0).extent(1, call.input(0).rank()) / groups_;
    // Before opset 21, a scale and a bias served a whole group.
    const int64_t members = call.input(1).size() / groups_;
    return make_plan("group norm", inputs_at(0), [this, length, members](const Call& run) {
      for_each_row(run, length, [&](const float* from, float* to) {
        machine_.rows.normalize(from, length, {.epsilon = epsilon_}, to);
        const int64_t first = (to - floats(run.output())) / length % groups_ * members;
        const kernels::Target planes{to, length / members, members, length / members};
        for (const auto& [input, function] : {std::pair{1U, kernels::Binary::Mul}, {2U, kernels::Binary::Add}}) {
          machine_.elementwise.binary(function)({to, planes.row_stride}, {floats(run.input(input)) + first, 1, true},
                                                planes);
        }
      });
    });
  }

 private:
  Machine machine_;
  int64_t groups_;
  float epsilon_;
};

}  // namespace

Tuned tune_log_softmax(const Node& node, const Lowering& lowering) {
  const size_t rank = rank_of(node.input(0)).value_or(0);
  if (!node.is("LogSoftmax") || !is_float(node.output()) || rank == 0) return nullptr;
  const auto axis = node.attributes.get<int64_t>("axis");
  return axis == -1 || std::cmp_equal(axis, rank - 1) ? std::make_shared<LogSoftmax>(node, lowering.machine) : nullptr;
}

Tuned tune_softmax(const Node& node, const Lowering& lowering) {
  return node.is("Softmax") && is_float(node.output()) ? std::make_shared<Softmax>(node, lowering.machine) : nullptr;
}

Tuned tune_normalization(const Node& node, const Lowering& lowering) {
  if (!is_one_of(node, {"LayerNormalization", "RMSNormalization"}) || node.outputs().size() != 1) return nullptr;
  if (!is_float(node.input(0)) || !is_float(node.output()) || node.attributes.get<int64_t>("stash_type") != 1)
    return nullptr;
  return std::make_shared<Normalization>(node, lowering.machine);
}

Tuned tune_instance_normalization(const Node& node, const Lowering& lowering) {
  if (!is_one_of(node, {"GroupNormalization", "InstanceNormalization"}) || !is_float(node.output())) return nullptr;
  if (node.is("GroupNormalization")) return std::make_shared<GroupNormalization>(node, lowering.machine);
  return std::make_shared<InstanceNormalization>(node, lowering.machine);
}

}  // namespace ferrule::cpu
