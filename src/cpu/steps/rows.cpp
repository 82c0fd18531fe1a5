// Softmax, norms, and sums and means over neighbouring axes.
#include <cmath>

#include "cpu/steps/steps.h"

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
        axis_(node.attributes.integer("axis", flattens_ ? 1 : -1)) {}

  std::unique_ptr<Plan> plan(const Call& call) const override {
    const TensorView& x = call.input(0);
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

class Normalization final : public TunedOperator {
 public:
  Normalization(const Node& node, const Machine& machine)
      : TunedOperator(node),
        rows_(machine.rows),
        axis_(node.attributes.integer("axis", -1)),
        options_{.epsilon = node.attributes.real("epsilon", 1e-5F), .subtracts_mean = node.is("LayerNormalization")} {}

  std::unique_ptr<Plan> plan(const Call& call) const override {
    const TensorView& x = call.input(0);
    const size_t axis = checked_axis(axis_, x.rank());
    const int64_t length = x.extent(axis, x.rank());
    for (size_t i = 1; call.has_input(i); ++i) {
      const TensorView& row = call.input(i);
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
      : TunedOperator(node), rows_(machine.rows), epsilon_(node.attributes.real("epsilon", 1e-5F)) {}

  std::unique_ptr<Plan> plan(const Call& call) const override {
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

class Reduce final : public TunedOperator {
 public:
  Reduce(const Node& node, Ints axes, const Machine& machine)
      : TunedOperator(node), rows_(machine.rows), axes_(std::move(axes)), takes_mean_(node.is("ReduceMean")) {}

  std::unique_ptr<Plan> plan(const Call& call) const override {
    const TensorView& x = call.input(0);
    // The reduced axes must be neighbours, apart from those of size 1.
    size_t first = x.rank();
    size_t last = 0;
    for (const int64_t number : axes_) {
      const size_t axis = checked_axis(number, x.rank());
      if (x.shape[axis] == 1) continue;
      first = std::min(first, axis);
      last = std::max(last, axis + 1);
    }
    const int64_t length = x.extent(first, last);
    if (length == 0 || x.size() != length * call.output().size()) return nullptr;
    const int64_t inner = x.extent(last, x.rank());
    const float scale = takes_mean_ ? 1 / static_cast<float>(length) : 1;
    auto plan = make_plan("sum", 0, [this, length, inner, scale](const Call& run) { sum(run, length, inner, scale); });
    if (length == 1) plan->view_offsets = {0};
    return plan;
  }

 private:
  void sum(const Call& call, int64_t length, int64_t inner, float scale) const {
    const float* x = floats(call.input(0));
    float* y = floats(call.output());
    const double cost = static_cast<double>(length * inner) / 4;
    call.workers().for_ranges(call.output().size() / inner, cost, [&](int64_t first, int64_t last, int /*worker*/) {
      for (int64_t outer = first; outer < last; ++outer) {
        if (inner == 1) {
          y[outer] = rows_.sum(x + outer * length, length) * scale;
        } else {
          rows_.sum_columns(x + outer * length * inner, inner, length, inner, scale, y + outer * inner);
        }
        // A sum can overflow on its way to a finite result, as the mean of a mask's lowest floats does.
        for (int64_t column = 0; column < inner; ++column) {
          if (std::isfinite(y[outer * inner + column])) continue;
          double total = 0;
          for (int64_t row = 0; row < length; ++row) total += x[(outer * length + row) * inner + column];
          y[outer * inner + column] = static_cast<float>(takes_mean_ ? total / static_cast<double>(length) : total);
        }
      }
    });
  }

  const kernels::RowKernels& rows_;
  Ints axes_;
  bool takes_mean_;
};

}  // namespace

Tuned tune_softmax(Node& node, Lowering& lowering) {
  return node.is("Softmax") && is_float(node.output()) ? std::make_shared<Softmax>(node, lowering.machine) : nullptr;
}

Tuned tune_normalization(Node& node, Lowering& lowering) {
  if (!is_one_of(node, {"LayerNormalization", "RMSNormalization"}) || node.outputs().size() != 1) return nullptr;
  if (!is_float(node.input(0)) || !is_float(node.output()) || node.attributes.integer("stash_type", 1) != 1)
    return nullptr;
  return std::make_shared<Normalization>(node, lowering.machine);
}

Tuned tune_instance_normalization(Node& node, Lowering& lowering) {
  if (!node.is("InstanceNormalization") || !is_float(node.output())) return nullptr;
  return std::make_shared<InstanceNormalization>(node, lowering.machine);
}

Tuned tune_reduce(Node& node, Lowering& lowering) {
  if (!is_one_of(node, {"ReduceMean", "ReduceSum"}) || !is_float(node.output())) return nullptr;
  std::optional<Ints> axes = list_argument(node, "axes", 1);
  return axes && !axes->empty() ? std::make_shared<Reduce>(node, std::move(*axes), lowering.machine) : nullptr;
}

}  // namespace ferrule::cpu
