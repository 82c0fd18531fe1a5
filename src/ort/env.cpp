// The environment, what is set for the whole process, and execution providers.
#include "ort/env.h"

#include <array>
#include <string_view>

#include "ferrule/session.h"
#include "ort/allocator.h"
#include "ort/memory_info.h"

namespace ferrule::ort {
namespace {

struct ThreadingOptionsObject : Object<OrtThreadingOptions, HandleKind::ThreadingOptions> {
  std::atomic<int> threads = 0;
};

// ferrule plans its own memory, so an arena's settings are hints.
struct ArenaCfgObject : Object<OrtArenaCfg, HandleKind::ArenaCfg> {};

void create_env(OrtLoggingFunction function, void* context, OrtLoggingLevel level, const char* id, int threads,
                OrtEnv** out) {
  required(out, "the pointer for the result");
  auto env = std::make_shared<EnvObject>();
  env->logger =
      std::make_shared<Logger>(checked_level(static_cast<int>(level)), id != nullptr ? id : "", function, context);
  env->threads = threads;
  // The process's logger outlives the call, so it must forget the function if no environment comes of it.
  try {
    set_process_logger(env->logger);
    publish(out, env);
  } catch (...) {
    env->logger->forget_function();
    throw;
  }
}

// Sessions keep to ferrule's own memory: which allocator they use cannot change a result.
void register_allocator(OrtEnv* env, const OrtMemoryInfo* info) {
  check_host_memory(info);
  if (Pin<EnvObject>(env)->has_shared_allocator.exchange(true)) {
    refuse("An allocator for this device has already been registered for sharing");
  }
}

}  // namespace

OrtLoggingLevel checked_level(int level) {
  if (level < 0 || level > static_cast<int>(OrtLoggingLevel::Fatal)) {
    refuse("expected a log severity level from 0 to 4, found " + std::to_string(level));
  }
  return static_cast<OrtLoggingLevel>(level);
}

void CreateEnv(OrtLoggingLevel level, const char* id, OrtEnv** out) {
  create_env(nullptr, nullptr, level, id, 0, out);
}

void CreateEnvWithCustomLogger(OrtLoggingFunction function, void* context, OrtLoggingLevel level, const char* id,
                               OrtEnv** out) {
  create_env(function, context, level, id, 0, out);
}

void CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char* id, const OrtThreadingOptions* threading,
                                    OrtEnv** out) {
  CreateEnvWithCustomLoggerAndGlobalThreadPools(nullptr, nullptr, level, id, threading, out);
}

void CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction function, void* context, OrtLoggingLevel level,
                                                   const char* id, const OrtThreadingOptions* threading, OrtEnv** out) {
  const int threads = threading != nullptr ? Pin<ThreadingOptionsObject>(threading)->threads.load() : 0;
  create_env(function, context, level, id, threads, out);
}

void ReleaseEnv(OrtEnv* env) {
  if (env == nullptr) return;
  Pin<EnvObject>(env)->logger->forget_function();
  release<EnvObject>(env);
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
  Pin<ThreadingOptionsObject>(options)->threads = std::max(threads, 0);
}

void SetGlobalInterOpNumThreads(OrtThreadingOptions* options, int /*threads*/) {
  check_handle<ThreadingOptionsObject>(options);
}

void SetGlobalSpinControl(OrtThreadingOptions* options, int allow_spinning) {
  check_handle<ThreadingOptionsObject>(options);
  if (allow_spinning != 0 && allow_spinning != 1) refuse("expected 0 or 1, found " + std::to_string(allow_spinning));
}

void SetGlobalDenormalAsZero(OrtThreadingOptions* options) {
  check_handle<ThreadingOptionsObject>(options);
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
  register_allocator(env, Allocator(allocator).info());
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
