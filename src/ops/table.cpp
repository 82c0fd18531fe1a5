#include "ops/table.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "ops/family_list.h"

namespace ferrule {
namespace {

auto key_of(const OperatorSpec* spec) {
  return std::tuple<std::string_view, std::string_view, int64_t>(spec->domain, spec->name, spec->since);
}

void check_count(size_t count, Arity arity, std::string_view what) {
  if (count >= arity.least && count <= arity.most) return;
  const std::string expected = arity.most == arity.least ? std::to_string(arity.least)
                               : arity.most == kVariadic ? format_text("at least {}", arity.least)
                                                         : format_text("{} to {}", arity.least, arity.most);
  fail(ErrorCode::InvalidModel, "expected {} {}, found {}", expected, what, count);
}

}  // namespace

void OperatorRegistry::add(OperatorFamily family) {
  const auto shared = std::make_shared<const OperatorFamily>(std::move(family));
  std::vector<const OperatorSpec*> sorted = sorted_;
  for (const OperatorSpec& spec : *shared) sorted.push_back(&spec);
  std::ranges::sort(sorted, {}, key_of);
  if (const auto twice = std::ranges::adjacent_find(sorted, {}, key_of); twice != sorted.end()) {
    fail(ErrorCode::InvalidArgument, "the operator {} of domain {} is defined twice for opset {}",
         quote((*twice)->name), quote((*twice)->domain), (*twice)->since);
  }
  families_.push_back(shared);
  sorted_ = std::move(sorted);
}

const OperatorSpec* OperatorRegistry::find(std::string_view domain, std::string_view name, int64_t opset) const {
  const auto after = std::ranges::upper_bound(sorted_, std::tuple(domain, name, opset), {}, key_of);
  if (after == sorted_.begin()) return nullptr;
  const OperatorSpec* spec = *std::prev(after);
  return spec->domain == domain && spec->name == name ? spec : nullptr;
}

void bind(Node& node) {
  node.spec = node.graph().operators().find(node.domain, node.op_type, node.opset);
  if (node.spec == nullptr)
    fail(ErrorCode::UnknownOperator, "{}: opset {} has no such operator{}", node, node.opset, small_build_advice());
  node.attributes.use_defaults(node.spec->attributes, node.opset);
  try {
    const Arity inputs = node.spec->inputs_in(node.opset);
    size_t input_count = node.inputs().size();
    while (input_count > inputs.least && !node.input(input_count - 1)) --input_count;
    const bool is_older = node.opset < node.spec->older.before;
    const std::string in_opset = is_older ? format_text(" in opset {}", node.opset) : "";
    check_count(input_count, inputs, "inputs" + in_opset);
    check_count(node.outputs().size(), node.spec->outputs_in(node.opset), "outputs" + in_opset);
    for (size_t index = 0; index < inputs.least; ++index) {
      require(node.input(index) != nullptr, "input {} is missing", index);
    }
    if (node.spec->make) node.op = node.spec->make(node);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", node, error.what());
  }
}

}  // namespace ferrule
