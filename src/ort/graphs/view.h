#pragma once

#include <unordered_map>

#include "ort/graphs/objects.h"

namespace ferrule::ort {

// The version of its operator that a node has.
int since_version(const Node& node);
// The node's own attributes, and then its operator's defaults.
Attributes attributes_with_defaults(const Node& node);

// Shows a model's graph to a provider. Every handle that it makes ends with it, and the graph must not change until
// then. The values must have unique names: see placement::name_values.
class GraphViews {
 public:
  // `provider_of` names the provider that has taken a node, if any.
  GraphViews(const Model& model, std::function<std::string(const Node&)> provider_of);
  GraphViews(const GraphViews&) = delete;
  GraphViews& operator=(const GraphViews&) = delete;
  ~GraphViews();

  // The main graph, or that of an If or a Loop.
  const OrtGraph* whole(const Graph& graph) const;
  // Some nodes of one graph, and a node that stands for them, with these inputs and outputs.
  std::pair<const OrtGraph*, const OrtNode*> part(const std::vector<Node*>& nodes, const NodeHeader& fused,
                                                  const std::vector<EdgePtr>& inputs,
                                                  const std::vector<EdgePtr>& outputs);

  // Refuses a handle that is not of one of these views.
  Node& node_of(const OrtNode* handle) const;

 private:
  class Builder;
  std::shared_ptr<Builder> builder_;
};

}  // namespace ferrule::ort
