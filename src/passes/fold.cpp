#include "base/limits.h"
#include "ops/evaluate.h"
#include "passes/infer.h"
#include "passes/simplify.h"

namespace ferrule::passes {
namespace {

// An output that is this much larger than the inputs is generated, as by Expand, rather than converted. A small file
// can ask for any number of those, so their sum has a bound too.
constexpr size_t kLargestConversion = 8;
constexpr size_t kMostGeneratedBytes = 16 * limits::kFoldedBytes;

size_t bytes_of(const Tensor& tensor) {
  size_t bytes = tensor.byte_size();
  if (tensor.dtype() == DType::String) {
    for (const std::string& text : TensorView(tensor).span<std::string>()) bytes += text.size();
  }
  return bytes;
}

// A backend packs a product's weights from either order, so folding would only cost time and a second copy.
bool transposes_weights(const Node& node) {
  if (!node.is("Transpose") || node.output()->fact.dtype != DType::Float32 || permutation_of(node) != Ints{1, 0}) {
    return false;
  }
  return std::ranges::all_of(node.output()->uses(), [](const Use& use) {
    return use.node->is("MatMul") && use.input == 1 && use.node->input(0)->constant() == nullptr;
  });
}

bool is_foldable(const Node& node) {
  // The backend keeps quantised weights small, and multiplies them as they are.
  if (node.spec->has(kRandom) || node.op_type == "DequantizeLinear" || transposes_weights(node)) return false;
  const auto is_known = [](const EdgePtr& input) { return !input || input->constant() != nullptr; };
  const auto is_tensor = [](const EdgePtr& output) { return output->fact.is_tensor(); };
  return std::ranges::all_of(node.inputs(), is_known) && std::ranges::all_of(node.outputs(), is_tensor);
}

// Outputs whose shapes only the kernel can tell count for nothing.
size_t expected_bytes(const Node& node) {
  int64_t bytes = 0;
  for (const EdgePtr& output : node.outputs()) {
    const std::optional<Shape> shape = output->fact.shape();
    const auto width = static_cast<int64_t>(element_size(output->fact.dtype));
    if (shape) bytes = checked_add(bytes, shape->element_count() * width);
  }
  return static_cast<size_t>(bytes);
}

std::vector<Value> compute(const Node& node) {
  if (is_view(node)) {
    if (const auto shape = node.output()->fact.shape()) return {node.input(0)->constant()->reshaped(*shape)};
  }
  std::vector<Value> inputs;
  for (const EdgePtr& input : node.inputs()) inputs.push_back(input ? Value(*input->constant()) : Value());
  return evaluate(node, inputs);
}

void replace_by_constant(const EdgePtr& output, const Tensor& contents) {
  replace_edge(output, Edge::constant(contents, output->name));
}

bool fold_elements(Node& node) {
  bool has_folded = false;
  for (const EdgePtr& output : node.outputs()) {
    const std::optional<Tensor> contents = output->uses().empty() ? std::nullopt : known_contents(output->fact);
    if (contents) replace_by_constant(output, *contents);
    has_folded |= contents.has_value();
  }
  return has_folded;
}

}  // namespace

bool ConstantFolder::admits(size_t input_bytes, size_t output_bytes) const {
  if (output_bytes > std::max(limits::kFoldedBytes, input_bytes)) return false;
  return output_bytes <= kLargestConversion * input_bytes || generated_bytes_ + output_bytes <= kMostGeneratedBytes;
}

bool ConstantFolder::fold(Node& node) {
  if (fold_elements(node)) return true;
  if (!is_foldable(node)) return false;
  size_t input_bytes = 0;
  for (const EdgePtr& input : node.inputs()) input_bytes += input ? bytes_of(*input->constant()) : 0;
  std::vector<Tensor> results;
  size_t output_bytes = 0;
  try {
    if (!admits(input_bytes, expected_bytes(node))) return false;
    for (const Value& value : compute(node)) output_bytes += bytes_of(results.emplace_back(value.tensor()));
  } catch (const Error&) {
    // The run reports it, if the node ever runs.
    return false;
  }
  if (!admits(input_bytes, output_bytes)) return false;
  if (output_bytes > kLargestConversion * input_bytes) generated_bytes_ += output_bytes;
  // The last replacement removes the node, which frees the constants that only it used.
  for (size_t index = 0; index < results.size(); ++index) replace_by_constant(node.output(index), results[index]);
  return true;
}

}  // namespace ferrule::passes
