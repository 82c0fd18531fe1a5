// The device, its context, its streams and its module.
#include <cstdio>
#include <cstring>
#include <string_view>

#include "cuda/driver.h"
#include "machine.h"
#include "threads.h"

using namespace stand_in;

namespace {

// The product declares the driver's functions itself. Each must have the name, and as many bytes of each argument, as
// in NVIDIA's header.
template <class... Ours, class... Theirs>
constexpr bool has_same_form(int (*)(Ours...), CUresult (*)(Theirs...)) {
  return ((sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>) && ...);
}

namespace ours = ferrule::cuda::driver;
#define SPELLING(name) #name
#define FUNCTION(name, suffix, parameters)                                                       \
  static_assert(has_same_form(decltype(ours::Functions::name##suffix)(), decltype (&::name)())); \
  static_assert(std::string_view(SPELLING(name)) == #name #suffix);
#include "cuda/driver.inc"

static_assert(ours::kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY && ours::kMappedToDevice == CU_MEMHOSTALLOC_DEVICEMAP);
static_assert(ours::kMultiprocessors == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT &&
              ours::kBlockingStream == CU_STREAM_DEFAULT);
static_assert(ours::kMajorVersion == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR &&
              ours::kMinorVersion == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(sizeof(ours::KernelNode) == sizeof(CUDA_KERNEL_NODE_PARAMS) &&
              offsetof(ours::KernelNode, block) == offsetof(CUDA_KERNEL_NODE_PARAMS, blockDimX) &&
              offsetof(ours::KernelNode, arguments) == offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams));

CUcontext primary_context() {
  return reinterpret_cast<CUcontext>(&machine());
}

CUmodule only_module() {
  return reinterpret_cast<CUmodule>(&machine().streams);
}

CUresult for_device(CUdevice device, const std::function<CUresult()>& call) {
  const std::scoped_lock lock(machine().mutex);
  return !machine().is_initialized ? CUDA_ERROR_NOT_INITIALIZED : device != 0 ? CUDA_ERROR_INVALID_DEVICE : call();
}

template <class T>
CUresult give(T* result, std::type_identity_t<T> value) {
  if (result != nullptr) *result = value;
  return result != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult cuInit(unsigned flags) {
  const std::scoped_lock lock(machine().mutex);
  machine().is_initialized |= flags == 0;
  return flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int* version) {
  return give(version, CUDA_VERSION);
}

CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAME(code) \
  case code: return give(name, #code);
  switch (error) {
    NAME(CUDA_ERROR_ECC_UNCORRECTABLE)
    NAME(CUDA_ERROR_ILLEGAL_ADDRESS)
    NAME(CUDA_ERROR_INVALID_VALUE)
    NAME(CUDA_ERROR_LAUNCH_FAILED)
    NAME(CUDA_ERROR_MISALIGNED_ADDRESS)
    NAME(CUDA_ERROR_OUT_OF_MEMORY)
    default: give(name, nullptr); return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDeviceGetCount(int* count) {
  return for_device(0, [&] { return give(count, 1); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return for_device(ordinal, [&] { return give(device, 0); });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return for_device(device, [&] {
    return std::snprintf(name, static_cast<size_t>(length), "Stand-in") > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return for_device(device, [&] {
    switch (attribute) {
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, machine().version / 10);
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, machine().version % 10);
      case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, 16);
      default: return CUDA_ERROR_INVALID_VALUE;
    }
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return for_device(device, [&] {
    ++machine().context_references;
    return give(context, primary_context());
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (context != primary_context()) return CUDA_ERROR_INVALID_CONTEXT;
  context_stack().push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (context_stack().empty()) return CUDA_ERROR_INVALID_CONTEXT;
  give(context, context_stack().back());
  context_stack().pop_back();
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return in_context([&] {
    static std::uintptr_t last = 0x100;
    if (flags > CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
    return give(stream, machine()
                            .streams.try_emplace(reinterpret_cast<CUstream>(++last))
                            .first->first);  // NOLINT(performance-no-int-to-ptr)
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return in_context([&] {
    return machine().streams.contains(stream) ? finish(machine().streams[stream]) : CUDA_ERROR_INVALID_HANDLE;
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return in_context([&] {
    if (stream == nullptr || !machine().streams.contains(stream)) return CUDA_ERROR_INVALID_HANDLE;
    return finish(machine().streams.extract(stream).mapped());
  });
}

// The image is not run, but it must be a fat binary.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  constexpr std::uint32_t kMagic = 0xba55ed50;
  return in_context([&] {
    return std::memcmp(image, &kMagic, sizeof kMagic) == 0 ? give(module, only_module()) : CUDA_ERROR_INVALID_IMAGE;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return in_context([&] {
    if (module != only_module()) return CUDA_ERROR_INVALID_HANDLE;
    auto* found = const_cast<Function*>(find_function(name));
    return found != nullptr ? give(function, reinterpret_cast<CUfunction>(found)) : CUDA_ERROR_NOT_FOUND;
  });
}
