// Reading a graph, its nodes and its values.
#include "graph/weight_store.h"
#include "ort/graphs/objects.h"
#include "ort/session.h"
#include "ort/value.h"

namespace ferrule::ort {
namespace {

using ValuePin = Pin<ValueInfoObject>;
using NodePin = Pin<NodeObject>;
using GraphPin = Locked<GraphObject>;

const ViewedModel& model_of(const GraphPin& graph) {
  if (!graph->model) refuse("a graph of the model editor belongs to no model yet");
  return *graph->model;
}

std::vector<const OrtOpAttr*> attributes_of(const NodeObject& node) {
  std::vector<const OrtOpAttr*> present;
  for (const auto& entry : node.attribute_handles) {
    if (entry.second != nullptr) present.push_back(entry.second);
  }
  return present;
}

}  // namespace

void GetValueInfoName(const OrtValueInfo* value, const char** out) {
  result(out) = ValuePin(value)->name.c_str();
}

void GetValueInfoTypeInfo(const OrtValueInfo* value, const OrtTypeInfo** out) {
  result(out) = ValuePin(value)->type_info.handle();
}

void ValueInfo_GetValueNumConsumers(const OrtValueInfo* value, size_t* out) {
  result(out) = ValuePin(value)->consumers.size();
}

void ValueInfo_IsRequiredGraphInput(const OrtValueInfo* value, bool* out) {
  result(out) = ValuePin(value)->is_required_input;
}

void ValueInfo_IsOptionalGraphInput(const OrtValueInfo* value, bool* out) {
  result(out) = ValuePin(value)->is_optional_input;
}

void ValueInfo_IsGraphOutput(const OrtValueInfo* value, bool* out) {
  result(out) = ValuePin(value)->is_output;
}

void ValueInfo_IsConstantInitializer(const OrtValueInfo* value, bool* out) {
  result(out) = ValuePin(value)->is_constant;
}

void ValueInfo_IsFromOuterScope(const OrtValueInfo* value, bool* out) {
  result(out) = ValuePin(value)->is_from_outer_scope;
}

void Node_GetId(const OrtNode* node, size_t* out) {
  result(out) = NodePin(node)->id;
}

void Node_GetName(const OrtNode* node, const char** out) {
  result(out) = NodePin(node)->name.c_str();
}

void Node_GetOperatorType(const OrtNode* node, const char** out) {
  result(out) = NodePin(node)->op_type.c_str();
}

void Node_GetDomain(const OrtNode* node, const char** out) {
  result(out) = NodePin(node)->domain.c_str();
}

void Node_GetSinceVersion(const OrtNode* node, int* out) {
  result(out) = NodePin(node)->since_version;
}

void Node_GetGraph(const OrtNode* node, const OrtGraph** out) {
  result(out) = NodePin(node)->graph;
}

void Node_GetNumInputs(const OrtNode* node, size_t* out) {
  result(out) = NodePin(node)->inputs.size();
}

void Node_GetNumOutputs(const OrtNode* node, size_t* out) {
  result(out) = NodePin(node)->outputs.size();
}

void Node_GetNumImplicitInputs(const OrtNode* node, size_t* out) {
  result(out) = NodePin(node)->implicit_inputs.size();
}

void Node_GetNumSubgraphs(const OrtNode* node, size_t* out) {
  result(out) = NodePin(node)->subgraphs.size();
}

void Graph_GetName(const OrtGraph* graph, const char** out) {
  result(out) = GraphPin(graph)->name.c_str();
}

void Graph_GetParentNode(const OrtGraph* graph, const OrtNode** out) {
  result(out) = GraphPin(graph)->parent;
}

void Graph_GetNumInputs(const OrtGraph* graph, size_t* out) {
  result(out) = GraphPin(graph)->inputs.size();
}

void Graph_GetNumOutputs(const OrtGraph* graph, size_t* out) {
  result(out) = GraphPin(graph)->outputs.size();
}

void Graph_GetNumInitializers(const OrtGraph* graph, size_t* out) {
  result(out) = GraphPin(graph)->initializers.size();
}

void Graph_GetNumNodes(const OrtGraph* graph, size_t* out) {
  result(out) = GraphPin(graph)->nodes.size();
}

void Node_GetInputs(const OrtNode* node, const OrtValueInfo** into, size_t room) {
  publish_list(NodePin(node)->inputs, into, room);
}

void Node_GetOutputs(const OrtNode* node, const OrtValueInfo** into, size_t room) {
  publish_list(NodePin(node)->outputs, into, room);
}

void Node_GetImplicitInputs(const OrtNode* node, const OrtValueInfo** into, size_t room) {
  publish_list(NodePin(node)->implicit_inputs, into, room);
}

void Graph_GetInputs(const OrtGraph* graph, const OrtValueInfo** into, size_t room) {
  publish_list(GraphPin(graph)->inputs, into, room);
}

void Graph_GetOutputs(const OrtGraph* graph, const OrtValueInfo** into, size_t room) {
  publish_list(GraphPin(graph)->outputs, into, room);
}

void Graph_GetInitializers(const OrtGraph* graph, const OrtValueInfo** into, size_t room) {
  publish_list(GraphPin(graph)->initializers, into, room);
}

void Graph_GetNodes(const OrtGraph* graph, const OrtNode** into, size_t room) {
  publish_list(GraphPin(graph)->nodes, into, room);
}

void ValueInfo_GetValueProducer(const OrtValueInfo* handle, const OrtNode** node, size_t* output) {
  const ValuePin value(handle);
  result(node) = value->producer;
  if (output != nullptr) *output = value->producer_output;
}

void ValueInfo_GetValueConsumers(const OrtValueInfo* handle, const OrtNode** nodes, int64_t* inputs, size_t room) {
  std::vector<const OrtNode*> users;
  std::vector<int64_t> positions;
  const ValuePin value(handle);
  for (const auto& [user, position] : value->consumers) {
    users.push_back(user);
    positions.push_back(position);
  }
  publish_list(users, nodes, room);
  publish_list(positions, inputs, room);
}

void ValueInfo_GetInitializerValue(const OrtValueInfo* handle, const OrtValue** out) {
  const ValuePin value(handle);
  const std::shared_ptr<ValueObject> loaded = value->weight ? from_engine(shared_tensor(*value->weight)) : nullptr;
  const std::scoped_lock lock(value->mutex);
  if (loaded && value->initializer == nullptr) value->initializer = value->lent.lend(loaded);
  result(out) = value->initializer;
}

// Weights may have been folded or replaced, so every initializer counts as one in memory.
void ValueInfo_GetExternalInitializerInfo(const OrtValueInfo* value, OrtExternalInitializerInfo** out) {
  check_handle<ValueInfoObject>(value);
  result(out) = nullptr;
}

void Node_GetNumAttributes(const OrtNode* node, size_t* out) {
  result(out) = attributes_of(*NodePin(node)).size();
}

void Node_GetAttributes(const OrtNode* node, const OrtOpAttr** into, size_t room) {
  publish_list(attributes_of(*NodePin(node)), into, room);
}

void Node_GetAttributeByName(const OrtNode* handle, const char* name, const OrtOpAttr** out) {
  const NodePin node(handle);
  const auto found = node->attribute_handles.find(required(name, "the name"));
  if (found == node->attribute_handles.end())
    refuse("Node attribute does not exist: " + quote(name), OrtErrorCode::NotFound);
  result(out) = found->second;
}

void Node_GetSubgraphs(const OrtNode* handle, const OrtGraph** into, size_t room, const char** names) {
  const NodePin node(handle);
  publish_list(node->subgraphs, into, room);
  if (names != nullptr) std::ranges::transform(node->subgraph_names, names, &std::string::c_str);
}

// ONNX Runtime documents null for a node that no provider has taken, but gives "", and its C++ header relies on that.
void Node_GetEpName(const OrtNode* node, const char** out) {
  result(out) = NodePin(node)->provider.c_str();
}

void Graph_GetModelPath(const OrtGraph* graph, const PathChar** out) {
  result(out) = model_of(GraphPin(graph)).path.c_str();
}

void Graph_GetOnnxIRVersion(const OrtGraph* graph, int64_t* out) {
  // Before version 4 initializers had to be inputs too, which those of a view are not.
  result(out) = std::max<int64_t>(model_of(GraphPin(graph)).info.ir_version, 4);
}

void Graph_GetModelMetadata(const OrtGraph* graph, OrtModelMetadata** out) {
  publish_metadata(model_of(GraphPin(graph)).info, out);
}

void Graph_GetNumOperatorSets(const OrtGraph* graph, size_t* out) {
  result(out) = model_of(GraphPin(graph)).opsets.size();
}

void Graph_GetOperatorSets(const OrtGraph* handle, const char** domains, int64_t* versions, size_t room) {
  std::vector<const char*> names;
  std::vector<int64_t> numbers;
  const GraphPin graph(handle);
  for (const auto& [domain, version] : model_of(graph).opsets) {
    names.push_back(domain.c_str());
    numbers.push_back(version);
  }
  publish_list(names, domains, room);
  publish_list(numbers, versions, room);
}

void Graph_GetGraphView(const OrtGraph* handle, const OrtNode** nodes, size_t count, OrtGraph** out) {
  const Pin<GraphObject> graph(handle);
  if (!graph->view_of) refuse("a graph of the model editor has no views");
  publish(out, graph->view_of(array(nodes, count, "the array of nodes")));
}

void CreateExternalInitializerInfo(const PathChar* path, int64_t offset, size_t size,
                                   OrtExternalInitializerInfo** out) {
  if (offset < 0) refuse("the offset is negative");
  publish(out, std::make_shared<ExternalInfoObject>(
                   ExternalInfoObject{.path = required(path, "the path"), .offset = offset, .size = size}));
}

void ReleaseExternalInitializerInfo(OrtExternalInitializerInfo* info) {
  release<ExternalInfoObject>(info);
}

const PathChar* ExternalInitializerInfo_GetFilePath(const OrtExternalInitializerInfo* info) {
  return Pin<ExternalInfoObject>(info)->path.c_str();
}

int64_t ExternalInitializerInfo_GetFileOffset(const OrtExternalInitializerInfo* info) {
  return Pin<ExternalInfoObject>(info)->offset;
}

size_t ExternalInitializerInfo_GetByteSize(const OrtExternalInitializerInfo* info) {
  return Pin<ExternalInfoObject>(info)->size;
}

}  // namespace ferrule::ort
