#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "ort/handles.h"

namespace ferrule::ort {

// Writes to a caller's function, or without one to stderr.
class Logger {
 public:
  Logger(OrtLoggingLevel level, std::string id, OrtLoggingFunction function, void* context);

  // The least severe level that is wanted.
  OrtLoggingLevel level() const noexcept { return level_; }
  void set_level(OrtLoggingLevel level) noexcept { level_ = level; }

  // An empty `id` stands for the logger's own.
  void write(OrtLoggingLevel severity, const std::string& id, const char* location, const char* message);

  void set_function(OrtLoggingFunction function) noexcept { function_ = function; }
  // Once this returns, the caller's function is not running on another thread, and is never called again.
  void forget_function();

 private:
  // Keeps calls of the function apart. A fork() cannot wait for a caller's code, so the child makes a new one instead.
  struct CallLock {
    unsigned fork_generation = 0;
    std::recursive_mutex mutex;
    bool is_calling = false;
  };
  std::shared_ptr<CallLock> call_lock();

  std::atomic<OrtLoggingLevel> level_;
  std::string id_;
  std::atomic<OrtLoggingFunction> function_;
  void* context_;
  Mutex mutex_;  // guards the pointer below
  std::shared_ptr<CallLock> call_lock_;
};

// Where the messages of a session, or of a provider's library, go.
struct SessionLog : Object<OrtLogger, HandleKind::Logger> {
  std::shared_ptr<Logger> logger{};
  std::string id{};
  std::optional<OrtLoggingLevel> level{};  // unset, the logger's counts

  // Whether a message is wanted, where a run may have a level of its own.
  bool wants(OrtLoggingLevel severity, std::optional<OrtLoggingLevel> run_level = {}) const {
    return severity >= run_level.value_or(level.value_or(logger->level()));
  }
};

std::shared_ptr<Logger> process_logger();
// Makes `logger` the one for messages that belong to no session.
void set_process_logger(const std::shared_ptr<Logger>& logger);

void log_warning(const char* slot, const std::string& message);

// Reports the exception that is being handled, for a slot that cannot return a status.
void log_exception(OrtLoggingLevel severity, const char* slot) noexcept;

}  // namespace ferrule::ort
