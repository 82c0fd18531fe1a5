#include "passes/simplify.h"

#include <array>

#include "passes/infer.h"
#include "passes/passes.h"

namespace ferrule::passes {
namespace {

void inline_branch(Node& node, Graph& branch) {
  while (!branch.nodes().empty()) node.graph().move(branch.nodes().front(), node);
  // Copied, since the branch goes with the node when its last used output is replaced.
  const std::vector<EdgePtr> results = branch.outputs();
  for (size_t index = 0; index < node.outputs().size(); ++index) replace_edge(node.output(index), results.at(index));
}

// One walk, which infers each node again, since what came before it may have become better known.
class Simplifier {
 public:
  Simplifier(int64_t opset, bool rewrites) : opset_(opset), rewrites_(rewrites) {}

  void simplify(Graph& graph) {
    Repeats repeats;
    rewrite_in_order(graph, [&](Node& node) {
      remove_if_unused(node);
      if (node.is_removed()) return false;
      if (node.is("If")) return simplify_if(node);
      infer_node(node, OnFailure::Forget);
      if (node.is("Loop")) simplify(node.subgraph("body"));
      if (!node.op) return false;
      return fold_constants(node) || (rewrites_ && (rewrite(node) || repeats.reuse_earlier(node)));
    });
  }

 private:
  bool rewrite(Node& node) const {
    // A node whose rule has failed is left for the run to report.
    if (node.outputs().empty() || !node.output()->fact.is_typed()) return false;
    const auto is_used = [](const EdgePtr& output) { return !output->uses().empty(); };
    if (std::any_of(node.outputs().begin() + 1, node.outputs().end(), is_used)) return false;
    return std::ranges::any_of(std::array{skip_no_op, simplify_layout, fold_into_layer}, [&](const auto rule) {
      return try_replacing(node, [&] { return rule(node, Builder(node, opset_)); });
    });
  }

  bool simplify_if(Node& node) {
    if (Graph* branch = sure_branch(node)) {
      inline_branch(node, *branch);
      return true;
    }
    for (const Subgraph& branch : node.subgraphs()) simplify(*branch.graph);
    merge_branches(node);
    return false;
  }

  int64_t opset_;
  bool rewrites_;
};

}  // namespace

void simplify(Graph& graph, int64_t opset) {
  graph.sweep();
  Simplifier(opset, true).simplify(graph);
  graph.sweep();
}

void fold_only(Graph& graph, int64_t opset) {
  graph.sweep();
  Simplifier(opset, false).simplify(graph);
  graph.sweep();
}

}  // namespace ferrule::passes
