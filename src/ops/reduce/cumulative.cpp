// Running totals along an axis.
#include "base/convert.h"
#include "ops/families.h"
#include "ops/math/scalar.h"
#include "ops/reduce/accumulators.h"
#include "ops/tensor/arguments.h"

namespace ferrule {
namespace {

template <template <class> class Accumulator, class Types>
class Cumulative final : public Operator {
 public:
  explicit Cumulative(const Node& node)
      : axis_(node.input(1) ? 0 : node.attributes.get<int64_t>("axis")),
        is_exclusive_(node.attributes.flag("exclusive")),
        is_reversed_(node.attributes.flag("reverse")) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(1, types::kIndices);
    node.set_dtype(0, node.check_dtype(0, dtypes_of(Types{})));
  }

  void infer_shapes(const Inference& node) const override {
    node.check_scalar(1);
    if (!node.has_input(1)) checked_axis(axis_, node.dims(0).size());
    node.set_dims(0, node.dims(0));
  }

  void run(const Call& call) const override {
    const TensorView& input = call.input(0);
    const AroundAxis around(input,
                            checked_axis(call.has_input(1) ? to_integers(call.input(1))[0] : axis_, input.rank()));
    const int64_t step = is_reversed_ ? -around.inner : around.inner;
    for_each_line(around, call.workers(), [&](int64_t line) {
      dispatch(Types{}, input.dtype, [&]<class T>(T) {
        const T* x = input.data<T>();
        T* y = call.output().data<T>();
        Accumulator<T> total;
        int64_t at = around.line_start(line) + (is_reversed_ ? (around.length - 1) * around.inner : 0);
        for (int64_t i = 0; i < around.length; ++i, at += step) {
          if (!is_exclusive_) total.add(x[at]);
          y[at] = total.result(0);
          if (is_exclusive_) total.add(x[at]);
        }
      });
    });
  }

 private:
  int64_t axis_;  // where no input gives it
  bool is_exclusive_;
  bool is_reversed_;
};

}  // namespace

OperatorFamily cumulative_operators() {
  return {
      {.name = "CumSum",
       .since = 11,
       .inputs = {2},
       .traits = kWidenHalves,
       .make = make<Cumulative<accumulators::Sum, WideTypes>>,
       .attributes = {"exclusive:flag=0 reverse:flag=0"}},
      {.name = "CumProd",
       .since = 26,
       .inputs = {2},
       .traits = kWidenHalves,
       .make = make<Cumulative<accumulators::Product, WideTypes>>,
       .attributes = {"exclusive:flag=0 reverse:flag=0"}},
      {.name = "LogCumSumExp",
       .since = 29,
       .traits = kWidenHalves,
       .make = make<Cumulative<accumulators::LogSumExp, FloatTypes>>,
       .attributes = {"axis:int=0"}},
  };
}

}  // namespace ferrule
