#include "ort/graphs/view.h"

#include "ort/providers/schemas.h"
#include "placement/placement.h"

namespace ferrule::ort {

int since_version(const Node& node) {
  const Schema* schema = schema_of(node);
  return schema != nullptr ? schema->since : static_cast<int>(node.opset);
}

Attributes attributes_with_defaults(const Node& node) {
  Attributes all;
  for (const auto& [name, value] : node.attributes.entries()) all.set(name, value);
  const Schema* schema = schema_of(node);
  if (schema == nullptr) return all;
  for (const AttributeSpec& spec : schema->attributes) {
    if (spec.default_value && !all.has(spec.name)) all.set(spec.name, *spec.default_value);
  }
  return all;
}

class GraphViews::Builder : public std::enable_shared_from_this<Builder> {
 public:
  // One view while it is built. Each has values of its own, since their roles differ.
  struct View {
    const Graph& source;
    std::shared_ptr<GraphObject> object = std::make_shared<GraphObject>();
    const OrtGraph* handle = nullptr;
    std::unordered_map<const Edge*, std::pair<ValueInfoObject*, const OrtValueInfo*>> values{};
  };

  Builder(const Model& model, std::function<std::string(const Node&)> provider_of)
      : model_(model), provider_of_(std::move(provider_of)) {
    auto viewed =
        std::make_shared<ViewedModel>(ViewedModel{model.info, model.path, {{"", placement::standard_opset(model)}}});
    for (const Opset& opset : model.info.opsets)
      viewed->opsets.try_emplace(written_domain(foreign_domain(opset.domain)), opset.version);
    for_each_node(*model.graph, [&](Node& node) {
      ids_.try_emplace(&node, ids_.size());
      viewed->opsets.try_emplace(written_domain(node.domain), node.opset);
    });
    viewed_ = std::move(viewed);
    for (size_t index = 0; index < model.info.inputs.size(); ++index) {
      const List<Dimension> declared = model.info.inputs[index].type.shape();
      const std::optional<Dims>& dims = model.graph->inputs()[index]->fact.dims;
      for (size_t axis = 0; dims && dims->size() == declared.size() && axis < declared.size(); ++axis) {
        if (!declared[axis].name.empty()) size_names_.emplace(to_string((*dims)[axis]), declared[axis].name);
      }
    }
  }

  const OrtGraph* add_whole(Graph& graph, const OrtNode* parent, LentHandles& owner) {
    std::vector<Node*> nodes;
    for (Node& node : graph.nodes()) nodes.push_back(&node);
    View view{graph};
    view.handle = owner.lend(view.object);
    fill(view, graph.name, parent, nodes, graph.inputs(), graph.outputs());
    wholes.try_emplace(&graph, view.handle);
    return view.handle;
  }

  void fill(View& view, const std::string& name, const OrtNode* parent, const std::vector<Node*>& nodes,
            const std::vector<EdgePtr>& inputs, const std::vector<EdgePtr>& outputs) {
    GraphObject& graph = *view.object;
    graph.name = name.empty() ? "main" : name;
    graph.model = viewed_;
    graph.parent = parent;
    graph.view_of = [builder = weak_from_this(), parent](std::span<const OrtNode* const> handles) {
      const std::shared_ptr<Builder> alive = builder.lock();
      if (!alive) refuse("the graph that this is a view of is gone");
      return alive->subset(handles, parent);
    };
    for (const EdgePtr& input : inputs) {
      const auto [value, handle] = value_of(view, input);
      (value->weight ? value->is_optional_input : value->is_required_input) = true;
      graph.inputs.push_back(handle);
    }
    for (Node* node : nodes) graph.nodes.push_back(add_node(view, *node));
    for (const EdgePtr& output : outputs) {
      const auto [value, handle] = value_of(view, output);
      value->is_output = true;
      graph.outputs.push_back(handle);
    }
  }

  std::vector<const OrtValueInfo*> handles_of(View& view, const std::vector<EdgePtr>& edges) {
    std::vector<const OrtValueInfo*> list;
    for (const EdgePtr& edge : edges)
      list.push_back(edge && !edge->name.empty() ? value_of(view, edge).second : nullptr);
    return list;
  }

  Node& node_of(const OrtNode* handle) const {
    const auto found = sources_.find(handle);
    if (found == sources_.end()) refuse("the node is not of the graph that was given");
    return *found->second;
  }

  const OrtNode* parent_of(const Graph& graph) const { return Locked<GraphObject>(wholes.at(&graph))->parent; }
  size_t next_id() { return ids_.size() + fused_count_++; }

  LentHandles lent;
  std::unordered_map<const Graph*, const OrtGraph*> wholes;

 private:
  Type type_of(const Fact& fact) const {
    if (!fact.is_tensor() || !fact.dims) return fact.type();
    std::vector<Dimension> shape;
    for (const Dim& dim : *fact.dims) {
      const auto name = dim.is_number() ? size_names_.end() : size_names_.find(to_string(dim));
      shape.push_back({dim.is_number() ? dim.number() : -1, name != size_names_.end() ? name->second : ""});
    }
    return Type::tensor(fact.dtype, std::move(shape));
  }

  std::pair<ValueInfoObject*, const OrtValueInfo*> value_of(View& view, const EdgePtr& edge) {
    auto& entry = view.values[edge.get()];
    if (entry.first != nullptr) return entry;
    const auto value = std::make_shared<ValueInfoObject>(edge->name, type_of(edge->fact));
    value->is_constant = edge->is_constant();
    value->is_from_outer_scope = !edge->is_constant() && edge->graph() != &view.source;
    if (edge->is_constant()) value->weight = edge->weight();
    const auto preset = model_.defaults.find(edge->name);
    if (preset != model_.defaults.end() && !edge->is_constant() && !value->is_from_outer_scope)
      value->weight = preset->second;
    entry = {value.get(), view.object->lent.lend(value)};
    if (value->weight) view.object->initializers.push_back(entry.second);
    return entry;
  }

  const OrtNode* add_node(View& view, Node& node) {
    LentHandles& owner = view.object->lent;
    const auto object = std::make_shared<NodeObject>();
    const OrtNode* handle = owner.lend(object);
    sources_[handle] = &node;
    object->name = node.name;
    object->op_type = node.op_type;
    object->domain = written_domain(node.domain);
    object->id = ids_.at(&node);
    object->since_version = since_version(node);
    object->provider = provider_of_(node);
    object->graph = view.handle;
    object->inputs = handles_of(view, node.inputs());
    object->outputs = handles_of(view, node.outputs());
    for (size_t index = 0; index < node.inputs().size(); ++index) {
      if (node.input(index)) value_of(view, node.input(index)).first->consumers.emplace_back(handle, index);
    }
    for (size_t index = 0; index < node.outputs().size(); ++index) {
      ValueInfoObject& output = *value_of(view, node.output(index)).first;
      output.producer = handle;
      output.producer_output = index;
    }

    if (const Schema* schema = schema_of(node)) {
      for (const AttributeSpec& spec : schema->attributes) object->attribute_handles[spec.name] = nullptr;
    }
    const Attributes attributes = attributes_with_defaults(node);
    for (const auto& [name, value] : attributes.entries())
      object->attribute_handles[name] = owner.lend(std::make_shared<AttributeObject>(name, value));
    for (const auto& [name, graph] : node.subgraphs()) {
      object->attribute_handles[name] = owner.lend(std::make_shared<AttributeObject>(name, std::nullopt));
      object->subgraph_names.push_back(name);
      object->subgraphs.push_back(add_whole(*graph, handle, owner));
      for (const EdgePtr& capture : captures_of(*graph)) {
        const auto [value, captured] = value_of(view, capture);
        if (std::ranges::find(object->implicit_inputs, captured) != object->implicit_inputs.end()) continue;
        object->implicit_inputs.push_back(captured);
        value->consumers.emplace_back(handle, -1);
      }
    }
    return handle;
  }

  // The provider owns the result, whose handle the nodes therefore do not know.
  std::shared_ptr<GraphObject> subset(std::span<const OrtNode* const> handles, const OrtNode* parent) {
    std::vector<Node*> nodes;
    for (const OrtNode* handle : handles) nodes.push_back(&node_of(handle));
    std::ranges::sort(nodes, {}, [&](const Node* node) { return ids_.at(node); });
    nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
    const auto is_elsewhere = [&](const Node* node) { return &node->graph() != &nodes.front()->graph(); };
    if (nodes.empty() || std::ranges::any_of(nodes, is_elsewhere)) refuse("a view needs some nodes, all of one graph");
    const placement::Boundary boundary = placement::boundary_of(nodes);
    View view{nodes.front()->graph()};
    view.handle = wholes.at(&view.source);
    fill(view, view.source.name, parent, nodes, boundary.inputs, boundary.outputs);
    return view.object;
  }

  const Model& model_;
  std::function<std::string(const Node&)> provider_of_;
  std::shared_ptr<const ViewedModel> viewed_;
  std::unordered_map<const Node*, size_t> ids_;
  size_t fused_count_ = 0;
  std::unordered_map<const OrtNode*, Node*> sources_;
  std::map<std::string, std::string> size_names_;  // the model's names for the inputs' symbols
};

GraphViews::GraphViews(const Model& model, std::function<std::string(const Node&)> provider_of)
    : builder_(std::make_shared<Builder>(model, std::move(provider_of))) {
  builder_->add_whole(*model.graph, nullptr, builder_->lent);
}

GraphViews::~GraphViews() = default;

const OrtGraph* GraphViews::whole(const Graph& graph) const {
  return builder_->wholes.at(&graph);
}

std::pair<const OrtGraph*, const OrtNode*> GraphViews::part(const std::vector<Node*>& nodes, const NodeHeader& fused,
                                                            const std::vector<EdgePtr>& inputs,
                                                            const std::vector<EdgePtr>& outputs) {
  Builder::View view{nodes.front()->graph()};
  view.handle = builder_->lent.lend(view.object);
  builder_->fill(view, fused.name, builder_->parent_of(view.source), nodes, inputs, outputs);
  const auto node = std::make_shared<NodeObject>();
  node->name = fused.name;
  node->op_type = fused.op_type;
  node->domain = written_domain(fused.domain);
  node->id = builder_->next_id();
  node->since_version = 1;
  node->graph = whole(view.source);
  node->inputs = builder_->handles_of(view, inputs);
  node->outputs = builder_->handles_of(view, outputs);
  return {view.handle, builder_->lent.lend(node)};
}

Node& GraphViews::node_of(const OrtNode* handle) const {
  return builder_->node_of(handle);
}

}  // namespace ferrule::ort
