#include "cli/node_table.h"

#include "cli/filled_inputs.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "ferrule/diagnose.h"

namespace ferrule::cli {
namespace {

struct Totals {
  std::size_t nodes = 0;
  std::size_t unknown = 0;  // nodes whose operations are not known
  std::int64_t parameters = 0;
  double operations = 0;

  void add(const NodeInfo& node) {
    ++nodes;
    unknown += node.operations ? 0 : 1;
    parameters += node.parameters;
    operations += node.operations.value_or(0);
  }
};

// Such as "1.25 G".
std::string count_text(double count) {
  std::size_t unit = 0;
  for (; count >= 999.5 && unit < 4; ++unit) count /= 1000;
  return unit == 0 ? fmt::format("{:.0f}", count) : fmt::format("{:.3g} {}", count, " kMGT"[unit]);
}

std::vector<std::string> row_of(const std::string& title, const Totals& totals) {
  return {title, std::to_string(totals.nodes), count_text(static_cast<double>(totals.parameters)),
          totals.unknown == totals.nodes ? "?" : count_text(totals.operations) + (totals.unknown > 0 ? " + ?" : "")};
}

std::string values_text(const List<ValueInfo>& values) {
  std::string text;
  for (const ValueInfo& value : values)
    text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", value.name, to_string(value.type));
  return text;
}

Json nodes_json(const List<NodeInfo>& nodes, const Totals& totals) {
  const auto values_json = [](const List<ValueInfo>& values) {
    Json list = Json::array();
    for (const ValueInfo& value : values) list.push_back({{"name", value.name}, {"type", to_string(value.type)}});
    return list;
  };
  Json list = Json::array();
  for (const NodeInfo& node : nodes) {
    list.push_back({{"node", node.node},
                    {"op", node.op},
                    {"inputs", values_json(node.inputs)},
                    {"outputs", values_json(node.outputs)},
                    {"parameters", node.parameters},
                    {"operations", node.operations ? Json(*node.operations) : Json()}});
  }
  return {{"nodes", list},
          {"parameters", totals.parameters},
          {"operations", totals.unknown == 0 ? Json(totals.operations) : Json()}};
}

}  // namespace

void print_nodes(const std::string& model, const std::vector<std::string>& dimensions, bool as_json) {
  const List<NodeInfo> nodes = [&] {
    const Progress progress("Reading the model");
    return list_nodes(model, ShapeChooser(inspect(model).inputs, {.dimensions = dimensions}).given_sizes());
  }();
  Totals all;
  std::map<std::string, Totals> by_operator;
  Table rows{{"operator", "parameters", "operations", "node", "outputs"}};
  for (const NodeInfo& node : nodes) {
    all.add(node);
    by_operator[node.op].add(node);
    rows.push_back({node.op, count_text(static_cast<double>(node.parameters)),
                    node.operations ? count_text(*node.operations) : "?", node.node, values_text(node.outputs)});
  }
  if (as_json) return print_json(nodes_json(nodes, all));
  print_table("Nodes", rows);

  Table totals{{"operator", "nodes", "parameters", "operations"}};
  for (const auto& [op, own] : by_operator) totals.push_back(row_of(op, own));
  totals.push_back(row_of("all", all));
  print_table("Totals", totals);
  if (all.unknown > 0)
    print_note(fmt::format("the operations of {} nodes are not known; --dim fixes a free size", all.unknown));
}

}  // namespace ferrule::cli
