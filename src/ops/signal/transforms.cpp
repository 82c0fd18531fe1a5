// DFT and STFT. Both compute in float64.
#include "ops/families.h"
#include "ops/nn/checks.h"
#include "ops/signal/fft.h"

namespace ferrule {
namespace {

// Samples of a tensor whose last axis holds a real part, and perhaps an imaginary one.
struct Line {
  const TensorView& tensor;
  int64_t first;  // all three count samples
  int64_t step;
  int64_t count;

  void load(Complex* values) const {
    const int64_t parts = tensor.shape[tensor.rank() - 1];
    dispatch(FloatTypes{}, tensor.dtype, [&]<class T>(T) {
      const T* samples = tensor.data<T>();
      for (int64_t i = 0; i < count; ++i) {
        const T* sample = samples + (first + i * step) * parts;
        values[i] = {sample[0], parts == 2 ? sample[1] : 0};
      }
    });
  }

  void store(const Complex* values) const {
    const int64_t parts = tensor.shape[tensor.rank() - 1];
    dispatch(FloatTypes{}, tensor.dtype, [&]<class T>(T) {
      for (int64_t i = 0; i < count; ++i) {
        T* sample = tensor.data<T>() + (first + i * step) * parts;
        sample[0] = static_cast<T>(values[i].real);
        if (parts == 2) sample[1] = static_cast<T>(values[i].imaginary);
      }
    });
  }
};

// Calls visit(line, plan, room for its values) from several threads.
void for_each_line(int64_t lines, int64_t length, Workers& workers,
                   FunctionRef<void(int64_t, const Fft&, Complex*)> visit) {
  const Fft fft(length);
  const ComplexScratch values(workers.count(), fft.room());
  workers.for_ranges(lines, 20 * static_cast<double>(fft.room()), [&](int64_t first, int64_t last, int worker) {
    for (int64_t line = first; line < last; ++line) visit(line, fft, values.row(worker));
  });
}

void check_parts(const Dims& dims) {
  require(maybe_equal(dims.back(), 1) || maybe_equal(dims.back(), 2),
          "the last size must be 1 for a real signal or 2 for a complex one, found the shape {}", dims);
}

class Dft final : public Operator {
 public:
  explicit Dft(const Node& node)
      : axis_(node.opset < 20 ? node.attributes.get<int64_t>("axis") : -2),
        is_inverse_(node.attributes.flag("inverse")),
        is_one_sided_(node.attributes.flag("onesided")) {}

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_dtype(0, types::kFloats));
    node.check_dtype(kLength, types::kIndices);
    node.check_dtype(kAxis, DType::Int64);
  }

  void infer_shapes(const Inference& node) const override {
    Dims dims = dims_of_rank_at_least(node, 0, 2);
    check_parts(dims);
    node.check_scalar(kAxis);
    const std::optional<Ints> given_axis = node.has_input(kAxis) ? node.integers(kAxis) : Ints{axis_};
    if (given_axis) {
      Dim& size = dims[signal_axis(given_axis->at(0), dims.size())];
      if (node.has_input(kLength)) {
        size = size_input(node, kLength, 1, "dft_length");
      } else if (gives_real()) {
        size = (size - 1) * 2;
      }
      require(!size.is_number() || size.number() > 0, "the transform's length must be positive, found {}", size);
      if (is_one_sided_ && !is_inverse_) size = floor_divide(size, 2) + 1;
    } else {
      dims = Dims(dims.size());
    }
    dims.back() = gives_real() ? 1 : 2;
    node.set_dims(0, std::move(dims));
  }

  void run(const Call& call) const override {
    const TensorView& x = call.input(0);
    const TensorView& y = call.output();
    const size_t axis = signal_axis(call.has_input(kAxis) ? to_integers(call.input(kAxis))[0] : axis_, x.rank());
    const int64_t length =
        call.has_input(kLength) ? to_integers(call.input(kLength))[0] : (gives_real() ? y : x).shape[axis];
    const int64_t given = std::min(x.shape[axis], gives_real() ? length / 2 + 1 : length);
    const int64_t inner = x.extent(axis + 1, x.rank() - 1);
    const auto transform = [&](int64_t line, const Fft& fft, Complex* values) {
      const auto start_in = [&](const TensorView& tensor) {
        return line / inner * tensor.shape[axis] * inner + line % inner;
      };
      Line{x, start_in(x), inner, given}.load(values);
      std::fill(values + given, values + length, Complex{});
      for (int64_t k = 1; gives_real() && 2 * k < length; ++k) values[length - k] = values[k].conjugate();
      fft.transform(values);
      if (is_inverse_) {
        // The inverse is the forward transform read backwards.
        std::reverse(values + 1, values + length);
        const double factor = 1 / static_cast<double>(length);
        for (int64_t k = 0; k < length; ++k) values[k] = values[k] * factor;
      }
      Line{y, start_in(y), inner, y.shape[axis]}.store(values);
    };
    for_each_line(x.extent(0, axis) * inner, length, call.workers(), transform);
  }

 private:
  enum Input : size_t { kLength = 1, kAxis };

  bool gives_real() const { return is_inverse_ && is_one_sided_; }

  static size_t signal_axis(int64_t axis, size_t rank) {
    require(checked_axis(axis, rank) + 1 < rank, "the last axis holds the parts of a number, so axis cannot be {}",
            axis);
    return checked_axis(axis, rank);
  }

  int64_t axis_;
  bool is_inverse_;
  bool is_one_sided_;
};

class Stft final : public Operator {
 public:
  explicit Stft(const Node& node) : is_one_sided_(node.attributes.flag("onesided")) {}

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_same_dtype(types::kFloats, {kSignal, kWindow}));
    node.check_dtype(kStep, types::kIndices);
    node.check_dtype(kLength, types::kIndices);
  }

  void infer_shapes(const Inference& node) const override {
    // PyTorch exports real signals without the last axis.
    const Dims& x = node.dims(kSignal).size() == 2 ? node.dims(kSignal) : node.dims(kSignal, 3);
    if (x.size() == 3) check_parts(x);
    const Dim step = size_input(node, kStep, 1, "frame_step");
    const Dim length = node.has_input(kLength)   ? size_input(node, kLength, 1, "frame_length")
                       : node.has_input(kWindow) ? node.dims(kWindow, 1)[0]
                                                 : x[1];
    node.check_dims(kWindow, {length});
    const Dim spare = x[1] - length;
    require(!length.is(0) && (!spare.is_number() || spare.number() >= 0), "frames of {} do not fit a signal of {}",
            length, x[1]);
    const Dim frames = step.is_number() ? floor_divide(spare, step.number()) + 1 : Dim();
    node.set_dims(0, {x[0], frames, is_one_sided_ ? floor_divide(length, 2) + 1 : length, 2});
  }

  void run(const Call& call) const override {
    TensorView x = call.input(kSignal);
    if (x.rank() == 2) x.shape = {x.shape[0], x.shape[1], 1};
    const TensorView& y = call.output();
    const int64_t step = to_integers(call.input(kStep))[0];
    const std::vector<double> window =
        call.has_input(kWindow) ? to_doubles(call.input(kWindow)) : std::vector<double>();
    const int64_t length = call.has_input(kLength) ? to_integers(call.input(kLength))[0]
                           : window.empty()        ? x.shape[1]
                                                   : std::ssize(window);
    for_each_line(y.extent(0, 2), length, call.workers(), [&](int64_t frame, const Fft& fft, Complex* values) {
      Line{x, frame / y.shape[1] * x.shape[1] + frame % y.shape[1] * step, 1, length}.load(values);
      for (size_t i = 0; i < window.size(); ++i) values[i] = values[i] * window[i];
      fft.transform(values);
      Line{y, frame * y.shape[2], 1, y.shape[2]}.store(values);
    });
  }

 private:
  enum Input : size_t { kSignal, kStep, kWindow, kLength };

  bool is_one_sided_;
};

}  // namespace

OperatorFamily fourier_operators() {
  return {
      {.name = "DFT",
       .since = 17,
       .inputs = {1, 3},
       .shape_inputs = inputs_at(1, 2),
       .traits = kWidenHalves,
       .make = make<Dft>,
       .older = {.before = 20, .inputs = {1, 2}},
       .attributes = {"axis:int=1@17-19 inverse:flag=0 onesided:flag=0"}},
      {.name = "STFT",
       .since = 17,
       .inputs = {2, 4},
       .shape_inputs = inputs_at(1, 3),
       .traits = kWidenHalves,
       .make = make<Stft>,
       .attributes = {"onesided:flag=1"}},
  };
}

}  // namespace ferrule
