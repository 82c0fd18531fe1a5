// Drawing a graph in the DOT language.
#include <unordered_map>

#include "exec/backend.h"
#include "ferrule/diagnose.h"
#include "onnx/outline.h"
#include "onnx/reader.h"
#include "passes/passes.h"
#include "session/compile.h"
#include "session/loading.h"

namespace ferrule {
namespace {

// escape() covers quotes and backslashes. Graphviz also reads HTML's entities.
std::string label_text(std::string_view text) {
  std::string label;
  for (const char letter : escape(text)) label += letter == '&' ? "&amp;" : std::string(1, letter);
  return label;
}

std::string type_text(const Fact& fact) {
  return fact.is_typed() ? label_text(to_string(fact.type())) : "";
}

// "weights: ", where the operator names its inputs.
std::string role_of(const Node& node, size_t input) {
  return node.spec != nullptr && input < node.spec->input_names.size() ? node.spec->input_names[input] + ": " : "";
}

// Internal operators have only numbers, texts and lists of them.
std::string attribute_text(const Attribute& attribute) {
  const auto text_of = []<class T>(const T& value) -> std::string {
    if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, Floats> || std::is_same_v<T, Strings>) {
      std::string list;
      for (const auto& item : value) list += format_text(list.empty() ? "{}" : ", {}", item);
      return "[" + list + "]";
    } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
      return format_text("{}", value);
    } else {
      return "...";
    }
  };
  return label_text(std::visit(text_of, attribute));
}

class Drawing {
 public:
  Drawing(const Model& model, bool is_optimized) : is_optimized_(is_optimized) {
    const Graph& graph = *model.graph;
    for (size_t index = 0; index < graph.inputs().size(); ++index) {
      const Edge& input = *graph.inputs()[index];
      if (index < model.info.inputs.size()) {
        sources_[&input] = add_terminal(input.name, model.info.inputs[index].type);
      }
    }
    add_nodes(graph);
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      const ValueInfo output = model.info.outputs[index];
      add_arrow(*graph.outputs()[index], add_terminal(output.name, output.type));
    }
  }

  // Arrows come last: inside a cluster they would pull their ends into it.
  std::string text() const {
    return "digraph model {\n  node [shape=box, fontname=Helvetica];\n  edge [fontname=Helvetica, fontsize=10];\n" +
           shapes_ + arrows_ + "}\n";
  }

 private:
  size_t add_shape(const std::string& label, std::string_view style) {
    shapes_ += format_text("  n{} [label=\"{}\"{}];\n", count_, label, style);
    return count_++;
  }

  size_t add_terminal(const std::string& name, const Type& type) {
    return add_shape(label_text(name) + "\\n" + label_text(to_string(type)), ", shape=ellipse");
  }

  void add_arrow(const Edge& edge, size_t to, const std::string& role = "") {
    const auto from = sources_.find(&edge);
    if (from == sources_.end()) return;
    arrows_ += format_text("  n{} -> n{} [label=\"{}\"];\n", from->second, to, role + type_text(edge.fact));
  }

  void add_nodes(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      if (node.is_removed()) continue;
      const bool is_tuned = is_optimized_ && dynamic_cast<const TunedOperator*>(node.op.get()) != nullptr;
      const size_t shape = add_shape(label_of(node), is_tuned ? ", style=filled, fillcolor=lightblue" : "");
      for (size_t index = 0; index < node.inputs().size(); ++index) {
        if (node.input(index)) add_arrow(*node.input(index), shape, role_of(node, index));
      }
      for (const Subgraph& subgraph : node.subgraphs()) add_subgraph(subgraph, shape);
      for (const EdgePtr& output : node.outputs()) sources_[output.get()] = shape;
    }
  }

  // Weights are listed in their users' boxes, or they would crowd out the nodes.
  std::string label_of(const Node& node) const {
    constexpr size_t kMostListed = 6;
    std::string label = label_text(node.op_type);
    if (!node.domain.empty()) label += " (" + label_text(node.domain) + ")";
    if (!node.name.empty()) label += "\\n" + label_text(node.name);
    if (node.domain == kInternalDomain) {
      for (const auto& [name, value] : node.attributes.entries()) label += "\\n" + name + " = " + attribute_text(value);
    }
    const auto* tuned = dynamic_cast<const TunedOperator*>(node.op.get());
    for (size_t index = 0, listed = 0; index < node.inputs().size(); ++index) {
      const EdgePtr& input = node.input(index);
      const Fact* weight = input && !sources_.contains(input.get()) ? &input->fact
                           : tuned != nullptr                       ? tuned->packed_input(index)
                                                                    : nullptr;
      if (weight != nullptr && weight->is_typed() && listed++ < kMostListed) {
        label += "\\n" + role_of(node, index) + type_text(*weight);
      }
    }
    return label;
  }

  void add_subgraph(const Subgraph& subgraph, size_t owner) {
    shapes_ += format_text("  subgraph cluster_{} {{\n  label=\"{}\";\n", count_++, label_text(subgraph.name));
    for (const EdgePtr& input : subgraph.graph->inputs()) {
      sources_[input.get()] = add_shape(label_text(input->name), ", shape=ellipse");
    }
    add_nodes(*subgraph.graph);
    shapes_ += "  }\n";
    for (const EdgePtr& output : subgraph.graph->outputs()) add_arrow(*output, owner);
  }

  const bool is_optimized_;
  std::unordered_map<const Edge*, size_t> sources_;
  size_t count_ = 0;
  std::string shapes_;
  std::string arrows_;
};

// The edges by name, the innermost scope's last.
using Scopes = std::vector<std::unordered_map<std::string, EdgePtr>>;

// Only nodes and their connections, which a model with unknown operators has too.
void sketch(const onnx::GraphOutline& outline, Scopes& scopes, Graph& graph) {
  const auto find = [&](const std::string& name) {
    for (auto scope = scopes.rbegin(); !name.empty() && scope != scopes.rend(); ++scope) {
      if (scope->contains(name)) return scope->at(name);
    }
    return std::make_shared<Edge>();
  };
  for (const onnx::NodeOutline& node : outline.nodes) {
    std::vector<EdgePtr> inputs;
    for (const std::string& name : node.inputs) inputs.push_back(find(name));
    Node& added =
        graph.insert(graph.result(), {node.op_type, {}, node.domain, 0, node.name}, inputs, node.outputs.size());
    for (const onnx::AttributeOutline& attribute : node.attributes) {
      if (!attribute.graph) continue;
      Graph& subgraph = added.add_subgraph(attribute.name);
      scopes.emplace_back();
      for (const auto& input : attribute.graph->inputs) scopes.back()[input.name] = subgraph.add_input(input.name, {});
      sketch(*attribute.graph, scopes, subgraph);
      scopes.pop_back();
    }
    for (size_t index = 0; index < node.outputs.size(); ++index)
      scopes.back()[node.outputs[index]] = added.output(index);
  }
  for (const onnx::ValueOutline& output : outline.outputs) graph.add_output(find(output.name));
}

Model sketch_model(const std::filesystem::path& path) {
  Model model{.info = onnx::read_model_info(path, default_operators())};
  model.graph->use_operators(default_operators());
  onnx::Source source(path);
  onnx::ModelOutline outline = onnx::read_outline(source);
  onnx::sort_nodes(outline.graph);
  Scopes scopes(1);
  for (const ValueInfo& input : model.info.inputs) scopes.back()[input.name] = model.graph->add_input(input.name, {});
  sketch(outline.graph, scopes, *model.graph);
  return model;
}

// Whatever keeps a model from loading, its drawing may help to find out why.
Model model_as_written(const std::filesystem::path& path) try {
  Model model = onnx::read_model(path, read_options());
  passes::infer(*model.graph);
  return model;
} catch (const Error&) {
  return sketch_model(path);
}

}  // namespace

std::string to_dot(const std::filesystem::path& model, bool optimized) {
  return Drawing(optimized ? optimized_model(model) : model_as_written(model), optimized).text();
}

}  // namespace ferrule
