// A provider's queue of work.
#pragma once

#include <memory>

#include "base/device_memory.h"
#include "ort/providers/devices.h"

namespace ferrule::ort {

struct StreamObject : Object<OrtSyncStream, HandleKind::SyncStream> {
  // Null where the provider has no streams. `ep`, if given, may make it in the factory's place.
  static std::shared_ptr<StreamObject> open(const std::shared_ptr<const EpDeviceObject>& device,
                                            const OrtMemoryInfo* memory, const OrtKeyValuePairs* options,
                                            const std::shared_ptr<OrtEp>& ep = nullptr);

  // Such as a cudaStream_t.
  void* native() const;
  // Waits for its work.
  void flush() const;
  // Lets the provider's allocator give the run's buffers to other streams.
  void end_run() const;

  std::string provider;
  DeviceMemory::AddressSpace space;
  std::shared_ptr<OrtSyncStreamImpl> impl;
  // The one that providers get, which outlasts a program's own.
  OrtSyncStream* handle = nullptr;
  LentHandles lent;
};

}  // namespace ferrule::ort
