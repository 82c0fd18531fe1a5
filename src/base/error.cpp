#include "base/error.h"

namespace ferrule {

void throw_error(ErrorCode code, const std::string& message, ErrorDetail detail) {
  switch (code) {
    case ErrorCode::InvalidArgument:
    case ErrorCode::MissingInput: throw ArgumentError(code, message, detail);
    case ErrorCode::NoSuchFile:
    case ErrorCode::FileAccess: throw FileError(code, message, detail);
    case ErrorCode::InvalidFormat:
    case ErrorCode::InvalidModel: throw ModelError(code, message, detail);
    case ErrorCode::UnsupportedVersion:
    case ErrorCode::UnknownOperator:
    case ErrorCode::Unsupported: throw UnsupportedError(code, message, detail);
    case ErrorCode::LimitExceeded: throw LimitError(code, message, detail);
    case ErrorCode::RunFailed:
    case ErrorCode::OutOfRange:
    case ErrorCode::ProviderFailed:
    case ErrorCode::Cancelled: break;
  }
  throw RunError(code, message, detail);
}

void detail::throw_bad_index(std::size_t index, std::size_t size) {
  fail(ErrorCode::InvalidArgument, "index {} is out of range for a size of {}", index, size);
}

}  // namespace ferrule
