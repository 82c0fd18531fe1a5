// A standard node on its way to a newer opset.
#pragma once

#include <set>
#include <span>

#include "wrap/file/facts.h"
#include "wrap/file/graphs.h"

namespace ferrule::wrapping {

// Where a node stands.
struct Surroundings {
  int64_t opset;
  const OperatorRegistry& operators;
  Names& names;
  Facts* facts;                             // null where names do not identify values
  std::set<std::string> sure_attributes{};  // of the enclosing function: those that have a value in every call
};

class OldNode {
 public:
  OldNode(Proto proto, const Surroundings& surroundings);

  std::string op_type;
  Strings inputs;
  Strings outputs;
  // What goes before the node, and after it.
  NodeList add;
  NodeList add_after;

  const OperatorRegistry& operators() const { return surroundings_.operators; }
  // Of the operator as the file has it; null where ferrule does not know it.
  const OperatorSpec* spec() const { return spec_; }

  // Empty where it is omitted.
  std::string input(size_t index) const { return index < inputs.size() ? inputs[index] : ""; }
  void set_input(size_t index, const std::string& name);
  Fact fact(size_t index) const;
  bool is_read(size_t output) const;
  // Gives the output a new name, and returns the old one, which a node in add_after must then define.
  std::string detach_output(size_t index);

  bool has(std::string_view attribute) { return find(attribute) != nullptr; }
  // An attribute, alone in the result if the node has it, and else its default. One that a function's caller gives is
  // refused.
  Attributes get(std::string_view attribute);
  // The same, and the node loses it.
  Attributes take(std::string_view attribute);
  // The type and opset, and all attributes but graphs, which the node loses.
  NodeHeader take_header();
  void set(const std::string& attribute, const Attribute& value);
  void erase(std::string_view attribute);
  // Turns the attribute into a Constant node, and gives its output; empty if there is none, or it is an empty list.
  std::string take_as_value(std::string_view attribute);
  // The same for a float or its default, in the type of the first input.
  std::string take_like_input(std::string_view attribute);
  std::string like_input(const std::string& float_value);
  // For a node that holds a graph.
  Proto& proto() { return proto_; }

  void append_to(Body body);

 private:
  Proto* find(std::string_view attribute);

  Proto proto_;
  const Surroundings& surroundings_;
  const OperatorSpec* spec_;
  Strings first_inputs_;  // as the facts name them
};

// Restates `op_types`, a list with spaces, where an upgrade reaches or passes the opset `since`.
struct Change {
  int64_t since;
  std::string_view op_types;
  void (*restate)(OldNode& node);
};

// By rising opset: up to opset 9, and from there on.
std::span<const Change> early_changes();
std::span<const Change> later_changes();

}  // namespace ferrule::wrapping
