#include "exec/step_errors.h"

namespace ferrule {

void fail_in_step(const Step& step, const Error& error) {
  if (error.code() == ErrorCode::Cancelled) throw_error(error.code(), error.what());
  const bool is_generic = error.code() == ErrorCode::InvalidModel || error.code() == ErrorCode::InvalidArgument;
  fail(is_generic ? ErrorCode::RunFailed : error.code(), "{}: {}", step.label, error.what());
}

bool read_condition(const TensorView& condition) {
  require(condition.dtype == DType::Bool && condition.size() == 1, "the condition must be one bool, found {}",
          condition);
  return *condition.data<std::uint8_t>() != 0;
}

}  // namespace ferrule
