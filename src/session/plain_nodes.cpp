#include <algorithm>
#include <unordered_set>

#include "exec/backend.h"
#include "ferrule/diagnose.h"
#include "session/compile.h"

namespace ferrule {

List<PlainNode> plain_nodes(const std::filesystem::path& model) {
  const Model optimized = optimized_model(model);
  // What follows from shapes and constants alone is computed when a segment is prepared, and not in each run.
  std::unordered_set<const Edge*> from_shapes;
  const auto needs_no_data = [&](const EdgePtr& input) {
    return !input || input->is_constant() || from_shapes.contains(input.get());
  };
  std::vector<PlainNode> found;
  for_each_node(*optimized.graph, [&](const Node& node) {
    if (!node.op || !node.subgraphs().empty()) return;
    const bool is_early = node.spec->has(kShapeOnly) || std::ranges::all_of(node.inputs(), needs_no_data);
    if (is_early && !node.spec->has(kRandom)) {
      for (const EdgePtr& output : node.outputs()) from_shapes.insert(output.get());
      return;
    }
    const Operator* op = node.op.get();
    if (dynamic_cast<const TunedOperator*>(op) == nullptr && dynamic_cast<const ViewOperator*>(op) == nullptr) {
      found.push_back({node.name, node.shown_type()});
    }
  });
  return found;
}

}  // namespace ferrule
