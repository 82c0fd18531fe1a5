// A rewrite is a pattern, a condition and a replacement:
//
//   {product(1, {any(kX), op("Sigmoid", {any(kX)})}), always,
//    [](const Match& match, const Builder& add) { return add("Swish", {match[kX]}); }}
//
// The matcher tries the operands of sums and products in every order and grouping, and accepts a match only if
// nothing else uses the values inside it.
#pragma once

#include <array>
#include <vector>

#include "passes/edit.h"

namespace ferrule::passes {

// Names a value of a pattern. All places with one name must be one edge.
using Slot = size_t;
constexpr Slot kSlots = 12;
constexpr Slot kNoSlot = kSlots;

struct Pattern {
  enum class Form { Any, Number, Operator, Product, Either };

  Form form = Form::Any;
  Slot slot = kNoSlot;
  std::string_view type{};
  std::vector<Pattern> parts{};
  std::optional<double> number{};  // a Number's value or a Product's coefficient, unless any will do

  // Also gives the value that this matches a name.
  Pattern as(Slot name) const;
};

Pattern any(Slot name = kNoSlot);
// A constant of one element that does not raise its node's rank: this value, to a float's precision, or any.
Pattern number(std::optional<double> value = std::nullopt);
// The first output of a node whose first inputs are these.
Pattern op(std::string_view type, std::vector<Pattern> inputs);
// The factors times a constant, however Mul, Div by a constant and small powers spell that. A pattern may have one
// product whose coefficient is left open; Match::coefficient is its value.
Pattern product(std::optional<double> coefficient, std::vector<Pattern> factors);
Pattern either(std::vector<Pattern> choices);

struct Match {
  Node* root = nullptr;
  std::array<EdgePtr, kSlots> edges{};
  double coefficient = 1;
  // The nodes that the replacement stands for, and that nothing else may use. A condition may add some.
  std::vector<Node*> inner{};

  // Null where the name is in a choice that was not taken.
  const EdgePtr& operator[](Slot name) const { return edges.at(name); }
  Node& node(Slot name) const { return *edges.at(name)->producer(); }
};

struct Rewrite {
  Pattern pattern;
  bool (*condition)(Match& match);
  // Gives what stands for the root's first output.
  EdgePtr (*replacement)(const Match& match, const Builder& add);
};

inline bool always(Match& /*match*/) {
  return true;
}

// Replaces `root` if the rewrite applies there.
bool apply(const Rewrite& rewrite, Node& root);

// Whether a constant in a model is `expected`, as far as floats and the digits that people write can tell.
// `rounding` is a further relative error that the constant may have.
bool is_close(double found, double expected, double rounding = 0);
// The value of the node's input, if it matches number().
std::optional<double> scalar_operand(const Node& node, size_t input);

}  // namespace ferrule::passes
