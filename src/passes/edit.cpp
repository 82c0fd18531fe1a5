#include "passes/edit.h"

#include <cstring>

#include "base/convert.h"

namespace ferrule::passes {

void rewrite_in_order(Graph& graph, FunctionRef<bool(Node&)> visit) {
  std::list<Node>& nodes = graph.nodes();
  const std::stop_token& stop = graph.load_budget().stop;
  auto settled = nodes.end();
  for (auto position = nodes.begin(); position != nodes.end();) {
    check_load_stop(stop);
    if (position->is_removed() || !visit(*position)) settled = position;
    position = settled == nodes.end() ? nodes.begin() : std::next(settled);
  }
}

bool try_replacing(Node& node, FunctionRef<EdgePtr()> make) {
  EdgePtr result;
  try {
    result = make();
  } catch (const Error&) {
    return false;
  }
  if (result) replace_edge(node.output(), result);
  return result != nullptr;
}

bool is_control_flow(const Node& node) {
  return is_one_of(node, {"If", "Loop"});
}

bool is_view(const Node& node) {
  return is_one_of(node, {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"});
}

bool is_all(const EdgePtr& edge, double value) {
  const Tensor* tensor = edge && edge->fact.constant ? edge->constant() : nullptr;
  if (tensor == nullptr || !types::kNumbers.contains(tensor->dtype())) return false;
  const Tensor expected = converted(Tensor::scalar(value), tensor->dtype());
  const TensorView found = *tensor;
  for (size_t offset = 0; offset < found.byte_size(); offset += expected.byte_size()) {
    if (std::memcmp(found.bytes() + offset, expected.raw_data(), expected.byte_size()) != 0) return false;
  }
  return true;
}

bool have_same_dims(const EdgePtr& a, const EdgePtr& b) {
  return a->fact.dims && b->fact.dims && surely_equal(*a->fact.dims, *b->fact.dims);
}

std::optional<Dims> known_elements(const EdgePtr& edge) {
  const std::optional<Ints> numbers = integers_of(edge);
  return numbers ? to_dims(*numbers) : edge->fact.elements;
}

std::optional<Dims> stated_dims(const Node& reshape) {
  std::optional<Dims> dims = reshape.output()->fact.dims;
  const std::optional<Dims>& target = reshape.input(1)->fact.elements;
  for (size_t axis = 0; dims && target && axis < std::min(dims->size(), target->size()); ++axis) {
    const Dim& size = (*target)[axis];
    if (!size.is_number() && size.lower_bound() >= 0) (*dims)[axis] = size;
  }
  return dims;
}

std::optional<Ints> sure_target(const Dims& from, const Dims& to, std::optional<size_t> free_axis) {
  Ints target;
  std::vector<size_t> copied;
  std::vector<size_t> rest;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const bool is_literal = to[axis].is_number() && !to[axis].is(0);
    const bool is_copied = !is_literal && axis < from.size() && surely_equal(to[axis], from[axis]);
    target.push_back(is_literal ? to[axis].number() : is_copied ? 0 : -1);
    if (!is_literal) (is_copied ? copied : rest).push_back(axis);
  }
  const bool is_sure = rest.empty() || (rest.size() == 1 && (copied.empty() || rest.front() == free_axis));
  return is_sure ? std::optional(target) : std::nullopt;
}

}  // namespace ferrule::passes
