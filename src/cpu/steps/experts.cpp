// Each expert is a dense or an n-bit layer, which multiplies the rows that chose it together.
#include "ops/contrib/experts.h"

#include <numeric>

#include "cpu/steps/quantized.h"
#include "cpu/steps/steps.h"
#include "ops/nn/checks.h"

namespace ferrule::cpu {
namespace {

using namespace contrib::expert_product;
using Layers = std::vector<std::unique_ptr<ProductLayer>>;

class ExpertPlan final : public Plan {
 public:
  ExpertPlan(const Layers& layers, const CallShapes& call)
      : Plan("experts"),
        layers_(layers),
        depth_(call.input(kX).shape[2]),
        columns_(call.output().shape[2]),
        most_rows_(std::min<int64_t>(call.input(kExperts).shape[0], 512)) {
    ScratchLayout scratch(*this);
    order_ = scratch.add<int64_t>(call.input(kExperts).size());
    inputs_ = scratch.add(most_rows_ * depth_);
    outputs_ = scratch.add(most_rows_ * columns_);
  }

  void run(const Call& call, std::byte* scratch) const override {
    const std::span<const int64_t> chosen = call.input(kExperts).span<int64_t>();
    const auto expert_of = [&](int64_t row) { return chosen[static_cast<size_t>(row)]; };
    const std::span order(order_.in(scratch), chosen.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int64_t row) { return std::pair(expert_of(row), row); });
    for (size_t first = 0, last = 0; first < order.size(); first = last) {
      const int64_t expert = checked_offset(expert_of(order[first]), std::ssize(layers_));
      while (last < order.size() && expert_of(order[last]) == expert && std::cmp_less(last - first, most_rows_)) ++last;
      multiply(call, *layers_[static_cast<size_t>(expert)], order.subspan(first, last - first), scratch);
    }
  }

 private:
  void multiply(const Call& call, const ProductLayer& layer, std::span<const int64_t> rows, std::byte* scratch) const {
    const int64_t sharing = call.output().shape[1] / call.input(kX).shape[1];
    float* to = inputs_.in(scratch);
    for (const int64_t row : rows) to = std::copy_n(floats(call.input(kX)) + row / sharing * depth_, depth_, to);
    // The count of rows differs from run to run, so their loops cannot be planned ahead.
    size_t bytes = 0;
    const std::unique_ptr<ProductLoops> loops = layer.loops({std::ssize(rows), depth_}, {std::ssize(rows), columns_},
                                                            call.workers().count(), ScratchLayout(bytes));
    const std::shared_ptr<void> room = allocate_buffer(bytes);
    const float* from = outputs_.in(scratch);
    loops->run(inputs_.in(scratch), outputs_.in(scratch), layer.epilogue(), call.workers(),
               static_cast<std::byte*>(room.get()));
    for (const int64_t row : rows)
      std::copy_n(std::exchange(from, from + columns_), columns_, floats(call.output()) + row * columns_);
  }

  const Layers& layers_;
  int64_t depth_;
  int64_t columns_;
  int64_t most_rows_;
  ScratchPart<int64_t> order_;
  ScratchPart<> inputs_;
  ScratchPart<> outputs_;
};

class Experts final : public TunedOperator {
 public:
  Experts(const Node& node, const Attributes& attributes, const Lowering& lowering)
      : TunedOperator(node, inputs_at(kWeights, kBias, kScales, kZeroPoints)) {
    const auto bits = node.attributes.get<int64_t>("bits");
    for (int64_t expert = 0; expert < shape_of(node.input(kWeights))[0]; ++expert) {
      const auto part = [&](Input input) -> EdgePtr {
        if (!node.input(input)) return nullptr;
        const Shape whole = shape_of(node.input(input));
        return Edge::constant(
            node.input(input)->weight().rows(expert, 1).reshaped(Ints(whole.begin() + 1, whole.end())));
      };
      LayerSpec spec{attributes, part(kWeights), part(kBias), false, part(kScales)};
      if (const EdgePtr& points = node.input(kZeroPoints)) {
        spec.zero_points =
            Edge::constant(zero_points_of(*points->constant(), shape_of(node.input(kScales)), bits, expert));
      }
      layers_.push_back(bits == 0 ? make_dense(spec, lowering) : make_nbit_dense(spec, lowering));
    }
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    return std::make_unique<ExpertPlan>(layers_, call);
  }

 private:
  Layers layers_;
};

}  // namespace

Tuned tune_experts(const Node& node, const Lowering& lowering) {
  // A known rank shows that the rule has checked the sizes of the weights.
  if (!node.is(kName, kInternalDomain) || !is_float(node.output()) || !node.output()->fact.dims) return nullptr;
  for (const Input input : {kWeights, kBias, kScales, kZeroPoints}) {
    if (node.input(input) && !is_filled_constant(node.input(input))) return nullptr;
  }
  const Shape weights = shape_of(node.input(kWeights));
  const auto bits = node.attributes.get<int64_t>("bits");
  if (bits == 0)
    return std::make_shared<Experts>(node, Attributes{{"transposed_weights", int64_t{1}}, {"scale", 1.0F}}, lowering);
  const int64_t depth = weights[2] * 8 / bits;
  const int64_t block_size = depth / (shape_of(node.input(kScales)).element_count() / weights[0] / weights[1]);
  if (kernel_block_depth(depth, block_size, bits) == 0) return nullptr;
  const Attributes attributes{{"depth", depth},
                              {"columns", weights[1]},
                              {"bits", bits},
                              {"block_size", block_size},
                              {"layout", std::string("packed")},
                              {"rounds_rows", int64_t{node.attributes.get<int64_t>("accuracy_level") == 4}}};
  return std::make_shared<Experts>(node, attributes, lowering);
}

}  // namespace ferrule::cpu
