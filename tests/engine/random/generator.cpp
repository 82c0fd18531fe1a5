#include "engine/random/generator.h"

#include <utility>

#include "passes/infer.h"

namespace ferrule::testing {
namespace {

// Counts a free size as 4.
int64_t rough_size(const EdgePtr& x) {
  int64_t size = 1;
  for (const Dim& dim : *x->fact.dims) size = checked_multiply(size, dim.is_number() ? dim.number() : 4);
  return size;
}

bool surely_broadcast(const Dims& a, const Dims& b) {
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim& first = a[a.size() - back];
    const Dim& second = b[b.size() - back];
    if (!first.is(1) && !second.is(1) && !surely_equal(first, second)) return false;
  }
  return true;
}

}  // namespace

Generator::Generator(std::uint64_t seed)
    : Random(seed),
      opset_(pick<int64_t>({11, 13, 17, 18, kNewestOpset, kNewestOpset})),
      model_(opset_),
      is_large_(chance(0.06)),
      is_dynamic_(chance(0.5)),
      graph_(model_.model.graph.get()) {
  model_.output("y", grow(first_input(), between(1, is_large_ ? 3 : 6)));
  for (int index = 0; chance(0.3); ++index) model_.output(format_text("y{}", index), pick_from(values_));
  graph_->sweep();
}

EdgePtr Generator::first_input() {
  const auto extent = [&] { return is_large_ ? between(12, 30) : between(1, 9); };
  Ints sizes{pick<int64_t>({1, 1, 2, 3})};
  size_t channel_axis = 1;
  if (chance(0.45)) {
    sizes.push_back(channels());
    for (int count = pick({1, 2, 2, 2, is_large_ ? 2 : 3}); count > 0; --count) sizes.push_back(extent());
  } else if (chance(0.7)) {
    sizes.insert(sizes.end(), {extent() * (is_large_ ? 3 : 1), channels()});
    channel_axis = 2;
  } else {
    sizes.resize(static_cast<size_t>(between(0, 5)));
    for (int64_t& size : sizes) size = chance(0.02) ? 0 : between(1, 6);
    channel_axis = sizes.size() - 1;
  }
  std::vector<Dimension> dimensions;
  for (const int64_t size : sizes) {
    const bool is_free = is_dynamic_ && size > 0 && chance(dimensions.size() == channel_axis ? 0.1 : 0.6);
    // The name is the largest size that a run gives it.
    dimensions.push_back(is_free ? Dimension{-1, format_text("{} at {}", size + 1, dimensions.size())}
                                 : Dimension{size, ""});
  }
  return values_.emplace_back(model_.input("x", Type::tensor(DType::Float32, std::move(dimensions))));
}

EdgePtr Generator::new_input(DType dtype, const Ints& sizes) {
  return model_.input(format_text("x{}", model_.model.graph->inputs().size()), dtype, sizes);
}

int64_t Generator::channels() {
  if (is_large_) return pick<int64_t>({3, 16, 17, 24, 32, 48, 64, 70});
  return chance(0.8) ? between(1, 8) : pick<int64_t>({12, 15, 16, 17, 32, 33});
}

Node& Generator::node(std::string_view type, std::vector<EdgePtr> inputs, Attributes attributes, size_t outputs) {
  if ((type == "Add" || type == "Mul") && chance(0.4)) std::swap(inputs[0], inputs[1]);
  Node& added = Builder(graph_->result(), opset_).node(type, inputs, std::move(attributes), outputs);
  passes::infer_node(added, passes::OnFailure::Throw);
  for (const EdgePtr& output : added.outputs()) {
    require(output->fact.dims && rough_size(output) <= (is_large_ ? 200'000 : 6000), "the result is too large");
    if (output->fact.dtype == DType::Float32 && chance(0.3)) values_.push_back(output);
  }
  return added;
}

EdgePtr Generator::with_axes(std::string_view type, int64_t since, const EdgePtr& x, const Ints& axes,
                             Attributes attributes) {
  if (opset_ >= since) return (*this)(type, {x, integers_edge(axes)}, std::move(attributes));
  attributes.set("axes", axes);
  return (*this)(type, {x}, std::move(attributes));
}

EdgePtr Generator::weights(const Ints& sizes, float spread, float center) {
  if (!chance(0.04)) return Edge::constant(floats(sizes, spread, center));
  const EdgePtr scaled = (*this)("Mul", {new_input(DType::Float32, sizes), scalar_edge(spread / kInputSpread)});
  return (*this)("Add", {scaled, scalar_edge(center)});
}

EdgePtr Generator::near(float value) {
  const Ints sizes(static_cast<size_t>(chance(0.9) ? 0 : between(1, 5)), 1);
  return Edge::constant(Tensor::from(sizes, {chance(0.95) ? value : value * pick({1.02F, 2.0F})}));
}

EdgePtr Generator::partner(const EdgePtr& x) {
  for (int tries = chance(0.5) ? 4 : 0; tries > 0; --tries) {
    EdgePtr earlier = pick_from(values_);
    if (surely_broadcast(*earlier->fact.dims, *x->fact.dims)) return earlier;
  }
  const double share = pick({0.0, 0.4, 0.7, 1.0});
  const int64_t lone_axis = chance(0.4) ? pick<int64_t>({1, rank(x) - 1}) : -1;
  Ints sizes(chance(0.05) ? 1 : 0, 1);
  for (int64_t axis = chance(0.6) ? 0 : between(0, rank(x)); axis < rank(x); ++axis) {
    const bool varies = dim(x, axis).is_number() && (lone_axis >= 0 ? axis == lone_axis : chance(share));
    sizes.push_back(varies ? dim(x, axis).number() : dim(x, axis).is(1) && chance(0.1) ? 2 : 1);
  }
  return chance(0.2) ? new_input(DType::Float32, sizes) : weights(sizes);
}

EdgePtr Generator::size_of(const EdgePtr& x, int64_t axis) {
  Generator& g = *this;
  const EdgePtr shape = g("Shape", {x});
  if (chance(0.5)) return with_axes("Unsqueeze", 13, g("Gather", {shape, scalar_edge(axis)}), {0});
  return g("Slice", {shape, integers_edge({axis}), integers_edge({axis == -1 ? INT64_MAX : axis + 1})});
}

EdgePtr Generator::grow(EdgePtr x, int64_t count) {
  for (int tries = 0; count > 0 && tries < 100; ++tries) {
    const size_t known = values_.size();
    try {
      x = values_.emplace_back(apply_recipe(chance(0.1) ? EdgePtr(pick_from(values_)) : x));
      --count;
    } catch (const Error&) {
      values_.resize(known);
    }
  }
  return x;
}

EdgePtr Generator::apply_recipe(const EdgePtr& x) {
  static const std::vector<Recipe> kFamilies[] = {layer_recipes(), tensor_recipes(), pattern_recipes()};
  if (x == model_.model.graph->inputs().front() && chance(0.08)) return quantized_layers(*this, x);
  if (depth_ < 2 && chance(0.05)) return chance(0.5) ? branch(x) : loop(x);
  return pick_from(kFamilies[pick({0, 0, 0, 1, 1, 2})])(*this, x);
}

EdgePtr Generator::grow_inside(Graph& graph, FunctionRef<EdgePtr()> make) {
  Graph* outer = std::exchange(graph_, &graph);
  const size_t known = values_.size();
  ++depth_;
  EdgePtr result;
  try {
    result = make();
  } catch (const Error&) {
  }
  --depth_;
  values_.resize(known);
  graph_ = outer;
  require(result != nullptr, "the subgraph does not fit");
  return result;
}

EdgePtr Generator::branch(const EdgePtr& x) {
  const EdgePtr condition =
      chance(0.4)   ? new_input(DType::Bool, {})
      : chance(0.3) ? scalar_edge(chance(0.5))
                    : (*this)(pick({"Less", "Equal", "Greater"}), {size_of(x, axis_of(x)), scalar_edge(between(0, 3))});
  Node& node = Builder(graph_->result(), opset_).node("If", {condition});
  for (const char* name : {"then_branch", "else_branch"}) {
    Graph& graph = node.add_subgraph(name);
    graph.add_output(grow_inside(graph, [&] { return grow(x, between(0, 2)); }));
  }
  passes::merge_branches(node);
  require(node.output()->fact.dims.has_value(), "the branches differ in rank");
  return node.output();
}

// The carried value keeps its shape, or grows along one axis. The body's other result is a scan output.
EdgePtr Generator::loop(const EdgePtr& x) {
  Generator& g = *this;
  const EdgePtr trips = chance(0.5) ? scalar_edge(between(1, 3)) : new_input(DType::Int64, {});
  const EdgePtr starts = chance(0.5) ? scalar_edge(true) : nullptr;
  Node& node = Builder(graph_->result(), opset_).node("Loop", {trips, starts, x}, {}, 2);
  Graph& body = node.add_subgraph("body");
  const EdgePtr turn = body.add_input("turn", Fact::of_tensor(DType::Int64, {}));
  body.add_output(body.add_input("goes_on", Fact::of_tensor(DType::Bool, {})));
  const EdgePtr carried = body.add_input("carried", {.dtype = DType::Float32, .dims = x->fact.dims});
  const bool grows = rank(x) > 0 && chance(0.3);
  const int64_t axis = grows ? between(0, rank(x) - 1) : 0;
  if (grows) (*carried->fact.dims)[static_cast<size_t>(axis)] = Dim::fresh_symbol();
  const EdgePtr scanned = grow_inside(body, [&] {
    const EdgePtr y = grow(g("Add", {carried, g("Cast", {turn}, {{"to", int64_t{1}}})}), between(0, 2));
    const EdgePtr next = g("Tanh", {surely_equal(*y->fact.dims, *carried->fact.dims) ? y : carried});
    body.add_output(grows ? g("Concat", {next, x}, {{"axis", axis}}) : next);
    return grows || !y->fact.shape() ? g("ReduceMean", {y}, {{"keepdims", int64_t{0}}}) : y;
  });
  body.add_output(scanned);
  passes::infer_node(node, passes::OnFailure::Throw);
  for (const EdgePtr& output : node.outputs()) require(output->fact.dims.has_value(), "the rank is not known");
  values_.push_back(node.output(1));
  return node.output(chance(0.6) ? 0 : 1);
}

}  // namespace ferrule::testing
