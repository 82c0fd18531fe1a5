#include "ops/folding.h"

#include <algorithm>
#include <unordered_set>

#include "base/convert.h"
#include "base/limits.h"
#include "graph/query.h"
#include "ops/evaluate.h"
#include "ops/work_estimate.h"

namespace ferrule {
namespace {

// Work is counted in elements, of which a plain kernel does some hundreds of millions in a second. Each limit is a
// fixed amount and an amount for each byte of the constants, since a large model rightly takes longer to load.
struct Limit {
  double fixed;
  double per_byte;

  double given(double bytes) const { return fixed + per_byte * bytes; }
};
constexpr Limit kWorkOfALoad{0x1p29, 16};
constexpr Limit kGrowthOfALoad{256 << 20, 4};
// A node cannot be interrupted, so this bounds how long a load takes to notice that it is cancelled.
constexpr Limit kWorkOfANode{0x1p27, 4};
// What reading or copying a byte costs.
constexpr double kWorkOfAByte = 1.0 / 16;

double bytes_of(const Weight& weight) {
  size_t bytes = weight.byte_size();
  if (weight.dtype() == DType::String) {
    const Tensor strings = weight.load();
    for (const std::string& text : TensorView(strings).span<std::string>()) bytes += text.size();
  }
  return static_cast<double>(bytes);
}

LoadBudget::Folding initial_budget(Graph& graph) {
  Graph* root = &graph;
  while (root->owner() != nullptr) root = &root->owner()->graph();
  std::unordered_set<const Edge*> seen;
  double bytes = 0;
  for_each_node(*root, [&](const Node& node) {
    for (const EdgePtr& input : node.inputs()) {
      if (input && input->is_constant() && seen.insert(input.get()).second) bytes += bytes_of(input->weight());
    }
  });
  return {kWorkOfALoad.given(bytes), kGrowthOfALoad.given(bytes)};
}

// An input of moderate size stays in memory, since many nodes may each take a little of it.
bool is_read_for_each_use(const EdgePtr& input) {
  return !input->is_constant() ||
         (!input->weight().is_in_memory() && input->weight().byte_size() > limits::kFoldedBytes);
}

Tensor contents_of(const EdgePtr& input) {
  if (const EdgePtr narrow = widened_constant(input)) return converted(narrow->weight().load(), DType::Float32);
  return is_read_for_each_use(input) ? input->weight().load() : *input->constant();
}

bool only_widens(const Node& node) {
  return node.is("DequantizeLinear") || (node.is("Cast") && widened_constant(node.output()));
}

bool spend_on(const Node& node) {
  std::optional<double> work = estimate_work(node);
  if (!work) return false;
  double input_bytes = 0;
  double freed_bytes = 0;
  for (const EdgePtr& input : node.inputs()) {
    if (!input) continue;
    const double bytes =
        input->is_constant() ? bytes_of(input->weight()) : 2 * bytes_of(widened_constant(input)->weight());
    input_bytes += bytes;
    if (input->is_constant() && input->uses().size() == 1) freed_bytes += bytes;
    if (is_read_for_each_use(input) || input->fact.dtype == DType::String) *work += bytes * kWorkOfAByte;
  }
  const double output_bytes = estimate_output_bytes(node);
  *work += output_bytes * kWorkOfAByte;
  const bool is_small = output_bytes <= std::max(static_cast<double>(limits::kFoldedBytes), input_bytes);
  return (is_small || only_widens(node)) && *work <= kWorkOfANode.given(input_bytes) &&
         spend_on_folding(node.graph(), *work, output_bytes - freed_bytes);
}

}  // namespace

bool is_known_at_load(const EdgePtr& edge) {
  return edge->is_constant() || widened_constant(edge);
}

bool spend_on_folding(Graph& graph, double work, double bytes) {
  std::optional<LoadBudget::Folding>& left = graph.load_budget().folding;
  if (!left) left = initial_budget(graph);
  if (work > left->work || bytes > left->bytes) return false;
  *left = {left->work - work, left->bytes - bytes};
  return true;
}

std::optional<std::vector<Tensor>> fold_node(const Node& node) {
  const auto is_known = [](const EdgePtr& input) { return !input || is_known_at_load(input); };
  const auto is_tensor = [](const EdgePtr& output) { return output->fact.is_tensor(); };
  if (!node.op || node.spec->has(kRandom) || !std::ranges::all_of(node.inputs(), is_known) ||
      !std::ranges::all_of(node.outputs(), is_tensor)) {
    return std::nullopt;
  }
  check_load_stop(node.graph().load_budget().stop);
  try {
    if (!spend_on(node)) return std::nullopt;
    std::vector<Value> inputs;
    for (const EdgePtr& input : node.inputs()) inputs.push_back(input ? Value(contents_of(input)) : Value());
    std::vector<Tensor> outputs;
    for (const Value& value : evaluate(node, inputs)) outputs.push_back(value.tensor());
    return outputs;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled || error.code() == ErrorCode::FileAccess) throw;
    return std::nullopt;
  }
}

}  // namespace ferrule
