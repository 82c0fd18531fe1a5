// ferrule's CUDA backend as ONNX Runtime's CUDAExecutionProvider.
#pragma once

#include "ort/custom/kernel.h"
#include "ort/providers/devices.h"
#include "ort/session.h"

namespace ferrule::ort {

// Refuses, in ONNX Runtime's words, unless there is a GPU to use.
void require_cuda();

// Refuses an option that ONNX Runtime's provider does not have, or a value that is not of its type.
void check_cuda_options(const KeyValues& options);
// With the device that the options name, whose kernels it checks.
ProviderChoice cuda_choice(KeyValues options);

// Adds the backend to `extras`, and fills in what custom operators see of it.
SessionProvider start_cuda(const ProviderChoice& given, const SessionOptions& options, SessionExtras& extras,
                           KernelHost& host);

// For tensors that belong to no session.
std::shared_ptr<const DeviceMemory> shared_cuda_memory(const EpDeviceObject& device);

}  // namespace ferrule::ort
