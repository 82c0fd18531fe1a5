#include "passes/scores.h"

#include <cmath>

#include "ops/broadcast.h"
#include "passes/pattern.h"

namespace ferrule::passes {
namespace {

// Bounds the search, which forks at each Add.
constexpr size_t kMostSteps = 8;

bool is_scaling(const Node& node) {
  return is_one_of(node, {"Mul", "Div"});
}

// The inputs of `node` that might carry the scores.
std::vector<size_t> carriers_of(const Node& node) {
  if (node.is("Add")) return {0, 1};
  if (node.is("Reshape")) return {0};
  if (node.is("Where") && scalar_operand(node, 2)) return {1};
  if (node.is("Where") && scalar_operand(node, 1)) return {2};
  const std::optional<Scaling> scaling = scaling_of(node.output());
  if (!scaling || scaling->factor < 0) return {};
  return {scaling->input == node.input(0) ? 0U : 1U};
}

Dims with_batch(Dims batch, const Dims& matrices) {
  batch.insert(batch.end(), matrices.end() - 2, matrices.end());
  return batch;
}

}  // namespace

std::optional<Scaling> scaling_of(const EdgePtr& edge) {
  const Node* node = edge->producer();
  if (node == nullptr || !is_scaling(*node)) return std::nullopt;
  const size_t input = node->is("Mul") && scalar_operand(*node, 0) ? 1 : 0;
  const std::optional<double> number = scalar_operand(*node, 1 - input);
  if (!number || !std::isnormal(*number)) return std::nullopt;
  return Scaling{node->input(input), node->is("Mul") ? *number : 1 / *number};
}

const Dims& Scores::Step::mask_dims() const {
  return *node->input(node->is("Add") ? 1 - input : 0)->fact.dims;
}

std::optional<Scores> Scores::trace(const EdgePtr& scores, const Graph& graph) {
  Scores found;
  if (!found.search(scores, graph)) return std::nullopt;
  std::ranges::reverse(found.steps_);
  return found;
}

bool Scores::search(const EdgePtr& edge, const Graph& graph) {
  Node* node = edge->producer();
  if (node == nullptr || !node->op || &node->graph() != &graph || !edge->fact.dims) return false;
  if (node->is("MatMul")) {
    product_ = node;
    return rank_of(node->input(0)) >= 2 && rank_of(node->input(1)) >= 2;
  }
  const auto has_rank = [](const EdgePtr& input) { return rank_of(input).has_value(); };
  if (steps_.size() == kMostSteps || !std::ranges::all_of(node->inputs(), has_rank)) return false;
  for (const size_t input : carriers_of(*node)) {
    steps_.push_back({node, input});
    if (search(node->input(input), graph)) return true;
    steps_.pop_back();
  }
  return false;
}

std::vector<Node*> Scores::nodes() const {
  std::vector<Node*> all{product_};
  for (const Step& step : steps_) all.push_back(step.node);
  return all;
}

double Scores::scale() const {
  double scale = 1;
  for (const Step& step : steps_) {
    if (is_scaling(*step.node)) scale *= scaling_of(step.node->output())->factor;
  }
  return scale;
}

bool Scores::has_one_mask(const std::optional<Dims>& batch) const {
  return batch ? fits_split(*batch) : fits_unsplit();
}

// Each Reshape goes between [batch * heads, queries, keys] and [batch, heads, queries, keys], and masks meet the
// latter.
bool Scores::fits_split(const Dims& batch) const {
  const Dims& merged = *product_->output()->fact.dims;
  const Dims split = with_batch(batch, merged);
  bool is_split = false;
  for (const Step& step : steps_) {
    if (step.node->is("Reshape")) {
      const Dims dims = *stated_dims(*step.node);
      is_split = surely_equal(dims, split);
      if (!is_split && !surely_equal(dims, merged)) return false;
    } else if (!is_scaling(*step.node)) {
      const Dims& mask = step.mask_dims();
      const bool has_no_batch = mask.size() <= 2 || (mask.size() == 3 && mask[0].is(1));
      if (is_split ? mask.size() > split.size() : !has_no_batch) return false;
    }
  }
  return !is_split;
}

// A mask can go through a Reshape only if it has all of the scores' elements.
bool Scores::fits_unsplit() const {
  const Dims& unchanged = *product_->output()->fact.dims;
  std::optional<Dims> mask;
  bool is_reshaped = false;
  for (const Step& step : steps_) {
    const Dims& before = *step.node->input(step.input)->fact.dims;
    const Dims& after = *step.node->output()->fact.dims;
    if (step.node->is("Reshape")) {
      if (!surely_equal(ferrule::product(before), ferrule::product(unchanged))) return false;
      if (mask && (!surely_equal(*mask, before) || !sure_target(before, after))) return false;
      if (mask) mask = after;
      is_reshaped = !surely_equal(after, unchanged);
    } else if (!is_scaling(*step.node)) {
      mask = broadcast(mask.value_or(Dims()), step.mask_dims());
    }
  }
  return !is_reshaped;
}

// The mask is what the chain makes of a product of zeros. Where a Where puts its fill in the place of the scores, the
// product does not count at all, which `keep` says.
Scores::Masks Scores::add_masks(const Builder& add, bool splits_batch) const {
  EdgePtr mask;
  EdgePtr keep;
  for (const auto& [node, input] : steps_) {
    std::vector<EdgePtr> inputs = node->inputs();
    inputs[input] = mask;
    if (node->is("Where")) {
      if (!mask) inputs[input] = scalar_edge(0.0F);
      mask = add("Where", inputs);
      const EdgePtr kept = input == 1 ? inputs[0] : add("Not", {inputs[0]});
      keep = keep ? add("And", {keep, kept}) : kept;
    } else if (!mask) {
      if (node->is("Add")) mask = inputs[1 - input];
    } else if (!node->is("Reshape")) {
      mask = add(node->op_type, inputs);
    } else if (!splits_batch) {
      const EdgePtr target = integers_edge(*sure_target(*node->input(0)->fact.dims, *node->output()->fact.dims));
      if (keep) keep = add("Reshape", {add("Expand", {keep, add("Shape", {mask})}), target});
      mask = add("Reshape", {mask, target});
    }
  }
  return {mask, keep};
}

}  // namespace ferrule::passes
