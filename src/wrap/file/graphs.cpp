#include "wrap/file/graphs.h"

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "onnx/tensor_writer.h"

namespace ferrule::wrapping {
namespace {

void visit_bodies(Body body, FunctionRef<void(Body)> visit, int depth) {
  if (depth > limits::kGraphDepth) {
    fail(ErrorCode::LimitExceeded, "graphs are nested deeper than the limit of {}", limits::kGraphDepth);
  }
  for (Proto* node : body.nodes()) {
    for (Proto* attribute : node->children(node_field::kAttribute)) {
      for (const Proto::Number number : {attribute_field::kGraph, attribute_field::kGraphs}) {
        for (Proto* graph : attribute->children(number)) visit_bodies({graph}, visit, depth + 1);
      }
    }
  }
  visit(body);
}

// Visits the text fields in which the body itself defines or reads a value.
void for_each_mention(Body body, FunctionRef<void(Proto&, Proto::Number)> visit) {
  for (Proto* node : body.nodes()) {
    visit(*node, node_field::kInput);
    visit(*node, node_field::kOutput);
  }
  Proto& proto = *body.proto;
  if (body.is_function) {
    visit(proto, function_field::kInput);
    return visit(proto, function_field::kOutput);
  }
  for (const Proto::Number list : {graph_field::kInput, graph_field::kOutput, graph_field::kValueInfo}) {
    for (Proto* value : proto.children(list)) visit(*value, value_info_field::kName);
  }
  for (Proto* tensor : proto.children(graph_field::kInitializer)) visit(*tensor, tensor_field::kName);
  for (Proto* sparse : proto.children(graph_field::kSparseInitializer)) {
    for (Proto* values : sparse->children(sparse_field::kValues)) visit(*values, tensor_field::kName);
  }
  for (Proto* note : proto.children(graph_field::kQuantizationNote)) visit(*note, pair_field::kKey);
}

}  // namespace

std::vector<Body> outermost_bodies(Proto& model) {
  std::vector<Body> bodies;
  for (Proto* graph : model.children(model_field::kGraph)) bodies.push_back({graph});
  for (Proto* training : model.children(model_field::kTraining)) {
    for (const Proto::Number number : {training_field::kInitialization, training_field::kAlgorithm}) {
      for (Proto* graph : training->children(number)) bodies.push_back({graph});
    }
  }
  for (Proto* function : model.children(model_field::kFunction)) bodies.push_back({function, true});
  return bodies;
}

void for_each_body(Body body, FunctionRef<void(Body)> visit) {
  visit_bodies(body, visit, 0);
}

bool is_standard_domain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

void rename_value(Proto& graph, const std::string& from, const std::string& to) {
  for_each_body({&graph}, [&](Body body) {
    for_each_mention(body, [&](Proto& holder, Proto::Number number) {
      Strings names = holder.texts(number);
      if (std::ranges::find(names, from) == names.end()) return;
      std::ranges::replace(names, from, to);
      holder.set(number, names);
    });
  });
}

void describe_value(Proto& value, const std::string& name, const Type& type) {
  std::string bytes;
  {
    MessageWriter message(bytes);
    write_type(message, type);
  }
  value.set(value_info_field::kName, name);
  value.set(value_info_field::kType, std::move(bytes));
}

void open_negative_sizes(Proto& graph) {
  std::vector<Proto*> found;
  for_each_body({&graph}, [&](Body body) {
    for (const Proto::Number list : {graph_field::kInput, graph_field::kOutput, graph_field::kValueInfo}) {
      std::ranges::copy(body.proto->children(list), std::back_inserter(found));
    }
  });
  using namespace type_field;
  for (const Proto::Number number :
       std::initializer_list<Proto::Number>{value_info_field::kType, kTensor, kShape, kDimension}) {
    for (Proto* outer : std::exchange(found, {})) std::ranges::copy(outer->children(number), std::back_inserter(found));
  }
  for (Proto* dimension : found) {
    if (dimension->integer(kSize) < 0) dimension->erase(kSize);
  }
}

Names::Names(Proto& model) {
  for (const Body outermost : outermost_bodies(model)) {
    for_each_body(outermost, [&](Body body) {
      for_each_mention(body, [&](Proto& holder, Proto::Number number) {
        for (const std::string& name : holder.texts(number)) ++mentions_[name];
      });
      for (const Proto* node : body.nodes()) mentions_.try_emplace(node->text(node_field::kName));
    });
  }
}

std::string Names::fresh(const std::string& wanted) {
  std::string name = wanted;
  while (!mentions_.try_emplace(name).second) name = format_text("{}_{}", wanted, ++suffixes_[wanted]);
  return name;
}

Proto make_attribute(const std::string& name, const Attribute& value) {
  std::string bytes;
  {
    MessageWriter message(bytes);
    write_attribute(message, name, value);
  }
  return Proto(std::move(bytes));
}

Proto& NodeList::node(const std::string& op_type, const Strings& inputs, const Strings& outputs,
                      const Attributes& attributes) {
  Proto& added = nodes.emplace_back();
  added.set(node_field::kInput, inputs);
  added.set(node_field::kOutput, outputs);
  added.set(node_field::kOpType, op_type);
  for (const auto& [name, value] : attributes.entries()) added.add(node_field::kAttribute, make_attribute(name, value));
  return added;
}

std::string NodeList::operator()(const std::string& op_type, const Strings& inputs, const Attributes& attributes) {
  std::string output = fresh_name(op_type);
  node(op_type, inputs, {output}, attributes).set(node_field::kName, output);
  return output;
}

std::string NodeList::constant(const Tensor& value) {
  return (*this)("Constant", {}, {{"value", value}});
}

std::string NodeList::integers(const Ints& values) {
  return constant(list_tensor(values));
}

std::string NodeList::cast(const std::string& value, DType to) {
  return (*this)("Cast", {value}, {{"to", static_cast<int64_t>(to)}});
}

void NodeList::append_to(Body body) {
  for (Proto& added : nodes) body.proto->add(body.node_number(), std::move(added));
  nodes.clear();
}

}  // namespace ferrule::wrapping
