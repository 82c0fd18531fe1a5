#include "ort/providers/instance.h"

#include <cctype>

#include "ort/foreign.h"
#include "ort/memory_info.h"

namespace ferrule::ort {
namespace {

// What a provider may keep from its start.
struct Given {
  EpDevices devices;
  LentHandles lent;
};

std::shared_ptr<OrtEp> start(const EpDevices& devices, const SessionSettings& settings, const KeyValues& config,
                             const SessionLog& log) {
  const auto given = std::make_shared<Given>();
  given->devices = devices;
  const auto options = std::make_shared<SessionOptionsObject>();
  static_cast<SessionSettings&>(*options) = settings;
  options->config = config;
  options->initializers.clear();
  const OrtSessionOptions* options_handle = given->lent.lend(options);
  const OrtLogger* logger = given->lent.lend(std::make_shared<SessionLog>(log));
  const std::vector<const OrtHardwareDevice*> hardware = hardware_of(devices);
  std::vector<const OrtKeyValuePairs*> metadata;
  for (const auto& device : devices) metadata.push_back(device->metadata_handle);

  OrtEpFactory* factory = devices.front()->factory;
  OrtEp* made = nullptr;
  call_provider(devices.front()->provider, "start", [&] {
    OrtStatus* status = required(factory->CreateEp, "CreateEp")(factory, hardware.data(), metadata.data(),
                                                                devices.size(), options_handle, logger, &made);
    if (status == nullptr && made == nullptr) refuse("it gave no OrtEp");
    return status;
  });
  return owned(made, given, [factory](OrtEp* ep) { required(factory->ReleaseEp, "ReleaseEp")(factory, ep); });
}

const OrtMemoryInfo* default_memory(const ProviderInstance& provider) {
  const OrtMemoryDevice* wanted = nullptr;
  if (const auto ask = member_since(27, provider.ep.get(), &OrtEp::GetDefaultMemoryDevice))
    provider.call("name its memory", [&] { return ask(provider.ep.get(), &wanted); });
  for (const auto& device : provider.devices) {
    const OrtMemoryInfo* info = device->own_memory;
    if (info != nullptr && (wanted == nullptr || MemoryDevice_AreEqual(wanted, MemoryInfo_GetMemoryDevice(info))))
      return info;
  }
  return nullptr;
}

}  // namespace

void add_provider_options(const ProviderChoice& choice, KeyValues& config) {
  std::string prefix = "ep." + choice.name + ".";
  std::ranges::transform(prefix, prefix.begin(),
                         [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
  for (const auto& [key, value] : choice.options) config[prefix + key] = value;
  for (const auto& device : choice.devices) {
    for (const auto& [key, value] : device->options) config.try_emplace(prefix + key, value);
  }
}

ProviderInstance::ProviderInstance(const ProviderChoice& choice, const SessionSettings& settings, const SessionLog& log)
    : name(choice.name), devices(choice.devices) {
  const std::scoped_lock lock(provider_lock());
  KeyValues config = settings.config;
  add_provider_options(choice, config);
  ep = start(devices, settings, config, log);

  if (const auto ask = member_since(24, ep.get(), &OrtEp::IsConcurrentRunSupported))
    call("start", [&] { return ask(ep.get(), &is_concurrent); });
  if (const auto ask = member_since(24, ep.get(), &OrtEp::GetKernelRegistry)) {
    const OrtKernelRegistry* registry = nullptr;
    call("list its kernels", [&] { return ask(ep.get(), &registry); });
    if (registry != nullptr) kernels = Pin<KernelRegistryObject>(registry).share();
  }
  *host = {.provider = name, .log = log, .config = std::move(config), .ep = ep};

  const OrtMemoryInfo* info = default_memory(*this);
  if (info == nullptr || is_host_memory(info)) return;
  stream = StreamObject::open(devices.front(), info, nullptr, ep);
  memory = PluginMemory::open(
      {.device = devices.front(), .info = info, .ep = ep, .stream = stream, .is_concurrent = is_concurrent});
  host->memory = memory;
  host->allocator = memory->allocator();
  host->stream = [own = memory.get()] {
    const StreamObject* used = own->stream();
    return used != nullptr ? KernelHost::Stream{used->handle, used->native()} : KernelHost::Stream();
  };
}

void ProviderInstance::call(std::string_view doing, FunctionRef<OrtStatus*()> function) const {
  call_provider(name, doing, function);
}

std::vector<std::shared_ptr<DomainObject>> ProviderInstance::domains() const {
  OrtEpFactory* factory = devices.front()->factory;
  const auto count_them = member_since(24, factory, &OrtEpFactory::GetNumCustomOpDomains);
  const auto list_them = member_since(24, factory, &OrtEpFactory::GetCustomOpDomains);
  if (count_them == nullptr || list_them == nullptr) return {};
  size_t count = 0;
  call("list its operators", [&] { return count_them(factory, &count); });
  std::vector<OrtCustomOpDomain*> handles(count);
  if (count > 0) call("list its operators", [&] { return list_them(factory, handles.data(), count); });
  std::vector<std::shared_ptr<DomainObject>> found;
  found.reserve(count);
  for (const OrtCustomOpDomain* handle : handles) found.push_back(Pin<DomainObject>(handle).share());
  return found;
}

}  // namespace ferrule::ort
