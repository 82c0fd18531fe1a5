// What a session says of its providers, and passes on to them.
#include "ort/foreign.h"
#include "ort/memory_info.h"
#include "ort/providers/backend.h"
#include "ort/session.h"

namespace ferrule::ort {
namespace {

struct AssignedNodeObject : Object<OrtEpAssignedNode, HandleKind::EpAssignedNode> {
  PlacedNode placed;
};

struct AssignedPartObject : Object<OrtEpAssignedSubgraph, HandleKind::EpAssignedSubgraph> {
  std::string provider;
  std::vector<const OrtEpAssignedNode*> nodes;
};

using MemoryOf = const DeviceMemory* (*)(const Session&, size_t);

void publish_memories(const SessionObject& session, size_t count, MemoryOf memory_of, const OrtMemoryInfo** out,
                      size_t room) {
  std::vector<const OrtMemoryInfo*> infos;
  for (size_t index = 0; index < count; ++index) infos.push_back(memory_info_of(memory_of(session.engine(), index)));
  publish_list(infos, out, room);
}

// A value in the host's memory counts as the first provider's that computes there. Otherwise it is the CPU's.
void publish_devices(const SessionObject& session, size_t count, MemoryOf memory_of, const OrtEpDevice** out,
                     size_t room) {
  std::vector<const OrtEpDevice*> devices;
  for (size_t index = 0; index < count; ++index) {
    const DeviceMemory* memory = memory_of(session.engine(), index);
    const auto found = std::ranges::find(session.providers, memory,
                                         [](const SessionProvider& provider) { return provider.memory.get(); });
    const bool has_device = found != session.providers.end() && !found->choice.devices.empty();
    devices.push_back(has_device ? found->choice.devices.front()->handle : built_in_devices().front()->handle);
  }
  publish_list(devices, out, room);
}

void for_each_plugin(const OrtSession* handle, FunctionRef<void(const ProviderInstance&, OrtEp*)> visit) {
  const SessionPin session(handle);
  for (const SessionProvider& provider : session->providers) {
    if (!provider.plugin) continue;
    const std::scoped_lock lock(provider_lock());
    visit(provider.plugin->provider(), provider.plugin->provider().ep.get());
  }
}

}  // namespace

struct ListedPlacement {
  explicit ListedPlacement(const List<PlacedNode>& placed) {
    std::shared_ptr<AssignedPartObject> part;
    size_t number = 0;
    for (const PlacedNode& entry : placed) {
      if (!part || entry.part != number) {
        part = std::make_shared<AssignedPartObject>();
        part->provider = entry.provider;
        number = entry.part;
        parts.push_back(lent.lend(part));
      }
      const auto node = std::make_shared<AssignedNodeObject>();
      node->placed = entry;
      part->nodes.push_back(lent.lend(node));
    }
  }

  std::vector<const OrtEpAssignedSubgraph*> parts;
  LentHandles lent;
};

void Session_GetEpGraphAssignmentInfo(const OrtSession* handle, const OrtEpAssignedSubgraph* const** out,
                                      size_t* count) {
  const SessionPin session(handle);
  const List<PlacedNode> placed = session->engine().placement();
  if (placed.empty() && session->providers.empty()) {
    refuse(
        "Session configuration entry 'session.record_ep_graph_assignment_info' must be set to \"1\" to retrieve EP "
        "graph assignment information.",
        OrtErrorCode::Fail);
  }
  const std::scoped_lock lock(session->mutex);
  if (!session->placement) session->placement = std::make_shared<ListedPlacement>(placed);
  result(out) = session->placement->parts.data();
  result(count) = session->placement->parts.size();
}

void EpAssignedSubgraph_GetEpName(const OrtEpAssignedSubgraph* part, const char** out) {
  result(out) = Pin<AssignedPartObject>(part)->provider.c_str();
}

void EpAssignedSubgraph_GetNodes(const OrtEpAssignedSubgraph* handle, const OrtEpAssignedNode* const** out,
                                 size_t* count) {
  const Pin<AssignedPartObject> part(handle);
  result(out) = part->nodes.data();
  result(count) = part->nodes.size();
}

void EpAssignedNode_GetName(const OrtEpAssignedNode* node, const char** out) {
  result(out) = Pin<AssignedNodeObject>(node)->placed.node.c_str();
}

void EpAssignedNode_GetDomain(const OrtEpAssignedNode* node, const char** out) {
  result(out) = Pin<AssignedNodeObject>(node)->placed.domain.c_str();
}

void EpAssignedNode_GetOperatorType(const OrtEpAssignedNode* node, const char** out) {
  result(out) = Pin<AssignedNodeObject>(node)->placed.op.c_str();
}

void SessionGetMemoryInfoForInputs(const OrtSession* handle, const OrtMemoryInfo** out, size_t room) {
  const SessionPin session(handle);
  publish_memories(*session, session->info.inputs.size(), SessionAccess::input_memory, out, room);
}

void SessionGetMemoryInfoForOutputs(const OrtSession* handle, const OrtMemoryInfo** out, size_t room) {
  const SessionPin session(handle);
  publish_memories(*session, session->info.outputs.size(), SessionAccess::output_memory, out, room);
}

void SessionGetEpDeviceForInputs(const OrtSession* handle, const OrtEpDevice** out, size_t room) {
  const SessionPin session(handle);
  publish_devices(*session, session->info.inputs.size(), SessionAccess::input_memory, out, room);
}

void SessionGetEpDeviceForOutputs(const OrtSession* handle, const OrtEpDevice** out, size_t room) {
  const SessionPin session(handle);
  publish_devices(*session, session->info.outputs.size(), SessionAccess::output_memory, out, room);
}

void SetEpDynamicOptions(OrtSession* session, const char* const* keys, const char* const* values, size_t count) {
  if (key_values_of(keys, values, count).empty()) refuse("no options were passed");
  for_each_plugin(session, [&](const ProviderInstance& provider, OrtEp* ep) {
    if (ep->SetDynamicOptions != nullptr)
      provider.call("take its options", [&] { return ep->SetDynamicOptions(ep, keys, values, count); });
  });
}

void SessionReleaseCapturedGraph(OrtSession* session, int id) {
  for_each_plugin(session, [&](const ProviderInstance& provider, OrtEp* ep) {
    if (const auto forget = member_since(27, ep, &OrtEp::ReleaseCapturedGraph))
      provider.call("release a recording", [&] { return forget(ep, id); });
  });
}

}  // namespace ferrule::ort
