#include "ops/table.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace ferrule {
namespace {

constinit const Registration* newest_registration = nullptr;

auto key_of(const OperatorSpec* spec) {
  return std::tuple(spec->domain, spec->name, spec->since);
}

void check_count(size_t count, Arity arity, std::string_view what) {
  if (count >= arity.least && count <= arity.most) return;
  const std::string expected = arity.most == arity.least ? std::to_string(arity.least)
                               : arity.most == kVariadic ? format_text("at least {}", arity.least)
                                                         : format_text("{} to {}", arity.least, arity.most);
  fail(ErrorCode::InvalidModel, "expected {} {}, found {}", expected, what, count);
}

}  // namespace

Registration::Registration(std::span<const OperatorSpec> specs) noexcept
    : specs_(specs), next_(std::exchange(newest_registration, this)) {}

const std::vector<const OperatorSpec*>& all_operators() {
  // Never freed, since other threads may load a model while the process exits.
  static const auto* const table = [] {
    std::vector<const OperatorSpec*> specs;
    for (const Registration* entry = newest_registration; entry != nullptr; entry = entry->next_) {
      for (const OperatorSpec& spec : entry->specs_) specs.push_back(&spec);
    }
    std::ranges::sort(specs, {}, key_of);
    return new std::vector(std::move(specs));
  }();
  return *table;
}

const OperatorSpec* find_operator(std::string_view domain, std::string_view name, int64_t opset) {
  const auto& table = all_operators();
  const auto after = std::ranges::upper_bound(table, std::tuple(domain, name, opset), {}, key_of);
  if (after == table.begin()) return nullptr;
  const OperatorSpec* spec = *std::prev(after);
  return spec->domain == domain && spec->name == name ? spec : nullptr;
}

void bind(Node& node) {
  node.spec = find_operator(node.domain, node.op_type, node.opset);
  if (node.spec == nullptr) fail(ErrorCode::UnknownOperator, "{}: opset {} has no such operator", node, node.opset);
  try {
    size_t input_count = node.inputs().size();
    while (input_count > node.spec->inputs.least && !node.input(input_count - 1)) --input_count;
    check_count(input_count, node.spec->inputs, "inputs");
    check_count(node.outputs().size(), node.spec->outputs, "outputs");
    for (size_t index = 0; index < node.spec->inputs.least; ++index) {
      require(node.input(index) != nullptr, "input {} is missing", index);
    }
    if (node.spec->make != nullptr) node.op = node.spec->make(node);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", node, error.what());
  }
}

}  // namespace ferrule
