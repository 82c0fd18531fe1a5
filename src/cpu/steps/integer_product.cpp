// The fused products on bytes, whose weights and scales are constants.
#include <cmath>

#include "cpu/operators/functions.h"
#include "cpu/operators/quantized.h"
#include "cpu/packing.h"
#include "cpu/steps/byte_layers.h"
#include "cpu/steps/integer_winograd.h"

namespace ferrule::cpu {
namespace {

constexpr size_t kResidual = ProductInput::kResidual;

FilterShape filter_shape_of(const Node& node) {
  const Shape shape = shape_of(node.input(ProductInput::kWeights));
  if (is_internal(node, kNhwcInt8Conv)) return FilterShape::of_convolution(shape, node.attributes);
  return node.attributes.flag("transposed_weights") ? FilterShape{shape[0], shape[1], true}
                                                    : FilterShape{shape[1], shape[0], false};
}

class Int8Product final : public TunedOperator {
 public:
  Int8Product(const Node& node, const Lowering& lowering);

  std::unique_ptr<Plan> plan(const CallShapes& call) const override;

 private:
  class ProductPlan;

  ByteWeights lay_out(const Node& node) const {
    terms_.set_zero_points(constant_zero_points(node.input(ProductInput::kWeightZeroPoints)),
                           node.input(ProductInput::kWeights)->fact.dtype == DType::Int8);
    return {machine_, shape_, terms_.are_centred()};
  }
  void set_epilogue(const Node& node);
  void set_terms(const Node& node);

  Machine machine_;
  FilterShape shape_;
  std::shared_ptr<void> terms_memory_;
  // With a dynamic input, the offsets are unset, and the factors lack its scale.
  ColumnTerms terms_;
  ByteWeights weights_;
  const kernels::IntegerWinogradKernels* winograd_;  // null where the sums are direct
  std::shared_ptr<const std::byte> packed_;
  std::optional<kernels::ByteScale> input_scale_;
  std::optional<kernels::ByteScale> residual_scale_;
  bool adds_in_passing_ = true;
  std::optional<UnaryFunction> activation_;
  std::optional<Window> window_;  // a convolution's
  Ints kernel_;
  bool takes_channels_first_;
  bool gives_channels_first_;
  // All that no run changes.
  IntegerOperands operands_;
  std::string name_;
};

Int8Product::Int8Product(const Node& node, const Lowering& lowering)
    : TunedOperator(node, inputs_at(ProductInput::kWeights, ProductInput::kBias, ProductInput::kWeightScales,
                                    ProductInput::kWeightZeroPoints)),
      machine_(lowering.machine),
      shape_(filter_shape_of(node)),
      terms_memory_(allocate_buffer(static_cast<size_t>(ColumnTerms::bytes_for(shape_.columns)))),
      terms_(static_cast<std::byte*>(terms_memory_.get()), shape_.columns),
      weights_(lay_out(node)),
      winograd_(terms_.are_centred() ? winograd_kernels_for(node, machine_) : nullptr),
      packed_(winograd_ != nullptr ? pack_for_winograd(lowering, *winograd_, node.input(ProductInput::kWeights))
                                   : pack_constant(lowering, weights_, node.input(ProductInput::kWeights),
                                                   node.input(ProductInput::kWeightZeroPoints), terms_)),
      input_scale_(scale_of(node.attributes, "input")),
      activation_(activation_of(node.attributes)),
      takes_channels_first_(node.attributes.flag("takes_channels_first")),
      gives_channels_first_(node.attributes.flag("gives_channels_first")) {
  if (is_internal(node, kNhwcInt8Conv)) {
    window_.emplace(node.attributes);
    kernel_ = spatial_sizes(shape_of(node.input(ProductInput::kWeights)));
  }
  operands_.packed = packed_.get();
  terms_.lend_to(operands_.target, !terms_.are_centred());
  set_epilogue(node);
  set_terms(node);
  std::string rest = node.input(kResidual) ? "+add" : "";
  if (activation_) rest += format_text("+{}", activation_->name());
  if (operands_.target.kind == kernels::SumKind::Byte) rest += "+quantize";
  name_ =
      winograd_ != nullptr ? "int8 winograd" + rest : integer_step_name(machine_, &weights_, window_.has_value(), rest);
}

void Int8Product::set_epilogue(const Node& node) {
  kernels::SumTarget& target = operands_.target;
  if (scale_of(node.attributes, "output")) {
    target.kind = kernels::SumKind::Byte;
    target.rounding = rounding_of(node.attributes);
    target.own = scale_of(node.attributes, "product").value_or(target.rounding);
    residual_scale_ = scale_of(node.attributes, "residual");
    const std::optional<kernels::ByteAddition> addition =
        residual_scale_ ? kernels::exact_addition(target.own, *residual_scale_, target.rounding) : std::nullopt;
    target.addition = addition.value_or(kernels::ByteAddition());
    adds_in_passing_ = addition || !residual_scale_;
    return;
  }
  target.kind = kernels::SumKind::Float;
  if (activation_ && activation_->kind == kernels::Unary::Clamp) {
    target.low = activation_->parameters.alpha;
    target.high = activation_->parameters.beta;
  } else if (activation_) {
    operands_.activation = machine_.elementwise.unary(activation_->kind);
    operands_.parameters = activation_->parameters;
  }
}

void Int8Product::set_terms(const Node& node) {
  const Tensor scales = float_weights(node.input(ProductInput::kWeightScales)).clone();
  const float factor = window_ ? 1 : node.attributes.get<float>("scale");
  for (float& scale : TensorView(scales).span<float>()) scale *= factor;
  const PerColumn<float> per_column(scales.data<float>(), scales.size() > 1 ? 1 : 0);
  const EdgePtr& bias = node.input(ProductInput::kBias);
  terms_.set_biases(bias ? PerColumn<float>(bias->constant()->data<float>(), 1) : PerColumn<float>());
  const kernels::ByteScale input = input_scale_.value_or(kernels::ByteScale());
  const bool gives_bytes = operands_.target.kind == kernels::SumKind::Byte;
  const float output_scale = gives_bytes ? operands_.target.own.scale : 1;
  terms_.set_factors(per_column, input.scale, output_scale);
  // Quantisers make a bias a whole number of the sum's own steps. Added as that, it rounds as QLinearConv's does.
  const double room = std::min<double>(
      0x1p24, INT32_MAX - 255.0 * 255 * static_cast<double>(shape_.channels * shape_.lines * shape_.taps));
  for (int64_t column = 0; column < shape_.columns; ++column) {
    float& real = terms_.biases[column];
    const float step = input.scale * per_column.at(column);
    const double steps = gives_bytes && step != 0 ? std::rint(static_cast<double>(real) / step) : room;
    const bool is_whole = std::abs(steps) < room && static_cast<float>(steps) * step == real;
    terms_.offsets[column] = is_whole ? static_cast<std::int32_t>(steps) : 0;
    real = is_whole ? 0 : real / output_scale;
  }
  const int shift = winograd_ != nullptr ? kernels::kWinogradInputShift : weights_.input_shift();
  terms_.set_offsets(ByteWeights::sums_in(packed_.get()), input.zero_point - shift, {terms_.offsets, 1});
}

class Int8Product::ProductPlan final : public Plan {
 public:
  ProductPlan(const Int8Product& op, const Geometry& geometry, const Shape& product, const CallShapes& call)
      : Plan(op.name_),
        op_(op),
        terms_(ScratchLayout(*this).add<std::byte>(op.input_scale_ ? 0 : ColumnTerms::bytes_for(op.shape_.columns))) {
    const InputForm input{call.input(0).dtype, op.takes_channels_first_};
    if (op.winograd_ != nullptr) {
      winograd_.emplace(op.machine_, *op.winograd_, geometry, op.shape_.columns, input, op.gives_channels_first_,
                        call.worker_count(), ScratchLayout(*this));
    } else {
      direct_.emplace(op.machine_, geometry, op.weights_, input, op.gives_channels_first_, call.worker_count(),
                      ScratchLayout(*this));
    }
    if (!call.has_input(kResidual)) return;
    const Shape& residual = call.input(kResidual).shape;
    if (op.adds_in_passing_ && residual.element_count() == call.output().size() &&
        product.element_count() == call.output().size()) {
      in_place = inputs_at(kResidual);
      return;
    }
    product_ = ScratchLayout(*this).add(product.element_count());
    tail_.emplace(product, residual, call.output().shape);
  }

  void run(const Call& call, std::byte* scratch) const override {
    IntegerOperands operands = op_.operands_;
    kernels::SumTarget& target = operands.target;
    operands.input = call.input(0).memory;
    if (op_.input_scale_) {
      operands.scale = *op_.input_scale_;
    } else {
      operands.scale = dynamic_scale(op_.machine_, floats(call.input(0)), call.input(0).size(), call.workers());
      const ColumnTerms terms(terms_.in(scratch), op_.shape_.columns);
      terms.set_offsets(ByteWeights::sums_in(operands.packed), operands.scale.zero_point - op_.weights_.input_shift());
      terms.set_factors({target.factors, 1}, operands.scale.scale, 1);
      target.offsets = terms.offsets;
      target.factors = terms.factors;
    }
    target.data = call.output().memory;
    if (call.has_input(kResidual)) target.residual = call.input(kResidual).memory;
    tail_ ? run_with_tail(operands, call.workers(), scratch) : multiply(operands, call.workers(), scratch);
  }

 private:
  void multiply(const IntegerOperands& operands, Workers& workers, std::byte* scratch) const {
    direct_ ? direct_->run(operands, workers, scratch) : winograd_->run(operands, workers, scratch);
  }

  // A residual of another shape than the product, or with awkward scales, is added in a pass of its own.
  void run_with_tail(const IntegerOperands& whole, Workers& workers, std::byte* scratch) const {
    const kernels::SumTarget& target = whole.target;
    const float* product = product_.in(scratch);
    const kernels::SumTarget bare{target.kind,    product_.in(scratch), nullptr,        0,
                                  target.offsets, target.zero_points,   target.factors, target.biases};
    IntegerOperands first{whole.input, whole.scale, whole.packed, bare};
    first.target.rounding = {target.own};
    multiply(first, workers, scratch);
    if (target.kind == kernels::SumKind::Byte) {
      return tail_->combine(kernels::byte_kernels(op_.machine_.isa).add,
                            {reinterpret_cast<const std::uint8_t*>(product), target.own},
                            {static_cast<const std::uint8_t*>(target.residual), op_.residual_scale_.value()},
                            target.rounding, static_cast<std::uint8_t*>(target.data), workers);
    }
    const kernels::ElementwiseKernels& elementwise = op_.machine_.elementwise;
    tail_->for_each(workers, [&](const BroadcastPair::Stretch& stretch) {
      const kernels::Target sums{static_cast<float*>(target.data) + stretch.output, 0, 1, stretch.count};
      elementwise.binary(kernels::Binary::Add)(
          {product + stretch.a, 0, tail_->repeats(0)},
          {static_cast<const float*>(target.residual) + stretch.b, 0, tail_->repeats(1)}, sums);
      if (op_.activation_) elementwise.unary(op_.activation_->kind)({sums.data}, sums, op_.activation_->parameters);
    });
  }

  const Int8Product& op_;
  std::optional<IntegerLoops> direct_;
  std::optional<IntegerWinogradLoops> winograd_;
  ScratchPart<std::byte> terms_;
  ScratchPart<> product_;
  std::optional<BroadcastPair> tail_;
};

std::unique_ptr<Plan> Int8Product::plan(const CallShapes& call) const {
  const Shape& input = call.input(0).shape;
  if (window_) {
    const Geometry geometry = geometry_of(*window_, input, takes_channels_first_, kernel_);
    return std::make_unique<ProductPlan>(*this, geometry, geometry.output_shape(input.rank(), shape_.columns), call);
  }
  Ints sizes = input.to_vector();
  sizes.back() = shape_.columns;
  const Geometry geometry = geometry_of_rows(input.element_count() / shape_.channels, shape_.channels);
  return std::make_unique<ProductPlan>(*this, geometry, sizes, call);
}

}  // namespace

Tuned tune_int8_product(const Node& node, const Lowering& lowering) {
  return is_int8_product(node) ? std::make_shared<Int8Product>(node, lowering) : nullptr;
}

}  // namespace ferrule::cpu
