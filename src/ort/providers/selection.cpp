#include "ort/providers/selection.h"

#include <array>
#include <cctype>

#include "ort/foreign.h"
#include "ort/providers/backend.h"
#include "ort/providers/cuda.h"
#include "ort/providers/registry.h"

namespace ferrule::ort {
namespace {

using Policy = OrtExecutionProviderDevicePolicy;
using HardwareKind = OrtHardwareDeviceType;

bool equal_in_any_case(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

// NPUs, then GPUs, then CPUs. In each kind, a provider from the hardware's own maker is first, and the default is last.
EpDevices by_preference(EpDevices devices) {
  std::ranges::stable_sort(devices, {}, [](const std::shared_ptr<const EpDeviceObject>& device) {
    const Pin<HardwareObject> hardware(device->hardware);
    const bool is_discrete = value_of(key_values_of(hardware->metadata), "Discrete") == "1";
    return std::tuple(-static_cast<int>(device->type), device->provider == kCpuProvider, !is_discrete,
                      device->vendor != hardware->vendor);
  });
  return devices;
}

EpDevices by_policy(const EpDevices& sorted, Policy policy) {
  EpDevices chosen;
  const auto add_first = [&](HardwareKind kind) {
    const auto found = std::ranges::find(sorted, kind, &EpDeviceObject::type);
    if (found != sorted.end()) chosen.push_back(*found);
  };
  if (policy == Policy::PreferGpu || policy == Policy::MaxPerformance) add_first(HardwareKind::Gpu);
  if (policy == Policy::PreferNpu || policy == Policy::MaxEfficiency || policy == Policy::MinOverallPower)
    add_first(HardwareKind::Npu);
  add_first(HardwareKind::Cpu);
  // It comes last anyway, and a session may be made to do without it.
  std::erase_if(chosen, [](const auto& device) { return device->provider == kCpuProvider; });
  return chosen;
}

EpDevices by_delegate(const EpDevices& sorted, const Callback<EpSelectionDelegate>& delegate, const ModelInfo& model) {
  KeyValues metadata{{"producer_name", model.producer_name},
                     {"producer_version", model.producer_version},
                     {"domain", model.domain},
                     {"model_version", std::to_string(model.model_version)},
                     {"doc_string", model.description}};
  for (const Property& property : model.metadata) metadata[property.key] = property.value;
  std::vector<const OrtEpDevice*> offered;
  for (const auto& device : sorted) offered.push_back(device->handle);

  LentHandles lent;
  std::array<const OrtEpDevice*, 8> selected{};
  size_t count = 0;
  call_foreign("EP selection delegate failed", [&] {
    return delegate.function(offered.data(), offered.size(), lend_key_values(metadata, lent), lend_key_values({}, lent),
                             selected.data(), selected.size(), &count, delegate.state);
  });
  if (count == 0) refuse("EP selection delegate did not select anything.", OrtErrorCode::Fail);
  if (count > selected.size())
    refuse(format_text("EP selection delegate selected too many EP devices ({}). The limit is {} EP devices.", count,
                       selected.size()),
           OrtErrorCode::Fail);
  EpDevices chosen;
  for (const OrtEpDevice* handle : std::span(selected).first(count)) chosen.push_back(device_of(handle));
  return chosen;
}

}  // namespace

void add_provider(OrtSessionOptions* handle, ProviderChoice choice) {
  const Locked<SessionOptionsObject> options(handle);
  add_provider_options(choice, options->config);
  options->providers.push_back(std::move(choice));
}

std::optional<ProviderChoice> choice_by_name(const EpDevices& devices, std::string_view name, KeyValues options) {
  for (const auto& device : devices) {
    if (equal_in_any_case(device->provider, name) ||
        equal_in_any_case(device->provider, std::string(name) + "ExecutionProvider"))
      return ProviderChoice{device->provider, std::move(options), {device}};
  }
  return std::nullopt;
}

std::vector<ProviderChoice> chosen_providers(EnvObject& env, const SessionSettings& settings,
                                             const ModelSource& source) {
  if (!settings.providers.empty() || (settings.delegate.function == nullptr && !settings.policy))
    return settings.providers;
  const EpDevices sorted = by_preference(env.providers->devices());
  std::vector<ProviderChoice> choices;
  for (const auto& device : settings.policy ? by_policy(sorted, *settings.policy)
                                            : by_delegate(sorted, settings.delegate, describe(source))) {
    auto choice = std::ranges::find(choices, device->provider, &ProviderChoice::name);
    if (choice == choices.end()) choice = choices.insert(choice, {device->provider});
    choice->devices.push_back(device);
  }
  return choices;
}

std::vector<SessionProvider> start_providers(const std::vector<ProviderChoice>& choices,
                                             const SessionSettings& settings, const SessionLog& log,
                                             SessionExtras& extras) {
  if (!settings.engine.cpu_fallback && std::ranges::count(choices, kCpuProvider, &ProviderChoice::name) > 0) {
    refuse(
        "Conflicting session configuration: explicitly added the CPU EP to the session, but also disabled fallback to "
        "the CPU EP via session configuration options.");
  }
  std::vector<SessionProvider> started;
  std::vector<std::shared_ptr<DomainObject>> domains = settings.domains;
  KernelHosts hosts;
  for (const ProviderChoice& choice : choices) {
    if (choice.name == kCpuProvider) break;
    if (std::ranges::count(hosts, choice.name, &KernelHost::provider) > 0)
      refuse("Provider " + choice.name + " has already been registered.", OrtErrorCode::Fail);
    if (choice.devices.front()->factory == nullptr) {
      const auto host =
          std::make_shared<KernelHost>(KernelHost{.provider = choice.name, .log = log, .config = settings.config});
      started.push_back(start_cuda(choice, settings.engine, extras, *host));
      hosts.push_back(host);
      continue;
    }
    const auto instance = std::make_shared<const ProviderInstance>(choice, settings, log);
    const auto backend = std::make_shared<const PluginBackend>(instance);
    std::ranges::move(instance->domains(), std::back_inserter(domains));
    hosts.push_back(instance->host);
    extras.devices.push_back(backend);
    started.push_back({choice, backend, instance->memory});
  }
  if (domains.empty()) return started;
  hosts.push_back(
      std::make_shared<KernelHost>(KernelHost{.provider = kCpuProvider, .log = log, .config = settings.config}));
  extras.operators = custom_operators(domains, hosts);
  return started;
}

void SessionOptionsAppendExecutionProvider(OrtSessionOptions* options, const char* provider, const char* const* keys,
                                           const char* const* values, size_t count) {
  check_handle<SessionOptionsObject>(options);
  const std::string name = required(provider, "the provider's name");
  const std::shared_ptr<EnvObject> env = current_env();
  std::optional<ProviderChoice> choice =
      choice_by_name(env ? env->providers->devices() : built_in_devices(), name, key_values_of(keys, values, count));
  if (!choice) refuse(name + " execution provider is not supported in this build.");
  add_provider(options, *std::move(choice));
}

void SessionOptionsAppendExecutionProvider_V2(OrtSessionOptions* options, OrtEnv* env,
                                              const OrtEpDevice* const* devices, size_t device_count,
                                              const char* const* keys, const char* const* values, size_t count) {
  check_handle<EnvObject>(env);
  const EpDevices chosen = devices_of(devices, device_count);
  add_provider(options, {chosen.front()->provider, key_values_of(keys, values, count), chosen});
}

void SessionOptionsSetEpSelectionPolicy(OrtSessionOptions* handle, Policy policy) {
  const Locked<SessionOptionsObject> options(handle);
  options->policy = policy;
  options->delegate = {};
}

void SessionOptionsSetEpSelectionPolicyDelegate(OrtSessionOptions* handle, EpSelectionDelegate delegate, void* state) {
  const Locked<SessionOptionsObject> options(handle);
  options->policy.reset();
  options->delegate = {delegate, state};
}

}  // namespace ferrule::ort
