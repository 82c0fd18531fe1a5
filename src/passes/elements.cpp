// Follows the contents of the small tensors that describe shapes, such as Concat(Gather(Shape(x), 0), [-1]).
#include <numeric>

#include "base/convert.h"
#include "ops/broadcast.h"
#include "ops/evaluate.h"
#include "passes/edit.h"
#include "passes/infer.h"

namespace ferrule::passes {
namespace {

constexpr int64_t kMostElements = 2 * Shape::kMaxRank;
// Tensors wrap where polynomials do not. Sizes are taken to fit 32 bits, and to meet only numbers up to this.
constexpr int64_t kLargestFactor = int64_t{1} << 20;

// The shape of a tensor whose elements are followed.
std::optional<Shape> followed_shape(const Fact& fact) {
  if (!(types::kIndices | DType::Bool).contains(fact.dtype)) return std::nullopt;
  const std::optional<Shape> shape = fact.shape();
  return shape && shape->element_count() <= kMostElements ? shape : std::nullopt;
}

std::optional<Dims> elements_of(const EdgePtr& edge) {
  const std::optional<Shape> shape = edge ? followed_shape(edge->fact) : std::nullopt;
  if (!shape) return std::nullopt;
  if (edge->is_constant()) return to_dims(to_integers(*edge->constant()));
  return edge->fact.elements ? *edge->fact.elements : Dims(static_cast<size_t>(shape->element_count()));
}

void set_elements(Edge& edge, Dims elements) {
  const std::optional<Shape> shape = followed_shape(edge.fact);
  if (!shape || shape->element_count() != std::ssize(elements)) return;
  for (Dim& element : elements) {
    const std::optional<int64_t> least = element.lower_bound();
    if (edge.fact.dtype == DType::Int32 && least && !std::in_range<std::int32_t>(*least)) element = Dim();
  }
  if (!std::ranges::all_of(elements, &Dim::is_unknown)) edge.fact.elements = std::move(elements);
}

bool is_at_least(const Dim& dim, int64_t bound) {
  const std::optional<int64_t> least = dim.lower_bound();
  return least && *least >= bound;
}

// 1 or 0 where it is sure that a < b, or that it is not.
Dim less(const Dim& a, const Dim& b) {
  if (is_at_least(b - a, 1)) return 1;
  return is_at_least(a - b, 0) ? 0 : Dim();
}

Dim equal(const Dim& a, const Dim& b) {
  if (surely_equal(a, b)) return 1;
  return less(a, b).is(1) || less(b, a).is(1) ? 0 : Dim();
}

Dim choose(const Dim& condition, const Dim& a, const Dim& b) {
  if (condition.is_number()) return condition.is(0) ? b : a;
  return surely_equal(a, b) ? a : Dim();
}

Dim divide(const Dim& a, const Dim& b) {
  if (a.is_number() && b.is_number()) return checked_divide(a.number(), b.number());
  const Dim quotient = exact_divide(a, b);
  return quotient.is_unknown() && is_at_least(a, 0) && is_at_least(b, 0) ? Dim::fresh_symbol() : quotient;
}

// Mod's two conventions agree where nothing is negative.
Dim remainder(const Dim& a, const Dim& b) {
  if (!is_at_least(a, 0) || !is_at_least(b, 1)) return {};
  if (a.is_number() && b.is_number()) return a.number() % b.number();
  return exact_divide(a, b).is_unknown() ? Dim::fresh_symbol() : 0;
}

bool may_wrap(const Dims& operands) {
  const auto is_large = [](const Dim& dim) {
    return dim.is_number() && (dim.number() > kLargestFactor || dim.number() < -kLargestFactor);
  };
  return std::ranges::any_of(operands, is_large) && !std::ranges::all_of(operands, &Dim::is_number);
}

struct Arithmetic {
  std::string_view type;
  size_t operands;
  Dim (*apply)(const Dims& x);
};

constexpr Arithmetic kArithmetic[] = {
    {"Add", 2, [](const Dims& x) { return may_wrap(x) ? Dim() : x[0] + x[1]; }},
    {"Sub", 2, [](const Dims& x) { return may_wrap(x) ? Dim() : x[0] - x[1]; }},
    {"Mul", 2, [](const Dims& x) { return may_wrap(x) ? Dim() : x[0] * x[1]; }},
    {"Div", 2, [](const Dims& x) { return divide(x[0], x[1]); }},
    {"Mod", 2, [](const Dims& x) { return remainder(x[0], x[1]); }},
    {"Neg", 1, [](const Dims& x) { return x[0] * -1; }},
    {"Abs", 1, [](const Dims& x) { return choose(less(x[0], 0), x[0] * -1, x[0]); }},
    {"Min", 2, [](const Dims& x) { return choose(less(x[0], x[1]), x[0], x[1]); }},
    {"Max", 2, [](const Dims& x) { return choose(less(x[0], x[1]), x[1], x[0]); }},
    {"Equal", 2, [](const Dims& x) { return equal(x[0], x[1]); }},
    {"Less", 2, [](const Dims& x) { return less(x[0], x[1]); }},
    {"Greater", 2, [](const Dims& x) { return less(x[1], x[0]); }},
    {"LessOrEqual", 2, [](const Dims& x) { return 1 - less(x[1], x[0]); }},
    {"GreaterOrEqual", 2, [](const Dims& x) { return 1 - less(x[0], x[1]); }},
    {"Not", 1, [](const Dims& x) { return 1 - x[0]; }},
    {"And", 2, [](const Dims& x) { return x[0] * x[1]; }},
    {"Or", 2, [](const Dims& x) { return 1 - (1 - x[0]) * (1 - x[1]); }},
    {"Where", 3, [](const Dims& x) { return choose(x[0], x[1], x[2]); }},
};

void follow_arithmetic(Node& node, const Shape& shape, const Arithmetic& arithmetic) {
  if (node.inputs().size() != arithmetic.operands) return;
  std::vector<Dims> inputs;
  std::vector<Shape> shapes;
  for (const EdgePtr& input : node.inputs()) {
    std::optional<Dims> elements = elements_of(input);
    if (!elements) return;
    inputs.push_back(*std::move(elements));
    shapes.push_back(*input->fact.shape());
  }
  const StridedWalk walk = StridedWalk::broadcasting(shapes, shape);
  Dims results;
  Dims operands(inputs.size());
  for (int64_t position = 0; position < shape.element_count(); ++position) {
    for (size_t index = 0; index < inputs.size(); ++index) {
      operands[index] = inputs[index][static_cast<size_t>(walk.offset(index, position))];
    }
    results.push_back(arithmetic.apply(operands));
  }
  set_elements(*node.output(), std::move(results));
}

// Runs the plain kernel on the positions of the elements, to see where each goes.
void follow_movement(Node& node) {
  const size_t data_inputs = node.is("Concat") ? node.inputs().size() : 1;
  Dims pool;
  std::vector<Value> inputs(node.inputs().size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    const EdgePtr& input = node.input(index);
    if (index < data_inputs) {
      const std::optional<Dims> elements = elements_of(input);
      if (!elements) return;
      Ints positions(elements->size());
      std::iota(positions.begin(), positions.end(), std::ssize(pool));
      pool.insert(pool.end(), elements->begin(), elements->end());
      inputs[index] = Tensor::from(*input->fact.shape(), positions);
    } else if (input) {
      const std::optional<Tensor> contents = known_contents(input->fact);
      if (!contents) return;
      inputs[index] = *contents;
    }
  }
  const std::vector<Value> outputs = evaluate(node, inputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    Dims moved;
    for (const int64_t position : outputs[index].values<int64_t>()) {
      moved.push_back(pool.at(static_cast<size_t>(position)));
    }
    set_elements(*node.output(index), std::move(moved));
  }
}

Dims shape_elements(const Node& node, const Dims& dims) {
  const int64_t rank = std::ssize(dims);
  const auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = bound(node.attributes.get<int64_t>("start"));
  const int64_t end = std::max(start, bound(node.attributes.get<int64_t>("end")));
  return {dims.begin() + start, dims.begin() + end};
}

std::optional<Dims> direct_elements(const Node& node, const Shape& shape) {
  const EdgePtr& input = node.input(0);
  if (is_one_of(node, {"Shape", "Size"})) {
    if (!input->fact.dims) return std::nullopt;
    return node.is("Size") ? Dims{product(*input->fact.dims)} : shape_elements(node, *input->fact.dims);
  }
  if (node.is("ConstantOfShape")) {
    const auto* value = node.attributes.find<Tensor>("value");
    if (value == nullptr || value->size() != 1) return std::nullopt;
    return Dims(static_cast<size_t>(shape.element_count()), to_integers(*value).front());
  }
  if (!is_view(node) && !is_one_of(node, {"Cast", "ReduceProd"})) return std::nullopt;
  std::optional<Dims> elements = elements_of(input);
  if (!elements) return std::nullopt;
  if (node.is("ReduceProd")) return may_wrap(*elements) ? Dims() : Dims{product(*elements)};
  if (node.output()->fact.dtype == DType::Bool) {
    for (Dim& element : *elements) element = 1 - equal(element, 0);
  }
  return elements;
}

void follow(Node& node) {
  for (const EdgePtr& output : node.outputs()) {
    if (!followed_shape(output->fact)) return;
  }
  if (is_one_of(node, {"Gather", "Slice", "Concat", "Split", "Expand", "Tile", "Transpose"})) {
    return follow_movement(node);
  }
  const Shape shape = *node.output()->fact.shape();
  for (const Arithmetic& arithmetic : kArithmetic) {
    if (node.is(arithmetic.type)) return follow_arithmetic(node, shape, arithmetic);
  }
  if (std::optional<Dims> elements = direct_elements(node, shape)) set_elements(*node.output(), *std::move(elements));
}

}  // namespace

void infer_elements(Node& node) {
  try {
    if (!node.outputs().empty()) follow(node);
  } catch (const Error&) {
    // Such as an index out of bounds. The run reports it, if the node ever runs.
  }
}

std::optional<Tensor> known_contents(const Fact& fact) {
  if (fact.constant) return fact.constant;
  const std::optional<Ints> numbers = fact.elements ? to_numbers(*fact.elements) : std::nullopt;
  if (!numbers) return std::nullopt;
  const Tensor wide = Tensor::from(*fact.shape(), *numbers);
  return fact.dtype == DType::Int64 ? wide : converted(wide, fact.dtype);
}

}  // namespace ferrule::passes
