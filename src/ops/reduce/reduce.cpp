#include <memory>

#include "base/memory.h"
#include "ops/families.h"
#include "ops/listed.h"
#include "ops/math/rows.h"
#include "ops/reduce/accumulators.h"
#include "ops/tensor/arguments.h"

namespace ferrule {
namespace {

using namespace accumulators;

// The loops of one accumulator for one type. A row's tensors are the input and the accumulators.
struct Loops {
  size_t accumulator_size;
  void (*start)(void* accumulators, int64_t count);
  void (*add)(const void* input, void* accumulators, Row row);
  void (*finish)(const void* accumulators, int64_t values_in_each, const TensorView& output);
};

template <class Accumulator, class T>
constexpr Loops kLoops{sizeof(Accumulator),
                       [](void* memory, int64_t count) {
                         std::uninitialized_fill_n(static_cast<Accumulator*>(memory), count, Accumulator());
                       },
                       [](const void* input, void* memory, Row row) {
                         const T* x = static_cast<const T*>(input) + row.starts[0];
                         Accumulator* accumulators = static_cast<Accumulator*>(memory) + row.starts[1];
                         if (row.strides[1] != 0) {
                           for (int64_t i = 0; i < row.length; ++i) accumulators[i].add(x[i]);
                           return;
                         }
                         Accumulator in_register = *accumulators;
                         for (int64_t i = 0; i < row.length; ++i) in_register.add(x[i]);
                         *accumulators = in_register;
                       },
                       [](const void* memory, int64_t values_in_each, const TensorView& output) {
                         const auto* accumulator = static_cast<const Accumulator*>(memory);
                         for (T& result : output.span<T>()) result = (accumulator++)->result(values_in_each);
                       }};

struct Reduction {
  DTypeSet allowed;
  const Loops* (*loops_for)(DType dtype);
};

template <template <class> class Accumulator, class Types>
const Loops* loops_for(DType dtype) {
  const Loops* loops = nullptr;
  dispatch(Types{}, dtype, [&]<class T>(T) { loops = &kLoops<Accumulator<T>, T>; });
  return loops;
}

template <template <class> class Accumulator>
constexpr Reduction kArithmetic{dtypes_of(WideTypes{}), loops_for<Accumulator, WideTypes>};
template <template <class> class Accumulator>
constexpr Reduction kExtreme{types::kNumbers | DType::Bool, loops_for<Accumulator, NumberTypes>};

class Reduce final : public Operator {
 public:
  Reduce(const Node& node, const Reduction* reduction)
      : reduction_(reduction),
        axes_(1, node, "axes"),
        keeps_rank_(node.attributes.flag("keepdims")),
        empty_means_none_(node.attributes.flag("noop_with_empty_axes")) {}

  void infer_types(const Inference& node) const override {
    axes_.check(node);
    node.set_dtype(0, node.check_dtype(0, reduction_->allowed));
  }

  void infer_shapes(const Inference& node) const override {
    const std::optional<Ints> axes = axes_.integers(node);
    if (axes && axes->empty() && !empty_means_none_ && !keeps_rank_) return node.set_dims(0, {});
    if (!node.input(0).dims) return;
    const Dims& input = node.dims(0);
    if (!axes) {
      if (keeps_rank_) set_rank(node, 0, input.size());
      return;
    }
    const AxisSet reduced = reduced_axes(*axes, input.size());
    Dims output;
    for (size_t axis = 0; axis < input.size(); ++axis) {
      if (!reduced[axis] || keeps_rank_) output.push_back(reduced[axis] ? 1 : input[axis]);
    }
    node.set_dims(0, std::move(output));
  }

  void run(const Call& call) const override {
    const TensorView& input = call.input(0);
    const TensorView& output = call.output();
    const Loops& loops = *reduction_->loops_for(input.dtype);
    const std::shared_ptr<void> accumulators = allocate_buffer(output.size() * loops.accumulator_size);
    loops.start(accumulators.get(), output.size());

    // Threads share out the outermost axis if it is kept, so that no accumulator sees two of them.
    const StridedWalk walk = walk_of(input.shape, reduced_axes(axes_.integers(call), input.rank()));
    const int64_t parts = input.size() > 0 && walk.strides(1)[0] != 0 ? walk.sizes()[0] : 1;
    const int64_t part_size = input.size() / parts;
    call.workers().for_ranges(parts, static_cast<double>(part_size), [&](int64_t first, int64_t last, int) {
      for_each_row(walk, 2, first * part_size, last * part_size,
                   [&](const Row& row) { loops.add(input.memory, accumulators.get(), row); });
    });

    loops.finish(accumulators.get(), input.size() / output.size(), output);
    if (output.dtype != DType::Bool) return;
    for (std::uint8_t& truth : output.span<std::uint8_t>()) truth = truth != 0 ? 1 : 0;
  }

 private:
  AxisSet reduced_axes(const Ints& axes, size_t rank) const {
    // As in ONNX Runtime and PyTorch, a scalar may be reduced along axis 0 or -1.
    const AxisSet named = axis_set(axes, std::max<size_t>(rank, 1));
    return axes.empty() && !empty_means_none_ ? ~named : named;
  }

  static StridedWalk walk_of(const Shape& input, const AxisSet& reduced) {
    Ints kept = input.to_vector();
    for (size_t axis = 0; axis < kept.size(); ++axis) {
      if (reduced[axis]) kept[axis] = 1;
    }
    return {input.to_vector(), {strides_of(input), broadcast_strides(kept, input)}};
  }

  const Reduction* reduction_;
  ListArgument axes_;
  bool keeps_rank_;
  bool empty_means_none_;
};

template <const Reduction& kReduction>
[[gnu::always_inline]] inline OperatorSpec reduce(ListedName name, int64_t axes_become_input = 18) {
  const std::string versioned =
      format_text("axes:ints@1-{} noop_with_empty_axes:flag=0@{}+", axes_become_input - 1, axes_become_input);
  return {.name = name.text,
          .inputs = {1, 2},
          .shape_inputs = inputs_at(1),
          .traits = kWidenHalves | kAnyRank,
          .make = if_listed(name, make<Reduce, &kReduction>),
          .older = {.before = axes_become_input},
          .attributes = {"keepdims:flag=1", versioned}};
}

}  // namespace

OperatorFamily reduce_operators() {
  return {
      reduce<kArithmetic<Sum>>("ReduceSum", 13),     reduce<kArithmetic<Mean>>("ReduceMean"),
      reduce<kArithmetic<Product>>("ReduceProd"),    reduce<kArithmetic<SumOfMagnitudes>>("ReduceL1"),
      reduce<kArithmetic<Norm>>("ReduceL2"),         reduce<kArithmetic<SumOfSquares>>("ReduceSumSquare"),
      reduce<kArithmetic<LogOfSum>>("ReduceLogSum"), reduce<kArithmetic<LogSumExp>>("ReduceLogSumExp"),
      reduce<kExtreme<Maximum>>("ReduceMax"),        reduce<kExtreme<Minimum>>("ReduceMin"),
  };
}

}  // namespace ferrule
