#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "ferrule/session.h"
#include "ort/handles.h"
#include "ort/key_values.h"

namespace ferrule::ort {

struct Adapter;
struct ValueObject;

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

  // These are only kept to be read back.
  ExecutionMode execution_mode = ExecutionMode::Sequential;
  bool memory_pattern = true;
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
};

RunSettings settings_of(const OrtRunOptions* handle);

// -1 means the level of the session, or of the environment.
std::optional<OrtLoggingLevel> level_or_inherited(int level);

}  // namespace ferrule::ort
