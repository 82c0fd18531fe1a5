#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "ferrule/session.h"
#include "onnx/read_options.h"
#include "ort/handles.h"
#include "ort/key_values.h"
#include "ort/threads.h"

namespace ferrule::ort {

struct Adapter;
struct DomainObject;
struct EpDeviceObject;
struct StreamObject;
struct ValueObject;

// A provider that a program asked for.
struct ProviderChoice {
  std::string name;
  KeyValues options{};
  // Of a plug-in, whose library they keep loaded.
  std::vector<std::shared_ptr<const EpDeviceObject>> devices{};
};

// A function of the program's, with what it wants passed.
template <class Function>
struct Callback {
  Function function = nullptr;
  void* state = nullptr;
};

// For providers that keep their compiled parts outside the model, but not in files.
struct ContextCallbacks : Object<OrtEpContextConfig, HandleKind::EpContextConfig> {
  Callback<OrtReadNamedBufferFunc> read;
  Callback<OrtWriteNamedBufferFunc> write;
};

struct SessionSettings {
  SessionOptions engine;
  // Read when a session is made, since a caller may fill their memory until then.
  std::map<std::string, std::shared_ptr<ValueObject>> initializers;
  std::stop_source cancel_load;
  bool uses_env_threads = false;
  bool writes_in_place = false;
  std::optional<std::string> profile_prefix;

  std::string log_id;
  std::optional<OrtLoggingLevel> log_level;
  OrtLoggingFunction log_function = nullptr;
  void* log_context = nullptr;

  KeyValues config;
  std::vector<std::shared_ptr<DomainObject>> domains;
  onnx::FilesInMemory files_in_memory;
  ThreadHooks threads;
  // Where there are none, the delegate or else the policy chooses.
  std::vector<ProviderChoice> providers;
  Callback<EpSelectionDelegate> delegate;
  std::optional<OrtExecutionProviderDevicePolicy> policy;
  ContextCallbacks context_callbacks;
  std::span<const std::byte> source_model;  // which a compiled model without weights takes them from

  // These are only kept to be read back.
  ExecutionMode execution_mode = ExecutionMode::Sequential;
  bool memory_pattern = true;
};

struct SessionOptionsObject : Object<OrtSessionOptions, HandleKind::SessionOptions>, SessionSettings {
  Mutex mutex;
};

// Null options give the defaults.
SessionSettings settings_of(const OrtSessionOptions* options);

struct RunSettings {
  std::stop_token stop;
  std::string tag;
  std::optional<OrtLoggingLevel> log_level;
  std::optional<std::string> profile_prefix;
  std::optional<bool> writes_in_place;  // unset, the session's setting counts
  std::function<bool()> should_stop;    // see RunOptions; Python looks for signals there
  std::vector<std::shared_ptr<const Adapter>> adapters;
  // For providers.
  KeyValues config;
  std::shared_ptr<const StreamObject> stream;
};

RunSettings settings_of(const OrtRunOptions* handle);

OrtRunOptions* lend_run_options(const RunSettings& settings, LentHandles& lent);
// Those of the run that this thread is making through the C ABI's objects, or null.
const RunSettings*& current_run() noexcept;

// Refuses a number that names no level.
bool allows_rewrites(GraphOptimizationLevel level);
// -1 means the level of the session, or of the environment.
std::optional<OrtLoggingLevel> level_or_inherited(int level);

}  // namespace ferrule::ort
