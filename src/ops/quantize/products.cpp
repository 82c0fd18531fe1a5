// Matrix products and convolutions of quantised tensors. Sums are exact in 32 bits.
#include "ops/broadcast.h"
#include "ops/families.h"
#include "ops/linalg/matmul.h"
#include "ops/nn/convolution.h"
#include "ops/nn/scratch.h"
#include "ops/quantize/arithmetic.h"
#include "ops/shared_attributes.h"

namespace ferrule {
namespace {

using enum DType;
constexpr DTypeSet kEightBits = types::kBytes | DTypeSet{Float8E4M3FN, Float8E4M3FNUZ, Float8E5M2, Float8E5M2FNUZ};

// values[i] = combine(values[i], parameters[i]), with `parameters` broadcast.
template <class T, class Combine>
void update(const TensorView& values, const TensorView& parameters, Combine combine) {
  const auto walk = StridedWalk::broadcasting({&parameters.shape, 1}, values.shape);
  const int64_t length = walk.row_length();
  const int64_t step = walk.row_stride(0);
  T* value = values.data<T>();
  for (int64_t row = 0; row < walk.row_count(); ++row) {
    const T* parameter = parameters.data<T>() + walk.row_offset(0, row);
    for (int64_t i = 0; i < length; ++i, ++value) *value = combine(*value, parameter[i * step]);
  }
}

// An omitted or single parameter becomes a scalar. A vector gains `later_axes` of size 1, so that it broadcasts.
Tensor parameter(const Call& call, size_t index, DType dtype, size_t later_axes = 0) {
  if (!call.has_input(index)) return {dtype, {}};
  const TensorView& view = call.input(index);
  Ints shape = view.size() == 1 ? Ints() : view.shape.to_vector();
  if (shape.size() == 1) shape.resize(1 + later_axes, 1);
  return converted({view.dtype, shape, view.memory}, dtype);
}

// An input less its zero point, in int32 or float32.
Tensor centered(const Call& call, size_t index, size_t zero_point, DType dtype, size_t later_axes = 0) {
  Tensor result = converted(call.input(index), dtype);
  dispatch(TypeList<std::int32_t, float>{}, dtype, [&]<class T>(T) {
    update<T>(result, parameter(call, zero_point, dtype, later_axes), [](T value, T zero) { return value - zero; });
  });
  return result;
}

// Where the inputs are. The QLinear operators have scales among them, and quantise their sums again.
struct Places {
  size_t left_zero;
  size_t right;
  size_t right_zero;
};
constexpr Places kIntegerPlaces{2, 1, 3};
constexpr Places kScaledPlaces{2, 3, 5};
constexpr size_t kLeftScale = 1;
constexpr size_t kRightScale = 4;
constexpr size_t kOutputScale = 6;
constexpr size_t kOutputZero = 7;
constexpr size_t kBias = 8;

class QuantizedProduct : public Operator {
 public:
  QuantizedProduct(bool is_scaled, DTypeSet operands)
      : is_scaled_(is_scaled),
        at_(is_scaled ? kScaledPlaces : kIntegerPlaces),
        operands_(is_scaled ? operands : types::kBytes) {}

  void infer_types(const Inference& node) const final {
    node.check_same_dtype(operands_, {0, at_.left_zero});
    node.check_same_dtype(operands_, {at_.right, at_.right_zero});
    if (!is_scaled_) return node.set_dtype(0, Int32);
    node.check_same_dtype(types::kHalves | Float32, {kLeftScale, kRightScale, kOutputScale});
    node.check_dtype(kBias, Int32);
    node.set_dtype(0, node.check_dtype(kOutputZero, operands_));
  }

 protected:
  // Checks that a zero point and its scale are single, or else that `check` passes on them.
  void check_parameters(const Inference& node, size_t zero, size_t scale, FunctionRef<void(size_t)> check) const {
    for (const size_t index : {zero, is_scaled_ ? scale : zero}) {
      if (node.has_input(index) && !maybe_equal(product(node.dims(index)), 1)) check(index);
    }
  }

  Tensor allocate_sums(const Call& call, DType dtype) const {
    return is_scaled_ ? allocate_tensor(dtype, call.output().shape) : in_dtype(call.output(), dtype);
  }

  // The scales must broadcast to the sums. They are combined first, in float32, as other runtimes combine them.
  static void requantize(const Call& call, const Tensor& sums, const Tensor& left_scale, const Tensor& right_scale) {
    const Shape shape = *to_numbers(broadcast(to_dims(left_scale.shape()), to_dims(right_scale.shape())));
    const Tensor factors(Float32, shape);
    const auto times = [](float a, float b) { return a * b; };
    update<float>(factors, left_scale, [](float /*zero*/, float scale) { return scale; });
    update<float>(factors, right_scale, times);
    update<float>(factors, parameter(call, kOutputScale, Float32), [](float a, float b) { return a / b; });
    const Tensor scaled = in_dtype(sums, Float32);
    update<float>(scaled, factors, times);
    const Tensor one = Tensor::scalar(1.0F);
    quantize(scaled, {one, &call.input(kOutputZero)}, call.output(), call.workers());
  }

  bool is_scaled_;
  Places at_;

 private:
  DTypeSet operands_;
};

class QuantizedMatMul final : public QuantizedProduct {
 public:
  explicit QuantizedMatMul(bool is_scaled) : QuantizedProduct(is_scaled, kEightBits) {}

  void infer_shapes(const Inference& node) const override {
    node.set_dims(0, matmul_dims(node.dims(0), node.dims(at_.right)));
    // One parameter for each row of the left operand, or for each column of the right one.
    const auto check = [&](size_t index, Dims operand, bool is_left) {
      if (operand.size() == 1) return node.check_scalar(index);
      const size_t last = operand.size() - 1;
      if (node.dims(index).size() == 1) return node.check_dims(index, {operand[is_left ? last - 1 : last]});
      operand[is_left ? last : last - 1] = 1;
      check_broadcasts_to(node.dims(index), operand, "a scale or zero point");
    };
    check_parameters(node, at_.left_zero, kLeftScale, [&](size_t index) { check(index, node.dims(0), true); });
    check_parameters(node, at_.right_zero, kRightScale,
                     [&](size_t index) { check(index, node.dims(at_.right), false); });
    node.check_scalar(kOutputScale);
    node.check_scalar(kOutputZero);
  }

  void run(const Call& call) const override {
    const TensorView& a = call.input(0);
    const TensorView& b = call.input(at_.right);
    const DType dtype = types::kBytes.contains(a.dtype) && types::kBytes.contains(b.dtype) ? Int32 : Float32;
    const Tensor sums = allocate_sums(call, dtype);
    matmul(centered(call, 0, at_.left_zero, dtype, 1), centered(call, at_.right, at_.right_zero, dtype), sums,
           call.workers());
    if (!is_scaled_) return;
    // The scales count on the axis that a product with a vector drops.
    Ints shape = call.output().shape.to_vector();
    if (b.rank() == 1) shape.push_back(1);
    if (a.rank() == 1) shape.insert(shape.end() - 1, 1);
    requantize(call, sums.reshaped(shape), parameter(call, kLeftScale, Float32, 1),
               parameter(call, kRightScale, Float32));
  }
};

class QuantizedConv final : public QuantizedProduct {
 public:
  QuantizedConv(const Node& node, bool is_scaled) : QuantizedProduct(is_scaled, types::kBytes), convolution_(node) {}

  void infer_shapes(const Inference& node) const override {
    convolution_.infer_shapes(node, at_.right, kBias);
    if (!node.has_ranks()) return;
    check_parameters(node, at_.left_zero, kLeftScale, [&](size_t index) { node.check_scalar(index); });
    check_parameters(node, at_.right_zero, kRightScale,
                     [&](size_t index) { node.check_dims(index, {node.dims(at_.right)[0]}); });
    node.check_scalar(kOutputScale);
    node.check_scalar(kOutputZero);
  }

  void run(const Call& call) const override {
    const size_t rank = call.input(0).rank();
    const Tensor sums = allocate_sums(call, Int32);
    convolution_.run(centered(call, 0, at_.left_zero, Int32),
                     centered(call, at_.right, at_.right_zero, Int32, rank - 1), call.find_input(kBias), sums,
                     call.workers());
    if (!is_scaled_) return;
    requantize(call, sums, parameter(call, kLeftScale, Float32), parameter(call, kRightScale, Float32, rank - 2));
  }

 private:
  Convolution convolution_;
};

}  // namespace

OperatorFamily quantized_product_operators() {
  return {
      {.name = "ConvInteger",
       .since = 10,
       .inputs = {2, 4},
       .traits = kAnyRank,
       .make = make<QuantizedConv, false>,
       .attributes = {kConvolutionAttributes}},
      {.name = "MatMulInteger", .since = 10, .inputs = {2, 4}, .make = make<QuantizedMatMul, false>},
      {.name = "QLinearConv",
       .since = 10,
       .inputs = {8, 9},
       .traits = kAnyRank,
       .make = make<QuantizedConv, true>,
       .attributes = {kConvolutionAttributes}},
      {.name = "QLinearMatMul", .since = 10, .inputs = {8}, .make = make<QuantizedMatMul, true>},
  };
}

}  // namespace ferrule
