// Parts of a graph that a provider compiles, each into one node.
#include "graph/weight_store.h"
#include "ort/foreign.h"
#include "ort/providers/claimed.h"
#include "ort/providers/contexts.h"
#include "ort/providers/takers.h"
#include "placement/placement.h"

namespace ferrule::ort {
namespace {

struct ComputeContextObject : Object<OrtNodeComputeContext, HandleKind::NodeComputeContext> {
  std::string name;
};

struct FusedPart {
  placement::Part part;
  bool drops_constants = false;
  NodeHeader header{};
  std::shared_ptr<const NodeObject> context{};

  // Not kept, since replacing one part changes the edges of the next.
  std::pair<std::vector<EdgePtr>, std::vector<EdgePtr>> operands() const {
    placement::Boundary boundary = placement::boundary_of(part.nodes);
    if (!drops_constants)
      boundary.inputs.insert(boundary.inputs.end(), boundary.constants.begin(), boundary.constants.end());
    return {boundary.inputs, boundary.outputs};
  }
};

// What one call of Compile made.
struct Compiled {
  std::vector<OrtNodeComputeInfo*> infos;
  // A provider may go on reading the constants that it did not drop.
  std::vector<Tensor> constants;
};

// Providers use a part's name as a key in their caches, so it differs between models and stays the same between runs.
std::string name_for(const ProviderInstance& provider, const Model& model, const std::vector<Node*>& nodes) {
  std::string text = model.path.filename().string();
  for (const Node* node : nodes) {
    text += node->op_type;
    for (const EdgePtr& input : node->inputs()) text += input ? input->name + to_string(input->fact.type()) : "";
    text += node->output()->name;
  }
  return format_text("{}_{}_0", provider.name, std::hash<std::string>()(text));
}

std::vector<FusedPart> cut(const ProviderInstance& provider, Model& model, const std::vector<Claim>& claims) {
  std::unordered_map<const Node*, size_t> groups;
  for (size_t group = 0; group < claims.size(); ++group) {
    if (claims[group].kernel != nullptr) continue;
    for (const Node* node : claims[group].nodes) groups[node] = group;
  }
  if (groups.empty()) return {};
  std::vector<FusedPart> parts;
  const auto group_of = [&](const Node& node) {
    const auto found = groups.find(&node);
    return found != groups.end() ? std::optional(found->second) : std::nullopt;
  };
  placement::for_each_graph(*model.graph, [&](Graph& graph) {
    for (placement::Part& part : placement::cut_into_parts(graph, group_of)) {
      const std::string name = name_for(provider, model, part.nodes);
      const bool drops_constants = claims[part.group].drops_constants;
      parts.push_back({std::move(part),
                       drops_constants,
                       {.op_type = name, .domain = foreign_domain(kMicrosoftDomain), .opset = 1, .name = name}});
    }
  });
  return parts;
}

void check_may_compile(const ProviderInstance& provider, const std::vector<FusedPart>& parts) {
  if (value_of(provider.host->config, "session.disable_model_compile") != "1") return;
  for (const FusedPart& fused : parts) {
    if (fused.part.nodes.size() == 1 && fused.part.nodes.front()->op_type == "EPContext") continue;
    refuse("User disabled EP compilation but EP '" + provider.name + "' needs to compile one or more nodes.",
           OrtErrorCode::ModelRequiresCompilation);
  }
}

std::shared_ptr<const Compiled> compile(const ProviderInstance& provider, GraphViews& views,
                                        std::vector<FusedPart>& parts) {
  std::vector<const OrtGraph*> graphs;
  std::vector<const OrtNode*> nodes;
  auto compiled = std::make_unique<Compiled>();
  for (const FusedPart& fused : parts) {
    const auto [inputs, outputs] = fused.operands();
    const auto [graph, node] = views.part(fused.part.nodes, fused.header, inputs, outputs);
    graphs.push_back(graph);
    nodes.push_back(node);
    for (const EdgePtr& input : inputs) {
      if (input->is_constant()) compiled->constants.push_back(shared_tensor(input->weight()));
    }
  }
  compiled->infos.resize(parts.size());
  std::vector<OrtNode*> contexts(parts.size());
  OrtEp* ep = provider.ep.get();
  provider.call("compile", [&] {
    return required(ep->Compile, "Compile")(ep, graphs.data(), nodes.data(), parts.size(), compiled->infos.data(),
                                            contexts.data());
  });
  const auto kept = owned(compiled.release(), provider.ep, [ep](Compiled* given) {
    const std::unique_ptr<Compiled> owner(given);
    if (ep->ReleaseNodeComputeInfos != nullptr)
      ep->ReleaseNodeComputeInfos(ep, given->infos.data(), given->infos.size());
  });
  for (size_t index = 0; index < parts.size(); ++index) {
    if (contexts[index] == nullptr) continue;
    parts[index].context = Pin<NodeObject>(contexts[index]).share();
    release<NodeObject>(contexts[index]);
  }
  const auto is_missing = [](const OrtNodeComputeInfo* info) { return info == nullptr || info->Compute == nullptr; };
  if (std::ranges::any_of(kept->infos, is_missing))
    fail(ErrorCode::ProviderFailed, "{} failed to compile: a part got no function", escape(provider.name));
  return kept;
}

void make_kernel(const ProviderInstance& provider, const std::shared_ptr<OrtNodeComputeInfo>& info, Node& node,
                 const Assignment& where, Uploads& uploads) {
  const std::scoped_lock lock(provider_lock());
  const auto kernel = std::make_shared<ForeignKernel>(node, provider.host, where, 1, uploads);
  struct State {
    LentHandles lent;
    void* pointer = nullptr;
  };
  auto made = std::make_unique<State>();
  const auto context = std::make_shared<ComputeContextObject>();
  context->name = node.name;
  OrtNodeComputeContext* handle = made->lent.lend(context);
  if (info->CreateState != nullptr)
    provider.call("prepare a compiled part", [&] { return info->CreateState(info.get(), handle, &made->pointer); });
  const auto state = owned(made.release(), info, [functions = info.get()](State* given) {
    const std::unique_ptr<State> owner(given);
    if (functions->ReleaseState != nullptr) functions->ReleaseState(functions, given->pointer);
  });
  kernel->set_kernel([state, functions = info.get(), name = provider.name](OrtKernelContext* call) {
    call_provider(name, "run", [&] { return functions->Compute(functions, state->pointer, call); });
  });
  node.op = kernel;
}

Assignment assignment_for(const ProviderInstance& provider, const std::vector<Node*>& nodes) {
  Assignment where{provider.name};
  const auto add = [&](const Node& node) {
    where.nodes.push_back({node.name, node.op_type, written_domain(node.domain)});
  };
  for (const Node* node : nodes) {
    add(*node);
    for (const Subgraph& entry : node->subgraphs()) for_each_node(*entry.graph, add);
  }
  return where;
}

}  // namespace

void take_compiled_parts(const std::shared_ptr<const ProviderInstance>& provider, Model& model, GraphViews& views,
                         const std::vector<Claim>& claims, const std::shared_ptr<Uploads>& uploads) {
  std::vector<FusedPart> parts = cut(*provider, model, claims);
  if (parts.empty()) return;
  check_may_compile(*provider, parts);
  const std::shared_ptr<const Compiled> compiled = compile(*provider, views, parts);
  note_compatibility(*provider, model, views.whole(*model.graph));

  for (size_t index = 0; index < parts.size(); ++index) {
    const FusedPart& fused = parts[index];
    const auto [inputs, outputs] = fused.operands();
    Assignment where = assignment_for(*provider, fused.part.nodes);
    where.inputs.assign(inputs.size(), provider->memory.get());
    where.outputs.assign(outputs.size(), provider->memory.get());
    Node& node = placement::replace_part(fused.part, fused.header, inputs, outputs);
    const auto claimed = std::make_shared<Claimed>(node, std::move(where));
    claimed->is_compiled = true;
    claimed->context = fused.context;
    claimed->make_kernel =
        [provider, uploads, info = std::shared_ptr<OrtNodeComputeInfo>(compiled, compiled->infos[index])](
            Node& taken, const Assignment& placed) { make_kernel(*provider, info, taken, placed, *uploads); };
    claim(node, claimed);
  }
}

const char* NodeComputeContext_NodeName(const OrtNodeComputeContext* context) {
  return Pin<ComputeContextObject>(context)->name.c_str();
}

}  // namespace ferrule::ort
