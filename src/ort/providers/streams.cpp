#include "ort/providers/streams.h"

#include "ort/foreign.h"
#include "ort/memory_info.h"

namespace ferrule::ort {

std::shared_ptr<StreamObject> StreamObject::open(const std::shared_ptr<const EpDeviceObject>& device,
                                                 const OrtMemoryInfo* memory, const OrtKeyValuePairs* options,
                                                 const std::shared_ptr<OrtEp>& ep) {
  OrtEpFactory* factory = device->factory;
  if (factory == nullptr || memory == nullptr || factory->IsStreamAware == nullptr || !factory->IsStreamAware(factory))
    return nullptr;
  const OrtMemoryDevice* place = MemoryInfo_GetMemoryDevice(memory);
  OrtSyncStreamImpl* made = nullptr;
  call_provider(device->provider, "make a stream", [&] {
    if (ep && ep->CreateSyncStreamForDevice != nullptr) return ep->CreateSyncStreamForDevice(ep.get(), place, &made);
    return required(factory->CreateSyncStreamForDevice, "CreateSyncStreamForDevice")(factory, place, options, &made);
  });
  if (made == nullptr) return nullptr;

  const auto impl = owned(made, ep ? std::shared_ptr<const void>(ep) : device);
  const auto make = [&] {
    auto stream = std::make_shared<StreamObject>();
    stream->provider = device->provider;
    stream->space = space_of(memory);
    stream->impl = impl;
    return stream;
  };
  const std::shared_ptr<StreamObject> stream = make();
  const std::shared_ptr<StreamObject> twin = make();
  twin->handle = stream->handle = stream->lent.lend(twin);
  return stream;
}

void* StreamObject::native() const {
  return impl->GetHandle != nullptr ? impl->GetHandle(impl.get()) : nullptr;
}

void StreamObject::flush() const {
  if (impl->Flush != nullptr) call_provider(provider, "finish its work", [&] { return impl->Flush(impl.get()); });
}

void StreamObject::end_run() const {
  if (impl->OnSessionRunEnd != nullptr)
    call_provider(provider, "end a run", [&] { return impl->OnSessionRunEnd(impl.get()); });
}

void CreateSyncStreamForEpDevice(const OrtEpDevice* handle, const OrtKeyValuePairs* options, OrtSyncStream** out) {
  required(out, "the pointer for the result");
  const std::shared_ptr<const EpDeviceObject> device = device_of(handle);
  std::shared_ptr<StreamObject> stream = StreamObject::open(device, device->own_memory, options);
  if (!stream) refuse(device->provider + " does not support streams", OrtErrorCode::NotImplemented);
  publish(out, std::move(stream));
}

void ReleaseSyncStream(OrtSyncStream* stream) {
  release<StreamObject>(stream);
}

void* SyncStream_GetHandle(OrtSyncStream* stream) {
  return Pin<StreamObject>(stream)->native();
}

const OrtSyncStreamImpl* SyncStream_GetImpl(const OrtSyncStream* stream) {
  return Pin<StreamObject>(stream)->impl.get();
}

// These count the waits of one stream for another. A provider has one stream in a run, so there are none.
uint64_t SyncStream_GetSyncId(const OrtSyncStream* stream) {
  check_handle<StreamObject>(stream);
  return 0;
}

uint64_t GetSyncIdForLastWaitOnSyncStream(const OrtSyncStream* producer, const OrtSyncStream* consumer) {
  check_handle<StreamObject>(consumer);
  return SyncStream_GetSyncId(producer);
}

}  // namespace ferrule::ort
