#pragma once

#include <map>
#include <optional>
#include <string>

#include "ferrule/session.h"
#include "ort/handles.h"

namespace ferrule::ort {

struct ValueObject;
using ConfigEntries = std::map<std::string, std::string, std::less<>>;

struct SessionSettings {
  SessionOptions engine;
  // Read when a session is made, since a caller may fill their memory until then.
  std::map<std::string, std::shared_ptr<ValueObject>> initializers;
  std::stop_source cancel_load;
  bool uses_env_threads = false;
  std::optional<std::string> profile_prefix;

  std::string log_id;
  std::optional<OrtLoggingLevel> log_level;
  OrtLoggingFunction log_function = nullptr;
  void* log_context = nullptr;

  // These are only kept to be read back.
  ConfigEntries config;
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
};

RunSettings settings_of(const OrtRunOptions* handle);

}  // namespace ferrule::ort
