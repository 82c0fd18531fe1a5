// Spells the integer products of quantised models as float ones of dequantised operands, which is how QDQ models have
// them. The later rewrites then need to know that one form only. Those with computed weights or scales stay as they
// are, and only take in the nodes that scale their sums.
#include "base/convert.h"
#include "cpu/operators/quantized.h"
#include "cpu/rewrites/building.h"
#include "cpu/steps/quantized.h"

namespace ferrule::cpu {
namespace {

enum : passes::Capture { kSums, kFactor, kTerm };

constexpr std::string_view kBadParameters =
    "it needs one float32 scale for the input, and constant ones for the weights or for each of their columns";

bool is_fixed(const EdgePtr& edge) {
  return !edge || number_of(edge);
}

bool is_convolution(const Node& node) {
  return is_one_of(node, {"ConvInteger", "QLinearConv"});
}

// An integer product with constant weights.
class IntegerProduct {
 public:
  IntegerProduct(const Node& node, size_t weights)
      : node_(node), weights_(node.input(weights)), axis_(is_convolution(node) ? 0 : 1) {}

  bool has_usable_weights(Match& match) const {
    if (!is_filled_constant(weights_) || !node_.output()->fact.is_tensor()) {
      return match.decline("its weights are not a constant");
    }
    const Shape shape = shape_of(weights_);
    if (axis_ == 0 ? shape.rank() < 3 : shape.rank() != 2) return match.decline("its weights are not one matrix");
    return shape.element_count() / columns() <= kDeepestExactSum || match.decline("its sums could overflow 32 bits");
  }

  // A constant of one value, or one for each column, as a list with one for each column. Null for anything else.
  EdgePtr per_column(const EdgePtr& edge) const {
    const Tensor* values = edge->constant();
    if (values == nullptr || (values->size() != 1 && !std::cmp_equal(values->size(), columns()))) return nullptr;
    const Tensor list = allocate_tensor(values->dtype(), {columns()});
    const size_t width = element_size(values->dtype());
    for (size_t i = 0; i < list.size(); ++i) {
      copy_elements(list.dtype(), TensorView(*values).bytes() + i % values->size() * width,
                    TensorView(list).bytes() + i * width, 1);
    }
    return Edge::constant(list);
  }

  // Null where the parameters are not of a kind that DequantizeLinear takes.
  EdgePtr add_float_form(const Builder& add, const EdgePtr& input_scale, const EdgePtr& input_zero,
                         const EdgePtr& scale, const EdgePtr& zero, const EdgePtr& bias = nullptr) const {
    const EdgePtr scales = per_column(scale);
    const EdgePtr zeros = zero ? per_column(zero) : nullptr;
    if (!is_float(input_scale) || !is_single(input_scale) || !is_single(input_zero) || !is_float(scales) ||
        (zero && !zeros)) {
      return nullptr;
    }
    const EdgePtr input = add("DequantizeLinear", {node_.input(0), input_scale, input_zero});
    const EdgePtr weights = add("DequantizeLinear", {weights_, scales, zeros}, {{"axis", axis_}});
    const EdgePtr result =
        axis_ == 0 ? add("Conv", {input, weights, bias}, node_.attributes) : add("MatMul", {input, weights});
    result->producer()->name = node_.name;
    return is_float(result) ? result : nullptr;
  }

 private:
  int64_t columns() const { return shape_of(weights_)[axis_]; }

  const Node& node_;
  const EdgePtr& weights_;
  int64_t axis_;  // of the weights' columns or filters
};

// The inputs of QLinearConv and QLinearMatMul.
enum : size_t { kX, kXScale, kXZero, kW, kWScale, kWZero, kYScale, kYZero, kBias };

bool can_spell_linear(Match& match) {
  const Node& node = *match.root;
  return IntegerProduct(node, kW).has_usable_weights(match) && is_float(node.input(kYScale)) &&
         is_fixed(node.input(kXScale)) && is_fixed(node.input(kXZero)) && is_fixed(node.input(kYScale)) &&
         is_fixed(node.input(kYZero)) && is_single(node.input(kYScale)) && is_single(node.input(kYZero)) &&
         types::kBytes.contains(node.input(kX)->fact.dtype) && types::kBytes.contains(node.output()->fact.dtype);
}

EdgePtr spell_linear(const Match& match, const Builder& add) {
  const Node& node = *match.root;
  const IntegerProduct product(node, kW);
  EdgePtr bias;
  if (node.input(kBias)) {
    const std::optional<double> input_scale = number_of(node.input(kXScale));
    const EdgePtr scales = product.per_column(node.input(kWScale));
    const EdgePtr integers = product.per_column(node.input(kBias));
    if (!input_scale || !is_float(scales) || !integers) return nullptr;
    Tensor reals = converted(*integers->constant(), DType::Float32);
    for (size_t i = 0; i < reals.size(); ++i) {
      reals.data<float>()[i] *= static_cast<float>(*input_scale) * scales->constant()->data<float>()[i];
    }
    bias = Edge::constant(reals);
  }
  const EdgePtr real = product.add_float_form(add, node.input(kXScale), node.input(kXZero), node.input(kWScale),
                                              node.input(kWZero), bias);
  return real ? add("QuantizeLinear", {real, node.input(kYScale), node.input(kYZero)}) : nullptr;
}

struct Scales {
  EdgePtr input;
  EdgePtr weights;
};

// Dynamic quantisers multiply the two in the graph.
Scales scales_of(const EdgePtr& factor) {
  const Node* both = producer_of(factor, "Mul");
  if (both == nullptr) return {scalar_edge(1.0F), factor};
  const size_t fixed = both->input(0)->is_constant() ? 0 : 1;
  return {both->input(1 - fixed), both->input(fixed)};
}

// Whether a term has one number, or runs along the product's columns or filters, and adds no axes.
bool runs_along_columns(const Node& node, const EdgePtr& term) {
  const size_t rank = rank_of(node.output()).value_or(1);
  if (rank_of(term).value_or(SIZE_MAX) > rank) return false;
  const size_t from_end = is_convolution(node) ? rank - 1 : 1;
  const Dims& dims = *term->fact.dims;
  return product(dims).is(1) ||
         (from_end > 0 && dims.size() >= from_end && surely_equal(dims[dims.size() - from_end], product(dims)));
}

bool can_spell_scaled(Match& match) {
  const Node& node = match.node(kSums);
  if (!is_float(match.root->output()) || !IntegerProduct(node, 1).has_usable_weights(match)) return false;
  const Scales scales = scales_of(match[kFactor]);
  const Node* quantize = producer_of(node.input(0), "DynamicQuantizeLinear");
  const bool is_dynamic =
      quantize != nullptr && quantize->outputs() == std::vector{node.input(0), scales.input, node.input(2)};
  return (is_dynamic || (is_fixed(scales.input) && is_fixed(node.input(2)))) && scales.weights->is_constant() &&
         rank_of(scales.input) <= rank_of(node.output()).value_or(1) && runs_along_columns(node, scales.weights);
}

bool can_take_scales(Match& match) {
  const Node& node = match.node(kSums);
  if (!suits_integer_kernels(node) || rank_of(node.input(1)) < 2U) return false;
  const Dims& weights = *node.input(1)->fact.dims;
  const auto fits = [&](const EdgePtr& term, DType dtype) {
    if (term->fact.dtype != dtype || !runs_along_columns(node, term)) return false;
    const Dim count = product(*term->fact.dims);
    return count.is(1) || surely_equal(count, is_convolution(node) ? weights.front() : weights.back());
  };
  return is_float(match.root->output()) && fits(match[kFactor], DType::Float32) &&
         (!match[kTerm] || fits(match[kTerm], DType::Int32));
}

EdgePtr take_scales(const Match& match, const Builder& add) {
  const Node& node = match.node(kSums);
  const char* type = is_convolution(node) ? kScaledConvInteger : kScaledMatMulInteger;
  return add_internal(add, node, type,
                      {node.input(0), node.input(1), node.input(2), node.input(3), match[kFactor], match[kTerm]},
                      attributes_for(type, node));
}

EdgePtr spell_scaled(const Match& match, const Builder& add) {
  const Node& node = match.node(kSums);
  const Scales scales = scales_of(match[kFactor]);
  return IntegerProduct(node, 1).add_float_form(add, scales.input, node.input(2), scales.weights, node.input(3));
}

}  // namespace

Rewrites integer_spelling_rewrites() {
  const Pattern sums = either({op("ConvInteger", {}), op("MatMulInteger", {})}).as(kSums);
  return {{either({op("QLinearConv", {}), op("QLinearMatMul", {})}), can_spell_linear, spell_linear, "QLinear product",
           kBadParameters},
          {op("Mul", {op("Cast", {sums}), any(kFactor)}), can_spell_scaled, spell_scaled, "scaled integer product",
           kBadParameters},
          {op("Mul", {op("Cast", {either({sums, op("Add", {sums, any(kTerm)})})}), any(kFactor)}), can_take_scales,
           take_scales, "scaled integer product", "its terms are neither one number nor one for each column"}};
}

}  // namespace ferrule::cpu
