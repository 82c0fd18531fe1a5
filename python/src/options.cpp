#include "options.h"

#include <cstring>

#include "devices.h"
#include "environment.h"
#include "ort/providers/instance.h"
#include "ort/value.h"

namespace ferrule::python {
namespace {

nb::handle function_at(void* state) {
  return static_cast<PyObject*>(state);
}

void add_files(ort::OrtSessionOptions* options, const nb::dict& files, Owners& owners) {
  for (const auto [name, array] : files) {
    const ort::Dense bytes = to_value_object(array, owners)->dense;
    const std::string text = c_text(name);
    const char* pointer = text.c_str();
    auto* content = static_cast<char*>(bytes.data());
    const size_t size = bytes.byte_size();
    ort::AddExternalInitializersFromFilesInMemory(options, &pointer, &content, &size, 1);
  }
}

ort::OrtStatus* select_devices(const ort::OrtEpDevice** offered, size_t count, const ort::OrtKeyValuePairs* model,
                               const ort::OrtKeyValuePairs* runtime, const ort::OrtEpDevice** selected, size_t room,
                               size_t* selected_count, void* state) {
  return call_python([&] {
    nb::list devices;
    for (const ort::OrtEpDevice* handle : std::span(offered, count))
      devices.append(PythonDevice(ort::device_of(handle)));
    const auto chosen = nb::cast<nb::list>(function_at(state)(devices, from_key_values(ort::key_values_of(model)),
                                                              from_key_values(ort::key_values_of(runtime)), room));
    *selected_count = chosen.size();
    for (size_t index = 0; index < std::min(room, chosen.size()); ++index)
      selected[index] = nb::cast<const PythonDevice&>(chosen[index]).value->handle;
  });
}

ort::OrtStatus* read_context(void* state, const char* name, ort::OrtAllocator* allocator, void** data, size_t* size) {
  return call_python([&] {
    const auto bytes = nb::cast<nb::bytes>(function_at(state)(to_text(name)));
    ort::AllocatorAlloc(allocator, bytes.size(), data);
    std::copy_n(bytes.c_str(), bytes.size(), static_cast<char*>(*data));
    *size = bytes.size();
  });
}

void add_providers(ort::OrtSessionOptions* options, const nb::dict& given) {
  if (!given["policy"].is_none())
    ort::SessionOptionsSetEpSelectionPolicy(
        options, static_cast<ort::OrtExecutionProviderDevicePolicy>(nb::cast<int>(given["policy"])));
  if (!given["delegate"].is_none())
    ort::SessionOptionsSetEpSelectionPolicyDelegate(options, select_devices, given["delegate"].ptr());
  if (!given["read_context"].is_none())
    ort::SessionOptionsSetEpContextDataReadFunc(options, read_context, given["read_context"].ptr());
  for (const nb::handle entry : nb::cast<nb::list>(given["providers"])) {
    const std::vector<const ort::OrtEpDevice*> devices = device_handles(nb::object(entry[0]));
    const ort::KeyValues settings = to_key_values(nb::object(entry[1]));
    std::vector<const char*> keys;
    std::vector<const char*> values;
    for (const auto& [key, value] : settings) {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
    ort::SessionOptionsAppendExecutionProvider_V2(options, environment(), devices.data(), devices.size(), keys.data(),
                                                  values.data(), keys.size());
  }
}

}  // namespace

std::string c_text(nb::handle text) {
  std::string bytes = nb::isinstance<nb::bytes>(text) ? from_bytes(text) : from_text(text);
  if (bytes.find('\0') != std::string::npos) ort::refuse("a path, a name or a setting cannot hold U+0000");
  return bytes;
}

ort::KeyValues to_key_values(nb::handle dictionary) {
  ort::KeyValues entries;
  for (const auto [key, value] : nb::cast<nb::dict>(dictionary)) entries[c_text(key)] = c_text(value);
  return entries;
}

nb::dict from_key_values(const ort::KeyValues& entries) {
  nb::dict dictionary;
  for (const auto& [key, value] : entries) dictionary[to_text(key)] = to_text(value);
  return dictionary;
}

ort::OrtStatus* call_python(FunctionRef<void()> call) noexcept {
  const nb::gil_scoped_acquire gil;
  try {
    call();
    return nullptr;
  } catch (const std::exception& error) {
    return ort::CreateStatus(ort::OrtErrorCode::Fail, error.what());
  }
}

Handle<ort::OrtSessionOptions> to_options(const nb::dict& given, Owners& owners) {
  ort::OrtSessionOptions* options = nullptr;
  ort::CreateSessionOptions(&options);
  Handle<ort::OrtSessionOptions> owner(options, ort::ReleaseSessionOptions);
  const auto number = [&](const char* name) { return nb::cast<int>(given[name]); };
  const auto table = [&](const char* name) { return nb::cast<nb::dict>(given[name]); };

  ort::SetIntraOpNumThreads(options, number("threads"));
  if (nb::cast<bool>(given["shares_threads"])) ort::DisablePerSessionThreads(options);
  ort::SetSessionGraphOptimizationLevel(options, static_cast<ort::GraphOptimizationLevel>(number("level")));
  ort::SetOptimizedModelFilePath(options, c_text(given["optimized_model_path"]).c_str());
  if (!given["profile_prefix"].is_none()) ort::EnableProfiling(options, c_text(given["profile_prefix"]).c_str());
  ort::SetSessionLogId(options, c_text(given["log_id"]).c_str());
  ort::SetSessionLogSeverityLevel(options, number("log_level"));
  for (const auto [key, value] : table("entries")) {
    ort::AddSessionConfigEntry(options, c_text(key).c_str(), c_text(value).c_str());
  }
  for (const auto [name, size] : table("dimension_sizes")) {
    ort::AddFreeDimensionOverrideByName(options, c_text(name).c_str(), nb::cast<std::int64_t>(size));
  }
  for (const auto [name, size] : table("denotation_sizes")) {
    ort::AddFreeDimensionOverride(options, c_text(name).c_str(), nb::cast<std::int64_t>(size));
  }
  for (const auto [name, tensor] : table("initializers")) {
    const Handle<ort::OrtValue> value(ort::open_handle(to_value_object(tensor, owners)), ort::ReleaseValue);
    const std::string text = c_text(name);
    const char* pointer = text.c_str();
    const ort::OrtValue* handle = value.get();
    if (nb::cast<nb::set>(given["external_initializers"]).contains(name)) {
      ort::AddExternalInitializers(options, &pointer, &handle, 1);
    } else {
      ort::AddInitializer(options, pointer, handle);
    }
  }
  add_files(options, table("files"), owners);
  for (const nb::handle path : nb::cast<nb::list>(given["libraries"]))
    ort::RegisterCustomOpsLibrary_V2(options, c_text(path).c_str());
  add_providers(options, given);
  return owner;
}

}  // namespace ferrule::python
