#include "onnx/attribute_check.h"

namespace ferrule::onnx {
namespace {

// A hint about memory that dozens of operators took in their first version. Their specs do not list it.
constexpr std::string_view kConsumedInputs = "consumed_inputs";
constexpr int64_t kLastOpsetWithConsumedInputs = 5;

// A model cannot flood the log.
constexpr size_t kMostWarnings = 100;

[[noreturn]] void refuse(const std::string& name, int64_t opset, int64_t first, int64_t last) {
  fail(ErrorCode::InvalidModel,
       "the attribute {} belongs to another version of the operator: {}, and the model has opset {}", quote(name),
       opset < first ? format_text("it came with opset {}", first) : format_text("it ended with opset {}", last),
       opset);
}

}  // namespace

void AttributeCheck::apply(const NodeOutline& node, const AttributeSpecs& specs, NodeHeader& header) {
  Strings dropped;
  for (const auto& [name, value] : header.attributes.entries()) {
    if (const AttributeSpec* spec = specs.find(name, header.opset)) {
      if (!spec->is_in(header.opset)) refuse(name, header.opset, spec->first_opset, spec->last_opset);
      continue;
    }
    dropped.push_back(name);
    if (name == kConsumedInputs && header.domain.empty()) {
      if (header.opset > kLastOpsetWithConsumedInputs) refuse(name, header.opset, 1, kLastOpsetWithConsumedInputs);
    } else if (!name.starts_with("__")) {  // ONNX leaves such names to tools, for their own notes
      warn(node, name);
    }
  }
  for (const std::string& name : dropped) header.attributes.erase(name);
}

void AttributeCheck::warn(const NodeOutline& node, const std::string& name) {
  if (!options_.on_warning || warned_.size() >= kMostWarnings || !warned_.emplace(node.op_type, name).second) return;
  options_.on_warning(format_text("{}: the attribute {} is unknown, and is ignored", node, quote(name)));
}

}  // namespace ferrule::onnx
