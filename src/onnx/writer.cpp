#include "onnx/writer.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "onnx/fields.h"
#include "onnx/tensor_writer.h"
#include "ops/table.h"

namespace ferrule::onnx {
namespace {

class UniqueNames {
 public:
  void reserve(const std::string& name) { suffixes_.try_emplace(name); }

  std::string take(const std::string& wanted) {
    std::string name = wanted;
    while (!suffixes_.try_emplace(name).second) name = format_text("{}_{}", wanted, ++suffixes_[wanted]);
    return name;
  }

 private:
  std::unordered_map<std::string, size_t> suffixes_;  // the last that was tried for each name
};

void write_attribute_header(MessageWriter& message, const std::string& name, std::uint32_t field) {
  using attribute_field::kOfType;
  message.add_string(attribute_field::kName, name);
  message.add_enum(attribute_field::kType, static_cast<int>(std::ranges::find(kOfType, field) - kOfType));
}

// onnx.checker wants the rank of a model's outputs, which some models leave out.
Type output_type(const Type& declared, const Fact& fact) {
  const bool is_vague = declared.kind() == Kind::None || (declared.kind() == Kind::Tensor && !declared.has_shape());
  return is_vague && fact.is_typed() ? fact.type() : declared;
}

// Names are unique over all scopes, and each constant is an initializer of the main graph, where every scope sees it.
class ModelWriter {
 public:
  explicit ModelWriter(const Model& model) : model_(model), graph_(*model.graph) {
    for (const Opset& opset : model.info.opsets) opsets_[opset.domain == "ai.onnx" ? "" : opset.domain] = opset.version;
    // Older nodes were upgraded as they were read.
    if (opsets_.contains("")) opsets_[""] = std::max(opsets_[""], kOldestOpset);
    for (const List<ValueInfo>* list : {&model.info.inputs, &model.info.optional_inputs}) {
      inputs_.insert(inputs_.end(), list->begin(), list->end());
    }
    require(inputs_.size() == graph_.inputs().size() && model.info.outputs.size() == graph_.outputs().size(),
            "the graph's inputs and outputs are not those that the model declares");
    for (size_t index = 0; index < inputs_.size(); ++index) claim(*graph_.inputs()[index], inputs_[index].name);
    for (size_t index = 0; index < graph_.outputs().size(); ++index) {
      claim(*graph_.outputs()[index], model.info.outputs[index].name);
    }
    for (const auto& [name, weight] : model.defaults) initializers_.emplace_back(name, weight.load());
    write_main_graph();
  }

  size_t tensor_bytes() const {
    size_t total = 0;
    for (const auto& [name, tensor] : initializers_) total += tensor.byte_size();
    return total;
  }

  std::string finish(const TensorStore& store = {}) const {
    const ModelInfo& info = model_.info;
    if (!store) check_message_size(tensor_bytes());
    std::string bytes;
    bytes.reserve(graph_fields_.size() + (!store ? tensor_bytes() + 128 * initializers_.size() : 0));
    MessageWriter message(bytes);
    // Before version 4, initializers had to be inputs too.
    message.add_int64(model_field::kIrVersion, std::max<int64_t>(info.ir_version, 4));
    write_text(message, model_field::kProducerName, info.producer_name);
    write_text(message, model_field::kProducerVersion, info.producer_version);
    write_text(message, model_field::kDomain, info.domain);
    if (info.has_model_version) message.add_int64(model_field::kModelVersion, info.model_version);
    write_text(message, model_field::kDocString, info.description);
    {
      MessageWriter graph(message, model_field::kGraph);
      bytes += graph_fields_;
      for (const auto& [name, tensor] : initializers_) {
        MessageWriter initializer(graph, graph_field::kInitializer);
        write_tensor(initializer, name, tensor, store);
      }
    }
    for (const auto& [domain, version] : opsets_) {
      MessageWriter opset(message, model_field::kOpsetImport);
      opset.add_string(pair_field::kKey, domain);
      opset.add_int64(pair_field::kValue, version);
    }
    for (const Property& entry : info.metadata) write_property(message, model_field::kMetadata, entry.key, entry.value);
    check_message_size(bytes.size());
    return bytes;
  }

 private:
  // The model's inputs and outputs keep their names. An edge takes the first that asks for it.
  void claim(const Edge& edge, const std::string& name) {
    value_names_.reserve(name);
    if (claimed_.contains(name) || !names_.emplace(&edge, name).second) return;
    claimed_.insert(name);
    if (edge.graph() == nullptr) initializers_.emplace_back(name, *edge.constant());
  }

  const std::string& name_of(const Edge& edge) {
    const auto [entry, is_new] = names_.try_emplace(&edge);
    if (!is_new) return entry->second;
    const Tensor* tensor = edge.graph() == nullptr ? edge.constant() : nullptr;
    if (tensor != nullptr) {
      // Several edges may hold one tensor, as after inlining a function.
      const auto [twin, is_first] = initializer_at_.try_emplace(tensor->raw_data(), initializers_.size());
      if (!is_first && identical(initializers_[twin->second].second, *tensor)) {
        return entry->second = initializers_[twin->second].first;
      }
    }
    entry->second = value_names_.take(edge.name.empty() ? "value" : edge.name);
    if (tensor != nullptr) initializers_.emplace_back(entry->second, *tensor);
    return entry->second;
  }

  void write_main_graph() {
    const ModelInfo& info = model_.info;
    MessageWriter message(graph_fields_);
    write_nodes(message, graph_, info.graph_name);
    write_text(message, graph_field::kDocString, info.graph_description);
    for (const ValueInfo& input : inputs_) write_value_info(message, graph_field::kInput, input.name, input.type);
    for (size_t index = 0; index < graph_.outputs().size(); ++index) {
      const Edge& edge = *graph_.outputs()[index];
      const ValueInfo output = info.outputs[index];
      if (claimed_.insert(output.name).second) write_identity(message, name_of(edge), output.name);
      write_value_info(message, graph_field::kOutput, output.name, output_type(output.type, edge.fact));
    }
  }

  void write_subgraph(MessageWriter& message, const Subgraph& subgraph) {
    const Graph& graph = *subgraph.graph;
    for (const EdgePtr& input : graph.inputs()) {
      write_value_info(message, graph_field::kInput, name_of(*input), input->fact.type());
    }
    write_nodes(message, graph, graph.name.empty() ? subgraph.name : graph.name);
    std::unordered_set<const Edge*> given;
    for (const EdgePtr& output : graph.outputs()) {
      std::string name = name_of(*output);
      // Other runtimes want each output of a subgraph to come from a node of its own.
      if (output->producer() == nullptr || output->graph() != &graph || !given.insert(output.get()).second) {
        const std::string source = std::exchange(name, value_names_.take(name));
        write_identity(message, source, name);
      }
      write_value_info(message, graph_field::kOutput, name, output->fact.type());
    }
  }

  void write_identity(MessageWriter& graph, const std::string& from, const std::string& to) {
    opsets_.try_emplace("", kOldestOpset);
    MessageWriter message(graph, graph_field::kNode);
    message.add_string(node_field::kInput, from);
    message.add_string(node_field::kOutput, to);
    message.add_string(node_field::kOpType, "Identity");
  }

  void write_nodes(MessageWriter& message, const Graph& graph, const std::string& name) {
    message.add_string(graph_field::kName, name.empty() ? "main" : name);
    for (const Node& node : graph.nodes()) {
      if (node.is_removed()) continue;
      {
        MessageWriter node_message(message, graph_field::kNode);
        write_node(node_message, node);
      }
      // A reader may have no rule that tells these.
      for (size_t index = 0; index < node.declared_outputs.size(); ++index) {
        const Edge& output = *node.output(index);
        const Type type = output_type(node.declared_outputs[index], output.fact);
        if (type.kind() != Kind::None) write_value_info(message, graph_field::kValueInfo, name_of(output), type);
      }
    }
  }

  void write_node(MessageWriter& message, const Node& node) {
    if (node.domain == kInternalDomain) unsupported("{} has no form in standard ONNX", node);
    const std::string domain = written_domain(node.domain);
    const int64_t opset = opsets_.try_emplace(domain, node.opset).first->second;
    if (node.domain.empty() && std::max(node.opset, kOldestOpset) != opset) {
      unsupported("{} is of opset {}, and cannot be saved in a model of opset {}", node, node.opset, opset);
    }
    for (const EdgePtr& input : node.inputs()) message.add_string(node_field::kInput, input ? name_of(*input) : "");
    for (const EdgePtr& output : node.outputs()) message.add_string(node_field::kOutput, name_of(*output));
    if (!node.name.empty()) message.add_string(node_field::kName, node_names_.take(node.name));
    message.add_string(node_field::kOpType, node.op_type);
    write_text(message, node_field::kDomain, domain);
    for (const auto& [name, value] : node.attributes.entries()) {
      MessageWriter attribute(message, node_field::kAttribute);
      write_attribute(attribute, name, value);
    }
    for (const Subgraph& subgraph : node.subgraphs()) {
      MessageWriter attribute(message, node_field::kAttribute);
      write_attribute_header(attribute, subgraph.name, attribute_field::kGraph);
      MessageWriter graph(attribute, attribute_field::kGraph);
      write_subgraph(graph, subgraph);
    }
  }

  const Model& model_;
  const Graph& graph_;
  std::vector<ValueInfo> inputs_;
  std::map<std::string, int64_t> opsets_;
  UniqueNames value_names_;
  UniqueNames node_names_;
  std::unordered_map<const Edge*, std::string> names_;
  std::unordered_set<std::string> claimed_;  // the inputs and outputs that have their value
  std::vector<std::pair<std::string, Tensor>> initializers_;
  std::unordered_map<const void*, size_t> initializer_at_;
  std::string graph_fields_;  // all but the initializers
};

void write_two_files(const ModelWriter& writer, const std::filesystem::path& path, DataFile data) {
  OutputFile file(path);
  file.write(writer.finish(data.store()));
  data.file.commit();
  file.commit();
}

void write_files(const Model& model, const std::filesystem::path& path, size_t inline_bytes) {
  const ModelWriter writer(model);
  if (writer.tensor_bytes() <= inline_bytes) return write_file(path, writer.finish());
  write_two_files(writer, path, DataFile::beside(path));
}

}  // namespace

void write_attribute(MessageWriter& message, const std::string& name, const Attribute& attribute) {
  using namespace attribute_field;
  // In the order of Attribute's alternatives.
  constexpr std::uint32_t kFields[] = {kInt, kFloat, kString, kTensor, kTypeProto, kInts, kFloats, kStrings, kTensors};
  static_assert(std::size(kFields) == std::variant_size_v<Attribute>);
  const std::uint32_t field = kFields[attribute.index()];
  write_attribute_header(message, name, field);
  const auto add = [&]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, int64_t>) {
      message.add_int64(field, value);
    } else if constexpr (std::is_same_v<T, float>) {
      message.add_float(field, value);
    } else if constexpr (std::is_same_v<T, std::string>) {
      message.add_bytes(field, value);
    } else if constexpr (std::is_same_v<T, Tensor>) {
      MessageWriter inner(message, field);
      write_tensor(inner, "", value);
    } else {
      MessageWriter inner(message, field);
      write_type(inner, value);
    }
  };
  std::visit(
      [&]<class T>(const T& value) {
        if constexpr (std::ranges::range<T> && !std::is_same_v<T, std::string>) {
          for (const auto& element : value) add(element);
        } else {
          add(value);
        }
      },
      attribute);
}

void write_model(const Model& model, const std::filesystem::path& path, size_t inline_bytes) {
  with_context([&] { return "cannot write " + quote_path(path); }, [&] { write_files(model, path, inline_bytes); });
}

void write_model_and_data(const Model& model, const std::filesystem::path& path, const std::filesystem::path& data_name,
                          size_t threshold) {
  const std::filesystem::path name = data_name.lexically_normal();
  if (name.has_root_path() || !name.has_filename() || *name.begin() == ".." || name == "." || name == path.filename()) {
    fail(ErrorCode::InvalidArgument, "the file for the weights of {} must be another one inside its folder, found {}",
         quote_path(path), quote_path(data_name));
  }
  with_context([&] { return "cannot write " + quote_path(path) + " and " + quote_path(name); },
               [&] {
                 write_two_files(ModelWriter(model), path,
                                 {OutputFile(path.parent_path() / name), name.generic_string(), threshold});
               });
}

std::string serialize_model(const Model& model, const TensorStore& store) {
  return ModelWriter(model).finish(store);
}

}  // namespace ferrule::onnx
