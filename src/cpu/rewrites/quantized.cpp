#include "cpu/steps/quantized.h"

#include "base/convert.h"
#include "cpu/rewrites/rewrites.h"
#include "ops/builder.h"

namespace ferrule::cpu {
namespace {

// Sums of so many products of bytes cannot overflow 32 bits, so they are the same as integers and as real numbers.
constexpr int64_t kDeepestExactSum = INT32_MAX / (255 * 255);

bool is_single(const EdgePtr& edge) {
  return !edge || (edge->fact.dims && edge->fact.dims->size() <= 1 && product(*edge->fact.dims).is(1));
}

bool is_convolution(const Node& node) {
  return is_one_of(node, {"Conv", "ConvInteger", "QLinearConv"});
}

// Replaces an integer product with constant weights by a float one of dequantised operands.
class Speller {
 public:
  Speller(const Node& product, const EdgePtr& weights, Node& before)
      : product_(product), weights_(weights), axis_(is_convolution(product) ? 0 : 1), add_(before) {}

  bool has_usable_weights() const {
    const Tensor* weights = weights_->constant();
    if (weights == nullptr || weights->size() == 0 || !product_.output()->fact.is_tensor()) return false;
    const size_t rank = weights->shape().rank();
    return (axis_ == 0 ? rank >= 3 : rank == 2) &&
           static_cast<int64_t>(weights->size()) / columns() <= kDeepestExactSum;
  }
  int64_t columns() const { return weights_->constant()->shape()[axis_]; }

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
  EdgePtr product(const EdgePtr& input_scale, const EdgePtr& input_zero, const EdgePtr& scale, const EdgePtr& zero,
                  const EdgePtr& bias = nullptr) const {
    const EdgePtr scales = per_column(scale);
    const EdgePtr zeros = zero ? per_column(zero) : nullptr;
    if (!is_float(input_scale) || !is_single(input_scale) || !is_single(input_zero) || !is_float(scales) ||
        (zero && !zeros)) {
      return nullptr;
    }
    const EdgePtr input = add_("DequantizeLinear", {product_.input(0), input_scale, input_zero});
    const EdgePtr weights = add_("DequantizeLinear", {weights_, scales, zeros}, {{"axis", axis_}});
    return axis_ == 0 ? add_("Conv", {input, weights, bias}, product_.attributes) : add_("MatMul", {input, weights});
  }

 private:
  const Node& product_;
  const EdgePtr& weights_;
  int64_t axis_;
  Builder add_;
};

// QLinearConv and QLinearMatMul: (x, its scale, its zero point, the same for the weights, the result's two, bias).
void spell_out_linear(Node& node) {
  const Speller speller(node, node.input(3), node);
  if (!speller.has_usable_weights() || !is_float(node.input(6)) || !is_single(node.input(6)) ||
      !is_single(node.input(7)))
    return;
  if (!types::kBytes.contains(node.input(0)->fact.dtype) || !types::kBytes.contains(node.output()->fact.dtype)) return;
  EdgePtr bias;
  if (node.input(8)) {
    const std::optional<double> input_scale = number_of(node.input(1));
    const EdgePtr scales = speller.per_column(node.input(4));
    const EdgePtr integers = speller.per_column(node.input(8));
    if (!input_scale || !is_float(scales) || !integers) return;
    Tensor reals = converted(*integers->constant(), DType::Float32);
    for (size_t i = 0; i < reals.size(); ++i) {
      reals.data<float>()[i] *= static_cast<float>(*input_scale) * scales->constant()->data<float>()[i];
    }
    bias = Edge::constant(reals);
  }
  const EdgePtr real = speller.product(node.input(1), node.input(2), node.input(4), node.input(5), bias);
  if (real && is_float(real))
    replace_edge(node.output(), Builder(node)("QuantizeLinear", {real, node.input(6), node.input(7)}));
}

// Mul(Cast(MatMulInteger or ConvInteger), Mul(the input's scale, the weights' scales)), as dynamic quantisers write it.
void spell_out_scaled(Node& node) {
  Node* cast = node.output()->only_user();
  Node* scaling =
      cast != nullptr && cast->is("Cast") && is_float(cast->output()) ? cast->output()->only_user() : nullptr;
  if (scaling == nullptr || !scaling->is("Mul") || scaling->opset < kOldestOpset) return;
  const Speller speller(node, node.input(1), *scaling);
  if (!speller.has_usable_weights()) return;

  const EdgePtr factor = scaling->input(scaling->input(0) == cast->output() ? 1 : 0);
  EdgePtr input_scale = scalar_edge(1.0F);
  EdgePtr weight_scales = factor;
  if (const Node* both = producer_of(factor, "Mul")) {
    const size_t constant = both->input(0)->constant() != nullptr ? 0 : 1;
    weight_scales = both->input(constant);
    input_scale = both->input(1 - constant);
  }
  // The scales must run along the columns or the filters, and add no axes.
  const size_t rank = rank_of(node.output()).value_or(1);
  const size_t from_end = is_convolution(node) ? rank - 1 : 1;
  if (weight_scales->constant() == nullptr || rank_of(weight_scales) > rank || rank_of(input_scale) > rank) return;
  const Dims& dims = *weight_scales->fact.dims;
  if (!product(dims).is(1) &&
      (from_end == 0 || dims.size() < from_end || !surely_equal(dims[dims.size() - from_end], product(dims))))
    return;
  const EdgePtr real = speller.product(input_scale, node.input(2), weight_scales, node.input(3));
  if (real && is_float(real)) replace_edge(scaling->output(), real);
}

// The float input of the DynamicQuantizeLinear whose three results this dequantises, or null.
EdgePtr dynamic_source(const Node& dequantize) {
  const Node* quantize = producer_of(dequantize.input(0), "DynamicQuantizeLinear");
  if (quantize == nullptr || quantize->outputs() != dequantize.inputs()) return nullptr;
  return is_float(quantize->input(0)) ? quantize->input(0) : nullptr;
}

void mark_if_integer(Node& node) {
  const Node* dequantize = producer_of(node.input(0), "DequantizeLinear");
  if (dequantize == nullptr || !is_float(node.output()) || node.attributes.integer("group", 1) != 1) return;
  const std::optional<ByteWeights> weights = byte_weights_of(node);
  if (!weights || std::cmp_greater(weights->bytes.size() / weights->scales.size(), kDeepestExactSum)) return;
  if (node.is("Conv") &&
      (rank_of(node.output()).value_or(6) > 5 || (node.input(2) && float_constant(node.input(2)) == nullptr)))
    return;
  if (const std::optional<kernels::ByteScale> scale = byte_scale_of(*dequantize)) {
    node.attributes.set(kInputQuantization, Floats{scale->scale, static_cast<float>(scale->zero_point)});
  } else if (EdgePtr source = dynamic_source(*dequantize)) {
    node.attributes.set(kInputQuantization, Floats());
    node.set_input(0, std::move(source));
  }
}

// Makes a constant of an input that is dequantised from constants, perhaps through a Transpose.
void fold_input(Node& node, size_t index, std::map<EdgePtr, std::weak_ptr<Edge>>& constants) {
  Node* transpose = producer_of(node.input(index), "Transpose");
  if (transpose != nullptr && !node.is("Transpose")) {
    // An integer product that shares the Transpose needs the bytes, so this node gets one of its own.
    if (producer_of(transpose->input(0), "DequantizeLinear") == nullptr) return;
    if (transpose->output()->uses().size() > 1) {
      transpose = &Builder(node).node("Transpose", transpose->inputs(), transpose->attributes);
      node.set_input(index, transpose->output());
    }
    return fold_input(*transpose, 0, constants);
  }
  Node* dequantize = producer_of(node.input(index), "DequantizeLinear");
  if (dequantize == nullptr) return;
  std::weak_ptr<Edge>& known = constants[dequantize->output()];
  EdgePtr constant = known.lock();
  if (!constant) known = constant = folded(dequantize->output());
  node.set_input(index, constant);
  remove_if_unused(*dequantize);
}

void merge_round_trip(Node& dequantize) {
  const Node* quantize = producer_of(dequantize.input(0), "QuantizeLinear");
  const std::optional<kernels::ByteScale> there = quantize != nullptr ? byte_scale_of(*quantize) : std::nullopt;
  const std::optional<kernels::ByteScale> back = byte_scale_of(dequantize);
  if (!there || !back || there->scale != back->scale || there->zero_point != back->zero_point) return;
  // Integer products quantise their input in just this way.
  const auto rounds_itself = [](const Use& use) { return is_integer_product(*use.node) && use.input == 0; };
  if (std::ranges::all_of(dequantize.output()->uses(), rounds_itself))
    return replace_edge(dequantize.output(), quantize->input(0));
  const auto zero_point = static_cast<float>(back->zero_point);
  const Attributes attributes{{"scale", back->scale}, {"low", -zero_point}, {"high", 255 - zero_point}};
  replace_edge(dequantize.output(),
               Builder(dequantize).node("FakeQuantize", {quantize->input(0)}, attributes, 1, kInternalDomain).output());
}

}  // namespace

void spell_out_integer_products(Graph& graph) {
  for_each_node(graph, [](Node& node) {
    // Only choose_integer_products may say this, not the model.
    node.attributes.erase(kInputQuantization);
    if (is_one_of(node, {"QLinearConv", "QLinearMatMul"})) return spell_out_linear(node);
    if (is_one_of(node, {"ConvInteger", "MatMulInteger"})) spell_out_scaled(node);
  });
}

void choose_integer_products(Graph& graph) {
  std::map<EdgePtr, std::weak_ptr<Edge>> constants;
  for_each_node(graph, [&](Node& node) {
    const bool is_product = is_one_of(node, {"Conv", "MatMul"});
    if (node.is("Conv")) fold_input(node, 2, constants);
    if (is_product) mark_if_integer(node);
    // The Transpose of a product's weights is for the product to decide on.
    if (node.is("Transpose")) return;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (i != 1 || !is_integer_product(node)) fold_input(node, i, constants);
    }
  });
  for_each_node(graph, [](Node& node) {
    if (node.is("DequantizeLinear")) merge_round_trip(node);
  });
  graph.sweep();
}

}  // namespace ferrule::cpu
