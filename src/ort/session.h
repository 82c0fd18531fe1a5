#pragma once

#include <optional>

#include "ferrule/session.h"
#include "ort/handles.h"
#include "ort/logger.h"
#include "ort/profile.h"
#include "ort/run_queue.h"

namespace ferrule::ort {

struct SessionObject : Object<OrtSession, HandleKind::Session> {
  explicit SessionObject(const Session& loaded) : engine(loaded), info(loaded.info()) {}
  SessionObject(const SessionObject&) = delete;
  SessionObject& operator=(const SessionObject&) = delete;
  ~SessionObject();

  // Whether a message is wanted, where a run may have a level of its own.
  bool logs(OrtLoggingLevel severity, std::optional<OrtLoggingLevel> run_level = {}) const {
    return severity >= run_level.value_or(log_level.value_or(logger->level()));
  }

  const Session engine;
  const ModelInfo info;
  // The declared types of the outputs that are not plain tensors.
  std::map<std::string, Type, std::less<>> other_outputs;

  std::shared_ptr<Logger> logger;
  bool owns_logger = false;
  std::string log_id;
  std::optional<OrtLoggingLevel> log_level;

  std::unique_ptr<Profile> profile;
  std::shared_ptr<RunQueue> queue = std::make_shared<RunQueue>();
};

}  // namespace ferrule::ort
