#include "ort/graphs/compiled_model.h"

#include "onnx/writer.h"
#include "ort/providers/claimed.h"
#include "placement/placement.h"

namespace ferrule::ort {
namespace {

// Gives the number of EPContext nodes.
size_t put_context_nodes(Graph& graph) {
  size_t count = 0;
  for_each_node(graph, [&](Node& node) {
    const auto* claimed = dynamic_cast<const Claimed*>(node.op.get());
    if (claimed == nullptr || !claimed->is_compiled) return;
    if (!claimed->context)
      refuse(claimed->assignment()->provider + " gave no EPContext node for a part that it compiled",
             OrtErrorCode::Fail);
    const NodeObject& context = *claimed->context;
    const auto edges_named = [&](const Strings& names, const std::vector<EdgePtr>& edges) {
      std::vector<EdgePtr> found;
      for (const std::string& name : names) {
        const auto edge = std::ranges::find(edges, name, &Edge::name);
        if (edge == edges.end())
          refuse(format_text("the EPContext node {} has the unknown value {}", quote(context.name), quote(name)),
                 OrtErrorCode::Fail);
        found.push_back(*edge);
      }
      return found;
    };
    const std::vector<EdgePtr> outputs = edges_named(context.output_names, node.outputs());
    if (outputs.size() != node.outputs().size())
      refuse("the EPContext node " + quote(context.name) + " lacks an output", OrtErrorCode::Fail);
    NodeHeader header{context.op_type, context.attributes, context.domain, 1, context.name};
    header.declared_outputs.resize(outputs.size());
    placement::replace_part({.nodes = {&node}}, std::move(header), edges_named(context.input_names, node.inputs()),
                            outputs);
    ++count;
  });
  return count;
}

}  // namespace

std::filesystem::path default_output_path(const ModelSource& source) {
  const auto* input = std::get_if<std::filesystem::path>(&source);
  if (input == nullptr) refuse("a model from bytes needs a path for its output, such as ep.context_file_path");
  return std::filesystem::path(*input).replace_extension() += "_ctx.onnx";
}

void save_compiled(const Model& model, const CompiledOutput& output) {
  Model copy{.info = model.info, .defaults = model.defaults};
  copy_graph(*model.graph, *copy.graph);
  if (put_context_nodes(*copy.graph) == 0 && output.needs_compiled_nodes) {
    refuse(
        "Unable to compile any nodes. Check that the session EPs support compilation and can execute at least one node",
        OrtErrorCode::Fail);
  }
  if (output.write && !output.data_file.empty()) {
    onnx::DataFile data{OutputFile(output.path.parent_path() / output.data_file), output.data_file.generic_string(),
                        output.threshold};
    output.write(onnx::serialize_model(copy, data.store()));
    return data.file.commit();
  }
  if (output.write) return output.write(onnx::serialize_model(copy, output.store));
  if (output.refuses_existing_file && std::filesystem::exists(output.path)) {
    refuse("Failed to generate EP context model since the file " + quote_path(output.path) + " exists already",
           OrtErrorCode::Fail);
  }
  if (output.store) return write_file(output.path, onnx::serialize_model(copy, output.store));
  if (output.data_file.empty()) return onnx::write_model(copy, output.path);
  const std::filesystem::path folder = std::filesystem::absolute(output.path).parent_path();
  onnx::write_model_and_data(
      copy, output.path,
      output.data_file.is_absolute() ? output.data_file.lexically_relative(folder) : output.data_file,
      output.threshold);
}

std::function<void(const Model&)> saver_from_config(const KeyValues& config, const ModelSource& source) {
  if (value_of(config, "ep.context_enable") != "1") return nullptr;
  const std::filesystem::path path = value_of(config, "ep.context_file_path");
  return [output = CompiledOutput{.path = path.empty() ? default_output_path(source) : path,
                                  .refuses_existing_file = true,
                                  .data_file = value_of(config, "ep.context_model_external_initializers_file_name")}](
             const Model& model) {
    bool has_compiled_part = false;
    for_each_node(*model.graph, [&](const Node& node) {
      const auto* claimed = dynamic_cast<const Claimed*>(node.op.get());
      has_compiled_part |= claimed != nullptr && claimed->is_compiled;
    });
    if (has_compiled_part) save_compiled(model, output);
  };
}

}  // namespace ferrule::ort
