#include "ort/logger.h"

#include <cstdio>
#include <filesystem>

#include "base/text.h"
#include "os/system.h"

namespace ferrule::ort {
namespace {

struct ProcessLogger {
  Mutex mutex;
  std::shared_ptr<Logger> logger = std::make_shared<Logger>(OrtLoggingLevel::Warning, "", nullptr, nullptr);
};

}  // namespace

Logger::Logger(OrtLoggingLevel level, std::string id, OrtLoggingFunction function, void* context)
    : level_(level), id_(std::move(id)), function_(function), context_(context) {
  call_lock();
}

std::shared_ptr<Logger::CallLock> Logger::call_lock() {
  const std::scoped_lock lock(mutex_);
  if (!call_lock_ || call_lock_->fork_generation != os::fork_generation()) {
    call_lock_ = std::make_shared<CallLock>();
    call_lock_->fork_generation = os::fork_generation();
  }
  return call_lock_;
}

void Logger::write(OrtLoggingLevel severity, const std::string& id, const char* location, const char* message) {
  const char* shown_id = (id.empty() ? id_ : id).c_str();
  const std::shared_ptr<CallLock> calls = call_lock();
  const std::scoped_lock lock(calls->mutex);
  const OrtLoggingFunction function = function_;
  // A function that makes a call which logs would otherwise recurse without end.
  if (function == nullptr || calls->is_calling) {
    std::fprintf(stderr, "[%c:ferrule:%s, %s] %s\n", "VIWEF"[static_cast<int>(severity)], shown_id, location, message);
    return;
  }
  calls->is_calling = true;
  const std::unique_ptr<bool, void (*)(bool*)> reset(&calls->is_calling, [](bool* flag) { *flag = false; });
  function(context_, severity, "onnxruntime", shown_id, location, message);
}

void Logger::forget_function() {
  function_ = nullptr;
  // Waits for a call that has begun.
  const std::shared_ptr<CallLock> calls = call_lock();
  const std::scoped_lock lock(calls->mutex);
}

std::shared_ptr<Logger> process_logger() {
  auto& process = process_wide<ProcessLogger>();
  const std::scoped_lock lock(process.mutex);
  return process.logger;
}

void set_process_logger(const std::shared_ptr<Logger>& logger) {
  auto& process = process_wide<ProcessLogger>();
  const std::scoped_lock lock(process.mutex);
  process.logger = logger;
}

void log_warning(const char* slot, const std::string& message) {
  const std::shared_ptr<Logger> logger = process_logger();
  if (logger->level() <= OrtLoggingLevel::Warning) logger->write(OrtLoggingLevel::Warning, "", slot, message.c_str());
}

void log_exception(OrtLoggingLevel severity, const char* slot) noexcept {
  try {
    try {
      throw;
    } catch (const std::exception& error) {
      const std::shared_ptr<Logger> logger = process_logger();
      if (severity < logger->level()) return;
      logger->write(severity, "", slot, (std::string(slot) + ": " + error.what()).c_str());
    }
  } catch (...) {
    // There is nowhere left to report it.
  }
}

void Logger_LogMessage(const OrtLogger* handle, OrtLoggingLevel severity, const char* message, const PathChar* file,
                       int line, const char* function) {
  const Pin<SessionLog> log(handle);
  if (severity < OrtLoggingLevel::Verbose || severity > OrtLoggingLevel::Fatal) refuse("the severity is not valid");
  if (!log->wants(severity)) return;
  const std::string name = std::filesystem::path(required(file, "the file")).filename().string();
  const std::string location = format_text("{}:{} {}", name, line, required(function, "the function"));
  log->logger->write(severity, log->id, location.c_str(), required(message, "the message"));
}

void Logger_GetLoggingSeverityLevel(const OrtLogger* handle, OrtLoggingLevel* out) {
  const Pin<SessionLog> log(handle);
  result(out) = log->level.value_or(log->logger->level());
}

}  // namespace ferrule::ort
