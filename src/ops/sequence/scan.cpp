// Scan and SequenceMap, expanded into Loop.
#include "ops/builder.h"
#include "ops/families.h"

namespace ferrule {
namespace {

using Edges = std::vector<EdgePtr>;

Edges slice(const Edges& edges, size_t first, size_t last = SIZE_MAX) {
  const auto at = [&](size_t index) { return edges.begin() + static_cast<int64_t>(std::min(index, edges.size())); };
  return {at(first), at(last)};
}

EdgePtr internal(const Builder& add, std::string_view op_type, const Edges& inputs, Attributes attributes = {}) {
  return add.node(op_type, inputs, std::move(attributes), 1, kInternalDomain).output();
}

// Builds one turn: it is given the body, the turn's number and the carried values, and gives the body's results.
using BodyBuilder = FunctionRef<Edges(Graph& body, const EdgePtr& number, const Edges& carried)>;

Edges add_loop(const Builder& add, const EdgePtr& turns, const Edges& initial, size_t output_count, BodyBuilder turn) {
  Edges inputs{turns, nullptr};
  inputs.insert(inputs.end(), initial.begin(), initial.end());
  Node& loop = add.node("Loop", inputs, {}, output_count);
  Graph& body = loop.add_subgraph("body");
  const EdgePtr number = body.add_input("turn", Fact::of_tensor(DType::Int64, {}));
  body.add_output(body.add_input("condition", Fact::of_tensor(DType::Bool, {})));
  Edges carried;
  for (const EdgePtr& value : initial) carried.push_back(body.add_input(value->name, {}));
  for (const EdgePtr& result : turn(body, number, carried)) body.add_output(result);
  return loop.outputs();
}

// Moves the nodes of `from` to the end of the Loop's body `to`, with `arguments` for its inputs, and gives its outputs.
Edges splice(Graph& from, Graph& to, const Edges& arguments) {
  for (size_t index = 0; index < arguments.size(); ++index) replace_edge(from.inputs()[index], arguments[index]);
  while (!from.nodes().empty()) to.move(from.nodes().front(), to.result());
  to.declared_outputs = from.declared_outputs;
  to.declared_outputs.insert(to.declared_outputs.begin(), Type());  // for the condition
  return from.outputs();
}

Graph& checked_body(const Node& node, const Edges& inputs) {
  Graph& body = node.subgraph("body");
  require(std::ranges::find(inputs, nullptr) == inputs.end(), "an input is missing");
  require(body.inputs().size() == inputs.size() && body.outputs().size() == node.outputs().size(),
          "its body must have {} inputs and {} outputs, found {} and {}", inputs.size(), node.outputs().size(),
          body.inputs().size(), body.outputs().size());
  return body;
}

void replace_outputs(Node& node, const Edges& results) {
  for (size_t index = 0; index < results.size(); ++index) replace_edge(node.output(index), results[index]);
}

// One entry for each scanned input or output. They are 0 by default.
Ints settings(const Node& node, std::string_view name, size_t count) {
  Ints values = node.attributes.integers(name);
  require(values.empty() || values.size() == count, "{} must have {} entries, found {}", name, count, values.size());
  for (const int64_t value : values) {
    require(!name.ends_with("directions") || value == 0 || value == 1, "{} must be 0 or 1, found {}", name, value);
  }
  values.resize(count);
  return values;
}

class ScanExpansion {
 public:
  explicit ScanExpansion(Node& node)
      : node_(node),
        is_batched_(node.opset < 9),
        inputs_(slice(node.inputs(), is_batched_ ? 1 : 0)),
        body_(checked_body(node, inputs_)) {
    const int64_t scanned = node.attributes.get<int64_t>("num_scan_inputs");
    require(scanned >= 1 && scanned <= std::ssize(inputs_), "num_scan_inputs must be 1 to {}, found {}", inputs_.size(),
            scanned);
    state_count_ = inputs_.size() - static_cast<size_t>(scanned);
    require(state_count_ <= output_count(), "it has {} states, but only {} outputs", state_count_, output_count());
    axes_ = settings(node, "scan_input_axes", static_cast<size_t>(scanned));
    directions_ = settings(node, is_batched_ ? "directions" : "scan_input_directions", axes_.size());
  }

  Edges expand() const { return is_batched_ ? expand_batched() : expand_plain(); }

 private:
  size_t output_count() const { return node_.outputs().size(); }

  Edges expand_plain() const {
    const Builder add(node_);
    const Ints axes = settings(node_, "scan_output_axes", output_count() - state_count_);
    const Ints directions = settings(node_, "scan_output_directions", axes.size());
    const EdgePtr length = internal(add, "ScanLength", slice(inputs_, state_count_), {{"axes", axes_}});
    Edges results = scan(add, inputs_, length);
    for (size_t index = 0; index < axes.size(); ++index) {
      if (axes[index] == 0 && directions[index] == 0) continue;
      EdgePtr& result = results[state_count_ + index];
      result = internal(add, "ScanOutput", {result}, {{"axis", axes[index]}, {"reverse", directions[index]}});
    }
    return results;
  }

  // In opset 8 every value has a batch axis in front, and each entry of the batch may have a length of its own.
  Edges expand_batched() const {
    const Builder outside(node_);
    const EdgePtr lengths = node_.input(0);
    const EdgePtr batch = internal(outside, "ScanLength", lengths ? node_.inputs() : inputs_);
    const EdgePtr longest =
        internal(outside, "ScanLength", slice(inputs_, state_count_), {{"axes", Ints(axes_.size(), 1)}});
    return add_loop(outside, batch, {}, output_count(), [&](Graph& body, const EdgePtr& entry, const Edges&) {
      const Builder add(body.result());
      Edges inputs;
      for (const EdgePtr& input : inputs_) inputs.push_back(add("Gather", {input, entry}));
      Edges results = scan(add, inputs, lengths ? add("Gather", {lengths, entry}) : longest);
      for (size_t index = state_count_; lengths && index < results.size(); ++index) {
        results[index] = internal(add, "ScanOutput", {results[index], longest});
      }
      return results;
    });
  }

  Edges scan(const Builder& outside, const Edges& inputs, const EdgePtr& length) const {
    const EdgePtr last = outside("Sub", {length, scalar_edge(int64_t{1})});
    const auto turn = [&](Graph& body, const EdgePtr& number, Edges arguments) {
      const Builder add(body.result());
      for (size_t index = 0; index < axes_.size(); ++index) {
        const EdgePtr position = directions_[index] == 0 ? number : add("Sub", {last, number});
        arguments.push_back(add("Gather", {inputs[state_count_ + index], position}, {{"axis", axes_[index]}}));
      }
      return splice(body_, body, arguments);
    };
    return add_loop(outside, length, slice(inputs, 0, state_count_), output_count(), turn);
  }

  Node& node_;
  bool is_batched_;
  Edges inputs_;  // the states, and then what is scanned
  Graph& body_;
  size_t state_count_ = 0;
  Ints axes_;
  Ints directions_;
};

void expand_scan(Node& node) {
  replace_outputs(node, ScanExpansion(node).expand());
}

void expand_sequence_map(Node& node) {
  const Edges inputs = node.inputs();
  Graph& mapped = checked_body(node, inputs);
  const auto is_sequence = [&](size_t index) {
    const Fact& fact = inputs[index]->fact;
    if (index > 0 && !fact.is_typed()) unsupported("cannot tell whether input {} is a tensor or a sequence", index);
    require(index > 0 || !fact.is_tensor(), "input 0 must be a sequence, found {}", fact);
    return !fact.is_tensor();
  };
  const Builder outside(node);
  Edges sequences;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (is_sequence(index)) sequences.push_back(inputs[index]);
  }
  Edges empties;
  // The results have an element type even where the body never runs.
  for (size_t index = 0; index < mapped.outputs().size(); ++index) {
    const Fact& known = mapped.outputs()[index]->fact;
    const DType dtype = known.is_tensor() ? known.dtype : without_shapes(mapped.declared_output(index)).dtype();
    empties.push_back(internal(outside, "SequenceEmpty", {}, {{"dtype", static_cast<int64_t>(dtype)}}));
  }
  const auto turn = [&](Graph& body, const EdgePtr& number, const Edges& collected) {
    const Builder add(body.result());
    Edges arguments;
    for (size_t index = 0; index < inputs.size(); ++index) {
      arguments.push_back(is_sequence(index) ? add("SequenceAt", {inputs[index], number}) : inputs[index]);
    }
    Edges results = splice(mapped, body, arguments);
    for (size_t index = 0; index < results.size(); ++index) {
      results[index] = add("SequenceInsert", {collected[index], results[index]});
    }
    return results;
  };
  replace_outputs(node, add_loop(outside, internal(outside, "MapLength", sequences), empties, empties.size(), turn));
}

}  // namespace

OperatorFamily scan_operators() {
  return {
      {.name = "Scan",
       .since = 8,
       .inputs = {0, kVariadic},
       .outputs = {1, kVariadic},
       .expand = expand_scan,
       .attributes = {"body:graph! directions:ints@8 num_scan_inputs:int! scan_input_axes:ints@9+",
                      "scan_input_directions:ints@9+ scan_output_axes:ints@9+ scan_output_directions:ints@9+"}},
      {.name = "SequenceMap",
       .since = 17,
       .inputs = {1, kVariadic},
       .outputs = {1, kVariadic},
       .traits = kAnyKind,
       .expand = expand_sequence_map,
       .attributes = {"body:graph!"}},
  };
}

}  // namespace ferrule
