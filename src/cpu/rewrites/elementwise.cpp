#include "cpu/rewrites/elementwise.h"

#include <cmath>
#include <unordered_map>

#include "cpu/rewrites/node_chain.h"
#include "cpu/rewrites/rewrites.h"

namespace ferrule::cpu {
namespace {

using kernels::Binary;
using kernels::Unary;

// Before opset 7, broadcasting had rules of its own.
bool is_candidate(const Node& node) {
  return node.op && node.opset >= kOldestOpset && node.outputs().size() == 1 && is_float(node.input(0)) &&
         is_float(node.output());
}

std::optional<UnaryFunction> as_clamp(const Node& node) {
  using Limits = std::numeric_limits<float>;
  const auto bound = [&](size_t input, float omitted) -> std::optional<double> {
    return node.input(input) ? number_of(node.input(input)) : omitted;
  };
  const auto low = node.opset < 11 ? node.attributes.get<float>("min") : bound(1, -Limits::infinity());
  const auto high = node.opset < 11 ? node.attributes.get<float>("max") : bound(2, Limits::infinity());
  if (!low || !high || std::isnan(*low) || std::isnan(*high)) return std::nullopt;
  return UnaryFunction{Unary::Clamp, {static_cast<float>(*low), static_cast<float>(*high)}};
}

// An exponent of a higher rank than the base would add axes to the result.
std::optional<UnaryFunction> as_power(const Node& node) {
  const std::optional<double> exponent = number_of(node.input(1));
  if (!exponent || rank_of(node.input(1)) > rank_of(node.input(0)).value_or(0)) return std::nullopt;
  if (*exponent == 2) return UnaryFunction{Unary::Square};
  if (*exponent == 3) return UnaryFunction{Unary::Cube};
  return std::nullopt;
}

// Grows a chain for each node out of the chains that feed it and nothing else.
class ChainBuilder {
 public:
  void visit(Node& node) {
    const std::optional<NodeChain> own = chain_for(node);
    if (!own || !own->can_join) return;
    Draft draft;
    std::vector<ChainOperand> operands;
    for (size_t i = 0; i < own->inputs.size(); ++i) {
      const EdgePtr& edge = node.input(own->inputs[i]);
      size_t first = 0;
      while (node.input(own->inputs[first]) != edge) ++first;
      // Room is left for the node's own instructions and its other inputs.
      const Room room{kLongestChain - own->chain.size(), kMostChainInputs - (own->inputs.size() - 1 - i)};
      operands.push_back(first < i ? operands[first] : add_operand(draft, edge, node, room));
    }
    draft.append(own->chain, operands);
    drafts_.emplace(&node, std::move(draft));
  }

  // The node keeps its output, which the drafts of later chains refer to.
  void turn_into_chain(Node& node) {
    const auto found = drafts_.find(&node);
    if (found == drafts_.end()) return;
    Draft& draft = found->second;
    static_cast<NodeHeader&>(node) = {kElementwiseChain, chain_attributes(draft.chain), kInternalDomain, 1, node.name,
                                      node.op_type};
    for (size_t i = 0; i < std::max(draft.inputs.size(), node.inputs().size()); ++i) {
      node.set_input(i, i < draft.inputs.size() ? draft.inputs[i] : nullptr);
    }
    bind(node);
    drafts_.erase(found);
  }

 private:
  struct Draft {
    std::vector<EdgePtr> inputs;
    Chain chain;

    ChainOperand input(const EdgePtr& edge) {
      const auto index = static_cast<size_t>(std::ranges::find(inputs, edge) - inputs.begin());
      if (index == inputs.size()) inputs.push_back(edge);
      return {true, index};
    }

    // `operands` stand for the other chain's inputs.
    void append(const Chain& other, const std::vector<ChainOperand>& operands) {
      const size_t first = chain.size();
      for (ChainInstruction instruction : other) {
        for (size_t i = 0; i < instruction.operand_count(); ++i) {
          ChainOperand& operand = instruction.operand(i);
          operand = operand.is_input ? operands[operand.index] : ChainOperand{false, first + operand.index};
        }
        chain.push_back(instruction);
      }
    }
  };

  struct Room {
    size_t instructions;
    size_t inputs;
  };

  ChainOperand add_operand(Draft& draft, const EdgePtr& edge, const Node& user, Room room) {
    const auto found = drafts_.find(edge->producer());
    const auto is_by_user = [&](const Use& use) { return use.node == &user; };
    if (found == drafts_.end() || edge->graph() != &user.graph() || edge->uses().size() > kMostChainInputs ||
        !std::ranges::all_of(edge->uses(), is_by_user) ||
        draft.chain.size() + found->second.chain.size() > room.instructions ||
        draft.inputs.size() + found->second.inputs.size() > room.inputs) {
      return draft.input(edge);
    }
    std::vector<ChainOperand> operands;
    for (const EdgePtr& input : found->second.inputs) operands.push_back(draft.input(input));
    draft.append(found->second.chain, operands);
    drafts_.erase(found);
    return {false, draft.chain.size() - 1};
  }

  std::unordered_map<const Node*, Draft> drafts_;
};

}  // namespace

std::optional<UnaryFunction> as_unary(const Node& node) {
  static constexpr std::pair<std::string_view, Unary> kPlain[] = {{"Abs", Unary::Abs},
                                                                  {"Cos", Unary::Cos},
                                                                  {"Erf", Unary::Erf},
                                                                  {"Exp", Unary::Exp},
                                                                  {"HardSwish", Unary::HardSwish},
                                                                  {"Log", Unary::Log},
                                                                  {"Mish", Unary::Mish},
                                                                  {"Neg", Unary::Neg},
                                                                  {"Reciprocal", Unary::Reciprocal},
                                                                  {"Sigmoid", Unary::Sigmoid},
                                                                  {"Sin", Unary::Sin},
                                                                  {"Softplus", Unary::Softplus},
                                                                  {"Sqrt", Unary::Sqrt},
                                                                  {"Tanh", Unary::Tanh}};
  const Attributes& attributes = node.attributes;
  if (node.is("FakeQuantize", kInternalDomain)) {
    return UnaryFunction{Unary::FakeQuantize,
                         {attributes.get<float>("low"), attributes.get<float>("high"), attributes.get<float>("scale")}};
  }
  if (!is_candidate(node)) return std::nullopt;
  if (const std::optional<Unary> function = named(node, kPlain)) return UnaryFunction{*function};
  if (node.is("Relu")) return UnaryFunction{Unary::Clamp, {0, std::numeric_limits<float>::infinity()}};
  if (node.is("Clip")) return as_clamp(node);
  if (node.is("Pow")) return as_power(node);
  if (node.is("Gelu"))
    return UnaryFunction{attributes.get<std::string>("approximate") == "tanh" ? Unary::GeluTanh : Unary::Gelu};
  if (node.is("LeakyRelu")) return UnaryFunction{Unary::LeakyRelu, {attributes.get<float>("alpha")}};
  if (node.is("Swish")) return UnaryFunction{Unary::Swish, {attributes.get<float>("alpha")}};
  if (node.is("HardSigmoid")) {
    return UnaryFunction{Unary::HardSigmoid, {attributes.get<float>("alpha"), attributes.get<float>("beta")}};
  }
  return std::nullopt;
}

std::optional<Binary> as_binary(const Node& node) {
  static constexpr std::pair<std::string_view, Binary> kFunctions[] = {
      {"Add", Binary::Add}, {"Div", Binary::Div},     {"Max", Binary::Max}, {"Min", Binary::Min},
      {"Mul", Binary::Mul}, {"PRelu", Binary::PRelu}, {"Sub", Binary::Sub}};
  if (!is_candidate(node) || node.inputs().size() != 2 || !is_float(node.input(1))) return std::nullopt;
  return named(node, kFunctions);
}

bool is_elementwise(const Node& node) {
  if (as_unary(node)) return true;
  const std::optional<NodeChain> chain = std::ranges::all_of(node.inputs(), is_float) ? chain_for(node) : std::nullopt;
  return chain && chain->can_join && is_float(node.output()) && !node.is("CastLike");
}

void fuse_elementwise(Graph& graph, bool joins_nodes) {
  ChainBuilder builder;
  for_each_node(graph, [&](Node& node) {
    builder.visit(node);
    if (!joins_nodes) builder.turn_into_chain(node);
  });
  for_each_node(graph, [&](Node& node) { builder.turn_into_chain(node); });
  graph.sweep();
}

}  // namespace ferrule::cpu
