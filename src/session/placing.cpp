#include "session/placing.h"

#include "passes/edit.h"
#include "placement/placement.h"

namespace ferrule {
namespace {

// A view is a name for its input's memory, and so counts as that device's.
std::string holder_of(const Node& free) {
  const Node* node = &free;
  while (node != nullptr && placement::is_free(*node) && passes::is_view(*node)) node = node->input(0)->producer();
  const bool is_on_device = node != nullptr && node->op && node->op->output_memory(0) != nullptr;
  return is_on_device ? node->op->assignment()->provider : kCpuProvider;
}

}  // namespace

std::string Device::provider() const {
  return impl_->provider();
}

void take_written_nodes(Model& model, const SessionOptions& options, const Backends& devices) {
  model.graph->load_budget().stop = options.stop;
  placement::show_as_written(model, options.optimize && options.rewrite);
  for (const std::shared_ptr<const Backend>& device : devices) {
    if (device->takes_written_nodes()) device->take(model);
  }
  model.graph->sweep();
}

std::vector<PlacedNode> list_placement(Graph& graph) {
  std::vector<PlacedNode> list;
  size_t part = 0;
  for_each_node(graph, [&](const Node& node) {
    if (placement::is_free(node)) {
      const std::string domain = node.domain == kInternalDomain ? "" : written_domain(node.domain);
      list.push_back({node.name, node.shown_type(), domain, holder_of(node), part});
    } else {
      const Assignment& placed = *node.op->assignment();
      for (const auto& [name, op_type, domain] : placed.nodes)
        list.push_back({name, op_type, domain, placed.provider, part});
    }
    ++part;
  });
  return list;
}

void refuse_cpu_work(Graph& graph) {
  const placement::NodeSet on_shapes = placement::shape_arithmetic(graph);
  for_each_node(graph, [&](const Node& node) {
    if (!placement::is_free(node) || on_shapes.contains(&node) || passes::is_control_flow(node) ||
        passes::is_view(node))
      return;
    // The words up to the colon are ONNX Runtime's.
    throw_error(ErrorCode::Unsupported,
                format_text("This session contains graph nodes that are assigned to the default CPU EP, but fallback "
                            "to CPU EP has been "
                            "explicitly disabled by the user: no device takes {}",
                            node),
                ErrorDetail::CpuFallback);
  });
}

}  // namespace ferrule
