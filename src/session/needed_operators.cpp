// A small build needs the parts without which a model is lowered differently, the operators that the model names, and
// each that a rewrite makes on the way.
#include <set>
#include <typeinfo>

#include "base/parts.h"
#include "cpu/backend.h"
#include "ferrule/diagnose.h"
#include "ops/family_list.h"
#include "session/compile.h"

namespace ferrule {
namespace {

// Sizes and conditions are not worth a tuned kernel.
bool only_counts(const Node& node) {
  const auto counts = [](const EdgePtr& edge) {
    return !edge || edge->fact.dtype == DType::Int64 || edge->fact.dtype == DType::Int32 ||
           edge->fact.dtype == DType::Bool;
  };
  return std::ranges::all_of(node.inputs(), counts) && std::ranges::all_of(node.outputs(), counts);
}

// The operator, the method and the class of each node that does the model's work.
std::vector<std::string> lowered(const std::filesystem::path& path, const SessionOptions& options,
                                 const OperatorRegistry& operators = default_operators()) {
  const Model model = optimized_model(path, options, operators);
  std::vector<std::string> steps;
  for_each_node(*model.graph, [&](const Node& node) {
    if (!node.op || only_counts(node)) return;
    const Operator& op = *node.op;
    const std::string method = node.attributes.has("method") ? node.attributes.get<std::string>("method") : "";
    steps.push_back(node.op_type + method + typeid(op).name());
  });
  return steps;
}

PartSet needed_parts(const std::filesystem::path& path) {
  const SessionOptions options{.precision = Precision::Default};
  const std::vector<std::string> whole = lowered(path, options);
  PartSet spare = 0;
  for (const PartInfo& info : kParts) {
    try {
      const WithoutParts trial(spare | bit_of(info.part));
      if (lowered(path, options) == whole) spare |= bit_of(info.part);
    } catch (const UnsupportedError&) {
      // The model cannot do without it.
    }
  }
  return ~spare;
}

std::map<std::string, std::set<std::string>> used_operators(const List<std::filesystem::path>& models) {
  std::map<std::string, std::set<std::string>> used;
  OperatorFamily watched = cpu::CpuBackend().operators();
  for (const NamedFamily& family : built_families()) {
    for (OperatorSpec& spec : family.operators()) {
      const auto note = [&used, group = std::string(family.name), name = spec.name] { used[group].insert(name); };
      const auto watch = [&]<class Function>(Function& function) {
        if (function) function = [note, inner = function](auto& node) { return note(), inner(node); };
      };
      watch(spec.make);
      watch(spec.expand);
      // The executor runs If and Loop itself.
      if (!spec.make && !spec.expand && spec.domain.empty()) note();
      watched.push_back(std::move(spec));
    }
  }
  OperatorRegistry registry;
  registry.add(std::move(watched));

  for (const std::filesystem::path& path : models) {
    // A session may rewrite the graph or not, and the precision changes what it becomes.
    lowered(path, {.precision = Precision::Default}, registry);
    lowered(path, {.precision = Precision::Fast, .rewrite = false}, registry);
  }
  return used;
}

}  // namespace

std::map<std::string, List<std::string>> needed_operators(const List<std::filesystem::path>& models) {
  PartSet parts = 0;
  for (const std::filesystem::path& path : models) parts |= needed_parts(path);
  std::map<std::string, List<std::string>> needed;
  for (const PartInfo& info : kParts) {
    if ((parts & bit_of(info.part)) != 0) needed[std::string(info.name)] = {};
  }
  const WithoutParts small(~parts);
  for (const auto& [family, names] : used_operators(models)) needed[family] = std::vector(names.begin(), names.end());
  return needed;
}

}  // namespace ferrule
