#include "sessions.h"

#include "gil.h"
#include "ort/value.h"
#include "values.h"

namespace ferrule::python {
namespace {

using namespace nb::literals;

// The C ABI's environment, which the module holds from its first use on. The GIL guards the variable.
ort::OrtEnv* environment() {
  static ort::OrtEnv* handle = nullptr;
  if (handle == nullptr) ort::CreateEnv(ort::OrtLoggingLevel::Warning, "Default", &handle);
  return handle;
}

void set_log_level(int level) {
  ort::UpdateEnvWithCustomLogLevel(environment(), ort::checked_level(level));
}

void set_global_threads(int count) {
  ort::Pin<ort::EnvObject>(environment())->set_threads({.count = count});
}

// For the C ABI's functions, which would silently stop at a NUL.
std::string c_text(nb::handle text) {
  std::string bytes = nb::isinstance<nb::bytes>(text) ? from_bytes(text) : from_text(text);
  if (bytes.find('\0') != std::string::npos) ort::refuse("a path, a name or a setting cannot hold U+0000");
  return bytes;
}

// Sets each option as a C program would. SessionOptions._engine_settings makes `given`.
ort::SessionSettings to_settings(const nb::dict& given, Owners& owners) {
  ort::OrtSessionOptions* options = nullptr;
  ort::CreateSessionOptions(&options);
  const std::unique_ptr<ort::OrtSessionOptions, void (*)(ort::OrtSessionOptions*)> owner(options,
                                                                                         ort::ReleaseSessionOptions);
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
    const std::unique_ptr<ort::OrtValue, void (*)(ort::OrtValue*)> value(
        ort::open_handle(to_value_object(tensor, owners)), ort::ReleaseValue);
    const std::string text = c_text(name);
    const char* pointer = text.c_str();
    const ort::OrtValue* handle = value.get();
    if (nb::cast<nb::set>(given["external_initializers"]).contains(name)) {
      ort::AddExternalInitializers(options, &pointer, &handle, 1);
    } else {
      ort::AddInitializer(options, pointer, handle);
    }
  }
  return ort::settings_of(options);
}

PythonSession load(nb::handle model, bool is_path, const nb::dict& given, const Stop* stop) {
  Owners owners;
  ort::SessionSettings settings = to_settings(given, owners);
  if (stop != nullptr) settings.cancel_load = stop->source;
  const auto bytes = nb::cast<nb::bytes>(model);
  const std::string_view content(bytes.c_str(), bytes.size());
  const ort::Pin<ort::EnvObject> env(environment());
  const ReleasedGil released;
  return {ort::load_session(*env, settings, [&](const SessionOptions& options) {
    return is_path ? Session(content, options) : Session::from_bytes(std::as_bytes(std::span(content)), options);
  })};
}

nb::object describe(const Type& type) {
  if (type.kind() == Kind::None) return nb::none();
  nb::list shape;
  const List<Dimension> dimensions = type.shape();
  for (const Dimension& dimension : dimensions) {
    if (dimension.size >= 0) {
      shape.append(dimension.size);
    } else {
      shape.append(dimension.name.empty() ? nb::none() : to_text(dimension.name));
    }
  }
  return nb::make_tuple(static_cast<int>(type.kind()), static_cast<int>(type.dtype()),
                        type.has_shape() ? nb::object(shape) : nb::none(), describe(type.element()));
}

nb::list describe(const List<ValueInfo>& infos) {
  nb::list result;
  for (const ValueInfo& info : infos) result.append(nb::make_tuple(to_text(info.name), describe(info.type)));
  return result;
}

nb::dict describe_model(const PythonSession& session) {
  const ModelInfo& info = session.object->info;
  nb::dict metadata;
  for (const Property& property : info.metadata) metadata[to_text(property.key)] = to_text(property.value);
  nb::dict result;
  result["inputs"] = describe(info.inputs);
  result["optional_inputs"] = describe(info.optional_inputs);
  result["outputs"] = describe(info.outputs);
  result["producer_name"] = to_text(info.producer_name);
  result["domain"] = to_text(info.domain);
  result["description"] = to_text(info.description);
  result["graph_name"] = to_text(info.graph_name);
  result["graph_description"] = to_text(info.graph_description);
  result["version"] = info.has_model_version ? nb::cast(info.model_version) : nb::none();
  result["metadata"] = metadata;
  nb::list files;
  for (const std::string& file : session.object->engine.external_data_files()) files.append(to_text(file));
  result["external_data_files"] = files;
  return result;
}

nb::object end_profiling(const PythonSession& session) {
  std::string path;
  {
    const ReleasedGil released;
    path = session.object->end_profiling();
  }
  return nb::bytes(path.data(), path.size());
}

}  // namespace

void add_sessions(nb::module_& module) {
  nb::class_<Stop>(module, "Stop").def(nb::init<>()).def("request", [](Stop& stop) { stop.source.request_stop(); });
  nb::class_<PythonSession> session(module, "Session");
  session.def("describe", describe_model)
      .def("end_profiling", end_profiling)
      .def("profiling_start", [](const PythonSession& self) { return self.object->profiling_start(); });
  add_runs(session);
  module.def("load", load, "model"_a, "is_path"_a, "settings"_a, "stop"_a.none());
  module.def("set_log_level", set_log_level);
  module.def("set_global_threads", set_global_threads);
}

}  // namespace ferrule::python
