// Keeps bytes between quantised layers. With Q for QuantizeLinear and DQ for DequantizeLinear:
//
//   DQ -> NhwcInt8Conv -> Q -> DQ -> Add -> Relu -> Q    becomes    NhwcInt8Conv
//                              DQ ---^
#include <cmath>
#include <numeric>

#include "cpu/operators/nhwc.h"
#include "cpu/operators/quantized.h"
#include "cpu/packing.h"
#include "cpu/rewrites/building.h"
#include "cpu/rewrites/elementwise.h"
#include "cpu/steps/quantized.h"

namespace ferrule::cpu {
namespace {

enum : passes::Capture { kLayer, kLeft, kRight, kClamp, kTranspose, kProduct, kTerm };

bool quantizes(const Node& node) {
  return node.is("QuantizeLinear") && byte_scale_of(node);
}

bool dequantizes(const Node& node) {
  return node.is("DequantizeLinear") && byte_scale_of(node);
}

bool clamps(const Node& node) {
  const std::optional<UnaryFunction> function = as_unary(node);
  return function && function->kind == kernels::Unary::Clamp;
}

kernels::ByteScale scale_at(const Match& match, passes::Capture name) {
  return byte_scale_of(match.node(name)).value();
}

EdgePtr convert(const Builder& add, std::string_view type, const EdgePtr& x, kernels::ByteScale scale) {
  const auto [factor, zero_point] = constants_for(scale);
  return add(type, {x, factor, zero_point});
}

// The attributes, and what the root and the clamp before it say of the output.
Attributes with_output(Attributes attributes, const Match& match) {
  set_scale(attributes, "output", byte_scale_of(*match.root).value());
  if (match[kClamp]) set_activation(attributes, as_unary(match.node(kClamp)));
  return attributes;
}

EdgePtr remake(const Builder& add, const Node& product, size_t index, const EdgePtr& input, Attributes attributes) {
  std::vector<EdgePtr> inputs = product.inputs();
  inputs.at(index) = input;
  return add_internal(add, product, product.op_type, inputs, std::move(attributes));
}

bool reads_its_own_scale(Match& match) {
  return scale_of(match.root->attributes, "input") == scale_at(match, kLeft);
}

EdgePtr take_bytes(const Match& match, const Builder& add) {
  return remake(add, *match.root, ProductInput::kInput, match.node(kLeft).input(0), match.root->attributes);
}

EdgePtr transpose_first(const Match& match, const Builder& add) {
  const EdgePtr bytes = add("Transpose", {match.node(kLeft).input(0)}, match.root->attributes);
  return convert(add, "DequantizeLinear", bytes, scale_at(match, kLeft));
}

bool is_finite(const EdgePtr& constant) {
  const Tensor values = constant ? float_weights(constant) : Tensor::scalar(0.0F);
  return std::ranges::all_of(TensorView(values).span<float>(), [](float value) { return std::abs(value) < 1e30F; });
}

bool can_give_bytes(Match& match) {
  const Node& product = match.node(kLayer);
  const std::optional<UnaryFunction> activation = activation_of(product.attributes);
  if (!product.attributes.has("input_scale")) return match.decline("its input's scale changes from run to run");
  if (product.input(ProductInput::kResidual)) return match.decline("its residual is of floats");
  if (activation && activation->kind != kernels::Unary::Clamp) return match.decline("its activation is no clamp");
  return is_finite(product.input(ProductInput::kBias)) && is_finite(product.input(ProductInput::kWeightScales));
}

EdgePtr give_bytes(const Match& match, const Builder& add) {
  const Node& product = match.node(kLayer);
  return add_internal(add, product, product.op_type, product.inputs(), with_output(product.attributes, match));
}

bool can_take_residual(Match& match) {
  const Node& product = match.node(kProduct);
  const std::optional<Dims>& result = match[kProduct]->fact.dims;
  const std::optional<Dims>& term = match[kRight]->fact.dims;
  if (product.input(ProductInput::kResidual) || product.attributes.has("activation")) {
    return match.decline("the product has its residual or its activation already");
  }
  return scale_of(product.attributes, "output") == scale_at(match, kLeft) && !scale_at(match, kRight).is_signed &&
         match.node(kRight).input(0) != match[kProduct] && result && term && maybe_equal(*result, *term);
}

EdgePtr take_residual(const Match& match, const Builder& add) {
  const Node& product = match.node(kProduct);
  Attributes attributes = with_output(product.attributes, match);
  set_scale(attributes, "product", scale_at(match, kLeft));
  set_scale(attributes, "residual", scale_at(match, kRight));
  std::vector<EdgePtr> inputs = product.inputs();
  inputs.resize(std::max<size_t>(inputs.size(), ProductInput::kResidual + 1));
  inputs[ProductInput::kResidual] = match.node(kRight).input(0);
  return add_internal(add, product, product.op_type, inputs, std::move(attributes));
}

bool is_arithmetic(const Node& node) {
  return is_one_of(node, {"Add", "Sub", "Mul"}) && as_binary(node);
}

// The kernel subtracts by negating a scale.
bool suits_binary(Match& match) {
  return !match.node(kLayer).is("Sub") || match[kRight];
}

EdgePtr add_binary(const Match& match, const Builder& add) {
  const Node& node = match.node(kLayer);
  Attributes attributes = with_output({{"function", node.op_type}}, match);
  std::vector<EdgePtr> inputs;
  for (const auto& [side, role] : {std::pair{kLeft, "a"}, {kRight, "b"}}) {
    inputs.push_back(match[side] ? match.node(side).input(0) : match[kTerm]);
    if (match[side]) set_scale(attributes, role, scale_at(match, side));
  }
  return add_internal(add, node, kInt8Binary, inputs, attributes);
}

// Runs element-wise nodes that all depend on one tensor of bytes on its 256 values, with their plain kernels.
class Tabulator {
 public:
  explicit Tabulator(const Builder* add) : add_(add) {}

  const EdgePtr& source() const { return source_; }

  // Null unless it is such a function. Without a builder it only checks, and gives any edge.
  EdgePtr table_of(const EdgePtr& edge, bool is_root = false) {
    if (edge->is_constant()) return number_of(edge) && rank_of(edge) <= 1U ? edge : nullptr;
    const Node* node = edge->producer();
    if (!is_root && types::kBytes.contains(edge->fact.dtype)) {
      return node != nullptr && is_internal(*node, kInt8Table) ? read(node->input(0), node->input(1))
                                                               : read(edge, nullptr);
    }
    if (node == nullptr || --nodes_left_ < 0) return nullptr;
    const bool is_binary = as_binary(*node).has_value();
    if (!is_binary && !as_unary(*node) && !byte_scale_of(*node)) return nullptr;
    std::vector<EdgePtr> inputs = node->inputs();
    for (size_t i = 0; i < (is_binary ? 2 : 1); ++i) {
      inputs[i] = table_of(inputs[i]);
      if (!inputs[i]) return nullptr;
    }
    if (add_ == nullptr) return edge;
    const EdgePtr values = folded(add_->like(*node, inputs, node->attributes));
    return values->is_constant() ? values : nullptr;
  }

  static Tensor all_bytes(DType dtype) {
    Tensor values = allocate_tensor(dtype, {256});
    auto* bits = static_cast<std::uint8_t*>(TensorView(values).memory);
    std::iota(bits, bits + 256, std::uint8_t{0});
    return values;
  }

 private:
  EdgePtr read(const EdgePtr& bytes, const EdgePtr& table) {
    if (source_ && source_ != bytes) return nullptr;
    source_ = bytes;
    return table ? table : Edge::constant(all_bytes(bytes->fact.dtype));
  }

  const Builder* add_;
  EdgePtr source_;
  int nodes_left_ = 24;
};

bool maps_elements(const Node& node) {
  return as_unary(node) || as_binary(node) || dequantizes(node);
}

bool depends_on_one_byte(Match& match) {
  Tabulator tabulator(nullptr);
  // A constant of rank 1 would add an axis to a scalar.
  return tabulator.table_of(match.root->output(), true) && tabulator.source() &&
         rank_of(tabulator.source()) == rank_of(match.root->output()) && rank_of(tabulator.source());
}

EdgePtr add_table(const Match& match, const Builder& add) {
  Tabulator tabulator(&add);
  const EdgePtr table = tabulator.table_of(match.root->output(), true);
  if (!table || shape_of(table) != Shape{256}) return nullptr;
  const EdgePtr& bytes = tabulator.source();
  const Tensor same = Tabulator::all_bytes(bytes->fact.dtype);
  const TensorView found = *table->constant();
  if (found.dtype == same.dtype() && std::equal(found.bytes(), found.bytes() + 256, TensorView(same).bytes()))
    return bytes;
  return add_internal(add, *match.root->input(0)->producer(), kInt8Table, {bytes, table}, {});
}

bool is_max_pool(const Node& node) {
  return is_internal(node, kNhwcMaxPool) && node.outputs().size() == 1;
}

// With another scale, a window of nothing but padding would not give the lowest byte.
bool keeps_its_scale(Match& match) {
  const kernels::ByteScale after = byte_scale_of(*match.root).value();
  return after.scale == scale_at(match, kLeft).scale && after.zero_point == scale_at(match, kLeft).zero_point;
}

// The two conversions come to nothing, or to a table that changes the sign.
EdgePtr add_max_pool(const Match& match, const Builder& add) {
  const Node& pool = match.node(kLayer);
  const EdgePtr bytes =
      add_internal(add, pool, kNhwcInt8MaxPool, {match.node(kLeft).input(0)}, attributes_for(kNhwcInt8MaxPool, pool));
  bytes->fact.dims = pool.output()->fact.dims;
  return convert(add, "QuantizeLinear", convert(add, "DequantizeLinear", bytes, scale_at(match, kLeft)),
                 byte_scale_of(*match.root).value());
}

bool is_average(const Node& node) {
  return is_internal(node, kNhwcAveragePool) || node.is("ReduceMean");
}

// A global pool is by now a mean over the axes between the first and the last.
std::optional<Ints> window_of(const Node& node) {
  if (!node.is("ReduceMean")) return node.attributes.integers("kernel_shape");
  const std::optional<Dims>& dims = node.input(0)->fact.dims;
  if (!dims || dims->size() < 3 || dims->size() > 5 || !node.attributes.flag("keepdims")) return std::nullopt;
  Ints axes(dims->size() - 2);
  std::iota(axes.begin(), axes.end(), 1);
  const std::optional<Shape> sizes = to_numbers(Dims(dims->begin() + 1, dims->end() - 1));
  if (list_argument(node, "axes", 1) != axes || !sizes) return std::nullopt;
  return sizes->to_vector();
}

bool has_moderate_window(Match& match) {
  double pixels = 1;
  for (const int64_t size : window_of(match.node(kLayer)).value_or(Ints{0})) pixels *= static_cast<double>(size);
  return pixels > 0 && pixels <= kernels::kLargestByteWindow;
}

EdgePtr add_average_pool(const Match& match, const Builder& add) {
  const Node& pool = match.node(kLayer);
  Attributes attributes = with_output(attributes_for(kNhwcInt8AveragePool, pool), match);
  attributes.set("kernel_shape", window_of(pool).value());
  set_scale(attributes, "input", scale_at(match, kLeft));
  return add_internal(add, pool, kNhwcInt8AveragePool, {match.node(kLeft).input(0)}, attributes);
}

// How many of the last axes a mean covers, if it covers no others and keeps them.
int64_t last_axes_of(const Node& mean) {
  const std::optional<Dims>& dims = mean.input(0)->fact.dims;
  const Ints axes = list_argument(mean, "axes", 1).value_or(Ints());
  if (!dims || axes.size() > dims->size() || !mean.attributes.flag("keepdims")) return 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = dims->size() - axes.size() + i;
    const Dim& size = (*dims)[axis];
    if (checked_axis(axes[i], dims->size()) != axis || !size.is_number() || size.is(0)) return 0;
  }
  return std::ssize(axes);
}

bool averages_rows(Match& match) {
  return last_axes_of(match.node(kLayer)) > 0;
}

EdgePtr add_mean(const Match& match, const Builder& add) {
  const Node& mean = match.node(kLayer);
  Attributes attributes = with_output({{"axes", last_axes_of(mean)}}, match);
  set_scale(attributes, "input", scale_at(match, kLeft));
  return add_internal(add, mean, kInt8Mean, {match.node(kLeft).input(0)}, attributes);
}

// Whether the output's elements are some of the inputs', and no others.
bool only_moves(const Node& node) {
  return is_one_of(node, {"Concat", "DepthToSpace", "Flatten", "Reshape", "Slice", "SpaceToDepth", "Squeeze",
                          "Transpose", "Unsqueeze"});
}

size_t moved_inputs(const Node& node) {
  return node.is("Concat") ? node.inputs().size() : 1;
}

// Whether quantising this would cost nothing, or no more than a table.
bool comes_from_bytes(const EdgePtr& edge, int depth = 0) {
  const Node* node = edge->producer();
  if (node == nullptr || !node->op) return false;
  if (dequantizes(*node)) return true;
  if (edge->only_user() == nullptr) return false;
  if (!only_moves(*node)) return is_int8_product(*node) && node->attributes.has("input_scale");
  return depth < 8 && std::ranges::all_of(
                          std::span(node->inputs()).first(moved_inputs(*node)),
                          [&](const EdgePtr& input) { return comes_from_bytes(input, depth + 1); });
}

bool moves_bytes(Match& match) {
  return comes_from_bytes(match[kLayer]);
}

EdgePtr quantize_first(const Match& match, const Builder& add) {
  const Node& move = match.node(kLayer);
  std::vector<EdgePtr> inputs = move.inputs();
  for (size_t i = 0; i < moved_inputs(move); ++i) {
    inputs[i] = convert(add, "QuantizeLinear", inputs[i], byte_scale_of(*match.root).value());
  }
  return add.like(move, inputs, move.attributes);
}

// A pattern sees only a node's first output.
void split_bytes(Node& split) {
  const Node* dequantize = split.is("Split") && split.op ? split.input(0)->producer() : nullptr;
  const auto is_quantized = [](const EdgePtr& part) {
    return part->only_user() != nullptr && quantizes(*part->only_user());
  };
  if (dequantize == nullptr || !dequantizes(*dequantize) || !std::ranges::all_of(split.outputs(), is_quantized)) return;
  const kernels::ByteScale scale = byte_scale_of(*dequantize).value();
  std::vector<EdgePtr> inputs = split.inputs();
  inputs[0] = dequantize->input(0);
  const std::vector<EdgePtr> outputs = split.outputs();
  const Node& added = Builder(split, split.opset).node("Split", inputs, split.attributes, outputs.size());
  std::vector<EdgePtr> parts;
  for (size_t i = 0; i < outputs.size(); ++i) {
    added.output(i)->fact = {.dtype = inputs[0]->fact.dtype, .dims = outputs[i]->fact.dims};
    parts.push_back(convert(Builder(split), "DequantizeLinear", added.output(i), scale));
  }
  for (size_t i = 0; i < outputs.size(); ++i) replace_edge(outputs[i], parts[i]);
}

Rewrites byte_rewrites() {
  const Pattern left = op_where(dequantizes, {}).as(kLeft).shared();
  const Pattern right = op_where(dequantizes, {}).as(kRight).shared();
  const auto rounded = [](const Pattern& real) { return op_where(quantizes, {real}); };
  const auto clamped = [&](const Pattern& real) {
    return rounded(either({real, op_where(clamps, {real}).as(kClamp)}));
  };
  const Pattern product = op_where(dequantizes, {op_where(is_int8_product, {}).as(kProduct)}).as(kLeft);
  return {
      {op("Transpose", {left}), passes::always, transpose_first, "moved bytes"},
      {op_where(is_int8_product, {left}), reads_its_own_scale, take_bytes, "bytes into a product"},
      {rounded(op_where(is_int8_product, {}).as(kLayer)), can_give_bytes, give_bytes, "bytes out of a product",
       "its bias or its scales are extreme"},
      {clamped(op("Add", {product, right})), can_take_residual, take_residual, "fused residual of bytes",
       "the term is not unsigned bytes of the product's shape"},
      {rounded(op_where(maps_elements, {}).shared()), depends_on_one_byte, add_table, "table of bytes", ""},
      {clamped(op_where(is_arithmetic, {left, either({right, constant(kTerm)})}).as(kLayer)), suits_binary, add_binary,
       "arithmetic on bytes", "it subtracts floats"},
      {rounded(op_where(is_max_pool, {left}).as(kLayer)), keeps_its_scale, add_max_pool, "pool on bytes",
       "its input and its output have different scales"},
      {clamped(op_where(is_average, {left}).as(kLayer)), has_moderate_window, add_average_pool, "pool on bytes",
       "it has no window of a known, moderate size"},
      {clamped(op("ReduceMean", {left}).as(kLayer)), averages_rows, add_mean, "pool on bytes",
       "it is not over the last axes, of known sizes"},
      {rounded(op_where(only_moves, {}).as(kLayer)), moves_bytes, quantize_first, "moved bytes",
       "what it moves was not bytes"},
  };
}

bool is_int8_convolution(const Node& node) {
  return is_internal(node, kNhwcInt8Conv);
}

bool is_to_nhwc(const Node& node) {
  const Ints perm = node.is("Transpose") ? node.attributes.integers("perm") : Ints();
  return perm.size() >= 3 && perm == to_nhwc(perm.size()) && rank_of(node.input(0)) == perm.size();
}

bool is_to_nchw(const Node& node) {
  const Ints perm = node.is("Transpose") ? node.attributes.integers("perm") : Ints();
  return perm.size() >= 3 && perm == to_nchw(perm.size()) && rank_of(node.input(0)) == perm.size();
}

bool takes_channels_last(Match& match) {
  return !match.root->attributes.flag("takes_channels_first");
}

EdgePtr take_channels_first(const Match& match, const Builder& add) {
  Attributes attributes = match.root->attributes;
  attributes.set("takes_channels_first", int64_t{1});
  return remake(add, *match.root, ProductInput::kInput, match.node(kTranspose).input(0), std::move(attributes));
}

bool can_give_channels_first(Match& match) {
  const Node& product = match.node(kLayer);
  return !product.input(ProductInput::kResidual) && !product.attributes.flag("gives_channels_first");
}

EdgePtr give_channels_first(const Match& match, const Builder& add) {
  const Node& product = match.node(kLayer);
  Attributes attributes = product.attributes;
  attributes.set("gives_channels_first", int64_t{1});
  return add_internal(add, product, product.op_type, product.inputs(), std::move(attributes));
}

// A convolution transposes its input as bytes, and its output while that is in the cache.
Rewrites transposing_rewrites() {
  return {{op_where(is_int8_convolution, {op_where(is_to_nhwc, {}).as(kTranspose).shared()}), takes_channels_last,
           take_channels_first, "Transpose into a convolution"},
          {op_where(is_to_nchw, {op_where(is_int8_convolution, {}).as(kLayer)}), can_give_channels_first,
           give_channels_first, "Transpose into a convolution", "the convolution has a residual"}};
}

}  // namespace

void unsign_bytes(Graph& graph) {
  for_each_node(graph, [](Node& node) {
    if (!node.op || !quantizes(node) || node.output()->fact.dtype != DType::Int8) return;
    const std::vector<Use> uses = node.output()->uses();
    const auto is_dequantized = [](const Use& use) { return use.input == 0 && use.node->op && dequantizes(*use.node); };
    if (uses.empty() || !std::ranges::all_of(uses, is_dequantized)) return;
    const auto unsigned_form = [](const Node& conversion, std::string_view type, const EdgePtr& x, Node& before) {
      const kernels::ByteScale scale = byte_scale_of(conversion).value();
      return convert(Builder(before), type, x, {scale.scale, scale.zero_point});
    };
    const EdgePtr bytes = unsigned_form(node, "QuantizeLinear", node.input(0), node);
    for (const Use& use : uses) {
      replace_edge(use.node->output(), unsigned_form(*use.node, "DequantizeLinear", bytes, *use.node));
    }
  });
  graph.sweep();
}

void keep_bytes(Graph& graph) {
  bool is_quantized = false;
  for_each_node(graph, [&](Node& node) {
    is_quantized |= is_one_of(node, {"QuantizeLinear", "DequantizeLinear"}) || is_int8_product(node);
    split_bytes(node);
  });
  if (!is_quantized) return;
  passes::apply_everywhere(graph, byte_rewrites());
  passes::apply_everywhere(graph, round_trip_rewrites());
  // A float product can take such a function as its activation.
  passes::apply_everywhere(graph, epilogue_rewrites());
  passes::apply_everywhere(graph, transposing_rewrites());
}

}  // namespace ferrule::cpu
