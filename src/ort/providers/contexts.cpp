#include "ort/providers/contexts.h"

#include "ort/foreign.h"
#include "ort/providers/registry.h"
#include "ort/session.h"

namespace ferrule::ort {
namespace {

using Compatibility = OrtCompiledModelCompatibility;

struct IncompatibilityObject : Object<OrtDeviceEpIncompatibilityDetails, HandleKind::DeviceEpIncompatibilityDetails> {
  Mutex mutex;
  uint32_t reasons = 0;
  int32_t code = 0;
  // Each that was ever set, since a caller may hold an old one.
  std::list<std::string> notes;
};
using Incompatibility = Locked<IncompatibilityObject>;

std::string key_for(std::string_view provider) {
  return std::string("ep_compatibility_info.").append(provider);
}

std::optional<std::string> noted_in(const ModelInfo& info, std::string_view provider) {
  const auto* found = std::ranges::find(info.metadata, key_for(provider), &Property::key);
  return found != info.metadata.end() ? std::optional(found->value) : std::nullopt;
}

Compatibility judge(const EpDevices& devices, const char* noted) {
  OrtEpFactory* factory = devices.front()->factory;
  Compatibility verdict = Compatibility::NotApplicable;
  if (factory == nullptr || factory->ValidateCompiledModelCompatibilityInfo == nullptr) return verdict;
  const std::vector<const OrtHardwareDevice*> hardware = hardware_of(devices);
  call_provider(devices.front()->provider, "check a compiled model", [&] {
    return factory->ValidateCompiledModelCompatibilityInfo(factory, hardware.data(), hardware.size(), noted, &verdict);
  });
  return verdict;
}

void publish_noted(const ModelSource& source, const char* provider, OrtAllocator* allocator, char** out) {
  result(out) = nullptr;
  if (const auto noted = noted_in(describe(source), required(provider, "the provider")))
    publish_text(*noted, allocator, out);
}

template <class Function>
void publish_callback(const Callback<Function>& callback, Function* function, void** state) {
  result(function) = callback.function;
  result(state) = callback.state;
}

}  // namespace

void note_compatibility(const ProviderInstance& provider, Model& model, const OrtGraph* graph) {
  OrtEp* ep = provider.ep.get();
  if (value_of(provider.host->config, "ep.context_enable") != "1" || ep->GetCompiledModelCompatibilityInfo == nullptr)
    return;
  std::string noted;
  provider.call("describe its compiled model", [&]() -> OrtStatus* {
    noted = text_or_empty(ep->GetCompiledModelCompatibilityInfo(ep, graph));
    return nullptr;
  });
  if (noted.empty()) return;
  std::vector<Property> metadata = model.info.metadata.to_vector();
  std::erase_if(metadata, [&](const Property& property) { return property.key == key_for(provider.name); });
  metadata.push_back({key_for(provider.name), noted});
  model.info.metadata = std::move(metadata);
}

void check_compatibility(const ProviderInstance& provider, const ModelInfo& info) {
  const std::optional<std::string> noted = noted_in(info, provider.name);
  const Compatibility verdict = noted ? judge(provider.devices, noted->c_str()) : Compatibility::NotApplicable;
  if (verdict == Compatibility::Unsupported)
    fail(ErrorCode::ProviderFailed, "Compiled model is not supported by execution provider: {}", escape(provider.name));
  if (verdict == Compatibility::PreferRecompilation &&
      value_of(provider.host->config, "session.fail_on_suboptimal_compiled_model") == "1")
    fail(ErrorCode::ProviderFailed, "Compiled model is suboptimal for execution provider: {}", escape(provider.name));
}

void GetModelCompatibilityForEpDevices(const OrtEpDevice* const* devices, size_t count, const char* noted,
                                       Compatibility* out) {
  result(out) = judge(devices_of(devices, count), required(noted, "the compatibility info"));
}

void GetCompatibilityInfoFromModel(const PathChar* path, const char* provider, OrtAllocator* allocator, char** out) {
  publish_noted(std::filesystem::path(required(path, "the path")), provider, allocator, out);
}

void GetCompatibilityInfoFromModelBytes(const void* data, size_t size, const char* provider, OrtAllocator* allocator,
                                        char** out) {
  publish_noted(array(static_cast<const std::byte*>(data), size, "the model"), provider, allocator, out);
}

void GetHardwareDeviceEpIncompatibilityDetails(const OrtEnv* env, const char* provider,
                                               const OrtHardwareDevice* hardware,
                                               OrtDeviceEpIncompatibilityDetails** out) {
  constexpr uint32_t kDeviceIsIncompatible = 1U << 1U;
  const std::string name = required(provider, "the provider");
  const OrtHardwareDeviceType type = Pin<HardwareObject>(hardware)->type;
  const auto [library, factory] = Pin<EnvObject>(env)->providers->find_factory(name);
  if (factory == nullptr && name != kCpuProvider)
    refuse("No valid factory found for execution provider " + quote(name));
  const auto details = std::make_shared<IncompatibilityObject>();
  if (factory == nullptr) {
    details->reasons = type == OrtHardwareDeviceType::Cpu ? 0 : kDeviceIsIncompatible;
  } else if (const auto ask = member_since(24, factory, &OrtEpFactory::GetHardwareDeviceIncompatibilityDetails)) {
    LentHandles lent;
    call_provider(name, "check the hardware", [&] { return ask(factory, hardware, lent.lend(details)); });
  }
  publish(out, details);
}

void DeviceEpIncompatibilityDetails_SetDetails(OrtDeviceEpIncompatibilityDetails* handle, uint32_t reasons,
                                               int32_t code, const char* notes) {
  const Incompatibility details(handle);
  details->reasons = reasons;
  details->code = code;
  details->notes.push_back(text_or_empty(notes));
}

void DeviceEpIncompatibilityDetails_GetReasonsBitmask(const OrtDeviceEpIncompatibilityDetails* details, uint32_t* out) {
  result(out) = Incompatibility(details)->reasons;
}

void DeviceEpIncompatibilityDetails_GetErrorCode(const OrtDeviceEpIncompatibilityDetails* details, int32_t* out) {
  result(out) = Incompatibility(details)->code;
}

void DeviceEpIncompatibilityDetails_GetNotes(const OrtDeviceEpIncompatibilityDetails* handle, const char** out) {
  const Incompatibility details(handle);
  result(out) = details->notes.empty() || details->notes.back().empty() ? nullptr : details->notes.back().c_str();
}

void ReleaseDeviceEpIncompatibilityDetails(OrtDeviceEpIncompatibilityDetails* details) {
  release<IncompatibilityObject>(details);
}

void SessionOptionsSetWeightlessSourceModelBuffer(OrtSessionOptions* options, const void* data, size_t size) {
  Locked<SessionOptionsObject>(options)->source_model = array(static_cast<const std::byte*>(data), size, "the model");
}

void SessionOptionsGetWeightlessSourceModelBuffer(const OrtSessionOptions* handle, const void** data, size_t* size) {
  const Locked<SessionOptionsObject> options(handle);
  result(data) = options->source_model.data();
  result(size) = options->source_model.size();
}

void SessionOptionsSetEpContextDataReadFunc(OrtSessionOptions* options, OrtReadNamedBufferFunc read, void* state) {
  Locked<SessionOptionsObject>(options)->context_callbacks.read = {read, state};
}

void SessionOptionsGetEpContextConfig(const OrtSessionOptions* options, OrtEpContextConfig** out) {
  publish(out, std::make_shared<ContextCallbacks>(Locked<SessionOptionsObject>(options)->context_callbacks));
}

void ReleaseEpContextConfig(OrtEpContextConfig* config) {
  release<ContextCallbacks>(config);
}

void EpContextConfigGetEpContextDataReadFunc(const OrtEpContextConfig* config, OrtReadNamedBufferFunc* read,
                                             void** state) {
  publish_callback(Pin<ContextCallbacks>(config)->read, read, state);
}

void EpContextConfigGetEpContextDataWriteFunc(const OrtEpContextConfig* config, OrtWriteNamedBufferFunc* write,
                                              void** state) {
  publish_callback(Pin<ContextCallbacks>(config)->write, write, state);
}

}  // namespace ferrule::ort
