#include <cmath>

#include "cpu/rewrites/elementwise.h"
#include "cpu/rewrites/rewrites.h"
#include "cpu/steps/quantized.h"
#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

// Walks down from a product for as long as the one user of its result fits the epilogue's fixed order.
class EpilogueFinder {
 public:
  // `columns` is the size of the result's last axis.
  EpilogueFinder(Node& product, int64_t columns) : last_(&product), columns_(columns) {}

  Fusion fusion;
  EdgePtr residual;
  Node& last() const { return *last_; }

  void take_scale() {
    const Node* user = next();
    if (user == nullptr || as_binary(*user) != kernels::Binary::Mul || !adds_no_axes(other_input(*user))) return;
    const double factor = number_of(other_input(*user)).value_or(0);
    // Scaling the weights instead of the sums must not push them out of float's range.
    if (std::isnan(factor) || std::abs(factor) < 0x1p-16 || std::abs(factor) > 0x1p16) return;
    fusion.scale = static_cast<float>(factor);
    last_ = next();
  }

  void take_bias() {
    const Node* user = next();
    if (user == nullptr || as_binary(*user) != kernels::Binary::Add) return;
    const EdgePtr& term = other_input(*user);
    const Tensor* bias = float_constant(term);
    if (bias == nullptr || !adds_no_axes(term)) return;
    const bool is_row =
        std::cmp_equal(bias->size(), columns_) && rank_of(term) > 0U && term->fact.dims->back().is(columns_);
    if (!is_row && bias->size() != 1) return;
    add_bias(*bias);
    last_ = next();
  }

  void add_bias(const Tensor& bias) {
    fusion.bias.resize(static_cast<size_t>(columns_));
    for (size_t i = 0; i < fusion.bias.size(); ++i) fusion.bias[i] += bias.data<float>()[bias.size() > 1 ? i : 0];
  }

  // Any broadcast would be computed correctly, but only a term of the result's own shape is faster here.
  void take_residual() {
    const Node* user = next();
    if (user == nullptr || as_binary(*user) != kernels::Binary::Add) return;
    const std::optional<Dims>& result = last_->output()->fact.dims;
    const std::optional<Dims>& term = other_input(*user)->fact.dims;
    if (result && term && !maybe_equal(*result, *term)) return;
    residual = other_input(*user);
    last_ = next();
  }

  void take_activation(const Machine& machine) {
    const Node* user = next();
    const std::optional<UnaryCall> call = user != nullptr ? as_unary(*user) : std::nullopt;
    if (!call) return;
    fusion.activation = {.unary = machine.elementwise.unary(call->function), .parameters = call->parameters};
    fusion.is_clamp = call->function == kernels::Unary::Clamp;
    fusion.activation_name = user->op_type;
    last_ = next();
  }

 private:
  Node* next() const { return last_->output()->only_user(); }
  const EdgePtr& other_input(const Node& user) const { return user.input(user.input(0) == last_->output() ? 1 : 0); }
  bool adds_no_axes(const EdgePtr& term) const {
    return rank_of(term).value_or(SIZE_MAX) <= rank_of(last_->output()).value_or(1);
  }

  Node* last_;
  int64_t columns_;
};

// Puts the product in the place of the last node that it takes in, where the residual is sure to be ready.
void finish(Node& node, EpilogueFinder& finder, const Machine& machine,
            FunctionRef<Tuned(Node&, const Fusion&)> make_operator) {
  finder.take_bias();
  finder.take_residual();
  finder.take_activation(machine);
  finder.fusion.has_residual = finder.residual != nullptr;
  Node& last = finder.last();
  node.op = make_operator(node, finder.fusion);
  if (finder.residual) node.set_input(kResidualInput, finder.residual);
  if (&last == &node) return;

  const EdgePtr result = last.output();
  node.graph().move(node, last);
  node.output()->fact = result->fact;
  replace_edge(result, node.output());
}

void lower_convolution(Node& node, Lowering& lowering) {
  EpilogueFinder finder(node, node.output()->fact.dims->back().number());
  if (node.input(2)) finder.add_bias(*node.input(2)->constant());
  finish(node, finder, lowering.machine,
         [&](Node& product, const Fusion& fusion) { return make_convolution(product, fusion, lowering); });
}

void lower_block_dense(Node& node, Lowering& lowering) {
  EpilogueFinder finder(node, node.attributes.get<int64_t>("N"));
  if (const Tensor* bias = float_constant(node.input(5))) finder.add_bias(*bias);
  finish(node, finder, lowering.machine,
         [&](Node& product, const Fusion& fusion) { return make_block_dense(product, fusion, lowering); });
}

void lower_integer_dense(Node& node, Lowering& lowering) {
  EpilogueFinder finder(node, node.input(1)->fact.dims->back().number());
  finder.take_scale();
  finish(node, finder, lowering.machine,
         [&](Node& product, const Fusion& fusion) { return make_integer_product(product, fusion, lowering); });
}

void lower_dense(Node& node, Lowering& lowering) {
  const Node* transpose = producer_of(node.input(1), "Transpose");
  const bool is_transposed = transpose != nullptr && permutation_of(*transpose) == Ints{1, 0};
  EdgePtr weights = is_transposed ? transpose->input(0) : node.input(1);
  if (!is_float(node.input(0)) || float_constant(weights) == nullptr || rank_of(weights) != 2U) return;
  EpilogueFinder finder(node, weights->constant()->shape()[is_transposed ? 0 : 1]);
  finder.take_scale();
  finish(node, finder, lowering.machine, [&](Node& product, const Fusion& fusion) {
    return make_dense(product, std::exchange(weights, nullptr), is_transposed, fusion, lowering);
  });
}

}  // namespace

void lower_products(Graph& graph, Lowering& lowering) {
  // Listed first, since fusing moves nodes.
  std::vector<Node*> products;
  for_each_node(graph, [&](Node& node) {
    if (node.is("MatMul") || node.is("Conv", kChannelsLast) || node.is("ConvTranspose", kChannelsLast) ||
        has_block_kernel(node))
      products.push_back(&node);
  });
  for (Node* node : products) {
    if (node->is_removed()) continue;
    if (node->domain == kChannelsLast) {
      lower_convolution(*node, lowering);
    } else if (node->is("MatMul")) {
      (is_integer_product(*node) ? lower_integer_dense : lower_dense)(*node, lowering);
    } else {
      lower_block_dense(*node, lowering);
    }
  }
  for_each_node(graph, [&](Node& node) { fuse_separable(node, lowering.machine); });
  graph.sweep();
}

}  // namespace ferrule::cpu
