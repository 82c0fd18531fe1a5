#include "onnx/outline.h"

#include <algorithm>

#include "base/limits.h"
#include "onnx/fields.h"

namespace ferrule::onnx {
namespace {

[[noreturn]] void fail_without_graph(const std::string& message) {
  throw_error(ErrorCode::InvalidModel, message, ErrorDetail::NoGraph);
}

std::string read_domain(const Message& message) {
  std::string domain = message.text();
  return domain == "ai.onnx" ? "" : domain;
}

void read_opset(Message message, Opsets& opsets) {
  std::string domain;
  int64_t version = 0;
  while (message.next()) {
    if (message.field() == pair_field::kKey) domain = read_domain(message);
    if (message.field() == pair_field::kValue) version = message.integer();
  }
  opsets[domain] = version;
}

Property read_property(Message message) {
  Property property;
  while (message.next()) {
    if (message.field() == pair_field::kKey) property.key = message.text();
    if (message.field() == pair_field::kValue) property.value = message.text();
  }
  return property;
}

class OutlineReader {
 public:
  ModelOutline read_model(Message message) {
    ModelOutline model;
    ModelInfo& info = model.info;
    std::vector<Property> metadata;
    bool has_graph = false;
    while (message.next()) {
      switch (message.field()) {
        case model_field::kIrVersion: info.ir_version = message.integer(); break;
        case model_field::kProducerName: info.producer_name = message.text(); break;
        case model_field::kProducerVersion: info.producer_version = message.text(); break;
        case model_field::kDomain: info.domain = message.text(); break;
        case model_field::kDocString: info.description = message.text(); break;
        case model_field::kOpsetImport: read_opset(message.message(), model.opsets); break;
        case model_field::kMetadata: metadata.push_back(read_property(message.message())); break;
        case model_field::kFunction: read_function(message.message(), model); break;
        case model_field::kModelVersion:
          info.model_version = message.integer();
          info.has_model_version = true;
          break;
        case model_field::kGraph:
          read_graph(message.message(), model.graph, 0);
          has_graph = true;
          break;
        default: break;
      }
    }
    if (!has_graph) fail_without_graph("the model has no graph: the file is incomplete, or holds something else");
    info.metadata = std::move(metadata);
    info.graph_name = model.graph.name;
    info.graph_description = model.graph.description;
    return model;
  }

 private:
  void read_function(Message message, ModelOutline& model) {
    FunctionOutline function;
    std::string domain;
    std::string overload;
    while (message.next()) {
      switch (message.field()) {
        case function_field::kName: function.body.name = message.text(); break;
        case function_field::kInput: function.body.inputs.push_back({message.text(), {}}); break;
        case function_field::kOutput: function.body.outputs.push_back({message.text(), {}}); break;
        case function_field::kNode: function.body.nodes.push_back(read_node(message.message(), 0)); break;
        case function_field::kOpsetImport: read_opset(message.message(), function.opsets); break;
        case function_field::kDomain: domain = read_domain(message); break;
        case function_field::kDefault: add_attribute(message.message(), function.defaults, 0); break;
        case function_field::kOverload: overload = message.text(); break;
        default: break;
      }
    }
    const std::string name = function.body.name;
    const bool is_new = model.functions.emplace(std::tuple(domain, name, overload), std::move(function)).second;
    require(is_new, "the function {} is defined twice", quote(name));
  }

  void read_graph(Message message, GraphOutline& graph, int depth) {
    if (depth > limits::kGraphDepth) {
      fail(ErrorCode::LimitExceeded, "graphs are nested deeper than the limit of {}", limits::kGraphDepth);
    }
    while (message.next()) {
      switch (message.field()) {
        case graph_field::kNode: graph.nodes.push_back(read_node(message.message(), depth)); break;
        case graph_field::kName: graph.name = message.text(); break;
        case graph_field::kDocString: graph.description = message.text(); break;
        case graph_field::kInput: graph.inputs.push_back(read_value_info(message.message())); break;
        case graph_field::kOutput: graph.outputs.push_back(read_value_info(message.message())); break;
        case graph_field::kValueInfo: graph.value_infos.push_back(message.bytes()); break;
        case graph_field::kInitializer:
        case graph_field::kSparseInitializer: {
          const StoredTensor tensor{message.bytes(), message.field() == graph_field::kSparseInitializer};
          graph.initializers.push_back({read_tensor_name(message.source(), tensor), tensor});
          break;
        }
        default: break;
      }
    }
  }

  NodeOutline read_node(Message message, int depth) {
    if (++node_count_ > limits::kNodes) {
      fail(ErrorCode::LimitExceeded, "the model has more nodes than the limit of {}", limits::kNodes);
    }
    NodeOutline node;
    while (message.next()) {
      switch (message.field()) {
        case node_field::kInput: node.inputs.push_back(message.text()); break;
        case node_field::kOutput: node.outputs.push_back(message.text()); break;
        case node_field::kName: node.name = message.text(); break;
        case node_field::kOpType: node.op_type = message.text(); break;
        case node_field::kAttribute: add_attribute(message.message(), node.attributes, depth); break;
        case node_field::kDomain: node.domain = read_domain(message); break;
        case node_field::kOverload: node.overload = message.text(); break;
        default: break;
      }
    }
    return node;
  }

  void add_attribute(Message message, std::vector<AttributeOutline>& attributes, int depth) {
    using namespace attribute_field;
    if (attributes.size() == limits::kNodeAttributes) {
      fail(ErrorCode::LimitExceeded, "a node has more attributes than the limit of {}", limits::kNodeAttributes);
    }
    AttributeOutline& attribute = attributes.emplace_back();
    attribute.extent = message.whole();
    int64_t type = 0;
    std::optional<Extent> graph;
    while (message.next()) {
      switch (message.field()) {
        case kName: attribute.name = message.text(); break;
        case kReference: attribute.reference = message.text(); break;
        case kType: type = message.integer(); break;
        case kGraph: graph = message.bytes(); [[fallthrough]];
        default:
          // The first IR version has no `type`: there the field that is present tells.
          if (std::ranges::find(kOfType, message.field()) != std::end(kOfType)) attribute.field = message.field();
      }
    }
    if (type != 0) attribute.field = type > 0 && type < std::ssize(kOfType) ? kOfType[type] : 0;
    if (attribute.field == kGraph && graph) {
      attribute.graph = std::make_unique<GraphOutline>();
      read_graph({message.source(), *graph}, *attribute.graph, depth + 1);
    }
  }

  size_t node_count_ = 0;
};

}  // namespace

std::string to_string(const NodeOutline& node) {
  if (!node.name.empty() || node.outputs.empty())
    return format_text("{} node {}", escape(node.op_type), quote(node.name));
  return format_text("{} node with output {}", escape(node.op_type), quote(node.outputs.front()));
}

ValueOutline read_value_info(Message message) {
  ValueOutline value;
  while (message.next()) {
    if (message.field() == value_info_field::kName) value.name = message.text();
    if (message.field() == value_info_field::kType) value.type = message.bytes();
  }
  return value;
}

ModelOutline read_outline(Source& source) {
  if (source.size() == 0) fail_without_graph("it is empty (0 bytes), so the model has no graph");
  try {
    return OutlineReader().read_model(Message(source));
  } catch (const ModelError&) {
    const std::optional<std::string_view> content = recognize_other_content(source);
    if (!content) throw;
    fail(ErrorCode::InvalidFormat, "this is not an ONNX model: {} (Protobuf parsing failed)", *content);
  }
}

}  // namespace ferrule::onnx
