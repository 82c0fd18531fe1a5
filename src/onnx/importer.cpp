#include "onnx/importer.h"

#include <unordered_map>
#include <unordered_set>

#include "base/limits.h"
#include "onnx/attribute_check.h"
#include "onnx/attribute_reader.h"
#include "onnx/fields.h"
#include "onnx/survey.h"
#include "onnx/type_reader.h"
#include "onnx/upgrade.h"

namespace ferrule::onnx {
namespace {

struct Scope;

// An attribute, and the scope that it was written in: a graph that is passed to a function keeps its caller's names.
struct BoundAttribute {
  const AttributeOutline* attribute = nullptr;
  const Scope* scope = nullptr;
};

// One call of a function, or the model itself.
struct Invocation {
  const FunctionOutline* function = nullptr;
  std::string prefix{};  // for the names of its nodes
  std::map<std::string_view, BoundAttribute> attributes{};
};

struct Scope {
  const Invocation* invocation;
  const Scope* outer = nullptr;
  std::unordered_map<std::string_view, EdgePtr> edges{};  // null for an input of a function that the call omits

  EdgePtr find(const std::string& name) const {
    if (name.empty()) return nullptr;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->edges.find(name); found != scope->edges.end()) return found->second;
    }
    fail(ErrorCode::InvalidModel, "{} is not a graph input, an initializer or a node's output", quote(name));
  }

  // It has no attribute where this refers to one that the call leaves out.
  BoundAttribute resolve(const AttributeOutline& attribute) const {
    if (attribute.reference.empty()) return {&attribute, this};
    require(invocation->function != nullptr, "the attribute {} refers to another, outside any function",
            quote(attribute.name));
    const auto found = invocation->attributes.find(attribute.reference);
    return found != invocation->attributes.end() ? found->second : BoundAttribute();
  }
};

void check_input_type(const Type& type) {
  if (type.kind() == Kind::None) unsupported("its type is missing, or is opaque");
  if (type.kind() != Kind::Sequence && type.kind() != Kind::Optional) dtype_from_number(static_cast<int>(type.dtype()));
  if (type.kind() != Kind::Tensor && type.kind() != Kind::SparseTensor) return check_input_type(type.element());
  if (type.shape().size() > Shape::kMaxRank) {
    fail(ErrorCode::LimitExceeded, "a rank of {} is over the limit of {}", type.shape().size(), Shape::kMaxRank);
  }
}

void check_subgraph(const Node& node, std::string_view name, size_t inputs, size_t outputs) {
  const Graph& graph = node.subgraph(name);
  require(graph.inputs().size() == inputs && graph.outputs().size() == outputs,
          "its {} must have {} inputs and {} outputs, found {} and {}", name, inputs, outputs, graph.inputs().size(),
          graph.outputs().size());
}

void check_subgraphs(Node& node) {
  const size_t outputs = node.outputs().size();
  size_t expected = node.is("Scan") || node.is("SequenceMap") ? 1 : 0;
  if (node.is("If")) {
    expected = 2;
    check_subgraph(node, "then_branch", 0, outputs);
    check_subgraph(node, "else_branch", 0, outputs);
  } else if (node.is("Loop")) {
    expected = 1;
    if (node.inputs().size() < 2) node.set_input(1, nullptr);
    const size_t carried = node.inputs().size() - 2;
    for (size_t index = 2; index < carried + 2; ++index)
      require(node.input(index) != nullptr, "input {} is missing", index);
    require(outputs >= carried, "it carries {} values, but has only {} outputs", carried, outputs);
    check_subgraph(node, "body", 2 + carried, 1 + outputs);
  }
  require(expected == 0 || node.subgraphs().size() == expected, "expected {} graph attributes, found {}", expected,
          node.subgraphs().size());
}

// Where an operator takes any number of outputs, their count has a meaning, as with Split.
size_t output_count(const NodeOutline& node, Arity arity) {
  size_t count = node.outputs.size();
  while (arity.most != kVariadic && count > std::max<size_t>(arity.least, 1) && node.outputs[count - 1].empty())
    --count;
  return count;
}

using Names = std::unordered_set<std::string_view>;

// Adds every name that the graph or its subgraphs read, give out or take in.
void add_mentioned_names(const GraphOutline& graph, Names& names) {
  for (const ValueOutline& input : graph.inputs) names.insert(input.name);
  for (const ValueOutline& output : graph.outputs) names.insert(output.name);
  for (const NodeOutline& node : graph.nodes) {
    names.insert(node.inputs.begin(), node.inputs.end());
    for (const AttributeOutline& attribute : node.attributes) {
      if (attribute.graph) add_mentioned_names(*attribute.graph, names);
    }
  }
}

class Importer {
 public:
  Importer(ModelFiles& files, const ModelOutline& outline, const ReadOptions& options)
      : files_(files),
        source_(files.source()),
        tensors_(source_, files.external_files()),
        outline_(outline),
        options_(options) {}

  Model import(const ModelInfo& info) {
    Model model{.info = info};
    model.graph->use_operators(options_.operators);
    model.graph->load_budget().stop = options_.stop;
    const Invocation invocation;
    Scope scope{&invocation};
    add_initializers(outline_.graph, scope);
    for (const std::string& name : options_.required_initializers) {
      if (scope.edges.contains(name)) continue;
      fail(ErrorCode::InvalidArgument, "the model has no initializer named {} to replace", quote(name));
    }
    for (const ValueInfo& input : info.inputs) scope.edges[input.name] = add_input(*model.graph, input);
    for (const ValueInfo& input : info.optional_inputs) {
      EdgePtr& edge = scope.edges.at(input.name);
      const Weight& weight = model.defaults[input.name] = edge->weight();
      const TensorView tensor(weight.dtype(), weight.shape(), nullptr);
      edge = add_input(*model.graph, input);
      const Fact& fact = edge->fact;
      require(fact.dtype == tensor.dtype && (!fact.dims || maybe_equal(*fact.dims, to_dims(tensor.shape))),
              "the input {} is declared as {}, but its initializer is {}", quote(input.name), input.type, tensor);
    }
    add_nodes_and_outputs(outline_.graph, scope, *model.graph, 0);
    return model;
  }

 private:
  static EdgePtr add_input(Graph& graph, const ValueInfo& input) {
    with_context([&] { return "input " + quote(input.name); }, [&] { check_input_type(input.type); });
    // A run need not keep to the shapes inside a container, or to those that a subgraph declares, so they are no facts.
    const bool is_tensor = input.type.kind() == Kind::Tensor || input.type.kind() == Kind::SparseTensor;
    return graph.add_input(input.name, Fact::of_type(is_tensor ? input.type : without_shapes(input.type)));
  }

  void add_initializers(const GraphOutline& graph, Scope& scope) {
    scope.edges.reserve(graph.initializers.size() + graph.inputs.size() + graph.nodes.size());
    if (graph.initializers.empty()) return;
    Names mentioned;
    add_mentioned_names(graph, mentioned);
    for (const InitializerOutline& initializer : graph.initializers) {
      charge(initializer.name.size());
      // One that nothing uses is not read, so its file need not exist.
      if (!mentioned.contains(initializer.name) && !options_.initializers.contains(initializer.name)) continue;
      const EdgePtr edge = with_context([&] { return "initializer " + quote(initializer.name); },
                                        [&] { return read_initializer(initializer); });
      const auto [entry, is_new] = scope.edges.emplace(initializer.name, edge);
      // Some converters repeat an initializer.
      if (is_new || entry->second->weight().digest() == edge->weight().digest()) continue;
      fail(ErrorCode::InvalidModel, "two different initializers are named {}", quote(initializer.name));
    }
  }

  EdgePtr read_initializer(const InitializerOutline& initializer) {
    const auto given = options_.initializers.find(initializer.name);
    if (given == options_.initializers.end()) return read_constant(initializer.tensor, initializer.name);
    const TensorView stored = tensors_.describe(initializer.tensor);
    if (given->second.dtype() != stored.dtype || given->second.shape() != stored.shape) {
      fail(ErrorCode::InvalidArgument, "its replacement must be {}, found {}", stored, given->second);
    }
    return Edge::constant(files_.borrow(given->second.to_host()), initializer.name);
  }

  // A large one stays in its file for now. All calls of a function share its constants.
  EdgePtr read_constant(StoredTensor stored, const std::string& name) {
    EdgePtr edge;
    EdgePtr& known = open_calls_ > 0 ? shared_constants_[stored.extent.offset] : edge;
    if (known) return known;
    const std::variant<Tensor, RawTensor> found = tensors_.read_or_locate(stored, kLargestSmallConstant);
    const auto* raw = std::get_if<RawTensor>(&found);
    return known = Edge::constant(raw != nullptr ? files_.weight(*raw, name) : std::get<Tensor>(found), name);
  }

  // The value of a Constant node of the usual form, with one dense tensor of its own. Null for any other form.
  EdgePtr read_tensor_constant(const NodeOutline& node) {
    if (node.attributes.size() != 1 || node.outputs.size() != 1) return nullptr;
    const AttributeOutline& value = node.attributes.front();
    if (value.name != "value" || value.field != attribute_field::kTensor || !value.reference.empty()) return nullptr;
    Message message(source_, value.extent);
    if (!message.next(value.field)) return nullptr;
    const StoredTensor stored{message.bytes()};
    if (message.next(value.field)) return nullptr;
    return with_context([] { return "attribute 'value'"; },
                        [&] { return read_constant(stored, node.outputs.front()); });
  }

  // All calls of a function share its tensors.
  Attribute read_once(Extent extent, FunctionRef<Attribute()> read) {
    if (outline_.functions.empty()) return read();
    const auto found = shared_tensors_.find(extent.offset);
    return found != shared_tensors_.end() ? found->second
                                          : shared_tensors_.emplace(extent.offset, read()).first->second;
  }

  void add_nodes_and_outputs(const GraphOutline& outline, Scope& scope, Graph& graph, int depth) {
    graph.name = outline.name;
    add_nodes(outline, scope, graph, depth);
    for (const ValueOutline& output : outline.outputs) {
      charge(output.name.size());
      const EdgePtr edge =
          with_context([] { return "an output of the graph"; }, [&] { return scope.find(output.name); });
      require(edge != nullptr, "the graph's output {} has no value", quote(output.name));
      graph.add_output(edge);
    }
  }

  void add_subgraph(const GraphOutline& outline, const Scope& outer, Graph& graph, int depth) {
    Scope scope{outer.invocation, &outer};
    add_initializers(outline, scope);
    for (const ValueOutline& input : outline.inputs) {
      EdgePtr& edge = scope.edges[input.name];
      if (edge) continue;
      const Type type = declared_type(input);
      edge = graph.add_input(input.name, Fact::of_type(without_shapes(type)));
      graph.declared_inputs.push_back(type);
      // A Loop gives the turn's number and the condition as scalars, or as lists of one to a body that asks for that.
      const bool is_control = graph.owner()->is("Loop") && graph.inputs().size() <= 2;
      if (is_control && type.shape().size() == 1) edge->fact.dims = Dims{1};
    }
    add_nodes_and_outputs(outline, scope, graph, depth);
    if (graph.owner()->is("If")) return;
    for (const ValueOutline& output : outline.outputs) graph.declared_outputs.push_back(declared_type(output));
  }

  Type declared_type(const ValueOutline& value) {
    charge(value.name.size() + value.type.size);
    return read_type({source_, value.type});
  }

  void add_nodes(const GraphOutline& outline, Scope& scope, Graph& graph, int depth) {
    if (depth > limits::kGraphDepth) {
      fail(ErrorCode::LimitExceeded, "graphs and functions are nested deeper than the limit of {}",
           limits::kGraphDepth);
    }
    for (const NodeOutline& node : outline.nodes) {
      if (++node_count_ > limits::kNodes) {
        fail(ErrorCode::LimitExceeded, "the model has more nodes than the limit of {}", limits::kNodes);
      }
      Node* added = with_context([&] { return to_string(node); }, [&] { return add_node(node, scope, graph, depth); });
      if (added == nullptr) continue;
      if (added->domain.starts_with(kForeignPrefix)) declare_outputs(*added, outline);
      bind(*added);
    }
  }

  void declare_outputs(Node& node, const GraphOutline& graph) {
    const auto [entry, is_new] = noted_types_.try_emplace(&graph);
    std::unordered_map<std::string, ValueOutline>& noted = entry->second;
    if (is_new) {
      for (const ValueOutline& output : graph.outputs) noted.emplace(output.name, output);
      for (const Extent extent : graph.value_infos) {
        const ValueOutline value = read_value_info({source_, extent});
        noted.emplace(value.name, value);
      }
    }
    for (const EdgePtr& output : node.outputs()) {
      const auto found = noted.find(output->name);
      node.declared_outputs.push_back(found != noted.end() ? declared_type(found->second) : Type());
    }
  }

  // Gives the node that is still to be bound, if there is one.
  Node* add_node(const NodeOutline& node, Scope& scope, Graph& graph, int depth) {
    charge(scope.invocation->prefix.size() + node.name.size());
    std::vector<EdgePtr> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) {
      charge(name.size());
      inputs.push_back(scope.find(name));
    }
    while (!inputs.empty() && !inputs.back()) inputs.pop_back();

    const Callee callee = find_callee(options_.operators, outline_, scope.invocation->function, node);
    if (callee.function != nullptr) {
      define_outputs(node, inline_call(node, *callee.function, inputs, scope, graph, depth + 1), scope);
      return nullptr;
    }
    if (const EdgePtr constant = callee.is_constant && inputs.empty() ? read_tensor_constant(node) : nullptr) {
      define_outputs(node, {constant}, scope);
      return nullptr;
    }
    NodeHeader header{node.op_type, read_attributes(node, scope), node.domain, callee.opset,
                      scope.invocation->prefix + node.name};
    if (callee.is_constant) {
      attribute_check_.apply_to_constant(node, header);
      require(inputs.empty() && node.outputs.size() == 1, "expected no input and one output");
      define_outputs(node, {Edge::constant(constant_value(header.attributes), node.outputs.front())}, scope);
      return nullptr;
    }
    if (callee.spec == nullptr) fail(ErrorCode::UnknownOperator, "opset {} has no such operator", callee.opset);
    header.domain = callee.spec->domain;
    if (!callee.spec->has(kMakesOutputs)) attribute_check_.apply(node, *callee.spec, header);

    const bool is_reversed =
        header.domain.empty() && callee.opset < kOldestOpset && upgrade_node(graph, header, *callee.spec, inputs);
    const Arity outputs_allowed = callee.spec->outputs_in(header.opset);
    Node& added = graph.insert(graph.result(), std::move(header), inputs, output_count(node, outputs_allowed));
    std::vector<EdgePtr> outputs = added.outputs();
    for (size_t index = 0; index < outputs.size(); ++index) {
      outputs[index]->name = node.outputs[index];
      if (is_reversed) outputs[index] = reverse_axes(graph, outputs[index]);
    }
    // A Scan of opset 8 becomes one Loop inside another.
    const int levels = added.is("Scan") && added.opset < 9 ? 2 : 1;
    for (const AttributeOutline& attribute : node.attributes) {
      const BoundAttribute bound = scope.resolve(attribute);
      if (bound.attribute == nullptr || !bound.attribute->graph) continue;
      add_subgraph(*bound.attribute->graph, *bound.scope, added.add_subgraph(attribute.name), depth + levels);
    }
    require(!callee.spec->make || added.subgraphs().empty(), "it takes no graph attribute");
    check_subgraphs(added);
    define_outputs(node, outputs, scope);
    return &added;
  }

  void define_outputs(const NodeOutline& node, const std::vector<EdgePtr>& edges, Scope& scope) {
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      charge(node.outputs[index].size());
      if (node.outputs[index].empty()) continue;
      require(index < edges.size(), "expected at most {} outputs, found {}", edges.size(), node.outputs.size());
      scope.edges[node.outputs[index]] = edges[index];
    }
  }

  std::vector<EdgePtr> inline_call(const NodeOutline& call, const FunctionOutline& function,
                                   const std::vector<EdgePtr>& inputs, const Scope& caller, Graph& graph, int depth) {
    const GraphOutline& body = function.body;
    require(inputs.size() <= body.inputs.size(), "expected at most {} inputs, found {}", body.inputs.size(),
            inputs.size());
    Invocation invocation{&function, caller.invocation->prefix + (call.name.empty() ? call.op_type : call.name) + "/"};
    Scope scope{&invocation};
    ++open_calls_;
    for (const AttributeOutline& attribute : function.defaults)
      invocation.attributes[attribute.name] = {&attribute, &scope};
    for (const AttributeOutline& attribute : call.attributes) {
      const BoundAttribute bound = caller.resolve(attribute);
      if (bound.attribute != nullptr) invocation.attributes[attribute.name] = bound;
    }
    for (const auto& entry : invocation.attributes) charge(entry.first.size());
    for (size_t index = 0; index < body.inputs.size(); ++index) {
      charge(body.inputs[index].name.size());
      scope.edges[body.inputs[index].name] = index < inputs.size() ? inputs[index] : nullptr;
    }
    add_nodes(body, scope, graph, depth);
    std::vector<EdgePtr> outputs;
    for (const ValueOutline& output : body.outputs) {
      charge(output.name.size());
      outputs.push_back(scope.find(output.name));
    }
    --open_calls_;
    return outputs;
  }

  Attributes read_attributes(const NodeOutline& node, const Scope& scope) {
    Attributes attributes;
    for (const AttributeOutline& named : node.attributes) {
      charge(named.name.size());
      const AttributeOutline* attribute = scope.resolve(named).attribute;
      if (attribute == nullptr || attribute->graph) continue;
      if (attributes.has(named.name))
        fail(ErrorCode::InvalidModel, "the attribute {} is given twice", quote(named.name));
      const auto read = [&] {
        return with_context([&] { return "attribute " + quote(named.name); },
                            [&] { return read_attribute(source_, tensors_, *attribute); });
      };
      const bool is_tensor =
          attribute->field == attribute_field::kTensor || attribute->field == attribute_field::kSparseTensor;
      if (!is_tensor) charge(attribute->extent.size);
      attributes.set(named.name, is_tensor ? read_once(attribute->extent, read) : read());
    }
    return attributes;
  }

  // Called for each item that is imported. Functions let a small file ask for very many.
  void charge(size_t bytes) {
    constexpr size_t kBytesOfAnItem = 32;
    check_load_stop(options_.stop);
    if (open_calls_ == 0) return;
    inlined_bytes_ += kBytesOfAnItem + bytes;
    if (inlined_bytes_ > limits::kInlinedBytes) {
      fail(ErrorCode::LimitExceeded, "the inlined functions are over the limit of {} bytes", limits::kInlinedBytes);
    }
  }

  ModelFiles& files_;
  Source& source_;
  TensorReader tensors_;
  const ModelOutline& outline_;
  const ReadOptions& options_;
  AttributeCheck attribute_check_{options_};
  std::unordered_map<uint64_t, Attribute> shared_tensors_;  // by their offset in the file
  std::unordered_map<uint64_t, EdgePtr> shared_constants_;  // the same
  std::unordered_map<const GraphOutline*, std::unordered_map<std::string, ValueOutline>> noted_types_;
  size_t node_count_ = 0;
  int open_calls_ = 0;
  size_t inlined_bytes_ = 0;
};

}  // namespace

Model import_model(ModelFiles& files, const ModelOutline& outline, const ModelInfo& info, const ReadOptions& options) {
  return Importer(files, outline, options).import(info);
}

}  // namespace ferrule::onnx
