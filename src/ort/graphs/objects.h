// Graphs as the C ABI shows them: to providers, which read a view of the engine's, and to the model editor, which
// builds them from names.
#pragma once

#include "graph/model.h"
#include "ort/custom/attributes.h"
#include "ort/type_info.h"

namespace ferrule::ort {

// Only `initializer` changes once a caller has it.
struct ValueInfoObject : Object<OrtValueInfo, HandleKind::ValueInfo> {
  ValueInfoObject(std::string its_name, const Type& its_type)
      : name(std::move(its_name)), type(its_type), type_info(its_type) {}

  std::string name;
  Type type;
  KeptTypeInfo type_info;

  bool is_required_input = false;
  bool is_optional_input = false;
  bool is_output = false;
  bool is_constant = false;
  bool is_from_outer_scope = false;
  const OrtNode* producer = nullptr;
  size_t producer_output = 0;
  // -1 stands for a use in one of the node's subgraphs.
  std::vector<std::pair<const OrtNode*, int64_t>> consumers;

  // An initializer is read when it is first asked for.
  std::optional<Weight> weight;
  Mutex mutex;
  const OrtValue* initializer = nullptr;
  LentHandles lent;
};

// It never changes once a caller has it.
struct NodeObject : Object<OrtNode, HandleKind::Node> {
  std::string name;
  std::string op_type;
  std::string domain;
  Attributes attributes;
  Strings input_names;
  Strings output_names;

  // The rest is set only in a view.
  size_t id = 0;
  int since_version = 0;
  std::string provider;
  const OrtGraph* graph = nullptr;
  std::vector<const OrtValueInfo*> inputs;
  std::vector<const OrtValueInfo*> outputs;
  std::vector<const OrtValueInfo*> implicit_inputs;
  // With the operator's defaults, and a null for each other attribute that it could have.
  std::map<std::string, const OrtOpAttr*, std::less<>> attribute_handles;
  std::vector<const OrtGraph*> subgraphs;
  Strings subgraph_names;
};

// What the views of one model share.
struct ViewedModel {
  ModelInfo info;
  std::filesystem::path path;
  std::map<std::string, int64_t> opsets;
};

struct GraphObject : Object<OrtGraph, HandleKind::Graph> {
  Mutex mutex;
  std::string name;
  std::vector<const OrtValueInfo*> inputs;
  std::vector<const OrtValueInfo*> outputs;
  std::vector<const OrtValueInfo*> initializers;
  std::vector<const OrtNode*> nodes;
  LentHandles lent;

  // In a view.
  std::shared_ptr<const ViewedModel> model;
  const OrtNode* parent = nullptr;
  std::function<std::shared_ptr<GraphObject>(std::span<const OrtNode* const>)> view_of;

  // In the editor: the values of its initializers.
  std::vector<std::pair<std::string, const OrtValue*>> values;
};

struct ExternalInfoObject : Object<OrtExternalInitializerInfo, HandleKind::ExternalInitializerInfo> {
  std::filesystem::path path;
  int64_t offset = 0;
  size_t size = 0;
};

}  // namespace ferrule::ort
