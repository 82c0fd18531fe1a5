// Memory and semaphores of a graphics API, which a provider imports. ferrule only keeps each alive for long enough.
#include "ort/foreign.h"
#include "ort/providers/streams.h"

namespace ferrule::ort {
namespace {

using Impl = OrtExternalResourceImporterImpl;

struct ImporterObject : Object<OrtExternalResourceImporter, HandleKind::ExternalResourceImporter> {
  std::string provider;
  std::shared_ptr<Impl> impl;

  // Calls one of its functions.
  template <class Function, class... Arguments>
  void call(Function* Impl::* member, Arguments... arguments) const {
    Function* function = impl.get()->*member;
    if (function == nullptr) refuse(provider + " cannot do this", OrtErrorCode::NotImplemented);
    call_provider(provider, "use an imported resource", [&] { return function(impl.get(), arguments...); });
  }
};
using Importer = Pin<ImporterObject>;

template <class Resource, HandleKind kind>
struct ImportedObject : Object<Resource, kind> {
  std::shared_ptr<Impl> importer;
  std::shared_ptr<Resource> resource;

  Resource* of(const ImporterObject& user) const {
    if (importer != user.impl) refuse("the resource is of another importer");
    return resource.get();
  }
};
using MemoryObject = ImportedObject<OrtExternalMemoryHandle, HandleKind::ExternalMemoryHandle>;
using SemaphoreObject = ImportedObject<OrtExternalSemaphoreHandle, HandleKind::ExternalSemaphoreHandle>;

template <class Imported, class Resource = typename Imported::Handle>
void publish_imported(const std::shared_ptr<Impl>& importer, Resource* made, void (*release)(Impl*, Resource*),
                      Resource** out) {
  const auto object = std::make_shared<Imported>();
  object->importer = importer;
  object->resource =
      owned(required(made, "the provider's result"), importer, [release, impl = importer.get()](Resource* given) {
        if (release != nullptr) release(impl, given);
      });
  publish(out, object);
}

template <class Function, class... Arguments>
void call_for_graphics(const OrtEpDevice* handle, Function* OrtEpFactory::* member, Arguments... arguments) {
  const std::shared_ptr<const EpDeviceObject> device = device_of(handle);
  Function* function = device->factory != nullptr ? member_since(25, device->factory, member) : nullptr;
  if (function == nullptr)
    refuse(device->provider + " does not support graphics interop", OrtErrorCode::NotImplemented);
  call_provider(device->provider, "work with a graphics API",
                [&] { return function(device->factory, handle, arguments...); });
}

}  // namespace

// Null, and no error, where the provider has none.
void CreateExternalResourceImporterForDevice(const OrtEpDevice* handle, OrtExternalResourceImporter** out) {
  result(out) = nullptr;
  const std::shared_ptr<const EpDeviceObject> device = device_of(handle);
  const auto create = device->factory != nullptr
                          ? member_since(24, device->factory, &OrtEpFactory::CreateExternalResourceImporterForDevice)
                          : nullptr;
  Impl* made = nullptr;
  if (create != nullptr)
    call_provider(device->provider, "make an importer", [&] { return create(device->factory, handle, &made); });
  if (made == nullptr) return;
  const auto importer = std::make_shared<ImporterObject>();
  importer->provider = device->provider;
  importer->impl = owned(made, device);
  publish(out, importer);
}

void ReleaseExternalResourceImporter(OrtExternalResourceImporter* importer) {
  release<ImporterObject>(importer);
}

void CanImportMemory(const OrtExternalResourceImporter* handle, OrtExternalMemoryHandleType type, bool* out) {
  const std::shared_ptr<Impl> impl = Importer(handle)->impl;
  result(out) = impl->CanImportMemory != nullptr && impl->CanImportMemory(impl.get(), type);
}

void CanImportSemaphore(const OrtExternalResourceImporter* handle, OrtExternalSemaphoreType type, bool* out) {
  const std::shared_ptr<Impl> impl = Importer(handle)->impl;
  result(out) = impl->CanImportSemaphore != nullptr && impl->CanImportSemaphore(impl.get(), type);
}

void ImportMemory(OrtExternalResourceImporter* handle, const OrtExternalMemoryDescriptor* descriptor,
                  OrtExternalMemoryHandle** out) {
  const Importer importer(handle);
  OrtExternalMemoryHandle* made = nullptr;
  importer->call(&Impl::ImportMemory, required(descriptor, "the descriptor"), &made);
  publish_imported<MemoryObject>(importer->impl, made, importer->impl->ReleaseMemory, out);
}

void ImportSemaphore(OrtExternalResourceImporter* handle, const OrtExternalSemaphoreDescriptor* descriptor,
                     OrtExternalSemaphoreHandle** out) {
  const Importer importer(handle);
  OrtExternalSemaphoreHandle* made = nullptr;
  importer->call(&Impl::ImportSemaphore, required(descriptor, "the descriptor"), &made);
  publish_imported<SemaphoreObject>(importer->impl, made, importer->impl->ReleaseSemaphore, out);
}

void ReleaseExternalMemoryHandle(OrtExternalMemoryHandle* memory) {
  release<MemoryObject>(memory);
}

void ReleaseExternalSemaphoreHandle(OrtExternalSemaphoreHandle* semaphore) {
  release<SemaphoreObject>(semaphore);
}

void CreateTensorFromMemory(OrtExternalResourceImporter* handle, const OrtExternalMemoryHandle* memory,
                            const OrtExternalTensorDescriptor* descriptor, OrtValue** out) {
  const Importer importer(handle);
  importer->call(&Impl::CreateTensorFromMemory, Pin<MemoryObject>(memory)->of(*importer),
                 required(descriptor, "the descriptor"), &result(out));
}

void WaitSemaphore(OrtExternalResourceImporter* handle, OrtExternalSemaphoreHandle* semaphore, OrtSyncStream* stream,
                   uint64_t value) {
  const Importer importer(handle);
  importer->call(&Impl::WaitSemaphore, Pin<SemaphoreObject>(semaphore)->of(*importer),
                 Pin<StreamObject>(stream)->handle, value);
}

void SignalSemaphore(OrtExternalResourceImporter* handle, OrtExternalSemaphoreHandle* semaphore, OrtSyncStream* stream,
                     uint64_t value) {
  const Importer importer(handle);
  importer->call(&Impl::SignalSemaphore, Pin<SemaphoreObject>(semaphore)->of(*importer),
                 Pin<StreamObject>(stream)->handle, value);
}

void InitGraphicsInteropForEpDevice(const OrtEpDevice* device, const OrtGraphicsInteropConfig* config) {
  call_for_graphics(device, &OrtEpFactory::InitGraphicsInterop, required(config, "the config"));
}

void DeinitGraphicsInteropForEpDevice(const OrtEpDevice* device) {
  call_for_graphics(device, &OrtEpFactory::DeinitGraphicsInterop);
}

}  // namespace ferrule::ort
