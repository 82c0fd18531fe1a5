// Operators that place elements by a rule that data steers.
#include "base/convert.h"
#include "ops/families.h"
#include "ops/nn/scratch.h"
#include "ops/tensor/arguments.h"
#include "ops/tensor/elements.h"

namespace ferrule {
namespace {

class Trilu final : public Operator {
 public:
  explicit Trilu(const Node& node) : keeps_upper_(node.attributes.flag("upper")) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(1, DType::Int64);
    node.set_dtype(0, node.dtype(0));
  }

  void infer_shapes(const Inference& node) const override {
    require(node.dims(0).size() >= 2, "the input must have rank 2 or more, found the shape {}", node.dims(0));
    node.check_scalar(1);
    node.set_dims(0, node.dims(0));
  }

  void run(const Call& call) const override {
    const TensorView& output = call.output();
    const AroundAxis matrices(output, output.rank() - 2);
    const int64_t rows = matrices.length;
    const int64_t columns = matrices.inner;
    const int64_t diagonal = call.has_input(1) ? std::clamp(*call.input(1).data<int64_t>(), -rows, columns) : 0;
    const Tensor zeros(output.dtype, {columns});
    const TensorView left = keeps_upper_ ? TensorView(zeros) : call.input(0);
    const TensorView right = keeps_upper_ ? call.input(0) : TensorView(zeros);
    for (int64_t start = 0; start < output.size();) {
      for (int64_t row = 0; row < rows; ++row, start += columns) {
        const int64_t border = std::clamp<int64_t>(row + diagonal + (keeps_upper_ ? 0 : 1), 0, columns);
        copy_range(left, keeps_upper_ ? 0 : start, output, start, border);
        copy_range(right, keeps_upper_ ? start + border : 0, output, start + border, columns - border);
      }
    }
  }

 private:
  bool keeps_upper_;
};

class OneHot final : public Operator {
 public:
  explicit OneHot(const Node& node)
      : axis_(node.attributes.get<int64_t>("axis")), counts_from_back_(node.opset >= 11) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, types::kNumbers);
    node.check_dtype(1, types::kNumbers);
    node.set_dtype(0, node.dtype(2));
  }

  void infer_shapes(const Inference& node) const override {
    node.check_scalar(1);
    node.check_dims(2, {2});
    Dims dims = node.dims(0);
    const auto axis = static_cast<int64_t>(checked_axis(axis_, dims.size() + 1));
    dims.insert(dims.begin() + axis, node.elements(1).value_or(Dims(1))[0]);
    node.set_dims(0, std::move(dims));
  }

  void run(const Call& call) const override {
    const TensorView& output = call.output();
    const TensorView& off_and_on = call.input(2);
    const AroundAxis around(output, checked_axis(axis_, output.rank()));
    const Tensor indices = in_dtype(call.input(0), DType::Int64);
    // A uint64 that became negative is far out of range.
    const int64_t lowest = counts_from_back_ && call.input(0).dtype != DType::UInt64 ? -around.length : 0;
    fill(output, off_and_on.memory);
    dispatch_by_size(output.dtype, [&, around]<class T>(const T&) {
      const T& on = elements_of<T>(off_and_on)[1];
      const auto* next = indices.data<int64_t>();
      T* slab = elements_of<T>(output);
      for (int64_t outer = 0; outer < around.outer; ++outer, slab += around.length * around.inner) {
        for (int64_t i = 0; i < around.inner; ++i) {
          const int64_t index = *next++;
          if (index >= lowest && index < around.length)
            slab[(index < 0 ? index + around.length : index) * around.inner + i] = on;
        }
      }
    });
  }

 private:
  int64_t axis_;
  bool counts_from_back_;
};

class ReverseSequence final : public Operator {
 public:
  explicit ReverseSequence(const Node& node) {
    const int64_t batch_axis = node.attributes.get<int64_t>("batch_axis");
    const int64_t time_axis = node.attributes.get<int64_t>("time_axis");
    require((batch_axis == 0 && time_axis == 1) || (batch_axis == 1 && time_axis == 0),
            "batch_axis and time_axis must be 0 and 1 in some order, found {} and {}", batch_axis, time_axis);
    batch_axis_ = static_cast<size_t>(batch_axis);
  }

  void infer_types(const Inference& node) const override {
    node.check_dtype(1, DType::Int64);
    node.set_dtype(0, node.dtype(0));
  }

  void infer_shapes(const Inference& node) const override {
    const Dims& dims = node.dims(0);
    require(dims.size() >= 2, "the input must have a batch axis and a time axis, found the shape {}", dims);
    node.check_dims(1, {dims[batch_axis_]});
    node.set_dims(0, dims);
  }

  void run(const Call& call) const override {
    const TensorView& input = call.input(0);
    const Ints strides = strides_of(input.shape);
    const size_t time_axis = 1 - batch_axis_;
    const int64_t steps = input.shape[time_axis];
    for (int64_t item = 0; item < input.shape[batch_axis_]; ++item) {
      const int64_t length = call.input(1).data<int64_t>()[item];
      if (length < 0 || length > steps) {
        fail(ErrorCode::OutOfRange, "sequence length {} is out of bounds: expected the range [0, {}]", length, steps);
      }
      dispatch_by_size(input.dtype, [&]<class T>(const T&) {
        const T* from = elements_of<T>(input) + item * strides[batch_axis_];
        T* to = elements_of<T>(call.output()) + item * strides[batch_axis_];
        const auto [stride, size, all, reversed] = std::tuple(strides[time_axis], strides[1], steps, length);
        for (int64_t step = 0; step < all; ++step) {
          const T* source = from + (step < reversed ? reversed - 1 - step : step) * stride;
          size == 1 ? void(to[step * stride] = *source) : void(std::copy_n(source, size, to + step * stride));
        }
      });
    }
  }

 private:
  size_t batch_axis_;
};

}  // namespace

OperatorFamily place_operators() {
  return {
      {.name = "Trilu", .since = 14, .inputs = {1, 2}, .make = make<Trilu>, .attributes = {"upper:flag=1"}},
      {.name = "OneHot",
       .since = 9,
       .inputs = {3},
       .shape_inputs = inputs_at(1),
       .make = make<OneHot>,
       .attributes = {"axis:int=-1"}},
      {.name = "ReverseSequence",
       .since = 10,
       .inputs = {2},
       .make = make<ReverseSequence>,
       .attributes = {"batch_axis:int=1 time_axis:int=0"}},
  };
}

}  // namespace ferrule
