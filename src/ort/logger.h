#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "ort/api.h"

namespace ferrule::ort {

// Writes to a caller's function, or without one to stderr.
class Logger {
 public:
  Logger(OrtLoggingLevel level, std::string id, OrtLoggingFunction function, void* context)
      : level_(level), id_(std::move(id)), function_(function), context_(context) {}

  // The least severe level that is wanted.
  OrtLoggingLevel level() const noexcept { return level_; }
  void set_level(OrtLoggingLevel level) noexcept { level_ = level; }

  // An empty `id` stands for the logger's own.
  void write(OrtLoggingLevel severity, const std::string& id, const char* location, const char* message);

  // Once this returns, the caller's function is not running on another thread, and is never called again.
  void forget_function();

 private:
  std::atomic<OrtLoggingLevel> level_;
  std::string id_;
  std::recursive_mutex mutex_;
  OrtLoggingFunction function_;
  void* context_;
  bool is_calling_ = false;
};

// Makes `logger` the one for messages that belong to no session.
void set_process_logger(const std::shared_ptr<Logger>& logger);

// Reports the exception that is being handled, for a slot that cannot return a status.
void log_exception(OrtLoggingLevel severity, const char* slot) noexcept;

}  // namespace ferrule::ort
