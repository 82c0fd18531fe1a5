// Operators that treat each line along one axis by itself: Softmax, LogSoftmax, Hardmax and LpNormalization.
#include <cmath>

#include "ops/families.h"
#include "ops/nn/checks.h"

namespace ferrule {
namespace {

enum class Function { Softmax, LogSoftmax, Hardmax, LpNormalization };

// The elements at 0, step, 2 * step and so on, below `end`. There is at least one.
template <class T>
struct Line {
  const T* x;
  T* y;
  int64_t end;
  int64_t step;

  // The first largest element, or the first NaN.
  int64_t largest() const {
    int64_t best = 0;
    for (int64_t i = 0; i < end; i += step) {
      if (std::isnan(x[i])) return i;
      if (x[i] > x[best]) best = i;
    }
    return best;
  }

  void softmax(bool takes_log) const {
    const int64_t top = largest();
    const T shift = x[top];
    // The largest term, 1, stays out of the sum, so that the logarithm of a probability near 1 keeps its digits.
    double others = 0;
    for (int64_t i = 0; i < end; i += step) {
      y[i] = std::exp(x[i] - shift);
      others += i == top ? y[i] - 1 : y[i];
    }
    const double factor = takes_log ? std::log1p(others) : 1 / (1 + others);
    for (int64_t i = 0; i < end; i += step) y[i] = static_cast<T>(takes_log ? x[i] - shift - factor : y[i] * factor);
  }

  void hardmax() const {
    for (int64_t i = 0; i < end; i += step) y[i] = 0;
    y[largest()] = 1;
  }

  void normalize(int64_t order) const {
    // In units of the largest element, so that squares neither overflow nor vanish.
    double unit = 0;
    for (int64_t i = 0; i < end; i += step) unit = std::max<double>(unit, std::abs(x[i]));
    if (unit == 0 || std::isinf(unit)) unit = 1;
    double sum = 0;
    for (int64_t i = 0; i < end; i += step) {
      const double size = std::abs(x[i]) / unit;
      sum += order == 1 ? size : size * size;
    }
    const double factor = sum == 0 ? 0 : 1 / (order == 1 ? sum : std::sqrt(sum));
    for (int64_t i = 0; i < end; i += step) y[i] = static_cast<T>(x[i] / unit * factor);
  }
};

class AlongAxis final : public FloatOperator {
 public:
  AlongAxis(const Node& node, Function function)
      : function_(function),
        flattens_(node.opset < 13 && function != Function::LpNormalization),
        axis_(node.attributes.get<int64_t>("axis")),
        order_(function != Function::LpNormalization ? 1 : node.attributes.get<int64_t>("p")) {
    require(order_ == 1 || order_ == 2, "p must be 1 or 2, found {}", order_);
  }

  void infer_shapes(const Inference& node) const override {
    checked_axis(axis_, node.dims(0).size());
    node.set_dims(0, node.dims(0));
  }

  void run(const Call& call) const override {
    const TensorView& x = call.input(0);
    const size_t axis = checked_axis(axis_, x.rank());
    const int64_t block = x.extent(axis, x.rank());
    const int64_t step = flattens_ ? 1 : x.extent(axis + 1, x.rank());
    const int64_t length = block / step;
    dispatch(FloatTypes{}, x.dtype, [&]<class T>(T) {
      const auto cost = static_cast<double>(10 * length);
      call.workers().for_ranges(x.size() / length, cost, [&](int64_t first, int64_t last, int /*worker*/) {
        for (int64_t index = first; index < last; ++index) {
          const int64_t start = index / step * block + index % step;
          apply(Line<T>{x.data<T>() + start, call.output().data<T>() + start, block, step});
        }
      });
    });
  }

 private:
  template <class T>
  void apply(const Line<T>& line) const {
    switch (function_) {
      case Function::Softmax: return line.softmax(false);
      case Function::LogSoftmax: return line.softmax(true);
      case Function::Hardmax: return line.hardmax();
      case Function::LpNormalization: return line.normalize(order_);
    }
  }

  Function function_;
  bool flattens_;  // before opset 13, `axis` and all later axes count as one
  int64_t axis_;
  int64_t order_;
};

}  // namespace

OperatorFamily softmax_operators() {
  return {
      {.name = "Hardmax",
       .traits = kWidenHalves,
       .make = make<AlongAxis, Function::Hardmax>,
       .attributes = {"axis:int=1@1-12 axis:int=-1@13+"}},
      {.name = "LogSoftmax",
       .traits = kWidenHalves,
       .make = make<AlongAxis, Function::LogSoftmax>,
       .attributes = {"axis:int=1@1-12 axis:int=-1@13+"}},
      {.name = "LpNormalization",
       .traits = kWidenHalves,
       .make = make<AlongAxis, Function::LpNormalization>,
       .attributes = {"axis:int=-1 p:int=2"}},
      {.name = "Softmax",
       .traits = kWidenHalves,
       .make = make<AlongAxis, Function::Softmax>,
       .attributes = {"axis:int=1@1-12 axis:int=-1@13+"}},
  };
}

}  // namespace ferrule
