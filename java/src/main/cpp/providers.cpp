// Custom operators, providers and compiled models.
#include "bind.h"
#include "ort/providers/registry.h"
#include "ort/providers/selection.h"
#include "ort/value.h"

namespace ferrule::java {
namespace {

using Texts = std::vector<std::string>;

// Their number, and then keys and values in turn.
void append(Texts& texts, const ort::KeyValues& entries) {
  texts.push_back(std::to_string(entries.size()));
  for (const auto& [key, value] : entries) texts.insert(texts.end(), {key, value});
}

struct OptionArrays {
  explicit OptionArrays(const Texts& pairs) {
    for (size_t index = 0; index + 1 < pairs.size(); index += 2) {
      keys.push_back(pairs[index].c_str());
      values.push_back(pairs[index + 1].c_str());
    }
  }

  std::vector<const char*> keys;
  std::vector<const char*> values;
};

std::vector<const ort::OrtEpDevice*> device_handles(const std::vector<int64_t>& ids) {
  std::vector<const ort::OrtEpDevice*> handles;
  handles.reserve(ids.size());
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  for (const int64_t id : ids) handles.push_back(reinterpret_cast<const ort::OrtEpDevice*>(id));
  return handles;
}

// Without an environment, only ferrule's own.
ort::EpDevices all_devices() {
  const std::shared_ptr<ort::EnvObject> env = ort::current_env();
  return env ? env->providers->devices() : ort::built_in_devices();
}

// For the constructor of OrtEpDevice, which reads them in this order.
Texts describe_devices() {
  Texts texts;
  for (const auto& device : all_devices()) {
    const ort::Pin<ort::HardwareObject> hardware(device->hardware);
    texts.insert(texts.end(), {std::to_string(id_of(device->handle)), device->provider, device->vendor});
    append(texts, device->metadata);
    append(texts, device->options);
    texts.insert(texts.end(), {std::to_string(static_cast<int>(hardware->type)), std::to_string(hardware->vendor_id),
                               std::to_string(hardware->device_id), hardware->vendor});
    append(texts, ort::key_values_of(hardware->metadata));
  }
  return texts;
}

void add_provider(ort::OrtSessionOptions* options, const std::vector<int64_t>& ids, const Texts& pairs) {
  const ort::EpDevices devices = ort::devices_of(device_handles(ids).data(), ids.size());
  const OptionArrays given(pairs);
  ort::add_provider(options, {devices.front()->provider,
                              ort::key_values_of(given.keys.data(), given.values.data(), given.keys.size()), devices});
}

int compatibility(const std::vector<int64_t>& ids, const char* noted) {
  ort::OrtCompiledModelCompatibility verdict{};
  ort::GetModelCompatibilityForEpDevices(device_handles(ids).data(), ids.size(), noted, &verdict);
  return static_cast<int>(verdict);
}

// An empty path is none.
void compile(ort::OrtEnv* env, ort::OrtSessionOptions* session_options, const ort::PathChar* path,
             const std::optional<std::shared_ptr<ort::ValueObject>>& model, const ort::PathChar* output,
             const ort::PathChar* data_file, int64_t threshold, bool embeds, int flags) {
  ort::OrtModelCompilationOptions* options = nullptr;
  ort::CreateModelCompilationOptionsFromSessionOptions(env, session_options, &options);
  const std::unique_ptr<ort::OrtModelCompilationOptions, void (*)(ort::OrtModelCompilationOptions*)> owner(
      options, ort::ReleaseModelCompilationOptions);
  if (*path != '\0') ort::ModelCompilationOptions_SetInputModelPath(options, path);
  if (model)
    ort::ModelCompilationOptions_SetInputModelFromBuffer(options, ort::dense_of(**model).data(),
                                                         (*model)->dense.byte_size());
  if (*output != '\0') ort::ModelCompilationOptions_SetOutputModelPath(options, output);
  if (*data_file != '\0')
    ort::ModelCompilationOptions_SetOutputModelExternalInitializersFile(options, data_file,
                                                                        static_cast<size_t>(threshold));
  ort::ModelCompilationOptions_SetEpContextEmbedMode(options, embeds);
  ort::ModelCompilationOptions_SetFlags(options, static_cast<uint32_t>(flags));
  ort::CompileModel(env, options);
}

}  // namespace

void add_provider_methods(const Methods& methods) {
  methods.add<ort::RegisterCustomOpsLibrary_V2>("registerOperatorLibrary");
  methods.add<ort::RegisterCustomOpsUsingFunction>("registerOperatorFunction");
  methods.add<ort::RegisterExecutionProviderLibrary>("registerProviderLibrary");
  methods.add<ort::UnregisterExecutionProviderLibrary>("unregisterProviderLibrary");
  methods.add<describe_devices>("describeDevices");
  methods.add<add_provider>("addProvider");
  methods.add<compatibility>("compatibility");
  methods.add<compile>("compile");
}

}  // namespace ferrule::java
