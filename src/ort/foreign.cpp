#include "ort/foreign.h"

#include "base/error.h"
#include "base/file.h"
#include "ort/handles.h"
#include "ort/logger.h"
#include "os/library.h"

namespace ferrule::ort {
namespace {

constinit thread_local int provider_depth = 0;

}  // namespace

void call_foreign(std::string_view who, FunctionRef<OrtStatus*()> call) {
  OrtStatus* status = nullptr;
  try {
    status = call();
  } catch (const std::exception& error) {
    refuse(format_text("{}: {}", who, error.what()), OrtErrorCode::RuntimeException);
  } catch (...) {
    refuse(format_text("{}: it threw an exception", who), OrtErrorCode::RuntimeException);
  }
  if (status == nullptr) return;
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owner(
      status, [](OrtStatus* given) { handles::close(HandleKind::Status, given); });
  if (GetErrorCode(status) != OrtErrorCode::Ok)
    refuse(format_text("{}: {}", who, GetErrorMessage(status)), GetErrorCode(status));
}

void call_provider(std::string_view provider, std::string_view doing, FunctionRef<OrtStatus*()> call) {
  struct Inside {
    Inside() { ++provider_depth; }
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;
    ~Inside() { --provider_depth; }
  } const inside;
  try {
    call_foreign(doing, call);
  } catch (const CallError& error) {
    fail(ErrorCode::ProviderFailed, "{} failed to {}", escape(provider), error.what());
  }
}

bool is_in_provider() noexcept {
  return provider_depth > 0;
}

void* load_library(const std::filesystem::path& path) {
  try {
    return os::open_library(path);
  } catch (const std::runtime_error& error) {
    refuse(format_text("Failed to load library {} with error: {}", quote_path(path), error.what()), OrtErrorCode::Fail);
  }
}

void call_quietly(const char* who, FunctionRef<void()> call) noexcept {
  try {
    call();
  } catch (...) {
    log_exception(OrtLoggingLevel::Error, who);
  }
}

}  // namespace ferrule::ort
