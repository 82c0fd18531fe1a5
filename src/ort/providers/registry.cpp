#include "ort/providers/registry.h"

#include "ort/env.h"
#include "ort/foreign.h"
#include "ort/memory_info.h"
#include "ort/providers/cuda.h"
#include "ort/providers/memory.h"

namespace ferrule::ort {
namespace {

std::shared_ptr<ProviderRegistry> registry_of(const OrtEnv* env) {
  return Pin<EnvObject>(env)->providers;
}

}  // namespace

void ProviderRegistry::add(const std::string& name, const std::filesystem::path& path) {
  const auto refuse_twin = [&] {
    if (std::ranges::count(registrations_, name, &Registration::name) > 0)
      refuse("library is already registered under " + escape(name), OrtErrorCode::Fail);
  };
  {
    const std::scoped_lock lock(mutex_);
    refuse_twin();
  }
  const auto added = std::make_shared<Registration>();
  added->name = name;
  added->library = Library::open(name, path);
  added->devices = added->library->find_devices(added->lent);
  const std::scoped_lock lock(mutex_);
  refuse_twin();
  registrations_.push_back(added);
}

void ProviderRegistry::remove(const std::string& name) {
  // Declared before the lock, so that they end after it.
  std::shared_ptr<Registration> removed;
  std::vector<Shared> allocators;
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(registrations_, name, &Registration::name);
  if (found == registrations_.end())
    refuse("Execution provider library: " + escape(name) + " was not registered.", OrtErrorCode::Fail);
  removed = *found;
  registrations_.erase(found);
  std::erase_if(shared_, [&](const auto& entry) {
    if (std::ranges::count(removed->devices, entry.first.first, &EpDeviceObject::handle) == 0) return false;
    allocators.push_back(entry.second);
    return true;
  });
}

EpDevices ProviderRegistry::devices() {
  EpDevices all = built_in_devices();
  const std::scoped_lock lock(mutex_);
  for (const auto& registration : registrations_)
    all.insert(all.end(), registration->devices.begin(), registration->devices.end());
  return all;
}

std::span<const OrtEpDevice* const> ProviderRegistry::device_handles() {
  std::vector<const OrtEpDevice*> list;
  for (const auto& device : devices()) list.push_back(device->handle);
  const std::scoped_lock lock(mutex_);
  return *lists_.insert(std::move(list)).first;
}

std::pair<std::shared_ptr<Library>, OrtEpFactory*> ProviderRegistry::find_factory(std::string_view provider) {
  const auto copy = [&] {
    const std::scoped_lock lock(mutex_);
    return registrations_;
  };
  for (const auto& registration : copy()) {
    for (OrtEpFactory* factory : registration->library->factories()) {
      if (factory->GetName != nullptr && text_or_empty(factory->GetName(factory)) == provider)
        return {registration->library, factory};
    }
  }
  return {};
}

ProviderRegistry::Shared ProviderRegistry::make_shared_allocator(const std::shared_ptr<const EpDeviceObject>& device,
                                                                 OrtDeviceMemoryType kind,
                                                                 const OrtKeyValuePairs* options) {
  const OrtMemoryInfo* info = device->memory(kind);
  if (info == nullptr) refuse("Invalid memory type for OrtEpDevice.");
  const std::shared_ptr<const DeviceMemory> memory =
      device->factory == nullptr ? shared_cuda_memory(*device)
                                 : PluginMemory::open({.device = device, .info = info, .options = options});
  return {memory, std::make_shared<CountingAllocator>(info, memory)};
}

ProviderRegistry::Shared ProviderRegistry::shared_for(const OrtMemoryInfo* info) {
  const OrtDeviceMemoryType kind = MemoryInfoGetDeviceMemType(info);
  for (const auto& device : devices()) {
    if (device->memory(kind) == nullptr || space_of(device->memory(kind)) != space_of(info)) continue;
    const SharedKey key{device->handle, kind};
    if (const std::scoped_lock lock(mutex_); shared_.contains(key)) return shared_[key];
    const Shared made = make_shared_allocator(device, kind, nullptr);
    const std::scoped_lock lock(mutex_);
    return shared_.try_emplace(key, made).first->second;
  }
  return {};
}

OrtAllocator* ProviderRegistry::shared_allocator(const OrtMemoryInfo* info) {
  const Shared shared = shared_for(info);
  return shared.allocator ? shared.allocator->get() : nullptr;
}

OrtAllocator* ProviderRegistry::replace_allocator(const std::shared_ptr<const EpDeviceObject>& device,
                                                  OrtDeviceMemoryType kind, const OrtKeyValuePairs* options) {
  Shared made = make_shared_allocator(device, kind, options);
  OrtAllocator* allocator = made.allocator->get();
  const std::scoped_lock lock(mutex_);
  std::swap(shared_[{device->handle, kind}], made);
  return allocator;
}

void ProviderRegistry::release_allocator(const EpDeviceObject& device, OrtDeviceMemoryType kind) {
  Shared released;
  const std::scoped_lock lock(mutex_);
  std::swap(shared_[{device.handle, kind}], released);
}

void RegisterExecutionProviderLibrary(OrtEnv* env, const char* name, const PathChar* path) {
  registry_of(env)->add(required(name, "the name"), required(path, "the path"));
}

void UnregisterExecutionProviderLibrary(OrtEnv* env, const char* name) {
  registry_of(env)->remove(required(name, "the name"));
}

void GetEpDevices(const OrtEnv* env, const OrtEpDevice* const** out, size_t* count) {
  const std::span<const OrtEpDevice* const> list = registry_of(env)->device_handles();
  result(out) = list.data();
  result(count) = list.size();
}

// The provider decides whether it keeps an arena.
void CreateSharedAllocator(OrtEnv* env, const OrtEpDevice* device, OrtDeviceMemoryType kind, OrtAllocatorType /*type*/,
                           const OrtKeyValuePairs* options, OrtAllocator** out) {
  OrtAllocator* made = registry_of(env)->replace_allocator(device_of(device), kind, options);
  if (out != nullptr) *out = made;
}

void GetSharedAllocator(OrtEnv* handle, const OrtMemoryInfo* info, OrtAllocator** out) {
  const Pin<EnvObject> env(handle);
  if (space_of(info) != DeviceMemory::AddressSpace()) return void(result(out) = env->providers->shared_allocator(info));
  const std::shared_ptr<OrtAllocator> registered = env->shared().allocator;
  result(out) = registered ? registered.get() : built_in_allocator(OrtAllocatorType::Device);
}

void ReleaseSharedAllocator(OrtEnv* env, const OrtEpDevice* device, OrtDeviceMemoryType kind) {
  registry_of(env)->release_allocator(*device_of(device), kind);
}

}  // namespace ferrule::ort
