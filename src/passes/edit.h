// What the passes share for reading and editing a graph.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "graph/query.h"
#include "ops/builder.h"

namespace ferrule::passes {

// Visits the live nodes of one graph in order. Where `visit` answers that it changed something, the nodes that it put
// just before the visited one come next, and then that node again, if it is still there.
// It fails at the next node once the load is cancelled.
void rewrite_in_order(Graph& graph, FunctionRef<bool(Node&)> visit);

// Points the uses of the node's first output at what `make` gives, unless that is null. An error counts as null: a
// model may hold sizes and attributes that no run accepts, and the run is the place to report them.
bool try_replacing(Node& node, FunctionRef<EdgePtr()> make);

// If and Loop. The subgraphs of other nodes are left alone until those are expanded.
bool is_control_flow(const Node& node);
// Whether the node gives its first input's elements, in order, under some shape.
bool is_view(const Node& node);

// Whether the edge is a constant in memory whose elements all have the bits that `value` has in their type.
bool is_all(const EdgePtr& edge, double value);
// Whether both have a rank, and the same sizes in every run.
bool have_same_dims(const EdgePtr& a, const EdgePtr& b);

// The contents of an integer tensor, as far as they are known, symbols included.
std::optional<Dims> known_elements(const EdgePtr& edge);

// The sizes that a Reshape asks for. Its Fact allows for a size that is 0 and so copies another, but tensors on which
// that makes a difference are empty.
std::optional<Dims> stated_dims(const Node& reshape);

// A constant second input for Reshape that takes `from` to `to` in every run, if there is one. -1 cannot stand beside a
// size that may be 0, unless the caller knows that `free_axis` is worked out that way already.
std::optional<Ints> sure_target(const Dims& from, const Dims& to, std::optional<size_t> free_axis = std::nullopt);

}  // namespace ferrule::passes
