#pragma once

#include "ort/slots.h"

namespace ferrule::ort {

// ONNX Runtime's code for a failure of the engine or of the ABI.
OrtErrorCode code_for(const std::exception& failure);

// The status for the exception that is being handled, with ONNX Runtime's code for that failure.
OrtStatus* status_of_exception(const char* slot) noexcept;

}  // namespace ferrule::ort
