// The environment, options, sessions and runs. They are the C ABI's objects, so both have one set of rules.
#include <limits>

#include "bind.h"
#include "description.h"
#include "ort/env.h"
#include "ort/run.h"

namespace ferrule::java {
namespace {

using Held = std::shared_ptr<ort::SessionObject>;
using Values = std::vector<std::optional<std::shared_ptr<ort::ValueObject>>>;

// For a function of the C ABI whose last parameter takes the new handle.
template <class Opaque, class Create, class... Arguments>
int64_t created(Create create, Arguments... arguments) {
  Opaque* handle = nullptr;
  create(arguments..., &handle);
  return id_of(handle);
}

int64_t new_environment(ort::OrtLoggingLevel level, const char* name, int threads, bool denormals_as_zero) {
  ort::OrtThreadingOptions* handle = nullptr;
  ort::CreateThreadingOptions(&handle);
  const std::unique_ptr<ort::OrtThreadingOptions, void (*)(ort::OrtThreadingOptions*)> threading(
      handle, ort::ReleaseThreadingOptions);
  ort::SetGlobalIntraOpNumThreads(handle, threads);
  if (denormals_as_zero) ort::SetGlobalDenormalAsZero(handle);
  return created<ort::OrtEnv>(ort::CreateEnvWithGlobalThreadPools, level, name, handle);
}

int api_version() {
  return ort::kApiVersion;
}

int64_t new_session_options(std::optional<ort::OrtSessionOptions*> original) {
  if (original) return created<ort::OrtSessionOptions>(ort::CloneSessionOptions, *original);
  return created<ort::OrtSessionOptions>(ort::CreateSessionOptions);
}

void add_external_initializer(ort::OrtSessionOptions* options, const char* name, const ort::OrtValue* value) {
  ort::AddExternalInitializers(options, &name, &value, 1);
}

int64_t new_run_options() {
  return created<ort::OrtRunOptions>(ort::CreateRunOptions);
}

int64_t load_adapter_file(const ort::PathChar* path) {
  return created<ort::OrtLoraAdapter>(ort::CreateLoraAdapter, path, nullptr);
}

int64_t load_adapter_bytes(const std::shared_ptr<ort::ValueObject>& adapter) {
  const ort::Dense& bytes = ort::dense_of(*adapter);
  return created<ort::OrtLoraAdapter>(ort::CreateLoraAdapterFromArray, bytes.data(), bytes.byte_size(), nullptr);
}

int64_t load_file(ort::OrtEnv* env, const ort::PathChar* path, ort::OrtSessionOptions* options) {
  return created<ort::OrtSession>(ort::CreateSession, env, path, options);
}

// The bytes come as a tensor, which is how Java hands over any buffer safely.
int64_t load_bytes(ort::OrtEnv* env, const std::shared_ptr<ort::ValueObject>& model, ort::OrtSessionOptions* options) {
  const ort::Dense& bytes = ort::dense_of(*model);
  return created<ort::OrtSession>(ort::CreateSessionFromArray, env, bytes.data(), bytes.byte_size(), options);
}

const List<ValueInfo>& side_of(const Held& session, bool outputs) {
  return outputs ? session->info.outputs : session->info.inputs;
}

std::vector<std::string> names(const Held& session, bool outputs) {
  std::vector<std::string> result;
  for (const ValueInfo& value : side_of(session, outputs)) result.push_back(value.name);
  return result;
}

Description describe_declared(const Held& session, bool outputs, int index) {
  return describe(side_of(session, outputs)[index].type);
}

std::vector<std::string> dimension_names(const Held& session, bool outputs, int index) {
  const Type type = side_of(session, outputs)[index].type;
  std::vector<std::string> result;
  for (const Dimension& dimension : (type.kind() == Kind::Optional ? type.element() : type).shape()) {
    result.push_back(dimension.name);
  }
  return result;
}

std::vector<std::string> metadata(const Held& session) {
  const ModelInfo& info = session->info;
  const int64_t version = info.has_model_version ? info.model_version : std::numeric_limits<int64_t>::max();
  std::vector<std::string> result{info.producer_name, info.graph_name,  info.graph_description,
                                  info.domain,        info.description, std::to_string(version)};
  for (const Property& property : info.metadata) result.insert(result.end(), {property.key, property.value});
  return result;
}

int64_t profiling_start(const Held& session) {
  return session->profiling_start();
}

std::string end_profiling(const Held& session) {
  return session->end_profiling();
}

ort::Arguments arguments(const List<ValueInfo>& declared, const std::vector<int32_t>& indices, const Values& values) {
  ort::Arguments list(indices.size());
  for (size_t i = 0; i < list.size(); ++i) {
    ort::check_index(indices[i], declared.size());
    list[i] = {declared.data()[indices[i]].name, values.at(i).value_or(nullptr)};
  }
  return list;
}

// Java gives the array for the outputs' handles, so that nothing can fail once they are open.
void run(const Held& session, std::optional<ort::OrtRunOptions*> options, const std::vector<int32_t>& input_indices,
         const std::vector<std::shared_ptr<ort::ValueObject>>& input_values, const std::vector<int32_t>& output_indices,
         const Values& pinned, const PrimitiveArray& ids) {
  const ort::Arguments inputs =
      arguments(session->info.inputs, input_indices, {input_values.begin(), input_values.end()});
  ort::Arguments outputs = arguments(session->info.outputs, output_indices, pinned);
  if (ids.byte_size() != outputs.size() * sizeof(int64_t)) ort::refuse("expected a long for each output");
  ort::run(*session, ort::settings_of(options.value_or(nullptr)), inputs, outputs);
  ort::publish_outputs(outputs, reinterpret_cast<ort::OrtValue**>(ids.lock().get()));
}

}  // namespace

void add_session_methods(const Methods& methods) {
  methods.add<new_environment>("newEnvironment");
  methods.add<api_version>("apiVersion");

  methods.add<new_session_options>("newSessionOptions");
  methods.add<ort::SetSessionGraphOptimizationLevel>("setOptimizationLevel");
  methods.add<ort::SetIntraOpNumThreads>("setThreads");
  methods.add<ort::DisablePerSessionThreads>("useEnvironmentThreads");
  methods.add<ort::SetOptimizedModelFilePath>("setOptimizedModelPath");
  methods.add<ort::SetSessionLogId>("setLogId");
  methods.add<ort::SetSessionLogSeverityLevel>("setSessionLogLevel");
  methods.add<ort::EnableProfiling>("enableProfiling");
  methods.add<ort::DisableProfiling>("disableProfiling");
  methods.add<ort::AddFreeDimensionOverrideByName>("setDimension");
  methods.add<ort::AddSessionConfigEntry>("addSessionEntry");
  methods.add<ort::AddInitializer>("addInitializer");
  methods.add<add_external_initializer>("addExternalInitializer");

  methods.add<new_run_options>("newRunOptions");
  methods.add<ort::RunOptionsSetRunLogSeverityLevel>("setRunLogLevel");
  methods.add<ort::RunOptionsSetRunTag>("setRunTag");
  methods.add<ort::RunOptionsSetTerminate>("terminate");
  methods.add<ort::RunOptionsUnsetTerminate>("resume");
  methods.add<ort::AddRunConfigEntry>("addRunEntry");
  methods.add<load_adapter_file>("loadAdapterFile");
  methods.add<load_adapter_bytes>("loadAdapterBytes");
  methods.add<ort::RunOptionsAddActiveLoraAdapter>("addAdapter");

  methods.add<load_file>("loadFile");
  methods.add<load_bytes>("loadBytes");
  methods.add<names>("names");
  methods.add<describe_declared>("describeDeclared");
  methods.add<dimension_names>("dimensionNames");
  methods.add<metadata>("metadata");
  methods.add<profiling_start>("profilingStart");
  methods.add<end_profiling>("endProfiling");
  methods.add<run>("run");
}

}  // namespace ferrule::java
