#include "ort/status.h"

#include <array>
#include <cstring>
#include <utility>

#include "ferrule/error.h"
#include "ort/handles.h"

namespace ferrule::ort {
namespace {

struct StatusObject : Object<OrtStatus, HandleKind::Status> {
  OrtErrorCode code = OrtErrorCode::Fail;
  std::string message;
};

// Programs read a message just after releasing its status, so the latest ones are kept for a while.
struct RecentlyReleased {
  Mutex mutex;
  std::array<std::shared_ptr<StatusObject>, 64> statuses;
  size_t count = 0;
};

// Stands for every status that there was no memory to make.
OrtStatus* out_of_memory() {
  static int marker = 0;
  return reinterpret_cast<OrtStatus*>(&marker);
}

}  // namespace

OrtErrorCode code_for(const std::exception& failure) {
  if (const auto* refusal = dynamic_cast<const CallError*>(&failure)) return refusal->code();
  const auto* error = dynamic_cast<const Error*>(&failure);
  if (error == nullptr) return OrtErrorCode::RuntimeException;
  if (error->detail() == ErrorDetail::NoGraph || error->detail() == ErrorDetail::CustomOperators ||
      error->detail() == ErrorDetail::CpuFallback) {
    return OrtErrorCode::Fail;
  }
  switch (error->code()) {
    case ErrorCode::InvalidArgument:
    case ErrorCode::OutOfRange: return OrtErrorCode::InvalidArgument;
    case ErrorCode::MissingInput:
    case ErrorCode::RunFailed: return OrtErrorCode::RuntimeException;
    case ErrorCode::NoSuchFile: return OrtErrorCode::NoSuchFile;
    case ErrorCode::InvalidFormat: return OrtErrorCode::InvalidProtobuf;
    case ErrorCode::Unsupported: return OrtErrorCode::NotImplemented;
    case ErrorCode::InvalidModel:
    case ErrorCode::UnknownOperator: return OrtErrorCode::InvalidGraph;
    case ErrorCode::ProviderFailed: return OrtErrorCode::EpFail;
    case ErrorCode::FileAccess:
    case ErrorCode::UnsupportedVersion:
    case ErrorCode::Cancelled:
    case ErrorCode::LimitExceeded: break;
  }
  return OrtErrorCode::Fail;
}

void refuse(const std::string& message, OrtErrorCode code) {
  throw CallError(code, message);
}

void refuse_null(const char* what) {
  refuse(std::string(what) + " is NULL");
}

void check_index(size_t index, size_t count, OrtErrorCode code) {
  if (index < count) return;
  refuse("index " + std::to_string(index) + " is out of range for a count of " + std::to_string(count), code);
}

void publish_items(const void* items, size_t count, size_t item_size, void* buffer, size_t* size) {
  const size_t capacity = std::exchange(result(size), count);
  if (buffer == nullptr) return;
  if (capacity < count)
    refuse("Result buffer is not large enough: expected " + std::to_string(count) + ", found " +
           std::to_string(capacity));
  if (count > 0) std::memcpy(buffer, items, count * item_size);
}

OrtStatus* status_of_exception(const char* slot) noexcept {
  try {
    try {
      throw;
    } catch (const CallError& error) {
      return CreateStatus(error.code(), (std::string(slot) + ": " + error.what()).c_str());
    }
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::exception& error) {
    return CreateStatus(code_for(error), error.what());
  } catch (...) {
    return CreateStatus(OrtErrorCode::Fail, "a callback threw an exception");
  }
}

OrtStatus* CreateStatus(OrtErrorCode code, const char* message) noexcept {
  try {
    auto status = std::make_shared<StatusObject>();
    status->code = code;
    status->message = message != nullptr ? message : "";
    return open_handle(std::move(status));
  } catch (...) {
    return out_of_memory();
  }
}

OrtErrorCode GetErrorCode(const OrtStatus* status) noexcept {
  if (status == nullptr) return OrtErrorCode::Ok;
  if (status == out_of_memory()) return OrtErrorCode::RuntimeException;
  try {
    return Pin<StatusObject>(status)->code;
  } catch (...) {
    return OrtErrorCode::InvalidArgument;
  }
}

const char* GetErrorMessage(const OrtStatus* status) noexcept {
  if (status == nullptr) return "";
  if (status == out_of_memory()) return "out of memory (std::bad_alloc)";
  try {
    return Pin<StatusObject>(status)->message.c_str();
  } catch (...) {
    return "the OrtStatus was already released, or is not a status";
  }
}

void ReleaseStatus(OrtStatus* status) {
  if (status == nullptr || status == out_of_memory()) return;
  std::shared_ptr<StatusObject> object = Pin<StatusObject>(status).share();
  release<StatusObject>(status);
  auto& recent = process_wide<RecentlyReleased>();
  const std::scoped_lock lock(recent.mutex);
  recent.statuses[recent.count++ % recent.statuses.size()] = std::move(object);
}

}  // namespace ferrule::ort
