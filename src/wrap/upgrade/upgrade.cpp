#include "wrap/upgrade/upgrade.h"

#include <algorithm>
#include <map>

#include "onnx/outline.h"
#include "ops/table.h"
#include "wrap/upgrade/old_node.h"

namespace ferrule::wrapping {
namespace {

std::vector<Proto*> standard_imports(Proto& holder, Proto::Number number) {
  std::vector<Proto*> imports = holder.children(number);
  std::erase_if(imports, [](const Proto* import) { return !is_standard_domain(import->text(pair_field::kKey)); });
  return imports;
}

void set_imports(Proto& holder, Proto::Number number, int64_t opset) {
  if (standard_imports(holder, number).empty()) holder.add(number, Proto()).set(pair_field::kKey, std::string());
  for (Proto* import : standard_imports(holder, number)) import->set(pair_field::kValue, opset);
}

bool covers(const Change& change, const std::string& op_type) {
  return change.op_types == "*" || format_text(" {} ", change.op_types).find(" " + op_type + " ") != std::string::npos;
}

void upgrade_node(OldNode& node, int64_t from, int64_t to) {
  for (const std::span<const Change> changes : {early_changes(), later_changes()}) {
    for (const Change& change : changes) {
      if (from < change.since && change.since <= to && covers(change, node.op_type)) change.restate(node);
    }
  }
  if (node.op_type != "Constant" && node.operators().find("", node.op_type, to) == nullptr) {
    unsupported("opset {} has no such operator", to);
  }
}

void upgrade_body(Body body, const Surroundings& surroundings, int64_t opset) {
  for (Proto& proto : body.proto->take(body.node_number())) {
    if (!is_standard_domain(proto.text(node_field::kDomain))) {
      body.proto->add(body.node_number(), std::move(proto));
      continue;
    }
    const NodeOutline outline{.name = proto.text(node_field::kName),
                              .op_type = proto.text(node_field::kOpType),
                              .outputs = proto.texts(node_field::kOutput)};
    OldNode node(std::move(proto), surroundings);
    with_context([&] { return to_string(outline); }, [&] { upgrade_node(node, surroundings.opset, opset); });
    node.append_to(body);
  }
}

using FunctionName = std::pair<std::string, std::string>;

// For each operator of another domain, the attributes to which all its nodes give a value.
std::map<FunctionName, std::set<std::string>> attributes_of_calls(Proto& model) {
  std::map<FunctionName, std::set<std::string>> common;
  for (const Body outermost : outermost_bodies(model)) {
    for_each_body(outermost, [&](Body body) {
      for (Proto* node : body.nodes()) {
        std::set<std::string> given;
        for (const Proto* attribute : node->children(node_field::kAttribute)) {
          if (!attribute->has(attribute_field::kReference)) given.insert(attribute->text(attribute_field::kName));
        }
        const FunctionName name{node->text(node_field::kDomain), node->text(node_field::kOpType)};
        std::erase_if(common.try_emplace(name, given).first->second,
                      [&](const std::string& attribute) { return !given.contains(attribute); });
      }
    });
  }
  return common;
}

// Before IR version 4, every initializer had to be listed as an input. Now that would invite a run to replace it, and
// keep runtimes from folding it.
void unlist_initializers(Proto& graph) {
  std::set<std::string> names;
  for (const Proto* tensor : graph.children(graph_field::kInitializer)) names.insert(tensor->text(tensor_field::kName));
  graph.erase_if(graph_field::kInput,
                 [&](const Proto& input) { return names.contains(input.text(value_info_field::kName)); });
}

}  // namespace

int64_t standard_opset(Proto& model) {
  const std::vector<Proto*> imports = standard_imports(model, model_field::kOpsetImport);
  // Imports came with IR version 3.
  if (imports.empty()) return model.integer(model_field::kIrVersion) < 3 ? 1 : 0;
  return imports.back()->integer(pair_field::kValue);
}

void upgrade(Proto& model, int64_t opset, Names& names, Facts& facts) {
  const int64_t old_opset = standard_opset(model);
  const int64_t ir_version = model.integer(model_field::kIrVersion);
  // Once functions are inlined, their values' names mix with the graph's.
  const bool has_functions = model.has(model_field::kFunction);
  auto given_attributes = has_functions ? attributes_of_calls(model) : std::map<FunctionName, std::set<std::string>>();
  for (const Body outermost : outermost_bodies(model)) {
    Proto& proto = *outermost.proto;
    Surroundings surroundings{old_opset, facts.operators(), names, has_functions ? nullptr : &facts};
    if (outermost.is_function) {
      for (const Proto* import : standard_imports(proto, function_field::kOpsetImport)) {
        surroundings.opset = import->integer(pair_field::kValue);
      }
      if (surroundings.opset >= opset) continue;
      set_imports(proto, function_field::kOpsetImport, opset);
      surroundings.sure_attributes =
          given_attributes[{proto.text(function_field::kDomain), proto.text(function_field::kName)}];
      for (const Proto* fallback : proto.children(function_field::kDefault)) {
        surroundings.sure_attributes.insert(fallback->text(attribute_field::kName));
      }
    }
    for_each_body(outermost, [&](Body body) {
      upgrade_body(body, surroundings, opset);
      if (ir_version < 4 && !body.is_function) unlist_initializers(*body.proto);
    });
  }
  set_imports(model, model_field::kOpsetImport, opset);
  // The IR versions that came with these opsets.
  model.set(model_field::kIrVersion, std::max<int64_t>(ir_version, opset > kFirstUpgrade ? 9 : 8));
}

}  // namespace ferrule::wrapping
