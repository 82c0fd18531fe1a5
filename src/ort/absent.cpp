// Slots for what ferrule does not have. Most answer as ONNX Runtime's usual build does.
#include "ort/absent.h"

#include <string_view>

namespace ferrule::ort {
namespace {

[[noreturn]] void refuse_absent() {
  refuse("not implemented in ferrule", OrtErrorCode::NotImplemented);
}

// Such types can only be compiled into ONNX Runtime, whose releases have none.
[[noreturn]] void refuse_opaque() {
  refuse("Specified domain and type names combination does not refer to a registered opaque type", OrtErrorCode::Fail);
}

}  // namespace

OrtStatus* not_implemented_status(const char* slot) noexcept {
  try {
    refuse_absent();
  } catch (...) {
    return status_of_exception(slot);
  }
}

void log_not_implemented(const char* slot) noexcept {
  const std::string_view name = slot;
  // Clients release objects that they never got, and ask for optional parts to learn whether they exist.
  const bool is_routine = name.starts_with("Release") || name == "GetTrainingApi";
  try {
    refuse_absent();
  } catch (...) {
    log_exception(is_routine ? OrtLoggingLevel::Verbose : OrtLoggingLevel::Warning, slot);
  }
}

void CreateOpaqueValue(const char* /*domain*/, const char* /*type*/, const void* /*data*/, size_t /*size*/,
                       OrtValue** /*out*/) {
  refuse_opaque();
}

void GetOpaqueValue(const char* /*domain*/, const char* /*type*/, const OrtValue* /*value*/, void* /*data*/,
                    size_t /*size*/) {
  refuse_opaque();
}

void EnableOrtCustomOps(OrtSessionOptions* /*options*/) {
  refuse("Custom operators in onnxruntime-extensions are not enabled: register their library instead",
         OrtErrorCode::Fail);
}

OrtExperimentalFnPtr GetExperimentalFunction(const char* /*name*/) {
  return nullptr;
}

// None of these can be made.
void ReleaseCANNProviderOptions(OrtCANNProviderOptions* /*options*/) {}
void ReleaseDnnlProviderOptions(OrtDnnlProviderOptions* /*options*/) {}
void ReleaseROCMProviderOptions(OrtROCMProviderOptions* /*options*/) {}
void ReleaseTensorRTProviderOptions(OrtTensorRTProviderOptionsV2* /*options*/) {}

}  // namespace ferrule::ort
