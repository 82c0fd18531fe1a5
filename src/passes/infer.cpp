#include "passes/infer.h"

#include <bitset>
#include <unordered_map>

#include "passes/edit.h"
#include "passes/passes.h"

namespace ferrule::passes {
namespace {

Fact type_alone(const Fact& fact) {
  return {.dtype = fact.dtype, .container = without_shapes(fact.container)};
}

bool have_one_type(const Fact& a, const Fact& b) {
  return a.dtype == b.dtype && a.container.kind() == b.container.kind();
}

// What holds of a value that is one or the other. The specification gives both one type, so either may tell it.
Fact either(const Fact& a, const Fact& b) {
  if (!a.is_typed() || !b.is_typed()) return type_alone(a.is_typed() ? a : b);
  if (!have_one_type(a, b)) return {};
  Fact merged = type_alone(a);
  if (!a.dims || !b.has_rank(a.dims->size())) return merged;
  merged.dims = a.dims;
  for (size_t axis = 0; axis < a.dims->size(); ++axis) {
    if (!surely_equal((*a.dims)[axis], (*b.dims)[axis])) (*merged.dims)[axis] = Dim::fresh_symbol();
  }
  return merged;
}

// What has been seen to change from one turn of a Loop to the next, in one carried value.
struct Variation {
  std::bitset<Shape::kMaxRank> axes;
  bool rank = false;
  bool type = false;

  // What holds in every turn.
  Fact loosen(const Fact& initial) const {
    if (type) return {};
    Fact fact = type_alone(initial);
    if (rank || !initial.dims || initial.dims->size() > axes.size()) return fact;
    fact.dims = initial.dims;
    for (size_t axis = 0; axis < fact.dims->size(); ++axis) {
      if (axes[axis]) (*fact.dims)[axis] = Dim::fresh_symbol();
    }
    return fact;
  }

  // Compares what a turn was assumed to take with what it gives. False if the assumption failed.
  bool confirm(const Fact& taken, const Fact& given) {
    const Variation before = *this;
    type |= taken.is_typed() && given.is_typed() && !have_one_type(taken, given) &&
            taken.container.kind() != Kind::Optional;
    rank |= taken.dims && !given.has_rank(taken.dims->size());
    for (size_t axis = 0; taken.dims && !rank && axis < taken.dims->size(); ++axis) {
      if (!surely_equal((*taken.dims)[axis], (*given.dims)[axis])) axes.set(axis);
    }
    return *this == before;
  }

  bool operator==(const Variation&) const = default;
};

Fact stacked(const Fact& turn) {
  Fact fact{.dtype = turn.dtype};
  if (!turn.dims || turn.dims->size() >= Shape::kMaxRank) return fact;
  fact.dims = {Dim::fresh_symbol()};
  // With no turns, a symbolic size has no value.
  for (const Dim& dim : *turn.dims) fact.dims->push_back(dim.is_number() ? dim : Dim::fresh_symbol());
  return fact;
}

class Inferrer {
 public:
  void infer(Graph& graph, OnFailure on_failure) {
    for (Node& node : graph.nodes()) {
      check_load_stop(graph.load_budget().stop);
      if (!node.is_removed()) infer(node, on_failure);
    }
  }

  void infer(Node& node, OnFailure on_failure) {
    try {
      apply_rule(node);
    } catch (const Error& error) {
      if (on_failure == OnFailure::Throw) fail(error.code(), "{}: {}", node, error.what());
      for (const EdgePtr& output : node.outputs()) output->fact = {};
    }
  }

 private:
  // It outlives a visit to its Loop, so retries add up over nested loops rather than multiply.
  struct LoopState {
    std::vector<Variation> carried;
    int retries = 0;
  };

  void apply_rule(Node& node) {
    if (node.op) {
      infer_outputs(node);
      infer_elements(node);
    } else if (node.is("If")) {
      for (const Subgraph& branch : node.subgraphs()) infer(*branch.graph, OnFailure::Forget);
      merge_branches(node);
    } else if (node.is("Loop")) {
      infer_loop(node);
    }
  }

  void infer_loop(Node& node) {
    Graph& body = node.subgraph("body");
    const size_t carried = std::max<size_t>(node.inputs().size(), 2) - 2;
    require(body.inputs().size() == carried + 2 && body.outputs().size() > std::max(carried, node.outputs().size()),
            "the body has {} inputs and {} outputs, which do not fit the node's", body.inputs().size(),
            body.outputs().size());
    const auto set_control = [&](size_t index, DType dtype, bool is_given_as_list) {
      Fact& fact = body.inputs()[index]->fact;
      fact = Fact::of_tensor(dtype, is_given_as_list || fact.has_rank(1) ? Shape{1} : Shape());
    };
    set_control(0, DType::Int64, false);
    set_control(1, DType::Bool, rank_of(node.input(1)) == 1U);
    LoopState& state = loops_[&node];
    state.carried.resize(carried);
    while (!try_body(node, body, state)) give_up_more(state);

    for (size_t index = 0; index < node.outputs().size(); ++index) {
      const Fact& given = body.outputs()[index + 1]->fact;
      Fact& output = node.output(index)->fact;
      if (index >= carried) {
        output = stacked(given);
      } else {
        const Fact& taken = body.inputs()[index + 2]->fact;
        output = given.is_typed() && !have_one_type(taken, given) ? Fact() : state.carried[index].loosen(taken);
      }
    }
  }

  // Assumes that what has not been seen to vary is invariant, and answers whether the body bears that out.
  bool try_body(const Node& node, Graph& body, LoopState& state) {
    for (size_t index = 0; index < state.carried.size(); ++index) {
      const EdgePtr& initial = node.input(index + 2);
      body.inputs()[index + 2]->fact = initial ? state.carried[index].loosen(initial->fact) : Fact();
    }
    infer(body, OnFailure::Forget);
    bool holds = true;
    for (size_t index = 0; index < state.carried.size(); ++index) {
      holds &= state.carried[index].confirm(body.inputs()[index + 2]->fact, body.outputs()[index + 1]->fact);
    }
    return holds;
  }

  // A change can pass from one carried value to the next, one for each retry, so their number needs a bound.
  static void give_up_more(LoopState& state) {
    constexpr int kPreciseRetries = 3;
    ++state.retries;
    for (Variation& variation : state.carried) {
      if (state.retries > kPreciseRetries) variation.axes.set();
      variation.rank |= state.retries > kPreciseRetries + 1;
      variation.type |= state.retries > kPreciseRetries + 2;
    }
  }

  std::unordered_map<const Node*, LoopState> loops_;
};

}  // namespace

Graph* sure_branch(const Node& node) {
  const Fact& condition = node.input(0)->fact;
  if (condition.dtype != DType::Bool) return nullptr;
  const std::optional<Tensor> contents = known_contents(condition);
  if (!contents || contents->size() != 1) return nullptr;
  return &node.subgraph(*TensorView(*contents).data<std::uint8_t>() != 0 ? "then_branch" : "else_branch");
}

void merge_branches(Node& node) {
  const Graph* sure = sure_branch(node);
  const Graph& first = sure != nullptr ? *sure : node.subgraph("then_branch");
  const Graph& second = sure != nullptr ? *sure : node.subgraph("else_branch");
  const size_t count = std::min(first.outputs().size(), second.outputs().size());
  require(count >= node.outputs().size(), "expected {} outputs from each branch, found {}", node.outputs().size(),
          count);
  for (size_t index = 0; index < node.outputs().size(); ++index) {
    node.output(index)->fact = either(first.outputs()[index]->fact, second.outputs()[index]->fact);
  }
}

void infer_node(Node& node, OnFailure on_failure) {
  Inferrer().infer(node, on_failure);
}

void infer(Graph& graph) {
  Inferrer().infer(graph, OnFailure::Throw);
}

}  // namespace ferrule::passes
