// ferrule inspect

#include <algorithm>
#include <map>

#include "cli/command.h"
#include "cli/json.h"
#include "cli/node_table.h"
#include "cli/provider_arguments.h"
#include "cli/terminal.h"
#include "ferrule/diagnose.h"
#include "ferrule/model_info.h"

namespace ferrule::cli {
namespace {

constexpr const char* kDetails =
    R"(Works on models that ferrule cannot run too, and says what stands in the way. With a provider, it shows
which nodes that takes.

Examples:
  ferrule inspect model.onnx
  ferrule inspect model.onnx --json | jq '.inputs[].name'
  ferrule inspect model.onnx --dot --optimized | dot -Tsvg > model.svg
  ferrule inspect model.onnx --nodes --dim batch=1
  ferrule inspect model.onnx --declined
  ferrule inspect model.onnx --plain
  ferrule inspect model.onnx --check > /dev/null && echo supported)";

struct InspectArguments {
  std::string path;
  bool json = false;
  bool check = false;
  bool declined = false;
  bool plain = false;
  bool dot = false;
  bool nodes = false;
  bool operators = false;
  std::vector<std::string> more_paths;
  std::vector<std::string> dimensions;
  bool optimized = false;
  ProviderArguments provider;
};

std::vector<OperatorCount> commonest_first(const List<OperatorCount>& operators) {
  std::vector<OperatorCount> sorted = operators.to_vector();
  std::ranges::stable_sort(sorted, std::greater(), &OperatorCount::count);
  return sorted;
}

// A dimension is its size, its name, or null.
Json shape_json(const Type& type) {
  if (!type.has_shape()) return nullptr;
  Json shape = Json::array();
  for (const Dimension& dimension : type.shape()) {
    shape.push_back(dimension.size >= 0      ? Json(dimension.size)
                    : dimension.name.empty() ? Json()
                                             : Json(dimension.name));
  }
  return shape;
}

Json values_json(const List<ValueInfo>& values) {
  Json list = Json::array();
  for (const auto& [name, type, denotation] : values) {
    const Json dtype = type.kind() == Kind::Tensor ? Json(to_string(type.dtype())) : Json();
    list.push_back({{"name", name}, {"type", to_string(type)}, {"dtype", dtype}, {"shape", shape_json(type)}});
  }
  return list;
}

Json model_json(const ModelInfo& model) {
  Json opsets = Json::object();
  for (const Opset& opset : model.opsets) opsets[opset.domain] = opset.version;
  Json metadata = Json::object();
  for (const Property& property : model.metadata) metadata[property.key] = property.value;
  Json operators = Json::array();
  for (const OperatorCount& op : commonest_first(model.operators)) {
    operators.push_back({{"domain", op.domain}, {"name", op.name}, {"count", op.count}, {"supported", op.supported}});
  }
  return {
      {"ir_version", model.ir_version},
      {"opsets", opsets},
      {"producer_name", model.producer_name},
      {"producer_version", model.producer_version},
      {"domain", model.domain},
      {"model_version", model.has_model_version ? Json(model.model_version) : Json()},
      {"description", model.description},
      {"graph_name", model.graph_name},
      {"graph_description", model.graph_description},
      {"metadata", metadata},
      {"inputs", values_json(model.inputs)},
      {"optional_inputs", values_json(model.optional_inputs)},
      {"outputs", values_json(model.outputs)},
      {"operators", operators},
      {"unsupported", model.unsupported.to_vector()},
  };
}

// Metadata can hold a whole vocabulary.
std::string shortened(const std::string& text) {
  constexpr std::size_t kLongest = 300;
  if (text.size() <= kLongest) return text;
  return fmt::format("{}... ({} bytes; --json gives them all)", text.substr(0, kLongest), text.size());
}

Table overview(const ModelInfo& model) {
  std::string opsets;
  for (const Opset& opset : model.opsets) {
    opsets += fmt::format("{}{} {}", opsets.empty() ? "" : ", ", opset.domain, opset.version);
  }
  Table rows = {
      {"IR version", std::to_string(model.ir_version)},
      {"opsets", opsets},
      {"producer", model.producer_name + (model.producer_version.empty() ? "" : " " + model.producer_version)},
      {"domain", model.domain},
      {"version", model.has_model_version ? std::to_string(model.model_version) : ""},
      {"description", shortened(model.description)},
      {"graph", model.graph_name},
      {"graph description", shortened(model.graph_description)},
  };
  std::erase_if(rows, [](const auto& row) { return row.back().empty(); });
  return rows;
}

void print_model(const ModelInfo& model) {
  print_table("Model", overview(model));
  print_values("Inputs", model.inputs);
  print_values("Inputs with defaults", model.optional_inputs);
  print_values("Outputs", model.outputs);

  Table metadata;
  for (const Property& property : model.metadata) metadata.push_back({property.key, shortened(property.value)});
  print_table("Metadata", metadata);

  Table operators;
  std::int64_t nodes = 0;
  for (const OperatorCount& op : commonest_first(model.operators)) {
    const std::string name = op.domain == "ai.onnx" ? op.name : op.domain + "." + op.name;
    operators.push_back({name, std::to_string(op.count), op.supported ? "" : "unsupported"});
    nodes += op.count;
  }
  print_table(fmt::format("Operators ({} in all)", nodes), operators);

  Table unsupported;
  for (const std::string& reason : model.unsupported) unsupported.push_back({reason});
  print_table("Unsupported", unsupported);
}

void print_declined(const List<DeclinedRewrite>& declined, bool as_json) {
  Json list = Json::array();
  Table rows;
  for (const auto& [node, rewrite, reason] : declined) {
    list.push_back({{"node", node}, {"rewrite", rewrite}, {"reason", reason}});
    rows.push_back({node, rewrite + ": " + reason});
  }
  if (as_json) return print_json(list);
  if (rows.empty()) fmt::print("No rewrite declined\n");
  print_table("Rewrites that declined", rows);
}

void print_plain(const List<PlainNode>& nodes, bool as_json) {
  Json list = Json::array();
  Table rows;
  for (const auto& [node, op] : nodes) {
    list.push_back({{"node", node}, {"op", op}});
    rows.push_back({op, node});
  }
  if (as_json) return print_json(list);
  if (rows.empty()) fmt::print("No node runs on a plain kernel\n");
  print_table("Nodes on plain kernels", rows);
}

// It takes a load, which may fail for a model that can still be described.
Table plain_summary(const std::string& path) try {
  constexpr std::size_t kNamed = 3;
  const Progress progress("Choosing kernels");
  std::map<std::string, std::vector<std::string>> by_operator;
  for (const auto& [node, op] : plain_nodes(path)) by_operator[op].push_back(node);
  Table rows;
  for (const auto& [op, nodes] : by_operator) {
    std::string names;
    for (std::size_t i = 0; i < std::min(nodes.size(), kNamed); ++i) names += (names.empty() ? "" : ", ") + nodes[i];
    if (nodes.size() > kNamed && !names.empty()) names += ", ...";
    rows.push_back({op, std::to_string(nodes.size()), shortened(names)});
  }
  return rows.empty() ? Table{{"none"}} : rows;
} catch (const Error& error) {
  return {{fmt::format("unknown, since the model does not load: {}", error.what())}};
}

void print_needed(const InspectArguments& arguments) {
  std::vector<std::filesystem::path> models{arguments.path};
  models.insert(models.end(), arguments.more_paths.begin(), arguments.more_paths.end());
  const auto needed = [&] {
    const Progress progress("Optimising the models");
    return needed_operators(models);
  }();
  Json families = Json::object();
  Table rows;
  std::string option = "-DFERRULE_OPERATORS=";
  for (const auto& [family, operators] : needed) {
    families[family] = operators.to_vector();
    option += (rows.empty() ? "" : ",") + family;
    std::string names;
    for (const std::string& name : operators) {
      names += (names.empty() ? "" : ", ") + name;
      option += "," + name;
    }
    rows.push_back({family, names});
  }
  if (arguments.json) return print_json({{"families", families}, {"cmake_option", option}});
  print_table("Families with their operators, and other parts, that are needed", rows);
  print_table("For a small build, give CMake", {{option}});
}

void inspect_model(const InspectArguments& arguments) {
  if (arguments.operators && (arguments.dot || arguments.declined || arguments.plain || arguments.nodes))
    refuse("--operators goes only with --json");
  if (arguments.operators) return print_needed(arguments);
  if (!arguments.more_paths.empty())
    refuse("only --operators takes several models, found {} too", quote(arguments.more_paths.front()));
  if (arguments.dot && arguments.json) refuse("--dot and --json do not go together");
  if (arguments.optimized && !arguments.dot) refuse("--optimized needs --dot");
  if (arguments.dot && arguments.declined) refuse("--dot and --declined do not go together");
  if (arguments.plain && (arguments.dot || arguments.declined))
    refuse("--plain goes with neither --dot nor --declined");
  if (arguments.nodes && (arguments.dot || arguments.declined || arguments.plain))
    refuse("--nodes goes only with --dim and --json");
  if (!arguments.nodes && !arguments.dimensions.empty()) refuse("--dim needs --nodes");
  if (const std::optional<Device> device = arguments.provider.device()) {
    if (arguments.dot || arguments.declined || arguments.plain || arguments.nodes)
      refuse("a provider goes only with --json");
    return print_placement(Session(arguments.path, {.device = device}).placement(), arguments.json);
  }
  if (arguments.nodes) return print_nodes(arguments.path, arguments.dimensions, arguments.json);
  std::string drawing;
  List<PlainNode> plain;
  List<DeclinedRewrite> declined;
  const ModelInfo model = [&] {
    const Progress progress("Reading the model");
    if (arguments.dot) drawing = to_dot(arguments.path, arguments.optimized);
    if (arguments.declined) declined = declined_rewrites(arguments.path);
    if (arguments.plain) plain = plain_nodes(arguments.path);
    return inspect(arguments.path);
  }();
  if (arguments.dot) {
    fmt::print("{}", drawing);
  } else if (arguments.declined) {
    print_declined(declined, arguments.json);
  } else if (arguments.plain) {
    print_plain(plain, arguments.json);
  } else if (arguments.json) {
    print_json(model_json(model));
  } else {
    print_model(model);
    if (model.unsupported.empty()) print_table("Nodes on plain kernels", plain_summary(arguments.path));
  }
  if (arguments.check && !model.unsupported.empty()) {
    throw UnsupportedError(ErrorCode::Unsupported, fmt::format("ferrule cannot run {}", quote(arguments.path)));
  }
}

}  // namespace

Command inspect_command() {
  const auto arguments = std::make_shared<InspectArguments>();
  return {"inspect", "Describe a model: its inputs, outputs, metadata and operators", kDetails,
          arguments->provider.options_after({
              {"MODEL", "", &arguments->path, "An ONNX file"},
              {"MORE", "", &arguments->more_paths, "With --operators: further models"},
              {"--operators", "", &arguments->operators, "List what a small build needs for the models"},
              {"--json", "", &arguments->json, "Print JSON"},
              {"--nodes", "", &arguments->nodes, "List the nodes, with their shapes, parameters and operations"},
              {"--dim", "NAME=SIZE", &arguments->dimensions, "With --nodes: the size of a named dimension"},
              {"--dot", "", &arguments->dot, "Print the graph in Graphviz's DOT language"},
              {"--optimized,--optimised,--optimize", "", &arguments->optimized, "With --dot: the graph as it runs"},
              {"--declined", "", &arguments->declined, "List the rewrites that were not applied, and why"},
              {"--plain", "", &arguments->plain, "List every node that will run on a plain kernel"},
              {"--check", "", &arguments->check, "Exit with 5 if anything is unsupported"},
          }),
          [arguments] { inspect_model(*arguments); }};
}

}  // namespace ferrule::cli
