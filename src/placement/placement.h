// Sharing a graph between devices. A backend chooses its nodes, and gives each an operator with an Assignment. These
// passes do the rest, in this order:
//
//   show_as_written     for backends that know only ONNX's operators
//   shape_arithmetic    what to leave to the host
//   cut_into_parts      orders the nodes so that each device gets few, long runs of them
//   replace_part        for a backend that compiles a part into one node
//   add_copies          once all backends are done
#pragma once

#include <optional>
#include <unordered_set>
#include <vector>

#include "graph/model.h"
#include "ops/table.h"

namespace ferrule::placement {

// The version of the standard domain that the model's nodes have.
int64_t standard_opset(const Model& model);

// Gives every edge its Fact, also after nodes that have only an expansion, and leaves those nodes as they are. With
// `simplifies` it folds and simplifies within the model's opset.
void show_as_written(Model& model, bool simplifies);
// Makes the names of values unique. Each graph gets constants of its own, and each of its outputs a node of its own.
void name_values(Model& model);

// Visits each graph whose nodes can be placed: this one, and those of its Ifs and Loops. Inner ones come first.
void for_each_graph(Graph& graph, FunctionRef<void(Graph&)> visit);
// Whether no backend has taken the node.
inline bool is_free(const Node& node) {
  return !node.op || node.op->assignment() == nullptr;
}

using NodeSet = std::unordered_set<const Node*>;

// The nodes, subgraphs included, that compute small values from shapes, or only to give a shape or a condition. The
// executor does these once for each set of shapes, and on a device each would cost a launch and a wait.
NodeSet shape_arithmetic(Graph& graph);

// Nodes that lie in a row. No path leaves a part and enters it again.
struct Part {
  size_t group = 0;
  std::vector<Node*> nodes{};
};

// Reorders a graph, and gives the parts in their new order. A group becomes one part unless that would make a cycle.
std::vector<Part> cut_into_parts(Graph& graph, FunctionRef<std::optional<size_t>(const Node&)> group_of);

// What some nodes of one graph, with their subgraphs, exchange with the others. Both are in the order of the nodes.
struct Boundary {
  std::vector<EdgePtr> inputs;     // that are not constants
  std::vector<EdgePtr> constants;  // those of subgraphs stay there
  std::vector<EdgePtr> outputs;
};
Boundary boundary_of(const std::vector<Node*>& nodes);

// Puts one unbound node in the place of the part.
Node& replace_part(const Part& part, NodeHeader header, const std::vector<EdgePtr>& inputs,
                   const std::vector<EdgePtr>& outputs);

// Has these nodes take and give images with their channels last, and moves the Transposes that this needs through
// element-wise nodes, so that most cancel. The nodes get the domain `domain`, and then go to `rebind`.
void make_channels_last(Model& model, const std::vector<Node*>& nodes, std::string_view domain,
                        FunctionRef<void(Node&)> rebind);

// Copies each value into the memory that its reader wants, and sets the model's memories. Views follow their input, and
// so do an If's results and a Loop's carried values where they can.
void add_copies(Model& model);

}  // namespace ferrule::placement
