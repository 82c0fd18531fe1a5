// What the backend's rewrites share for matching and adding nodes.
#pragma once

#include "cpu/rewrites/rewrites.h"

namespace ferrule::cpu {

using passes::any;
using passes::constant;
using passes::either;
using passes::Match;
using passes::op;
using passes::op_where;
using passes::Pattern;

// The edge as a constant, if its node has only constant inputs and the load's budget allows; otherwise the edge itself.
EdgePtr folded(const EdgePtr& edge);

// A replacement that does so with the root, and the reason for where it cannot.
EdgePtr fold_root(const Match& match, const Builder& add);
constexpr std::string_view kNotFoldable = "an input is not a constant, or the budget for folding is used up";

// A constant as a model stores it: itself, or a 16-bit one behind its Cast to float32.
Pattern stored_constant(passes::Capture name);
// `matrix`, or a Transpose of it, which then has the name `transpose`.
Pattern maybe_transposed(const Pattern& matrix, passes::Capture transpose);

// Adds an internal node. Messages and profiles call it as they would `origin`.
EdgePtr add_internal(const Builder& add, const Node& origin, std::string_view type, const std::vector<EdgePtr>& inputs,
                     Attributes attributes);

// The same for an NHWC operator that stands for `origin`. Its first input and its result are transposed, so that it
// fits where `origin` is.
EdgePtr add_nhwc(const Builder& add, const Node& origin, std::string_view type, std::vector<EdgePtr> inputs,
                 Attributes attributes);

// Those of a node's attributes that the internal operator `type` takes, with the defaults of the node's own operator.
Attributes attributes_for(std::string_view type, const Node& node);

}  // namespace ferrule::cpu
