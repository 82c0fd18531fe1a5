// Every failure is one of these exceptions, or std::bad_alloc. A session stays usable after any of them.
#pragma once

#include <stdexcept>
#include <string>

#include "ferrule/export.h"

namespace ferrule {

enum class ErrorCode {
  // ArgumentError: the caller passed something wrong.
  InvalidArgument,
  MissingInput,
  // FileError: a file cannot be read or written.
  NoSuchFile,
  FileAccess,
  // ModelError: the bytes are not a valid ONNX model.
  InvalidFormat,
  InvalidModel,
  // UnsupportedError: the model may be valid, but ferrule cannot run it.
  UnsupportedVersion,
  UnknownOperator,
  Unsupported,
  // RunError: a run did not finish.
  RunFailed,
  OutOfRange,
  Cancelled,
  // LimitError: a stated limit, or the session's memory ceiling, was reached.
  LimitExceeded,
  // RunError: a device or its provider failed, in a load or in a run.
  ProviderFailed,
};

// Tells apart failures that have one code. Most have no detail.
enum class ErrorDetail {
  None,
  NoGraph,          // InvalidModel: the file is empty, or holds no graph
  CustomOperators,  // UnknownOperator: none of the unknown operators is of ONNX's standard domain
  OutputMismatch,   // RunFailed: a tensor that was given for an output has another type or shape than the result
  CpuFallback,      // Unsupported: a device leaves nodes to the CPU, which the options forbid
};

class FERRULE_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, ErrorDetail detail = ErrorDetail::None)
      : std::runtime_error(message), code_(code), detail_(detail) {}
  ErrorCode code() const noexcept { return code_; }
  ErrorDetail detail() const noexcept { return detail_; }

 private:
  ErrorCode code_;
  ErrorDetail detail_;
};

class FERRULE_API ArgumentError : public Error {
  using Error::Error;
};
class FERRULE_API FileError : public Error {
  using Error::Error;
};
class FERRULE_API ModelError : public Error {
  using Error::Error;
};
class FERRULE_API UnsupportedError : public Error {
  using Error::Error;
};
class FERRULE_API RunError : public Error {
  using Error::Error;
};
class FERRULE_API LimitError : public Error {
  using Error::Error;
};

namespace detail {
[[noreturn]] FERRULE_API void throw_bad_index(std::size_t index, std::size_t size);
}

}  // namespace ferrule

#if defined(__linux__) && defined(__GLIBCXX__)
#include <unwind.h>

namespace ferrule::detail {
// The portable libferrule.so has its own copy of the C++ runtime. A program that has one too aborts on ferrule's first
// exception, unless its unwinder has set itself up, which it does at its first walk of the stack.
[[gnu::visibility("hidden"), maybe_unused]] inline const auto kFirstWalk =
    _Unwind_Backtrace([](_Unwind_Context* /*frame*/, void* /*unused*/) { return _URC_END_OF_STACK; }, nullptr);
}  // namespace ferrule::detail
#endif
