// The symbols that libonnxruntime exports.
#include "ferrule/export.h"
#include "ort/slots.h"

namespace ferrule::ort {
namespace {

const OrtApi& api() {
  return *api_base().GetApi(kApiVersion);
}

}  // namespace

extern "C" {

FERRULE_API const OrtApiBase* OrtGetApiBase() noexcept {
  return &api_base();
}

FERRULE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options,
                                                                    int /*use_arena*/) noexcept {
  return api().SessionOptionsAppendExecutionProvider(options, "CPU", nullptr, nullptr, 0);
}

FERRULE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* options, int device) noexcept {
  OrtCUDAProviderOptions settings{};
  settings.device_id = device;
  return api().SessionOptionsAppendExecutionProvider_CUDA(options, &settings);
}

// With it, a program that was linked to a TensorRT build loads, and can fall back.
FERRULE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_Tensorrt(OrtSessionOptions* options,
                                                                         int /*device*/) noexcept {
  return api().SessionOptionsAppendExecutionProvider_TensorRT(options, nullptr);
}

}  // extern "C"

}  // namespace ferrule::ort
