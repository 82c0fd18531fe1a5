// A rewrite is a pattern, a condition and a replacement:
//
//   {product(1, {any(kX), op("Sigmoid", {any(kX)})}), always,
//    [](const Match& match, const Builder& add) { return add("Swish", {match[kX]}); }, "Swish"}
//
// The matcher tries the operands of sums and products in every order and grouping, and accepts a match only if
// nothing else uses the values inside it. Where a pattern fits and the rewrite still declines, it notes the reason;
// see passes/declines.h.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "passes/edit.h"

namespace ferrule::passes {

// Names a value of a pattern. All places with one name must be one edge.
using Capture = size_t;
constexpr Capture kCaptures = 12;
constexpr Capture kNoCapture = kCaptures;

struct Pattern {
  enum class Form { Any, Constant, Number, Operator, Product, Either };

  Form form = Form::Any;
  Capture capture = kNoCapture;
  std::string_view type{};
  std::vector<Pattern> parts{};
  std::optional<double> number{};               // a Number's value or a Product's coefficient, unless any will do
  bool (*accepts)(const Node& node) = nullptr;  // stands in for an Operator's type
  bool is_shared = false;

  // Also gives the value that this matches a name.
  Pattern as(Capture name) const;
  // The same for a node that the replacement only looks through. It may have other users, and lie in an outer graph.
  Pattern shared() const;
};

Pattern any(Capture name = kNoCapture);
Pattern constant(Capture name = kNoCapture);
// A constant of one element that does not raise its node's rank: this value, to a float's precision, or any.
Pattern number(std::optional<double> value = std::nullopt);
// The first output of a node whose first inputs are these.
Pattern op(std::string_view type, std::vector<Pattern> inputs);
Pattern op_where(bool (*accepts)(const Node& node), std::vector<Pattern> inputs);
// The factors times a constant, however Mul, Div by a constant and small powers spell that. A pattern may have one
// product whose coefficient is left open; Match::coefficient is its value.
Pattern product(std::optional<double> coefficient, std::vector<Pattern> factors);
Pattern either(std::vector<Pattern> choices);

struct Match {
  Node* root = nullptr;
  std::array<EdgePtr, kCaptures> edges{};
  double coefficient = 1;
  // The nodes that the replacement stands for, and that nothing else may use. A condition may add some.
  std::vector<Node*> inner{};
  std::string_view reason{};

  // For a condition: `return match.decline("the weights are not constant");`
  bool decline(std::string_view why) {
    reason = why;
    return false;
  }

  // Null where the name is in a choice that was not taken.
  const EdgePtr& operator[](Capture name) const { return edges.at(name); }
  Node& node(Capture name) const { return *edges.at(name)->producer(); }
};

struct Rewrite {
  Pattern pattern;
  std::function<bool(Match& match)> condition;
  // Gives what stands for the root's first output. Null leaves the root alone.
  std::function<EdgePtr(const Match& match, const Builder& add)> replacement;
  std::string_view name;
  // The reason where the condition fails without giving one.
  std::string_view reason = "its condition does not hold";
};

inline bool always(Match& /*match*/) {
  return true;
}

// Replaces `root` if the rewrite applies there.
bool apply(const Rewrite& rewrite, Node& root);
// Gives each node, in subgraphs too, to the first of the rewrites that applies, and then does so with the new nodes.
void apply_everywhere(Graph& graph, std::span<const Rewrite> rewrites);

// Whether a constant in a model is `expected`, as far as floats and the digits that people write can tell.
// `rounding` is a further relative error that the constant may have.
bool is_close(double found, double expected, double rounding = 0);
// The value of the node's input, if it matches number().
std::optional<double> scalar_operand(const Node& node, size_t input);

}  // namespace ferrule::passes
