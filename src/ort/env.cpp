// The environment, what is set for the whole process, and execution providers.
#include "ort/env.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "ferrule/session.h"
#include "ort/allocator.h"
#include "ort/memory_info.h"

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

OrtEnv* acquire_env(const std::shared_ptr<Logger>& logger, const GlobalThreads& threads) {
  auto& current = process_wide<CurrentEnv>();
  const std::scoped_lock lock(current.mutex);
  if (current.references == 0) {
    auto env = std::make_shared<EnvObject>(logger);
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
                const GlobalThreads& threads, OrtEnv** out) {
  OrtEnv*& handle = result(out);
  const OrtLoggingLevel least = checked_level(static_cast<int>(level));
  handle = acquire_env(std::make_shared<Logger>(least, id != nullptr ? id : "", function, context), threads);
  try {
    if (threads == GlobalThreads() || threads == Pin<EnvObject>(handle)->threads()) return;
    log_warning("CreateEnv", "the threading options have no effect, since the environment exists already");
  } catch (...) {
    ReleaseEnv(handle);
    throw;
  }
}

// Sessions keep to ferrule's own memory: which allocator they use cannot change a result.
void register_allocator(OrtEnv* env, const OrtMemoryInfo* info) {
  check_host_memory(info);
  Pin<EnvObject>(env)->has_shared_allocator = true;
}

}  // namespace

void EnvObject::set_threads(const GlobalThreads& threads) {
  // Declared before the lock, so that the old pool's threads are joined after it.
  std::optional<Environment> pool;
  if (threads.count > 0) pool.emplace(EnvironmentOptions{.threads = threads.count});
  const std::scoped_lock lock(mutex_);
  threads_ = threads;
  pool_.swap(pool);
}

GlobalThreads EnvObject::threads() {
  const std::scoped_lock lock(mutex_);
  return threads_;
}

void EnvObject::share_threads(SessionOptions& options) {
  const std::scoped_lock lock(mutex_);
  options.denormals_as_zero |= threads_.denormals_as_zero;
  if (!pool_) return;
  options.environment = pool_;
  options.threads = 0;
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
  check_handle<ThreadingOptionsObject>(options);
  if (*required(affinities, "the affinities") == '\0') refuse("the affinities are empty");
  log_warning("SetGlobalIntraOpThreadAffinity", "thread affinities have no effect in ferrule");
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
  register_allocator(env, info);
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
  register_allocator(env, Allocator(allocator).host_memory());
}

void UnregisterAllocator(OrtEnv* env, const OrtMemoryInfo* info) {
  check_host_memory(info);
  if (!Pin<EnvObject>(env)->has_shared_allocator.exchange(false)) {
    refuse("No allocator for this device has been registered for sharing");
  }
}

void GetAvailableProviders(char*** names, int* count) {
  // Java's client fails to start on a name that it does not know.
  static std::array<char*, 1> providers{const_cast<char*>(kCpuProvider)};
  result(names) = providers.data();
  result(count) = providers.size();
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
