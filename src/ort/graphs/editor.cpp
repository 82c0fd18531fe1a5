// The model editor. It writes ONNX's messages, so that what it makes is checked and loaded as a file is.
#include "ort/graphs/editor.h"

#include "onnx/fields.h"
#include "onnx/tensor_writer.h"
#include "ort/graphs/objects.h"
#include "ort/session.h"
#include "ort/value.h"
#include "wrap/file/model_file.h"

namespace ferrule::ort {

using wrapping::Proto;

// What a session of the editor is until it is finalised.
struct ModelDraft {
  Mutex mutex;
  std::shared_ptr<EnvObject> env;
  SessionSettings settings;
  std::filesystem::path folder;  // of its external data
  std::string bytes;
  std::shared_ptr<SessionObject> finalized;
};

namespace {

using namespace onnx;  // NOLINT(google-build-using-namespace): the field numbers

struct ModelObject : Object<OrtModel, HandleKind::Model> {
  Mutex mutex;
  std::map<std::string, int64_t> opsets;
  const OrtGraph* graph = nullptr;
  LentHandles lent;
};

class EditedGraph : public Locked<GraphObject> {
 public:
  explicit EditedGraph(const OrtGraph* handle) : Locked(handle) {
    if ((*this)->model) refuse("a provider's view of a graph cannot be edited");
  }
};

Strings names_from(const char* const* names, size_t count) {
  Strings list;
  for (const char* name : array(names, count, "an array of names")) list.emplace_back(required(name, "a name"));
  return list;
}

// The graph takes them over, which it shows by clearing the caller's array.
void set_values(OrtGraph* handle, std::vector<const OrtValueInfo*> GraphObject::* list, OrtValueInfo** values,
                size_t count) {
  const auto given = array(values, count, "the array of values");
  for (const OrtValueInfo* value : given) check_handle<ValueInfoObject>(value);
  const EditedGraph graph(handle);
  (*graph.*list).assign(given.begin(), given.end());
  for (OrtValueInfo*& value : given) graph->lent.adopt(std::exchange(value, nullptr));
}

// Fields for a GraphProto.
std::string fields_of(const OrtGraph* handle) {
  std::string bytes;
  MessageWriter graph(bytes);
  std::vector<std::pair<std::string, const OrtValue*>> values;
  {
    const EditedGraph from(handle);
    for (const OrtNode* item : from->nodes) {
      const Pin<NodeObject> node(item);
      MessageWriter message(graph, graph_field::kNode);
      for (const std::string& name : node->input_names) message.add_string(node_field::kInput, name);
      for (const std::string& name : node->output_names) message.add_string(node_field::kOutput, name);
      write_text(message, node_field::kName, node->name);
      message.add_string(node_field::kOpType, node->op_type);
      write_text(message, node_field::kDomain, node->domain);
      for (const auto& [name, value] : node->attributes.entries()) {
        MessageWriter attribute(message, node_field::kAttribute);
        write_attribute(attribute, name, value);
      }
    }
    for (const auto& [field, list] :
         {std::pair{graph_field::kInput, &from->inputs}, {graph_field::kOutput, &from->outputs}}) {
      for (const OrtValueInfo* item : *list) {
        const Pin<ValueInfoObject> value(item);
        write_value_info(graph, field, value->name, value->type);
      }
    }
    values = from->values;
  }
  for (const auto& [name, value] : values) {
    MessageWriter message(graph, graph_field::kInitializer);
    write_tensor(message, name, dense_of(*Pin<ValueObject>(value)).tensor().to_host());
  }
  return bytes;
}

std::pair<std::map<std::string, int64_t>, const OrtGraph*> parts_of(const OrtModel* handle) {
  const Locked<ModelObject> model(handle);
  if (model->graph == nullptr) refuse("the model has no graph: call AddGraphToModel first");
  return {model->opsets, model->graph};
}

void add_opset(Proto& model, const std::string& domain, int64_t version) {
  Proto& opset = model.add(model_field::kOpsetImport, Proto());
  opset.set(pair_field::kKey, domain);
  opset.set(pair_field::kValue, version);
}

std::span<const std::byte> bytes_of(const std::string& text) {
  return std::as_bytes(std::span(text));
}

std::optional<int64_t> opset_in(const ModelInfo& info, std::string_view domain) {
  const auto* found = std::ranges::find(info.opsets, domain.empty() ? "ai.onnx" : domain, &Opset::domain);
  return found != info.opsets.end() ? std::optional(found->version) : std::nullopt;
}

// Nodes and initializers are added. Inputs, and outputs, are replaced if the addition has any.
std::string augmented(const std::string& original, const OrtModel* addition) {
  const auto [opsets, graph_handle] = parts_of(addition);
  const ModelInfo info = describe(bytes_of(original));
  Proto model(original);
  for (const auto& [domain, version] : opsets) {
    const std::optional<int64_t> present = opset_in(info, domain);
    if (present && *present != version) {
      refuse(format_text("Domain version can not be changed for {}: the model has {}, found {}", quote(domain),
                         *present, version),
             OrtErrorCode::Fail);
    }
    if (!present) add_opset(model, domain, version);
  }
  Proto& graph = *model.children(model_field::kGraph).back();
  Proto added(fields_of(graph_handle));
  for (const Proto::Number field :
       {graph_field::kInput, graph_field::kOutput, graph_field::kNode, graph_field::kInitializer}) {
    if ((field == graph_field::kInput || field == graph_field::kOutput) && added.has(field)) graph.erase(field);
    for (Proto& item : added.take(field)) graph.add(field, std::move(item));
  }
  return model.bytes();
}

void start_editing(const OrtEnv* env, const OrtSessionOptions* options, std::filesystem::path folder, std::string bytes,
                   OrtSession** out) {
  auto draft = std::make_shared<ModelDraft>();
  draft->env = Pin<EnvObject>(env).share();
  draft->settings = settings_of(options);
  draft->folder = std::move(folder);
  draft->bytes = std::move(bytes);
  publish(out, std::make_shared<SessionObject>(describe(bytes_of(draft->bytes)), draft));
}

std::shared_ptr<ModelDraft> draft_of(const OrtSession* handle) {
  const SessionPin session(handle);
  if (!session->draft)
    refuse("the session is not being edited: it must come from CreateModelEditorSession, and not be finalized",
           OrtErrorCode::Fail);
  return session->draft;
}

std::string bytes_in(ModelDraft& draft) {
  const std::scoped_lock lock(draft.mutex);
  return draft.bytes;
}

}  // namespace

std::string serialized(const OrtModel* handle) {
  const auto [opsets, graph] = parts_of(handle);
  Proto model;
  model.set(model_field::kIrVersion, kNewestIrVersion);
  for (const auto& [domain, version] : opsets) add_opset(model, domain, version);
  model.set(model_field::kGraph, fields_of(graph));
  return model.bytes();
}

void CreateTensorTypeInfo(const OrtTensorTypeAndShapeInfo* tensor, OrtTypeInfo** out) {
  publish_declared_type(type_in(tensor), "", out);
}

void CreateSparseTensorTypeInfo(const OrtTensorTypeAndShapeInfo* tensor, OrtTypeInfo** out) {
  publish_declared_type(Type::sparse(type_in(tensor)), "", out);
}

void CreateMapTypeInfo(ONNXTensorElementDataType key, const OrtTypeInfo* value, OrtTypeInfo** out) {
  publish_declared_type(Type::map(dtype_from(key), type_in(value)), "", out);
}

void CreateSequenceTypeInfo(const OrtTypeInfo* element, OrtTypeInfo** out) {
  publish_declared_type(Type::sequence(type_in(element)), "", out);
}

void CreateOptionalTypeInfo(const OrtTypeInfo* element, OrtTypeInfo** out) {
  publish_declared_type(Type::optional(type_in(element)), "", out);
}

void CreateValueInfo(const char* name, const OrtTypeInfo* type, OrtValueInfo** out) {
  if (*required(name, "the name") == '\0') refuse("name cannot be null or empty string");
  publish(out, std::make_shared<ValueInfoObject>(name, type_in(type)));
}

// As in ONNX Runtime it releases the attributes, although its header says that it only copies them.
void CreateNode(const char* op_type, const char* domain, const char* name, const char* const* inputs,
                size_t input_count, const char* const* outputs, size_t output_count, OrtOpAttr** attributes,
                size_t attribute_count, OrtNode** out) {
  auto node = std::make_shared<NodeObject>();
  node->op_type = required(op_type, "the operator's name");
  node->domain = required(domain, "the domain");
  node->name = required(name, "the node's name");
  node->input_names = names_from(inputs, input_count);
  node->output_names = names_from(outputs, output_count);
  node->attributes = attributes_from(attributes, attribute_count);
  publish(out, std::move(node));
  for (OrtOpAttr*& attribute : std::span(attributes, attribute_count))
    handles::close(HandleKind::OpAttr, std::exchange(attribute, nullptr));
}

void CreateGraph(OrtGraph** out) {
  publish(out, std::make_shared<GraphObject>());
}

void SetGraphInputs(OrtGraph* graph, OrtValueInfo** inputs, size_t count) {
  set_values(graph, &GraphObject::inputs, inputs, count);
}

void SetGraphOutputs(OrtGraph* graph, OrtValueInfo** outputs, size_t count) {
  set_values(graph, &GraphObject::outputs, outputs, count);
}

// A session copies the elements either way.
void AddInitializerToGraph(OrtGraph* handle, const char* name, OrtValue* value, bool /*is_external*/) {
  dense_of(*Pin<ValueObject>(value));
  if (*required(name, "the name") == '\0') refuse("name cannot be null or empty string");
  const EditedGraph graph(handle);
  for (const auto& [known, its_value] : graph->values) {
    if (known == name || its_value == value) refuse("this name or value has already been added: " + quote(known));
  }
  graph->values.emplace_back(name, value);
  graph->lent.adopt(value);
}

void AddNodeToGraph(OrtGraph* handle, OrtNode* node) {
  if (Pin<NodeObject>(node)->graph != nullptr) refuse("a node of a provider's view cannot join another graph");
  const EditedGraph graph(handle);
  graph->nodes.push_back(node);
  graph->lent.adopt(node);
}

void CreateModel(const char* const* domains, const int* versions, size_t count, OrtModel** out) {
  auto model = std::make_shared<ModelObject>();
  const Strings names = names_from(domains, count);
  for (size_t i = 0; i < count; ++i) model->opsets[names[i]] = required(versions, "the array of versions")[i];
  publish(out, std::move(model));
}

void AddGraphToModel(OrtModel* handle, OrtGraph* graph) {
  std::ignore = EditedGraph(graph);
  const Locked<ModelObject> model(handle);
  if (model->graph != nullptr) refuse("the model has a graph already");
  model->lent.adopt(graph);
  model->graph = graph;
}

void ReleaseValueInfo(OrtValueInfo* value) {
  release<ValueInfoObject>(value);
}

void ReleaseNode(OrtNode* node) {
  release<NodeObject>(node);
}

void ReleaseGraph(OrtGraph* graph) {
  release<GraphObject>(graph);
}

void ReleaseModel(OrtModel* model) {
  release<ModelObject>(model);
}

void CreateSessionFromModel(const OrtEnv* env, const OrtModel* model, const OrtSessionOptions* options,
                            OrtSession** out) {
  const std::string bytes = serialized(model);
  CreateSessionFromArray(env, bytes.data(), bytes.size(), options, out);
}

void CreateModelEditorSession(const OrtEnv* env, const PathChar* path, const OrtSessionOptions* options,
                              OrtSession** out) {
  const std::filesystem::path file = required(path, "the path");
  start_editing(env, options, std::filesystem::absolute(file).parent_path(), wrapping::read_proto(file).bytes(), out);
}

void CreateModelEditorSessionFromArray(const OrtEnv* env, const void* data, size_t size,
                                       const OrtSessionOptions* options, OrtSession** out) {
  const auto bytes = array(static_cast<const char*>(data), size, "the model");
  start_editing(env, options, {}, {bytes.begin(), bytes.end()}, out);
}

void SessionGetOpsetForDomain(const OrtSession* handle, const char* domain, int* out) {
  const SessionPin session(handle);
  const ModelInfo info = session->draft ? describe(bytes_of(bytes_in(*session->draft))) : session->info;
  const std::optional<int64_t> version = opset_in(info, required(domain, "the domain"));
  if (!version) refuse("Domain not used by model: " + quote(domain), OrtErrorCode::Fail);
  result(out) = static_cast<int>(*version);
}

void ApplyModelToModelEditorSession(OrtSession* session, OrtModel* model) {
  const std::shared_ptr<ModelDraft> draft = draft_of(session);
  std::string bytes = augmented(bytes_in(*draft), model);
  const std::scoped_lock lock(draft->mutex);
  draft->bytes.swap(bytes);
}

void FinalizeModelEditorSession(OrtSession* handle, const OrtSessionOptions* options,
                                OrtPrepackedWeightsContainer* /*weights*/) {
  const std::shared_ptr<ModelDraft> draft = draft_of(handle);
  SessionSettings settings = options != nullptr ? settings_of(options) : draft->settings;
  if (!draft->folder.empty()) settings.engine.external_data_folder = draft->folder;
  const std::shared_ptr<SessionObject> loaded = load_session(*draft->env, settings, bytes_of(bytes_in(*draft)));
  const Pin<SessionObject> session(handle);
  const std::scoped_lock lock(draft->mutex);
  if (draft->finalized) refuse("the session is finalized already", OrtErrorCode::Fail);
  draft->finalized = loaded;
  draft->bytes = std::string();
  session->successor = loaded.get();
}

}  // namespace ferrule::ort
