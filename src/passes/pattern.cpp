#include "passes/pattern.h"

#include <bit>
#include <cmath>
#include <utility>

#include "passes/declines.h"

namespace ferrule::passes {
namespace {

using Form = Pattern::Form;
// What remains to be matched. A step that it turns down undoes itself, and tries its next choice.
using Rest = FunctionRef<bool()>;

// Bounds the search, and with it the recursion.
constexpr int kMostNodesInProduct = 5;

// How far a constant may lie from the number that it stands for, relative to that, if it was once a 16-bit float.
double rounding_of(const EdgePtr& constant) {
  return constant->widened_from == DType::Float16 ? 0x1p-11 : constant->widened_from == DType::BFloat16 ? 0x1p-8 : 0;
}

// How far the matching of one product has come.
struct Factoring {
  std::array<const EdgePtr*, 2 * kMostNodesInProduct + 1> pending{};  // factors yet to be explained
  size_t pending_count = 0;
  unsigned matched = 0;  // a bit for each of the pattern's factors
  double coefficient = 1;
  double rounding = 0;  // of the coefficient
  int nodes = 0;

  void push(const EdgePtr& edge) { pending.at(pending_count++) = &edge; }

  // Adds the node's factors, if it is a product.
  bool open(const Node& node) {
    if (++nodes > kMostNodesInProduct) return false;
    if (node.is("Mul")) {
      for (size_t index = 0; index < 2; ++index) {
        const std::optional<double> factor = scalar_operand(node, index);
        coefficient *= factor.value_or(1);
        if (factor) rounding += rounding_of(node.input(index));
        if (!factor) push(node.input(index));
      }
      return true;
    }
    const std::optional<double> right = is_one_of(node, {"Div", "Pow"}) ? scalar_operand(node, 1) : std::nullopt;
    if (!right || (node.is("Pow") ? *right != 2 && *right != 3 : *right == 0)) return false;
    if (node.is("Div")) coefficient /= *right;
    if (node.is("Div")) rounding += rounding_of(node.input(1));
    for (int count = node.is("Pow") ? static_cast<int>(*right) : 1; count > 0; --count) push(node.input(0));
    return true;
  }
};

bool has_type(const Node& node, const Pattern& pattern) {
  if (pattern.accepts != nullptr) return pattern.accepts(node);
  return node.op_type == pattern.type && (node.domain.empty() || node.domain == kInternalDomain);
}

class Matcher {
 public:
  explicit Matcher(Node& root) { match_.root = &root; }

  const Match& match() const { return match_; }

  // Empty unless the pattern fitted.
  std::string_view reason() const { return match_.reason; }

  bool find(const Rewrite& rewrite) {
    return value(rewrite.pattern, match_.root->output(), [&] {
      const size_t count = match_.inner.size();
      if (count == 0) return false;
      match_.reason = rewrite.reason;
      if (rewrite.condition(match_) && (is_private() || match_.decline("a value inside it has other users")))
        return true;
      match_.inner.resize(count);
      return false;
    });
  }

 private:
  bool value(const Pattern& pattern, const EdgePtr& edge, Rest rest) {
    if (!edge) return false;
    if (pattern.capture == kNoCapture) return form(pattern, edge, rest);
    EdgePtr& named = match_.edges.at(pattern.capture);
    if (named) return named == edge && form(pattern, edge, rest);
    named = edge;
    if (form(pattern, edge, rest)) return true;
    named = nullptr;
    return false;
  }

  bool form(const Pattern& pattern, const EdgePtr& edge, Rest rest) {
    switch (pattern.form) {
      case Form::Any: return rest();
      case Form::Constant: return edge->is_constant() && rest();
      case Form::Number: {
        const std::optional<double> found = number_of(edge);
        return found && (!pattern.number || is_close(*found, *pattern.number, rounding_of(edge))) && rest();
      }
      case Form::Operator: return operation(pattern, edge, rest);
      case Form::Product: {
        Factoring factoring;
        factoring.push(edge);
        return factors(pattern, factoring, rest);
      }
      case Form::Either:
        return std::ranges::any_of(pattern.parts, [&](const Pattern& choice) { return value(choice, edge, rest); });
    }
    return false;
  }

  // A node of another graph runs at other times, so it is never part of a match.
  Node* local_producer(const EdgePtr& edge) const {
    Node* node = edge->producer();
    return node != nullptr && node->op && &node->graph() == &match_.root->graph() && node->output() == edge ? node
                                                                                                            : nullptr;
  }

  bool within(Node& node, Rest rest) {
    match_.inner.push_back(&node);
    if (rest()) return true;
    match_.inner.pop_back();
    return false;
  }

  bool operation(const Pattern& pattern, const EdgePtr& edge, Rest rest) {
    Node* node = pattern.is_shared ? edge->producer() : local_producer(edge);
    if (node == nullptr || !node->op || node->output() != edge || !has_type(*node, pattern)) return false;
    // Every operand of a variadic operator counts.
    const bool is_variadic = node->spec->inputs.most == kVariadic && pattern.accepts == nullptr;
    if (is_variadic && node->inputs().size() != pattern.parts.size()) return false;
    const bool commutes = node->inputs().size() == 2 && is_one_of(*node, {"Add", "Mul", "Max"});
    const auto match_inputs = [&] {
      return inputs(pattern, *node, 0, false, rest) || (commutes && inputs(pattern, *node, 0, true, rest));
    };
    return pattern.is_shared ? match_inputs() : within(*node, match_inputs);
  }

  bool inputs(const Pattern& pattern, const Node& node, size_t part, bool is_swapped, Rest rest) {
    if (part == pattern.parts.size()) return rest();
    const size_t input = is_swapped ? 1 - part : part;
    if (pattern.parts[part].form == Form::Number && !scalar_operand(node, input)) return false;
    return value(pattern.parts[part], node.input(input),
                 [&] { return inputs(pattern, node, part + 1, is_swapped, rest); });
  }

  bool factors(const Pattern& pattern, Factoring state, Rest rest) {
    const size_t unmatched = pattern.parts.size() - static_cast<size_t>(std::popcount(state.matched));
    if (state.pending_count > unmatched) return false;
    if (state.pending_count == 0) return unmatched == 0 && coefficient(pattern, state, rest);
    const EdgePtr& edge = *state.pending.at(--state.pending_count);
    for (size_t part = 0; part < pattern.parts.size(); ++part) {
      Factoring next = state;
      next.matched |= 1U << part;
      if (next.matched == state.matched) continue;
      if (value(pattern.parts[part], edge, [&] { return factors(pattern, next, rest); })) return true;
    }
    Node* node = local_producer(edge);
    return node != nullptr && state.open(*node) && within(*node, [&] { return factors(pattern, state, rest); });
  }

  bool coefficient(const Pattern& pattern, const Factoring& state, Rest rest) {
    const double found = state.coefficient;
    if (pattern.number) return is_close(found, *pattern.number, state.rounding) && rest();
    if (!std::isnormal(static_cast<float>(found))) return false;
    const double before = std::exchange(match_.coefficient, found);
    if (rest()) return true;
    match_.coefficient = before;
    return false;
  }

  // Graph outputs and subgraphs count as users.
  bool is_private() const {
    const auto is_inside = [&](const Use& use) { return std::ranges::count(match_.inner, use.node) > 0; };
    for (const Node* node : match_.inner) {
      for (const EdgePtr& output : node->outputs()) {
        if (output != match_.root->output() && !std::ranges::all_of(output->uses(), is_inside)) return false;
      }
    }
    return true;
  }

  Match match_;
};

}  // namespace

Pattern Pattern::as(Capture name) const {
  Pattern named = *this;
  named.capture = name;
  return named;
}

Pattern Pattern::shared() const {
  Pattern marked = *this;
  marked.is_shared = true;
  return marked;
}

Pattern constant(Capture name) {
  return {.form = Form::Constant, .capture = name};
}

Pattern any(Capture name) {
  return {.capture = name};
}

Pattern number(std::optional<double> value) {
  return {.form = Form::Number, .number = value};
}

Pattern op(std::string_view type, std::vector<Pattern> inputs) {
  return {.form = Form::Operator, .type = type, .parts = std::move(inputs)};
}

Pattern op_where(bool (*accepts)(const Node& node), std::vector<Pattern> inputs) {
  return {.form = Form::Operator, .parts = std::move(inputs), .accepts = accepts};
}

Pattern product(std::optional<double> coefficient, std::vector<Pattern> factors) {
  return {.form = Form::Product, .parts = std::move(factors), .number = coefficient};
}

Pattern either(std::vector<Pattern> choices) {
  return {.form = Form::Either, .parts = std::move(choices)};
}

bool is_close(double found, double expected, double rounding) {
  // Six digits tell a constant such as 0.797885. One that floats hold exactly, such as 0.5, has no need of that.
  const double tolerance = static_cast<float>(expected) == expected ? 2e-7 : 3e-6 + rounding;
  return std::abs(found - expected) <= tolerance * std::abs(expected);
}

std::optional<double> scalar_operand(const Node& node, size_t input) {
  const std::optional<double> value = number_of(node.input(input));
  if (!value) return std::nullopt;
  const size_t rank = *rank_of(node.input(input));
  for (size_t other = 0; other < node.inputs().size(); ++other) {
    if (other != input && rank_of(node.input(other)).value_or(0) >= rank) return value;
  }
  return std::nullopt;
}

bool apply(const Rewrite& rewrite, Node& root) {
  if (rewrite.pattern.form == Form::Operator && !has_type(root, rewrite.pattern)) return false;
  DeclineLog* log = DeclineLog::current();
  return try_replacing(root, [&]() -> EdgePtr {
    Matcher matcher(root);
    const bool is_found = matcher.find(rewrite);
    EdgePtr result = is_found ? rewrite.replacement(matcher.match(), Builder(root)) : nullptr;
    if (log != nullptr && result) {
      log->note_replaced(root);
    } else if (log != nullptr && !matcher.reason().empty()) {
      log->note_decline(rewrite.name, root, is_found ? rewrite.reason : matcher.reason());
    }
    // Later facts are in terms of the old symbols. A value that was there before keeps its own.
    if (result && result->producer() != nullptr && result->uses().empty()) result->fact = root.output()->fact;
    return result;
  });
}

void apply_everywhere(Graph& graph, std::span<const Rewrite> rewrites) {
  rewrite_in_order(graph, [&](Node& node) {
    if (is_control_flow(node)) {
      for (const Subgraph& entry : node.subgraphs()) apply_everywhere(*entry.graph, rewrites);
    }
    // A node that nothing uses would be replaced again and again, since there is no use to move.
    if (!node.op || node.outputs().empty() || node.output()->uses().empty()) return false;
    return std::ranges::any_of(rewrites, [&](const Rewrite& rewrite) { return apply(rewrite, node); });
  });
  graph.sweep();
}

}  // namespace ferrule::passes
