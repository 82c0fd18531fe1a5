// The environment, and what is set for the whole process.
#include "ort/env.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "cuda/gpu.h"
#include "ferrule/session.h"
#include "ort/allocator.h"
#include "ort/memory_info.h"
#include "ort/providers/registry.h"

namespace ferrule::ort {
namespace {

struct ThreadingOptionsObject : Object<OrtThreadingOptions, HandleKind::ThreadingOptions> {
  Mutex mutex;
  GlobalThreads threads;
};
using Threading = Locked<ThreadingOptionsObject>;

// ferrule plans its own memory, so an arena's settings are hints.
struct ArenaCfgObject : Object<OrtArenaCfg, HandleKind::ArenaCfg> {};

// The environment that exists now, and how many calls of CreateEnv have not been matched by a ReleaseEnv.
struct CurrentEnv {
  Mutex mutex;
  OrtEnv* handle = nullptr;
  size_t references = 0;
};

OrtEnv* acquire_env(const std::shared_ptr<Logger>& logger, const GlobalThreads& threads, const KeyValues& config) {
  auto& current = process_wide<CurrentEnv>();
  const std::scoped_lock lock(current.mutex);
  if (current.references == 0) {
    auto env = std::make_shared<EnvObject>(logger, config);
    env->set_threads(threads);
    current.handle = open_handle(std::move(env));
    try {
      set_process_logger(logger);
    } catch (...) {
      release<EnvObject>(current.handle);
      throw;
    }
  }
  ++current.references;
  return current.handle;
}

// As in ONNX Runtime, the first call's logger and threads stay.
void create_env(OrtLoggingFunction function, void* context, OrtLoggingLevel level, const char* id,
                const GlobalThreads& threads, OrtEnv** out, const KeyValues& config = {}) {
  OrtEnv*& handle = result(out);
  const OrtLoggingLevel least = checked_level(static_cast<int>(level));
  handle = acquire_env(std::make_shared<Logger>(least, id != nullptr ? id : "", function, context), threads, config);
  try {
    if (threads == GlobalThreads() || threads == Pin<EnvObject>(handle)->threads()) return;
    log_warning("CreateEnv", "the threading options have no effect, since the environment exists already");
  } catch (...) {
    ReleaseEnv(handle);
    throw;
  }
}

void register_allocator(OrtEnv* env, std::shared_ptr<OrtAllocator> allocator) {
  Pin<EnvObject>(env)->change_shared([&](EnvObject::Shared& shared) { shared.allocator.swap(allocator); });
}

}  // namespace

EnvObject::EnvObject(std::shared_ptr<Logger> log, KeyValues entries)
    : logger(std::move(log)), providers(std::make_shared<ProviderRegistry>()), shared_{.config = std::move(entries)} {}

std::shared_ptr<EnvObject> current_env() {
  auto& current = process_wide<CurrentEnv>();
  const std::scoped_lock lock(current.mutex);
  return current.references > 0 ? Pin<EnvObject>(current.handle).share() : nullptr;
}

EnvObject::Shared EnvObject::shared() {
  const std::scoped_lock lock(mutex_);
  return shared_;
}

void EnvObject::change_shared(FunctionRef<void(Shared&)> change) {
  const std::scoped_lock lock(mutex_);
  change(shared_);
}

void EnvObject::set_threads(const GlobalThreads& threads) {
  // Declared before the lock, so that the old pool's threads are joined after it.
  std::optional<Environment> pool;
  const ThreadSetup setup = thread_setup(threads.hooks, threads.count);
  if (threads.count > 0 || !setup.is_usual()) pool = SessionAccess::environment(threads.count, setup);
  const std::scoped_lock lock(mutex_);
  threads_ = threads;
  pool_.swap(pool);
}

GlobalThreads EnvObject::threads() {
  const std::scoped_lock lock(mutex_);
  return threads_;
}

bool EnvObject::share_threads(SessionOptions& options) {
  const std::scoped_lock lock(mutex_);
  options.denormals_as_zero |= threads_.denormals_as_zero;
  if (!pool_) return false;
  options.environment = pool_;
  options.threads = 0;
  return true;
}

OrtLoggingLevel checked_level(int level) {
  if (level < 0) refuse("expected a log severity level from 0 to 4, found " + std::to_string(level));
  return static_cast<OrtLoggingLevel>(std::min(level, static_cast<int>(OrtLoggingLevel::Fatal)));
}

void CreateEnv(OrtLoggingLevel level, const char* id, OrtEnv** out) {
  create_env(nullptr, nullptr, level, id, {}, out);
}

void CreateEnvWithCustomLogger(OrtLoggingFunction function, void* context, OrtLoggingLevel level, const char* id,
                               OrtEnv** out) {
  create_env(function, context, level, id, {}, out);
}

void CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char* id, const OrtThreadingOptions* threading,
                                    OrtEnv** out) {
  CreateEnvWithCustomLoggerAndGlobalThreadPools(nullptr, nullptr, level, id, threading, out);
}

void CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction function, void* context, OrtLoggingLevel level,
                                                   const char* id, const OrtThreadingOptions* threading, OrtEnv** out) {
  const GlobalThreads threads = threading != nullptr ? Threading(threading)->threads : GlobalThreads();
  create_env(function, context, level, id, threads, out);
}

void CreateEnvWithOptions(const OrtEnvCreationOptions* options, OrtEnv** out) {
  const OrtEnvCreationOptions given = *required(options, "the options");
  const GlobalThreads threads =
      given.threading_options != nullptr ? Threading(given.threading_options)->threads : GlobalThreads();
  create_env(given.custom_logging_function, given.custom_logging_param,
             static_cast<OrtLoggingLevel>(given.logging_severity_level), given.log_id, threads, out,
             key_values_of(given.config_entries));
}

void GetEnvConfigEntries(OrtKeyValuePairs** out) {
  const std::shared_ptr<EnvObject> env = current_env();
  publish_key_values(env ? env->shared().config : KeyValues(), out);
}

void SetPerSessionThreadPoolCallbacks(OrtEnv* env, const OrtThreadPoolCallbacksConfig* callbacks) {
  required(callbacks, "the config");
  Pin<EnvObject>(env)->change_shared([&](EnvObject::Shared& shared) { shared.thread_callbacks = *callbacks; });
}

void ReleaseEnv(OrtEnv* handle) {
  if (handle == nullptr) return;
  const Pin<EnvObject> env(handle);
  {
    auto& current = process_wide<CurrentEnv>();
    const std::scoped_lock lock(current.mutex);
    // Another thread may have made the last release meanwhile.
    check_handle<EnvObject>(handle);
    if (--current.references > 0) return;
    release<EnvObject>(handle);
  }
  env->logger->forget_function();
}

void UpdateEnvWithCustomLogLevel(OrtEnv* env, OrtLoggingLevel level) {
  Pin<EnvObject>(env)->logger->set_level(checked_level(static_cast<int>(level)));
}

// ferrule has no telemetry.
void EnableTelemetryEvents(const OrtEnv* env) {
  check_handle<EnvObject>(env);
}

void DisableTelemetryEvents(const OrtEnv* env) {
  check_handle<EnvObject>(env);
}

void SetLanguageProjection(const OrtEnv* env, OrtLanguageProjection /*projection*/) {
  check_handle<EnvObject>(env);
}

void CreateThreadingOptions(OrtThreadingOptions** out) {
  publish(out, std::make_shared<ThreadingOptionsObject>());
}

void ReleaseThreadingOptions(OrtThreadingOptions* options) {
  release<ThreadingOptionsObject>(options);
}

void SetGlobalIntraOpNumThreads(OrtThreadingOptions* options, int threads) {
  Threading(options)->threads.count = std::max(threads, 0);
}

void SetGlobalInterOpNumThreads(OrtThreadingOptions* options, int /*threads*/) {
  check_handle<ThreadingOptionsObject>(options);
}

void SetGlobalSpinControl(OrtThreadingOptions* options, int allow_spinning) {
  check_handle<ThreadingOptionsObject>(options);
  if (allow_spinning != 0 && allow_spinning != 1) refuse("expected 0 or 1, found " + std::to_string(allow_spinning));
}

void SetGlobalIntraOpThreadAffinity(OrtThreadingOptions* options, const char* affinities) {
  parse_affinities(required(affinities, "the affinities"));
  Threading(options)->threads.hooks.affinities = affinities;
}

void SetGlobalCustomCreateThreadFn(OrtThreadingOptions* options, OrtCustomCreateThreadFn create) {
  Threading(options)->threads.hooks.create = create;
}

void SetGlobalCustomThreadCreationOptions(OrtThreadingOptions* options, void* context) {
  Threading(options)->threads.hooks.context = context;
}

void SetGlobalCustomJoinThreadFn(OrtThreadingOptions* options, OrtCustomJoinThreadFn join) {
  Threading(options)->threads.hooks.join = join;
}

void SetGlobalDenormalAsZero(OrtThreadingOptions* options) {
  Threading(options)->threads.denormals_as_zero = true;
}

void CreateArenaCfg(size_t /*most*/, int /*strategy*/, int /*first_chunk*/, int /*dead_bytes*/, OrtArenaCfg** out) {
  publish(out, std::make_shared<ArenaCfgObject>());
}

void CreateArenaCfgV2(const char* const* /*keys*/, const size_t* /*values*/, size_t /*count*/, OrtArenaCfg** out) {
  publish(out, std::make_shared<ArenaCfgObject>());
}

void ReleaseArenaCfg(OrtArenaCfg* config) {
  release<ArenaCfgObject>(config);
}

void CreateAndRegisterAllocator(OrtEnv* env, const OrtMemoryInfo* info, const OrtArenaCfg* config) {
  if (config != nullptr) check_handle<ArenaCfgObject>(config);
  check_host_memory(info);
  const auto counting = std::make_shared<CountingAllocator>(info, nullptr);
  register_allocator(env, {counting, counting->get()});
}

void CreateAndRegisterAllocatorV2(OrtEnv* env, const char* provider, const OrtMemoryInfo* info,
                                  const OrtArenaCfg* config, const char* const* /*keys*/, const char* const* /*values*/,
                                  size_t /*count*/) {
  if (std::string_view(required(provider, "the provider")) != kCpuProvider) {
    refuse(std::string(provider) + " is not implemented in this build");
  }
  CreateAndRegisterAllocator(env, info, config);
}

void RegisterAllocator(OrtEnv* env, OrtAllocator* allocator) {
  Allocator(allocator).host_memory();
  register_allocator(env, {std::shared_ptr<void>(), allocator});
}

void UnregisterAllocator(OrtEnv* env, const OrtMemoryInfo* info) {
  check_host_memory(info);
  std::shared_ptr<OrtAllocator> registered;
  Pin<EnvObject>(env)->change_shared([&](EnvObject::Shared& shared) { registered.swap(shared.allocator); });
  if (!registered) {
    refuse("No allocator for this device has been registered for sharing");
  }
}

void GetAvailableProviders(char*** names, int* count) {
  // Java's client fails to start on a name that it does not know.
  static std::array<char*, 2> providers{const_cast<char*>(cuda::kProvider), const_cast<char*>(kCpuProvider)};
  const int absent = cuda::usable_gpus().empty() ? 1 : 0;
  result(names) = providers.data() + absent;
  result(count) = static_cast<int>(providers.size()) - absent;
}

void ReleaseAvailableProviders(char** /*names*/, int /*count*/) {}

void GetExecutionProviderApi(const char* /*name*/, uint32_t /*version*/, const void** out) {
  result(out) = nullptr;
  refuse("Specified provider is not supported.");
}

const char* GetBuildInfoString() {
  struct BuildInfo {
    std::string text = "ferrule " + version() + ", with the C API of ONNX Runtime 1." + std::to_string(kApiVersion);
  };
  return process_wide<BuildInfo>().text.c_str();
}

}  // namespace ferrule::ort
