// ConvInteger, MatMulInteger, their QLinear forms and their scaled ones. Any of their inputs may be computed.
#include "cpu/operators/quantized.h"
#include "cpu/steps/byte_layers.h"
#include "cpu/steps/integer_loops.h"
#include "cpu/steps/quantized.h"
#include "ops/internal/matrix_stack.h"

namespace ferrule::cpu {
namespace {

// Where an operator has its inputs.
struct Places {
  static constexpr size_t kNowhere = 31;

  size_t weights = 1;
  size_t input_zero = 2;
  size_t weight_zeros = 3;
  size_t weight_scales = kNowhere;
  size_t bias = kNowhere;
  size_t input_scale = kNowhere;
  size_t output_scale = kNowhere;
  size_t output_zero = kNowhere;
};

Places places_of(const Node& node) {
  if (is_one_of(node, {"QLinearConv", "QLinearMatMul"})) return {3, 2, 5, 4, 8, 1, 6, 7};
  return node.domain.empty() ? Places() : Places{.weight_scales = ScaledInput::kFactors, .bias = ScaledInput::kBias};
}

bool convolves(const Node& node) {
  return is_one_of(node, {"ConvInteger", "QLinearConv"}) || is_internal(node, kScaledConvInteger);
}

// A vector is a matrix of one column.
FilterShape matrix_shape(const Shape& weights) {
  return weights.rank() == 1 ? FilterShape{1, weights[0], false}
                             : FilterShape{weights.end()[-1], weights.end()[-2], false};
}

// One matrix, or filters, whose packed form no run changes.
bool has_fixed_weights(const Node& node) {
  const Places at = places_of(node);
  return is_filled_constant(node.input(at.weights)) && node.output()->fact.dims &&
         (convolves(node) || rank_of(node.input(at.weights)) == 2U) &&
         (!node.input(at.weight_zeros) || node.input(at.weight_zeros)->is_constant());
}

class IntegerOperator final : public TunedOperator {
 public:
  IntegerOperator(const Node& node, const Lowering& lowering);

  std::unique_ptr<Plan> plan(const CallShapes& call) const override;

 private:
  class OperatorPlan;

  FilterShape shape_for(const Shape& weights) const {
    return window_ ? FilterShape::of_convolution(weights, attributes_) : matrix_shape(weights);
  }
  kernels::ByteScale scale_at(const Call& call, size_t scale, size_t zero_point, DType dtype) const {
    const bool is_signed = dtype == DType::Int8;
    return {PerColumn<float>(call.find_input(scale)).at(0, 1),
            PerColumn<std::uint8_t>(call.find_input(zero_point)).at(0) ^ (is_signed ? 128 : 0), is_signed};
  }

  Machine machine_;
  Places at_;
  Attributes attributes_;
  std::optional<Window> window_;  // a convolution's
  bool has_signed_weights_;
  bool is_centred_ = false;
  std::optional<Shape> fixed_shape_;
  std::shared_ptr<const std::byte> packed_;  // where the weights are fixed
  std::string name_;
  std::string depthwise_name_ = "int8 depthwise";
};

IntegerOperator::IntegerOperator(const Node& node, const Lowering& lowering)
    : TunedOperator(node, has_fixed_weights(node) ? inputs_at(places_of(node).weights) : 0),
      machine_(lowering.machine),
      at_(places_of(node)),
      attributes_(node.attributes),
      has_signed_weights_(node.input(at_.weights)->fact.dtype == DType::Int8),
      name_(integer_step_name(machine_, nullptr, convolves(node), "")) {
  if (convolves(node)) window_.emplace(node.attributes);
  const EdgePtr& zeros = node.input(at_.weight_zeros);
  if (!zeros || zeros->is_constant()) {
    const PerColumn<std::uint8_t> points = constant_zero_points(zeros);
    is_centred_ = true;
    for (int64_t i = 0; i < (zeros ? shape_of(zeros).element_count() : 1); ++i) {
      is_centred_ &= points.at(i) == (has_signed_weights_ ? 0 : 128);
    }
  }
  if (!has_fixed_weights(node)) return;
  fixed_shape_ = shape_of(node.input(at_.weights));
  const ByteWeights weights(machine_, shape_for(*fixed_shape_), is_centred_);
  const std::shared_ptr<void> memory = allocate_buffer(static_cast<size_t>(ColumnTerms::bytes_for(weights.columns())));
  const ColumnTerms terms(static_cast<std::byte*>(memory.get()), weights.columns());
  terms.set_zero_points(constant_zero_points(zeros), has_signed_weights_);
  packed_ = pack_constant(lowering, weights, node.input(at_.weights), zeros, terms);
}

// A batch of products. With one for each thread they are shared out whole; otherwise each is cut up.
class IntegerOperator::OperatorPlan final : public Plan {
 public:
  // `batch` walks the inputs and the weights.
  OperatorPlan(const IntegerOperator& op, const ByteWeights& weights, const Geometry& geometry, StridedWalk batch,
               const CallShapes& call)
      : Plan(weights.depthwise() != nullptr ? op.depthwise_name_ : op.name_),
        op_(op),
        weights_(weights),
        batch_(std::move(batch)),
        products_(batch_.row_count() * batch_.row_length()),
        shares_products_(products_ > 1 && products_ >= call.worker_count()),
        loops_(op.machine_, geometry, weights, {call.input(0).dtype, op.window_.has_value()}, op.window_.has_value(),
               shares_products_ ? 1 : call.worker_count(), ScratchLayout(*this)) {
    ScratchLayout scratch(*this);
    terms_ = scratch.add<std::byte>(ColumnTerms::bytes_for(weights.columns()));
    if (!op.packed_) {
      packed_ = scratch.add<std::byte>(weights.packed_bytes());
      packing_ = scratch.add<std::byte>(checked_multiply(weights.scratch_bytes(), call.worker_count()));
    }
    // Each worker that takes whole products has all of that to itself.
    share_bytes_ = static_cast<int64_t>(scratch_bytes);
    if (shares_products_) scratch.add<std::byte>(share_bytes_, call.worker_count() - 1);
  }

  void run(const Call& call, std::byte* scratch) const override {
    if (!shares_products_) return run_range(call, 0, products_, call.workers(), scratch);
    const int64_t rows = call.output().size() / products_ / weights_.columns();
    call.workers().for_ranges(products_,
                              static_cast<double>(rows + 16) * static_cast<double>(weights_.packed_bytes()) / 64,
                              [&](int64_t first, int64_t last, int worker) {
                                Workers alone;
                                run_range(call, first, last, alone, scratch + worker * share_bytes_);
                              });
  }

 private:
  void run_range(const Call& call, int64_t first, int64_t last, Workers& workers, std::byte* scratch) const {
    const Places& at = op_.at_;
    const TensorView& output = call.output();
    IntegerOperands operands;
    operands.scale = op_.scale_at(call, at.input_scale, at.input_zero, call.input(0).dtype);
    operands.packed = op_.packed_ ? op_.packed_.get() : packed_.in(scratch);
    kernels::SumTarget& target = operands.target;
    target.kind = output.dtype == DType::Int32     ? kernels::SumKind::Integer
                  : output.dtype == DType::Float32 ? kernels::SumKind::Float
                                                   : kernels::SumKind::Byte;
    target.rounding = {op_.scale_at(call, at.output_scale, at.output_zero, output.dtype)};
    const ColumnTerms terms(terms_.in(scratch), weights_.columns());
    terms.set_zero_points(PerColumn<std::uint8_t>(call.find_input(at.weight_zeros)), op_.has_signed_weights_);
    if (target.kind != kernels::SumKind::Integer) {
      terms.set_factors(PerColumn<float>(call.find_input(at.weight_scales)), operands.scale.scale,
                        target.rounding.scale);
      terms.set_biases({});
    }
    terms.lend_to(target, !terms.are_centred());
    for (int64_t index = first; index < last; ++index) {
      if (index == first || batch_.offset(1, index) != batch_.offset(1, index - 1)) {
        if (!op_.packed_) {
          weights_.pack(bytes_of(call.input(at.weights)) + batch_.offset(1, index), op_.has_signed_weights_,
                        terms.zero_points, packed_.in(scratch), packing_.in(scratch), workers);
        }
        terms.set_offsets(ByteWeights::sums_in(operands.packed), operands.scale.zero_point - weights_.input_shift(),
                          PerColumn<std::int32_t>(call.find_input(at.bias)));
      }
      operands.input = bytes_of(call.input(0)) + batch_.offset(0, index);
      target.data = output.bytes() + output.size() / products_ * index * target.element_size();
      loops_.run(operands, workers, scratch);
    }
  }

  const IntegerOperator& op_;
  ByteWeights weights_;
  StridedWalk batch_;
  int64_t products_;
  bool shares_products_;
  IntegerLoops loops_;
  ScratchPart<std::byte> terms_;
  ScratchPart<std::byte> packed_;
  ScratchPart<std::byte> packing_;
  int64_t share_bytes_ = 0;
};

std::unique_ptr<Plan> IntegerOperator::plan(const CallShapes& call) const {
  const Shape& input = call.input(0).shape;
  const Shape& stored = fixed_shape_ ? *fixed_shape_ : call.input(at_.weights).shape;
  const FilterShape shape = shape_for(stored);
  const ByteWeights weights(machine_, shape, is_centred_);
  const StridedWalk one({1}, {{0}, {0}});
  if (window_) {
    return std::make_unique<OperatorPlan>(*this, weights, geometry_of(*window_, input, true, spatial_sizes(stored)),
                                          one, call);
  }
  if (stored.rank() <= 2 || stored.element_count() == checked_multiply(shape.columns, shape.channels)) {
    const Geometry geometry = geometry_of_rows(call.output().size() / shape.columns, shape.channels);
    return std::make_unique<OperatorPlan>(*this, weights, geometry, one, call);
  }
  const size_t rank = std::max(input.rank(), stored.rank());
  const MatrixStack a(input, {}, rank);
  const MatrixStack b(stored, {}, rank);
  const Ints sizes(call.output().shape.begin(), call.output().shape.begin() + (rank - 2));
  return std::make_unique<OperatorPlan>(*this, weights, geometry_of_rows(a.rows, shape.channels),
                                        StridedWalk(sizes, {a.batch_strides, b.batch_strides}), call);
}

}  // namespace

bool suits_integer_kernels(const Node& node) {
  const Places at = places_of(node);
  const EdgePtr& weights = node.input(at.weights);
  const size_t rank = rank_of(weights).value_or(0);
  if (convolves(node) ? rank < 3 || rank > 5 : rank == 0) return false;
  const auto is_bytes = [](const EdgePtr& edge) { return types::kBytes.contains(edge->fact.dtype); };
  if (!is_bytes(node.input(0)) || !is_bytes(weights)) return false;
  if (node.input(at.output_zero) && !(is_bytes(node.output()) && is_float(node.input(at.output_scale)))) return false;
  // The rule checks the length of a list.
  const auto is_list = [&](size_t index) { return is_single(node.input(index)) || rank_of(node.input(index)) == 1U; };
  return is_single(node.input(at.input_zero)) && is_single(node.input(at.input_scale)) && is_list(at.weight_zeros) &&
         is_list(at.weight_scales);
}

Tuned tune_integer_operator(const Node& node, const Lowering& lowering) {
  const bool is_standard = is_one_of(node, {"ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul"});
  const bool is_scaled = is_internal(node, kScaledConvInteger) || is_internal(node, kScaledMatMulInteger);
  if (!is_scaled && !(is_standard && suits_integer_kernels(node))) return nullptr;
  return std::make_shared<IntegerOperator>(node, lowering);
}

}  // namespace ferrule::cpu
