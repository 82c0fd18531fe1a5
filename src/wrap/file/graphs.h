// Walking, renaming and extending the graphs of a ModelProto.
#pragma once

#include <unordered_map>

#include "onnx/fields.h"
#include "wrap/file/proto.h"

namespace ferrule::wrapping {

using namespace onnx;  // NOLINT(google-build-using-namespace): the field numbers

// A GraphProto or a FunctionProto.
struct Body {
  Proto* proto;
  bool is_function = false;

  Proto::Number node_number() const { return is_function ? Proto::Number{function_field::kNode} : graph_field::kNode; }
  std::vector<Proto*> nodes() const { return proto->children(node_number()); }
};

// The main graph, the graphs for training and the functions.
std::vector<Body> outermost_bodies(Proto& model);

// Visits the graphs inside `body`, the innermost first, and then `body`.
void for_each_body(Body body, FunctionRef<void(Body)> visit);

bool is_standard_domain(std::string_view domain);

// Changes the name wherever the graph or a subgraph has it.
void rename_value(Proto& graph, const std::string& from, const std::string& to);

// Gives a ValueInfoProto a name and a type, and keeps the rest.
void describe_value(Proto& value, const std::string& name, const Type& type);

// Some exporters write -1 for an open size. ONNX's checker takes that for a number, which clashes with a size that
// steps make known.
void open_negative_sizes(Proto& graph);

// The names of a model's values and nodes.
class Names {
 public:
  explicit Names(Proto& model);

  bool has(const std::string& name) const { return mentions_.contains(name); }
  // Whether more than the value's definition may name it.
  bool is_read(const std::string& name) const { return has(name) && mentions_.at(name) > 1; }
  // `wanted`, with a number added if it is taken.
  std::string fresh(const std::string& wanted);

 private:
  std::unordered_map<std::string, size_t> mentions_;
  std::unordered_map<std::string, size_t> suffixes_;  // the last that was tried for each name
};

Proto make_attribute(const std::string& name, const Attribute& value);

// New nodes, in order:
//
//   const std::string doubled = add("Mul", {x, add.constant(Tensor::scalar(2.0F))});
class NodeList {
 public:
  explicit NodeList(Names& names) : names_(&names) {}

  // Names start with it.
  std::string prefix;
  std::vector<Proto> nodes;

  // Each gives the name of the node's only output.
  std::string operator()(const std::string& op_type, const Strings& inputs, const Attributes& attributes = {});
  std::string constant(const Tensor& value);
  std::string integers(const Ints& values);
  std::string cast(const std::string& value, DType to);

  std::string fresh_name(std::string_view what) { return names_->fresh(prefix + "/" + std::string(what)); }
  // Valid until the next node is added.
  Proto& node(const std::string& op_type, const Strings& inputs, const Strings& outputs,
              const Attributes& attributes = {});
  // For a node that is there to fail. Runtimes quote its name then.
  void name_last(std::string_view message) { nodes.back().set(node_field::kName, fresh_name(message)); }
  void append_to(Body body);

 private:
  Names* names_;
};

}  // namespace ferrule::wrapping
