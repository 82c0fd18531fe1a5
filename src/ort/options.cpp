// Options of sessions and of runs.
#include "ort/options.h"

#include <cstring>

#include "ort/adapter.h"
#include "ort/config.h"
#include "ort/env.h"
#include "ort/providers/memory.h"
#include "ort/value.h"

namespace ferrule::ort {
namespace {

using Options = Locked<SessionOptionsObject>;

struct RunOptionsObject : Object<OrtRunOptions, HandleKind::RunOptions>, RunSettings {
  Mutex mutex;
  std::stop_source terminate;
  int verbosity = 0;
};
using OptionsOfRun = Locked<RunOptionsObject>;

// For a setting that cannot change a result, and that ferrule has no use for.
void accept_hint(const OrtSessionOptions* options) {
  check_handle<SessionOptionsObject>(options);
}

// A stop cannot be taken back, so later work gets a new source.
void set_stopped(std::stop_source& source, bool stopped) {
  if (stopped) {
    source.request_stop();
  } else if (source.stop_requested()) {
    source = std::stop_source();
  }
}

template <class OptionsObject>
void add_entry(OptionsObject& options, const char* key, const char* value) {
  if (*required(key, "the key") == '\0') refuse("Config key is empty");
  apply_entry(options, key, required(value, "the value"));
}

// A negative size leaves the dimension free.
void set_size(std::map<std::string, int64_t>& sizes, const char* name, int64_t size) {
  required(name, "the dimension's name");
  if (size < 0) {
    sizes.erase(name);
  } else {
    sizes[name] = size;
  }
}

void add_initializers(SessionSettings& settings, const char* const* names, const OrtValue* const* values,
                      size_t count) {
  decltype(settings.initializers) added;
  for (size_t i = 0; i < count; ++i) {
    const std::string name = required(required(names, "the array of names")[i], "an initializer's name");
    const Pin<ValueObject> value(required(values, "the array of values")[i]);
    dense_of(*value);
    if (settings.initializers.contains(name) || !added.emplace(name, value.share()).second) {
      refuse("An OrtValue for this name has already been added: " + name);
    }
  }
  settings.initializers.merge(added);
}

}  // namespace

std::optional<OrtLoggingLevel> level_or_inherited(int level) {
  return level == -1 ? std::nullopt : std::optional(checked_level(level));
}

SessionSettings settings_of(const OrtSessionOptions* options) {
  if (options == nullptr) return {};
  return *Options(options);
}

RunSettings settings_of(const OrtRunOptions* handle) {
  if (handle == nullptr) return {};
  const OptionsOfRun options(handle);
  RunSettings settings = *options;
  settings.stop = options->terminate.get_token();
  return settings;
}

OrtRunOptions* lend_run_options(const RunSettings& settings, LentHandles& lent) {
  auto options = std::make_shared<RunOptionsObject>();
  static_cast<RunSettings&>(*options) = settings;
  return lent.lend(std::move(options));
}

const RunSettings*& current_run() noexcept {
  static constinit thread_local const RunSettings* settings = nullptr;
  return settings;
}

void CreateSessionOptions(OrtSessionOptions** out) {
  publish(out, std::make_shared<SessionOptionsObject>());
}

void CloneSessionOptions(const OrtSessionOptions* options, OrtSessionOptions** out) {
  auto clone = std::make_shared<SessionOptionsObject>();
  static_cast<SessionSettings&>(*clone) = *Options(options);
  const bool is_cancelled = std::exchange(clone->cancel_load, std::stop_source()).stop_requested();
  set_stopped(clone->cancel_load, is_cancelled);
  publish(out, std::move(clone));
}

void ReleaseSessionOptions(OrtSessionOptions* options) {
  release<SessionOptionsObject>(options);
}

void SetIntraOpNumThreads(OrtSessionOptions* options, int threads) {
  Options(options)->engine.threads = std::max(threads, 0);
}

void DisablePerSessionThreads(OrtSessionOptions* options) {
  Options(options)->uses_env_threads = true;
}

bool allows_rewrites(GraphOptimizationLevel level) {
  using enum GraphOptimizationLevel;
  if (level != All && (level < None || level > Layout)) refuse("graph_optimization_level is not valid");
  return level != None;
}

void SetSessionGraphOptimizationLevel(OrtSessionOptions* options, GraphOptimizationLevel level) {
  Options(options)->engine.rewrite = allows_rewrites(level);
}

void SetOptimizedModelFilePath(OrtSessionOptions* options, const PathChar* path) {
  Options(options)->engine.optimized_model_path = required(path, "the path");
}

void AddFreeDimensionOverride(OrtSessionOptions* options, const char* denotation, int64_t size) {
  set_size(Options(options)->engine.denotation_sizes, denotation, size);
}

void AddFreeDimensionOverrideByName(OrtSessionOptions* options, const char* name, int64_t size) {
  set_size(Options(options)->engine.dimension_sizes, name, size);
}

// Programs add one set of initializers for several models, so a name that a model lacks is no mistake.
void AddInitializer(OrtSessionOptions* options, const char* name, const OrtValue* value) {
  add_initializers(*Options(options), &name, &value, 1);
}

void AddExternalInitializers(OrtSessionOptions* handle, const char* const* names, const OrtValue* const* values,
                             size_t count) {
  const Options options(handle);
  add_initializers(*options, names, values, count);
  options->engine.required_initializers.insert(names, names + count);
}

void SessionOptionsSetLoadCancellationFlag(OrtSessionOptions* options, bool cancel) {
  set_stopped(Options(options)->cancel_load, cancel);
}

void EnableProfiling(OrtSessionOptions* options, const PathChar* prefix) {
  Options(options)->profile_prefix = std::filesystem::path(required(prefix, "the prefix")).string();
}

void DisableProfiling(OrtSessionOptions* options) {
  Options(options)->profile_prefix.reset();
}

void SetSessionLogId(OrtSessionOptions* options, const char* id) {
  Options(options)->log_id = required(id, "the log id");
}

void SetSessionLogSeverityLevel(OrtSessionOptions* options, int level) {
  Options(options)->log_level = level_or_inherited(level);
}

void SetUserLoggingFunction(OrtSessionOptions* handle, OrtLoggingFunction function, void* context) {
  const Options options(handle);
  options->log_function = function;
  options->log_context = context;
}

void AddSessionConfigEntry(OrtSessionOptions* options, const char* key, const char* value) {
  add_entry(*Options(options), key, value);
}

void GetSessionOptionsConfigEntries(const OrtSessionOptions* options, OrtKeyValuePairs** out) {
  publish_key_values(Options(options)->config, out);
}

void HasSessionConfigEntry(const OrtSessionOptions* options, const char* key, int* out) {
  result(out) = Options(options)->config.contains(required(key, "the key")) ? 1 : 0;
}

void GetSessionConfigEntry(const OrtSessionOptions* handle, const char* key, char* buffer, size_t* size) {
  const Options options(handle);
  const auto entry = options->config.find(required(key, "the key"));
  if (entry == options->config.end()) refuse("Session config entry '" + std::string(key) + "' was not found.");
  publish_sized(entry->second, buffer, size);
}

// The bytes are read when a session is made.
void AddExternalInitializersFromFilesInMemory(OrtSessionOptions* handle, const PathChar* const* names,
                                              char* const* contents, const size_t* sizes, size_t count) {
  const Options options(handle);
  onnx::FilesInMemory added;
  for (size_t i = 0; i < count; ++i) {
    const std::filesystem::path name = required(required(names, "the array of names")[i], "a file's name");
    const auto bytes =
        array(required(contents, "the array of buffers")[i], required(sizes, "the array of sizes")[i], "a buffer");
    if (options->files_in_memory.contains(name) || !added.emplace(name, std::as_bytes(bytes)).second) {
      refuse("An entry for this name has already been added: " + name.string());
    }
  }
  options->files_in_memory.merge(added);
}

void SessionOptionsSetCustomCreateThreadFn(OrtSessionOptions* options, OrtCustomCreateThreadFn create) {
  Options(options)->threads.create = create;
}

void SessionOptionsSetCustomThreadCreationOptions(OrtSessionOptions* options, void* context) {
  Options(options)->threads.context = context;
}

void SessionOptionsSetCustomJoinThreadFn(OrtSessionOptions* options, OrtCustomJoinThreadFn join) {
  Options(options)->threads.join = join;
}

void SetSessionExecutionMode(OrtSessionOptions* options, ExecutionMode mode) {
  if (mode != ExecutionMode::Sequential && mode != ExecutionMode::Parallel) refuse("execution_mode is not valid");
  Options(options)->execution_mode = mode;
}

void GetSessionExecutionMode(const OrtSessionOptions* options, ExecutionMode* out) {
  result(out) = Options(options)->execution_mode;
}

void EnableMemPattern(OrtSessionOptions* options) {
  Options(options)->memory_pattern = true;
}

void DisableMemPattern(OrtSessionOptions* options) {
  Options(options)->memory_pattern = false;
}

void GetMemPatternEnabled(const OrtSessionOptions* options, int* out) {
  result(out) = Options(options)->memory_pattern ? 1 : 0;
}

void EnableCpuMemArena(OrtSessionOptions* options) {
  accept_hint(options);
}

void DisableCpuMemArena(OrtSessionOptions* options) {
  accept_hint(options);
}

void SetInterOpNumThreads(OrtSessionOptions* options, int /*threads*/) {
  accept_hint(options);
}

void SetSessionLogVerbosityLevel(OrtSessionOptions* options, int /*level*/) {
  accept_hint(options);
}

void SetDeterministicCompute(OrtSessionOptions* options, bool /*deterministic*/) {
  accept_hint(options);
}

void CreateRunOptions(OrtRunOptions** out) {
  publish(out, std::make_shared<RunOptionsObject>());
}

void ReleaseRunOptions(OrtRunOptions* options) {
  release<RunOptionsObject>(options);
}

void RunOptionsAddActiveLoraAdapter(OrtRunOptions* options, const OrtLoraAdapter* adapter) {
  std::shared_ptr<const Adapter> shared = Pin<Adapter>(adapter).share();
  OptionsOfRun(options)->adapters.push_back(std::move(shared));
}

void RunOptionsSetSyncStream(OrtRunOptions* options, OrtSyncStream* stream) {
  std::shared_ptr<const StreamObject> shared = stream != nullptr ? Pin<StreamObject>(stream).share() : nullptr;
  OptionsOfRun(options)->stream.swap(shared);
}

void RunOptionsSetTerminate(OrtRunOptions* options) {
  set_stopped(OptionsOfRun(options)->terminate, true);
}

void RunOptionsUnsetTerminate(OrtRunOptions* options) {
  set_stopped(OptionsOfRun(options)->terminate, false);
}

void RunOptionsSetRunLogVerbosityLevel(OrtRunOptions* options, int level) {
  OptionsOfRun(options)->verbosity = level;
}

void RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions* options, int* out) {
  result(out) = OptionsOfRun(options)->verbosity;
}

void RunOptionsSetRunLogSeverityLevel(OrtRunOptions* options, int level) {
  OptionsOfRun(options)->log_level = level_or_inherited(level);
}

void RunOptionsGetRunLogSeverityLevel(const OrtRunOptions* options, int* out) {
  const auto level = OptionsOfRun(options)->log_level;
  result(out) = level ? static_cast<int>(*level) : -1;
}

void RunOptionsSetRunTag(OrtRunOptions* options, const char* tag) {
  OptionsOfRun(options)->tag = tag != nullptr ? tag : "";
}

void RunOptionsGetRunTag(const OrtRunOptions* options, const char** out) {
  result(out) = OptionsOfRun(options)->tag.c_str();
}

void AddRunConfigEntry(OrtRunOptions* options, const char* key, const char* value) {
  add_entry(*OptionsOfRun(options), key, value);
}

const char* GetRunConfigEntry(const OrtRunOptions* handle, const char* key) {
  const OptionsOfRun options(handle);
  const auto entry = options->config.find(required(key, "the key"));
  return entry != options->config.end() ? entry->second.c_str() : nullptr;
}

void RunOptionsEnableProfiling(OrtRunOptions* options, const PathChar* prefix) {
  OptionsOfRun(options)->profile_prefix = std::filesystem::path(required(prefix, "the prefix")).string();
}

void RunOptionsDisableProfiling(OrtRunOptions* options) {
  OptionsOfRun(options)->profile_prefix.reset();
}

}  // namespace ferrule::ort
