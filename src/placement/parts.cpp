#include <map>
#include <set>
#include <unordered_map>

#include "placement/placement.h"

namespace ferrule::placement {
namespace {

// The node of `graph` that is `node`, or that holds it in a subgraph.
const Node* holder_in(const Graph& graph, const Node* node) {
  while (&node->graph() != &graph) node = node->graph().owner();
  return node;
}

// A topological order that takes the nodes of no group as soon as it can, and a group as late as it can: once all that
// the group needs from outside is there, or else when nothing else can go on.
class Scheduler {
 public:
  Scheduler(Graph& graph, FunctionRef<std::optional<size_t>(const Node&)> group_of) : graph_(graph) {
    std::unordered_map<const Node*, size_t> positions;
    for (Node& node : graph.nodes()) {
      if (node.is_removed()) continue;
      positions[&node] = items_.size();
      items_.push_back({&node, group_of(node)});
    }
    for (Item& item : items_) {
      for (const EdgePtr& output : item.node->outputs()) {
        for (const Use& use : output->uses()) {
          const auto user = positions.find(holder_in(graph, use.node));
          if (user != positions.end()) link(item, user->second);
        }
      }
    }
    for (size_t position = 0; position < items_.size(); ++position) {
      if (items_[position].waits == 0) make_ready(position);
    }
  }

  std::vector<Part> schedule() {
    std::vector<Part> parts;
    for (drain(free_); !whole_.empty() || !started_.empty(); drain(free_)) {
      const size_t group = *(whole_.empty() ? started_ : whole_).begin();
      parts.push_back({group, drain(groups_[group].ready)});
      whole_.erase(group);
      started_.erase(group);
    }
    return parts;
  }

 private:
  struct Item {
    Node* node;
    std::optional<size_t> group;
    size_t waits = 0;
    std::vector<size_t> users{};
  };
  struct Group {
    size_t outside_waits = 0;
    std::set<size_t> ready;
  };

  void link(Item& item, size_t user) {
    item.users.push_back(user);
    ++items_[user].waits;
    if (items_[user].group && items_[user].group != item.group) ++groups_[*items_[user].group].outside_waits;
  }

  void make_ready(size_t position) {
    const std::optional<size_t> group = items_[position].group;
    (group ? groups_[*group].ready : free_).insert(position);
    if (group) note_state(*group);
  }

  void note_state(size_t group) {
    if (!groups_[group].ready.empty()) (groups_[group].outside_waits == 0 ? whole_ : started_).insert(group);
  }

  std::vector<Node*> drain(std::set<size_t>& ready) {
    std::vector<Node*> taken;
    while (!ready.empty()) {
      const Item& item = items_[ready.extract(ready.begin()).value()];
      graph_.move(*item.node, graph_.result());
      taken.push_back(item.node);
      for (const size_t position : item.users) {
        Item& user = items_[position];
        if (user.group && user.group != item.group && --groups_[*user.group].outside_waits == 0)
          note_state(*user.group);
        if (--user.waits == 0) make_ready(position);
      }
    }
    return taken;
  }

  Graph& graph_;
  std::vector<Item> items_;
  std::map<size_t, Group> groups_;
  // What can go now: nodes of no group, all that is left of some groups, and some nodes of others.
  std::set<size_t> free_;
  std::set<size_t> whole_;
  std::set<size_t> started_;
};

}  // namespace

std::vector<Part> cut_into_parts(Graph& graph, FunctionRef<std::optional<size_t>(const Node&)> group_of) {
  return Scheduler(graph, group_of).schedule();
}

Boundary boundary_of(const std::vector<Node*>& nodes) {
  const NodeSet inside(nodes.begin(), nodes.end());
  std::unordered_set<const Edge*> seen;
  Boundary boundary;
  const auto take = [&](const EdgePtr& edge) {
    if (!edge || inside.contains(edge->producer()) || !seen.insert(edge.get()).second) return;
    (edge->is_constant() ? boundary.constants : boundary.inputs).push_back(edge);
  };
  for (const Node* node : nodes) {
    std::ranges::for_each(node->inputs(), take);
    for (const Subgraph& entry : node->subgraphs()) std::ranges::for_each(captures_of(*entry.graph), take);
    const auto is_outside = [&](const Use& use) { return !inside.contains(holder_in(node->graph(), use.node)); };
    for (const EdgePtr& output : node->outputs()) {
      if (std::ranges::any_of(output->uses(), is_outside)) boundary.outputs.push_back(output);
    }
  }
  return boundary;
}

Node& replace_part(const Part& part, NodeHeader header, const std::vector<EdgePtr>& inputs,
                   const std::vector<EdgePtr>& outputs) {
  Node& first = *part.nodes.front();
  Node& added = first.graph().insert(first, std::move(header), inputs, outputs.size());
  for (Node* node : part.nodes) node->remove();
  for (size_t index = 0; index < outputs.size(); ++index) {
    added.output(index)->name = outputs[index]->name;
    added.output(index)->fact = outputs[index]->fact;
    replace_edge(outputs[index], added.output(index));
  }
  return added;
}

}  // namespace ferrule::placement
