#include "ort/logger.h"

#include <cstdio>

#include "ort/handles.h"

namespace ferrule::ort {
namespace {

struct ProcessLogger {
  std::mutex mutex;
  std::shared_ptr<Logger> logger = std::make_shared<Logger>(OrtLoggingLevel::Warning, "", nullptr, nullptr);
};

std::shared_ptr<Logger> process_logger() {
  auto& process = process_wide<ProcessLogger>();
  const std::scoped_lock lock(process.mutex);
  return process.logger;
}

}  // namespace

void Logger::write(OrtLoggingLevel severity, const std::string& id, const char* location, const char* message) {
  const char* shown_id = (id.empty() ? id_ : id).c_str();
  const std::scoped_lock lock(mutex_);
  // A function that makes a call which logs would otherwise recurse without end.
  if (function_ == nullptr || is_calling_) {
    std::fprintf(stderr, "[%c:ferrule:%s, %s] %s\n", "VIWEF"[static_cast<int>(severity)], shown_id, location, message);
    return;
  }
  is_calling_ = true;
  const std::unique_ptr<bool, void (*)(bool*)> reset(&is_calling_, [](bool* flag) { *flag = false; });
  function_(context_, severity, "onnxruntime", shown_id, location, message);
}

void Logger::forget_function() {
  const std::scoped_lock lock(mutex_);
  function_ = nullptr;
}

void set_process_logger(const std::shared_ptr<Logger>& logger) {
  auto& process = process_wide<ProcessLogger>();
  const std::scoped_lock lock(process.mutex);
  process.logger = logger;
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

}  // namespace ferrule::ort
