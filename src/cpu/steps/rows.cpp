// Softmax and norms. Rows of float32 have kernels of their own, and a Rescaling takes every other form.
#include "kernels/rows.h"

#include <cmath>

#include "cpu/steps/rescaling.h"
#include "cpu/steps/steps.h"
#include "kernels/reductions.h"

namespace ferrule::cpu {
namespace {

using Kind = Rescaling::Kind;

// Each row costs a few sums across a vector's lanes, so many short ones are better taken together.
bool suits_row_kernels(const TensorInfo& x, int64_t length) {
  return x.dtype == DType::Float32 && x.size() > 0 && (length >= 16 || x.size() < 256);
}

// Calls body(row, x, y) for each row of `length` elements, where the output has the first input's shape.
template <class Body>
void for_each_row(const Call& call, int64_t length, const Body& body) {
  const float* x = floats(call.input(0));
  float* y = floats(call.output());
  call.workers().for_ranges(call.output().size() / length, static_cast<double>(length),
                            [&](int64_t first, int64_t last, int) {
                              for (int64_t row = first; row < last; ++row)
                                body(row, x + row * length, y + row * length);
                            });
}

DType dtype_of_result(const Node& node) {
  return node.output()->fact.dtype;
}

float epsilon_of(const Node& node) {
  return node.attributes.get<float>("epsilon");
}

// Softmax, LogSoftmax and LpNormalization.
class AlongAxis final : public TunedOperator {
 public:
  // Before opset 13 a softmax counts the axes from `axis` on as one.
  AlongAxis(const Node& node, Kind kind, const Machine& machine)
      : TunedOperator(node),
        row_kernel_(kind == Kind::Softmax      ? machine.rows.softmax
                    : kind == Kind::LogSoftmax ? machine.reductions.log_softmax
                                               : nullptr),
        name_(kind == Kind::Softmax      ? "softmax"
              : kind == Kind::LogSoftmax ? "log softmax"
                                         : "unit norm"),
        flattens_(node.opset < 13 && row_kernel_ != nullptr),
        axis_(node.attributes.get<int64_t>("axis")),
        rescaling_(*this, {kind}, dtype_of_result(node), machine) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& x = call.input(0);
    AroundAxis around(x, checked_axis(axis_, x.rank()));
    if (flattens_) around.length *= std::exchange(around.inner, 1);
    const int64_t length = around.length;
    if (row_kernel_ == nullptr || around.inner != 1 || !suits_row_kernels(x, length)) {
      return rescaling_.plan(name_, {{around.outer, length, around.inner}, 0b010}, call);
    }
    return make_plan(name_, inputs_at(0), [this, length](const Call& run) {
      for_each_row(run, length, [&](int64_t /*row*/, const float* from, float* to) { row_kernel_(from, length, to); });
    });
  }

 private:
  void (*row_kernel_)(const float* x, int64_t count, float* y);
  std::string_view name_;
  bool flattens_;
  int64_t axis_;
  Rescaling rescaling_;
};

// LayerNormalization and RMSNormalization.
class LayerNormalization final : public TunedOperator {
 public:
  LayerNormalization(const Node& node, const Machine& machine)
      : TunedOperator(node),
        rows_(machine.rows),
        axis_(node.attributes.get<int64_t>("axis")),
        asks_for_doubles_(node.attributes.dtype("stash_type") == DType::Float64),
        options_{.epsilon = epsilon_of(node), .subtracts_mean = node.is("LayerNormalization")},
        rescaling_(*this,
                   {.kind = options_.subtracts_mean ? Kind::Standardize : Kind::RootMeanSquare,
                    .inside = options_.epsilon,
                    .has_scale = true,
                    .has_bias = node.input(2) != nullptr},
                   dtype_of_result(node), machine) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& x = call.input(0);
    const size_t axis = checked_axis(axis_, x.rank());
    const Shape& scale = call.input(1).shape;
    const Shape bias = call.has_input(2) ? call.input(2).shape : scale;
    const int64_t length = x.extent(axis, x.rank());
    const auto part_in_a_row = [&](const Shape& part) {
      return TensorInfo{x.dtype, part}.extent(part.rank() - std::min(part.rank(), x.rank() - axis), part.rank());
    };
    const int64_t scales = part_in_a_row(scale);
    const int64_t biases = part_in_a_row(bias);
    // The kernel would add one bias for a row before it applied a scale for each column.
    const bool fits = (scales == 1 || scales == length) && (biases == length || (biases == 1 && scales == 1));
    if (!fits || call.output_count() > 1 || asks_for_doubles_ || !suits_row_kernels(x, length)) {
      return rescaling_.plan("layer norm", {x.shape, ~AxisSet() << axis, scale, bias}, call);
    }
    std::optional<StridedWalk> walk;
    if (scale.element_count() != scales || bias.element_count() != biases) {
      std::vector<Ints> strides{broadcast_strides(scale, x.shape), broadcast_strides(bias, x.shape)};
      walk.emplace(Ints(x.shape.begin(), x.shape.begin() + axis), strides);
    }
    return make_plan("layer norm", inputs_at(0), [=, this](const Call& run) {
      const float* const first_scale = floats(run.input(1));
      const float* const first_bias = run.has_input(2) ? floats(run.input(2)) : nullptr;
      for_each_row(run, length, [&](int64_t row, const float* from, float* to) {
        kernels::Normalization options = options_;
        options.scale = first_scale + (walk ? walk->offset(0, row) : 0);
        if (scales != length) options.row_scale = *std::exchange(options.scale, nullptr);
        if (first_bias != nullptr) options.bias = first_bias + (walk ? walk->offset(1, row) : 0);
        if (first_bias != nullptr && biases != length) options.row_bias = *std::exchange(options.bias, nullptr);
        rows_.normalize(from, length, options, to);
      });
    });
  }

 private:
  const kernels::RowKernels& rows_;
  int64_t axis_;
  bool asks_for_doubles_;
  kernels::Normalization options_;
  Rescaling rescaling_;
};

// GroupNormalization, and with a group for each channel InstanceNormalization.
class GroupNormalization final : public TunedOperator {
 public:
  GroupNormalization(const Node& node, const Machine& machine)
      : TunedOperator(node),
        machine_(machine),
        groups_(node.attributes.integer("num_groups", 0)),
        epsilon_(epsilon_of(node)),
        rescaling_(*this, {.kind = Kind::Standardize, .inside = epsilon_, .has_scale = true, .has_bias = true},
                   dtype_of_result(node), machine) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& x = call.input(0);
    const std::string_view name = groups_ != 0 ? "group norm" : "instance norm";
    const int64_t groups = groups_ != 0 ? groups_ : x.shape[1];
    const int64_t length = x.extent(1, x.rank()) / groups;
    // Before opset 21, a scale and a bias served a whole group.
    const int64_t members = call.input(1).size() / groups;
    if (!suits_row_kernels(x, length / members)) {
      const Shape scales{groups, members, 1};
      return rescaling_.plan(name, {{x.shape[0], groups, members, length / members}, 0b1100, scales, scales}, call);
    }
    return make_plan(name, inputs_at(0), [=, this](const Call& run) {
      for_each_row(run, length, [&](int64_t row, const float* from, float* to) {
        const int64_t first = row % groups * members;
        run_group(from, length, floats(run.input(1)) + first, floats(run.input(2)) + first, members, to);
      });
    });
  }

 private:
  void run_group(const float* x, int64_t length, const float* scales, const float* biases, int64_t members,
                 float* y) const {
    if (members == 1) {
      return machine_.rows.normalize(x, length, {.epsilon = epsilon_, .row_scale = *scales, .row_bias = *biases}, y);
    }
    machine_.rows.normalize(x, length, {.epsilon = epsilon_}, y);
    for (int64_t member = 0; member < members; ++member) {
      const kernels::Target plane{y + member * (length / members), 0, 1, length / members};
      machine_.elementwise.binary(kernels::Binary::Mul)({plane.data}, {scales + member, 0, true}, plane);
      machine_.elementwise.binary(kernels::Binary::Add)({plane.data}, {biases + member, 0, true}, plane);
    }
  }

  Machine machine_;
  int64_t groups_;
  float epsilon_;
  Rescaling rescaling_;
};

class MeanVarianceNormalization final : public TunedOperator {
 public:
  MeanVarianceNormalization(const Node& node, const Machine& machine)
      : TunedOperator(node),
        axes_(node.attributes.integers("axes")),
        rescaling_(*this,
                   {.kind = node.attributes.flag("normalize_variance") ? Kind::Standardize : Kind::Center,
                    .outside = epsilon_of(node)},
                   dtype_of_result(node), machine) {
    if (node.attributes.flag("across_channels")) axes_.push_back(1);
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& x = call.input(0);
    // Before opset 9, axes that the input lacks did not count.
    if (!axes_.empty() && std::ranges::max(axes_) >= static_cast<int64_t>(x.rank())) return nullptr;
    return rescaling_.plan("variance norm", {x.shape, axes_.empty() ? ~AxisSet() : axis_set(axes_, x.rank())}, call);
  }

 private:
  Ints axes_;
  Rescaling rescaling_;
};

// With given statistics, it is (x - mean) * factor + bias. One offset for both would turn an infinite scale into NaN.
class BatchNormalization final : public TunedOperator {
 public:
  BatchNormalization(const Node& node, const Machine& machine) : TunedOperator(node), epsilon_(epsilon_of(node)) {
    using enum kernels::Operation;
    ChainWriter writer;
    const auto input = [&](size_t index) { return writer.input(index, dtype_of_result(node)); };
    writer.apply(Add, {writer.apply(Mul, {writer.apply(Sub, {input(0), input(1)}), input(2)}), input(3)});
    chain_ = with_kernels(writer.chain(), machine);
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& x = call.input(0);
    Ints sizes(std::max<size_t>(x.rank() - 1, 1), 1);
    std::ranges::copy(call.input(1).shape, sizes.begin());
    return std::make_unique<BatchPlan>(*this, sizes, call);
  }

 private:
  class BatchPlan final : public Plan {
   public:
    BatchPlan(const BatchNormalization& op, const Shape& channels, const CallShapes& call)
        : Plan("batch norm"),
          epsilon_(op.epsilon_),
          loops_(op.chain_, std::array{call.input(0).shape, channels, channels, channels}, call.output().shape,
                 call.worker_count(), ScratchLayout(*this)),
          factors_(ScratchLayout(*this).add<std::byte>(static_cast<int64_t>(call.input(1).byte_size()))) {
      in_place = inputs_at(0);
    }

    void run(const Call& call, std::byte* scratch) const override {
      dispatch(FloatTypes(), call.output().dtype, [&]<class T>(T) {
        T* const factors = reinterpret_cast<T*>(factors_.in(scratch));
        const std::span<T> scales = call.input(1).span<T>();
        const std::span<T> variances = call.input(4).span<T>();
        for (size_t i = 0; i < scales.size(); ++i)
          factors[i] = static_cast<T>(scales[i] / std::sqrt(variances[i] + epsilon_));
        const std::array<const void*, 4> inputs{call.input(0).memory, call.input(3).memory, factors,
                                                call.input(2).memory};
        loops_.run(inputs, call.output().memory, call.workers(), scratch);
      });
    }

   private:
    double epsilon_;
    ChainLoops loops_;
    ScratchPart<std::byte> factors_;
  };

  float epsilon_;
  KernelChain chain_;
};

bool has_one_float_type(const Node& node) {
  const auto has_it = [&](const EdgePtr& edge) { return !edge || edge->fact.dtype == dtype_of_result(node); };
  return !node.outputs().empty() && Rescaling::takes(dtype_of_result(node)) &&
         std::ranges::all_of(node.inputs(), has_it);
}

}  // namespace

Tuned tune_softmax(const Node& node, const Lowering& lowering) {
  if (!is_one_of(node, {"LogSoftmax", "Softmax"}) || !has_one_float_type(node)) return nullptr;
  return std::make_shared<AlongAxis>(node, node.is("Softmax") ? Kind::Softmax : Kind::LogSoftmax, lowering.machine);
}

Tuned tune_normalization(const Node& node, const Lowering& lowering) {
  const Machine& machine = lowering.machine;
  if (!has_one_float_type(node)) return nullptr;
  if (is_one_of(node, {"LayerNormalization", "RMSNormalization"}))
    return std::make_shared<LayerNormalization>(node, machine);
  if (is_one_of(node, {"GroupNormalization", "InstanceNormalization"}))
    return std::make_shared<GroupNormalization>(node, machine);
  if (node.is("LpNormalization")) {
    const Kind kind = node.attributes.get<int64_t>("p") == 1 ? Kind::UnitSum : Kind::UnitLength;
    return std::make_shared<AlongAxis>(node, kind, machine);
  }
  if (node.is("MeanVarianceNormalization")) return std::make_shared<MeanVarianceNormalization>(node, machine);
  if (!node.is("BatchNormalization") || node.outputs().size() != 1 || node.attributes.flag("training_mode"))
    return nullptr;
  return std::make_shared<BatchNormalization>(node, machine);
}

}  // namespace ferrule::cpu
