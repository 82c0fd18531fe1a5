#include "ort/providers/capability.h"

#include "ort/foreign.h"
#include "passes/edit.h"
#include "placement/placement.h"

namespace ferrule::ort {
namespace {

struct SupportObject : Object<OrtEpGraphSupportInfo, HandleKind::EpGraphSupportInfo> {
  Node& node_of(const OrtNode* handle) const {
    if (views == nullptr) refuse("GetCapability has returned already");
    Node& node = views->node_of(handle);
    if (&node.graph() != graph) refuse("the node is not of the graph that was given");
    return node;
  }
  const RegisteredKernel* kernel_for(const Node& node) const { return kernels ? kernels->find(node) : nullptr; }

  Mutex mutex;
  const GraphViews* views = nullptr;
  const Graph* graph = nullptr;
  std::shared_ptr<KernelRegistryObject> kernels;
  std::vector<Claim> claims;
};
using Support = Locked<SupportObject>;

std::vector<Claim> ask(const ProviderInstance& provider, const Graph& graph, const GraphViews& views) {
  const auto support = std::make_shared<SupportObject>();
  support->views = &views;
  support->graph = &graph;
  support->kernels = provider.kernels;
  struct Scope {
    SupportObject& support;
    LentHandles lent;
    ~Scope() {
      const std::scoped_lock lock(support.mutex);
      support.views = nullptr;
    }
  } scope{*support, {}};
  OrtEpGraphSupportInfo* handle = scope.lent.lend(support);
  provider.call("choose its nodes", [&] {
    return required(provider.ep->GetCapability, "GetCapability")(provider.ep.get(), views.whole(graph), handle);
  });
  const std::scoped_lock lock(support->mutex);
  return support->claims;
}

bool is_within(const Node* node, const placement::NodeSet& nodes) {
  for (; node != nullptr; node = node->graph().owner()) {
    if (nodes.contains(node)) return true;
  }
  return false;
}

bool has_taken_nodes(const Node& node) {
  bool found = !placement::is_free(node);
  for (const Subgraph& entry : node.subgraphs())
    for_each_node(*entry.graph, [&](const Node& inner) { found |= !placement::is_free(inner); });
  return found;
}

bool has_image_layout(const Node& node) {
  return is_one_of(
      node, {"AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "DepthToSpace", "GlobalAveragePool",
             "GlobalMaxPool", "GridSample", "InstanceNormalization", "LRN", "MaxPool", "QLinearConv", "SpaceToDepth"});
}

}  // namespace

std::vector<Claim> find_claims(const ProviderInstance& provider, Model& model, const GraphViews& views) {
  std::vector<std::vector<Claim>> by_graph;
  placement::for_each_graph(*model.graph, [&](const Graph& graph) {
    if (!graph.nodes().empty()) by_graph.push_back(ask(provider, graph, views));
  });

  const placement::NodeSet on_shapes = placement::shape_arithmetic(*model.graph);
  placement::NodeSet taken;
  std::vector<Claim> kept;
  for (std::vector<Claim>& claims : std::views::reverse(by_graph)) {
    for (Claim& claim : claims) {
      const auto is_gone = [&](const Node* node) { return has_taken_nodes(*node) || is_within(node, taken); };
      const auto is_on_shapes = [&](const Node* node) { return on_shapes.contains(node); };
      if (std::ranges::any_of(claim.nodes, is_gone) || std::ranges::all_of(claim.nodes, is_on_shapes)) continue;
      const Node& first = *claim.nodes.front();
      if (claim.kernel != nullptr && (!first.subgraphs().empty() || passes::is_view(first))) continue;
      taken.insert(claim.nodes.begin(), claim.nodes.end());
      kept.push_back(std::move(claim));
    }
  }
  return kept;
}

std::vector<Node*> channels_last_nodes(const ProviderInstance& provider, const std::vector<Claim>& claims) {
  OrtEp* ep = provider.ep.get();
  auto layout = OrtEpDataLayout::Nchw;
  if (ep->GetPreferredDataLayout != nullptr)
    provider.call("name its layout", [&] { return ep->GetPreferredDataLayout(ep, &layout); });
  if (layout != OrtEpDataLayout::Nhwc) return {};

  std::vector<Node*> nodes;
  const auto is_used = [](const EdgePtr& output) { return !output->uses().empty(); };
  for (const Claim& claim : claims) {
    for (Node* node : claim.nodes) {
      if (!has_image_layout(*node) || rank_of(node->input(0)).value_or(0) < 3 ||
          std::ranges::any_of(node->outputs() | std::views::drop(1), is_used))
        continue;
      int converts = -1;  // which leaves it to the host
      if (ep->ShouldConvertDataLayoutForOp != nullptr)
        provider.call("name its layout", [&] {
          return ep->ShouldConvertDataLayoutForOp(ep, "", node->op_type.c_str(), layout, &converts);
        });
      if (converts != 0) nodes.push_back(node);
    }
  }
  return nodes;
}

void EpGraphSupportInfo_AddNodesToFuse(OrtEpGraphSupportInfo* handle, const OrtNode* const* nodes, size_t count,
                                       const OrtNodeFusionOptions* options) {
  if (count == 0) refuse("Must specify at least one supported node");
  const Support support(handle);
  Claim claim;
  for (const OrtNode* node : array(nodes, count, "the array of nodes")) claim.nodes.push_back(&support->node_of(node));
  claim.drops_constants = options != nullptr && options->drop_constant_initializers;
  support->claims.push_back(std::move(claim));
}

// A node without a kernel is left to the next provider.
void EpGraphSupportInfo_AddSingleNode(OrtEpGraphSupportInfo* handle, const OrtNode* node) {
  const Support support(handle);
  Node& source = support->node_of(node);
  if (const RegisteredKernel* kernel = support->kernel_for(source)) support->claims.push_back({{&source}, kernel});
}

void EpGraphSupportInfo_LookUpKernel(OrtEpGraphSupportInfo* handle, const OrtNode* node, const OrtKernelDef** out) {
  const Support support(handle);
  const RegisteredKernel* kernel = support->kernel_for(support->node_of(node));
  result(out) = kernel != nullptr ? kernel->handle : nullptr;
}

}  // namespace ferrule::ort
