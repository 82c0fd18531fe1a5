#pragma once

#include <optional>

#include "ferrule/session.h"
#include "ort/env.h"
#include "ort/options.h"
#include "ort/profile.h"
#include "ort/run_queue.h"

namespace ferrule::ort {

// Where a session's messages go.
struct SessionLog {
  std::shared_ptr<Logger> logger;
  std::string id;
  std::optional<OrtLoggingLevel> level;  // unset, the logger's counts

  // Whether a message is wanted, where a run may have a level of its own.
  bool wants(OrtLoggingLevel severity, std::optional<OrtLoggingLevel> run_level = {}) const {
    return severity >= run_level.value_or(level.value_or(logger->level()));
  }
};

struct SessionObject : Object<OrtSession, HandleKind::Session> {
  explicit SessionObject(const Session& loaded) : engine(loaded), info(loaded.info()) {}
  SessionObject(const SessionObject&) = delete;
  SessionObject& operator=(const SessionObject&) = delete;
  ~SessionObject();

  // Writes the profile and gives the file's name, which is empty where there is none to write.
  std::string end_profiling() const { return profile ? profile->finish() : ""; }
  // Nanoseconds since 1970, or 0 without a profile.
  int64_t profiling_start() const;

  const Session engine;
  const ModelInfo info;
  // The declared types of the outputs that are not plain tensors.
  std::map<std::string, Type, std::less<>> other_outputs;
  bool writes_in_place = false;

  SessionLog log;
  bool owns_logger = false;

  std::unique_ptr<Profile> profile;
  std::shared_ptr<RunQueue> queue = std::make_shared<RunQueue>();
};

// `load` makes the engine's session, from a file or from bytes.
using Loader = std::function<Session(const SessionOptions&)>;
std::shared_ptr<SessionObject> load_session(EnvObject& env, const SessionSettings& settings, const Loader& load);

}  // namespace ferrule::ort
