// Providers' devices, their memories, and the tensors there.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <vector>

#include "base/device_memory.h"
#include "gil.h"
#include "ort/providers/devices.h"

namespace ferrule::python {

// Letting go of a provider may wait for a run, which needs the GIL now and then.
template <class T>
struct HeldWithoutGil {
  explicit HeldWithoutGil(std::shared_ptr<const T> held) : value(std::move(held)) {}
  HeldWithoutGil(HeldWithoutGil&&) noexcept = default;
  HeldWithoutGil& operator=(HeldWithoutGil&&) = delete;
  ~HeldWithoutGil() {
    if (!value) return;
    const ReleasedGil released;
    value.reset();
  }

  std::shared_ptr<const T> value;
};

using PythonDevice = HeldWithoutGil<ort::EpDeviceObject>;
using PythonMemory = HeldWithoutGil<DeviceMemory>;
using DeviceTensor = HeldWithoutGil<Tensor>;

std::vector<const ort::OrtEpDevice*> device_handles(nanobind::handle devices);
// From the tuple that OrtMemoryInfo._fields gives.
const ort::OrtMemoryInfo* to_memory_info(nanobind::handle fields);

void add_devices(nanobind::module_& module);

}  // namespace ferrule::python
