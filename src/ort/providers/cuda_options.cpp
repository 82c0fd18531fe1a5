// The slots that ask for the CUDA provider.
#include <bit>
#include <cstring>

#include "cuda/gpu.h"
#include "ort/allocator.h"
#include "ort/providers/cuda.h"
#include "ort/providers/selection.h"

namespace ferrule::ort {
namespace {

constexpr const char* kStream = "user_compute_stream";

struct CudaOptionsObject : Object<OrtCUDAProviderOptionsV2, HandleKind::CUDAProviderOptionsV2> {
  Mutex mutex;
  KeyValues options{{"device_id", "0"},
                    {"gpu_mem_limit", std::to_string(SIZE_MAX)},
                    {"has_user_compute_stream", "0"},
                    {"use_tf32", "1"},
                    {kStream, "0"}};
};

std::string text_of(const void* pointer) {
  return std::to_string(reinterpret_cast<std::uintptr_t>(pointer));
}

// ferrule selects a session's device for each call, so this is only remembered.
thread_local int current_device = 0;

}  // namespace

void SessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* options, const OrtCUDAProviderOptions* given) {
  require_cuda();
  const OrtCUDAProviderOptions& settings = *required(given, "the provider's options");
  KeyValues entries{{"device_id", std::to_string(settings.device_id)}};
  // Programs in C often start from a struct of zeros.
  if (settings.gpu_mem_limit != 0) entries["gpu_mem_limit"] = std::to_string(settings.gpu_mem_limit);
  if (settings.has_user_compute_stream != 0)
    entries.insert({{"has_user_compute_stream", "1"}, {kStream, text_of(settings.user_compute_stream)}});
  add_provider(options, cuda_choice(std::move(entries)));
}

void SessionOptionsAppendExecutionProvider_CUDA_V2(OrtSessionOptions* options, const OrtCUDAProviderOptionsV2* given) {
  require_cuda();
  KeyValues entries = Locked<CudaOptionsObject>(given)->options;
  add_provider(options, cuda_choice(std::move(entries)));
}

void CreateCUDAProviderOptions(OrtCUDAProviderOptionsV2** out) {
  require_cuda();
  publish(out, std::make_shared<CudaOptionsObject>());
}

void ReleaseCUDAProviderOptions(OrtCUDAProviderOptionsV2* options) {
  release<CudaOptionsObject>(options);
}

void UpdateCUDAProviderOptions(OrtCUDAProviderOptionsV2* handle, const char* const* keys, const char* const* values,
                               size_t count) {
  require_cuda();
  const KeyValues changes = key_values_of(keys, values, count);
  check_cuda_options(changes);
  const Locked<CudaOptionsObject> object(handle);
  for (const auto& [key, value] : changes) object->options[key] = value;
}

void GetCUDAProviderOptionsAsString(const OrtCUDAProviderOptionsV2* handle, OrtAllocator* allocator, char** out) {
  require_cuda();
  const KeyValues entries = Locked<CudaOptionsObject>(handle)->options;
  std::string text;
  for (const auto& [key, value] : entries) text += format_text("{}{}={}", text.empty() ? "" : ";", key, value);
  publish_text(text, allocator, out);
}

void UpdateCUDAProviderOptionsWithValue(OrtCUDAProviderOptionsV2* handle, const char* key, void* value) {
  require_cuda();
  if (std::strcmp(required(key, "the key"), kStream) != 0)
    refuse(format_text("only {} takes a pointer, found {}", kStream, quote(key)));
  const Locked<CudaOptionsObject> object(handle);
  object->options["has_user_compute_stream"] = "1";
  object->options[kStream] = text_of(value);
}

void GetCUDAProviderOptionsByName(const OrtCUDAProviderOptionsV2* handle, const char* key, void** out) {
  require_cuda();
  const Locked<CudaOptionsObject> object(handle);
  const bool is_stream = std::strcmp(required(key, "the key"), kStream) == 0;
  result(out) =
      is_stream ? std::bit_cast<void*>(static_cast<std::uintptr_t>(std::stoull(object->options.at(kStream)))) : nullptr;
}

void SetCurrentGpuDeviceId(int device_id) {
  require_cuda();
  if (std::ranges::count(cuda::usable_gpus(), device_id, &cuda::GpuInfo::ordinal) == 0)
    refuse(format_text("Invalid device id {}: this machine has {} usable GPUs", device_id, cuda::usable_gpus().size()));
  current_device = device_id;
}

void GetCurrentGpuDeviceId(int* out) {
  require_cuda();
  result(out) = current_device;
}

}  // namespace ferrule::ort
