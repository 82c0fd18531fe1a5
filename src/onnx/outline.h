// A model's structure as its file has it. Tensors, types and the values of attributes stay in the file.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "ferrule/model_info.h"
#include "onnx/tensor_reader.h"

namespace ferrule::onnx {

struct GraphOutline;

struct AttributeOutline {
  std::string name;
  std::string reference;    // in a function: the attribute of the call that gives the value
  std::uint32_t field = 0;  // the attribute_field that holds the value
  Extent extent;
  std::unique_ptr<GraphOutline> graph;
};

struct NodeOutline {
  std::string name;
  std::string op_type;
  std::string domain;  // empty for the standard operators
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeOutline> attributes;
};

// As to_string(const Node&).
std::string to_string(const NodeOutline& node);

struct ValueOutline {
  std::string name;
  Extent type;
};

struct InitializerOutline {
  std::string name;
  StoredTensor tensor;
};

struct GraphOutline {
  std::string name;
  std::string description;
  std::vector<ValueOutline> inputs;
  std::vector<ValueOutline> outputs;
  std::vector<InitializerOutline> initializers;
  std::vector<NodeOutline> nodes;
  std::vector<Extent> value_infos;  // only foreign operators need them
};

// Versions by domain.
using Opsets = std::map<std::string, int64_t, std::less<>>;

struct FunctionOutline {
  GraphOutline body;
  std::vector<AttributeOutline> defaults;
  Opsets opsets;
};

struct ModelOutline {
  ModelInfo info;  // only the parts that are plain fields of the file
  Opsets opsets;
  GraphOutline graph;
  // By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, FunctionOutline, std::less<>> functions;
};

ModelOutline read_outline(Source& source);
ValueOutline read_value_info(Message message);

// Puts the nodes of the graph and its subgraphs in an order in which they can run, and keeps one that already is.
void sort_nodes(GraphOutline& graph);

}  // namespace ferrule::onnx
