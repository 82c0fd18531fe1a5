#include "ort/providers/memory.h"

#include "ort/env.h"
#include "ort/foreign.h"
#include "ort/memory_info.h"
#include "ort/options.h"
#include "ort/providers/registry.h"
#include "ort/value.h"

namespace ferrule::ort {
namespace {

struct LiveMemories {
  Mutex mutex;
  std::vector<std::pair<DeviceMemory::AddressSpace, std::weak_ptr<const DeviceMemory>>> list;
};

std::shared_ptr<const DeviceMemory> find_live(const DeviceMemory::AddressSpace& wanted) {
  auto& live = process_wide<LiveMemories>();
  const std::scoped_lock lock(live.mutex);
  for (const auto& [space, weak] : std::views::reverse(live.list)) {
    if (space != wanted) continue;
    if (std::shared_ptr<const DeviceMemory> memory = weak.lock()) return memory;
  }
  return nullptr;
}

std::string name_of(const OrtMemoryInfo* info) {
  const char* name = nullptr;
  MemoryInfoGetName(info, &name);
  return name;
}

std::shared_ptr<ValueObject> borrowed(const TensorView& view) {
  return from_engine(TensorAccess::adopt(view.dtype, view.shape, {std::shared_ptr<void>(), view.memory}, view.device));
}

}  // namespace

std::shared_ptr<const PluginMemory> PluginMemory::open(Source source) {
  const std::scoped_lock lock(provider_lock());
  OrtEpFactory* factory = source.device->factory;
  OrtEp* ep = source.ep.get();
  OrtAllocator* made = nullptr;
  call_provider(source.device->provider, "make an allocator", [&] {
    if (ep != nullptr && ep->CreateAllocator != nullptr) return ep->CreateAllocator(ep, source.info, &made);
    return required(factory->CreateAllocator, "CreateAllocator")(factory, source.info, source.options, &made);
  });
  if (made == nullptr && is_host_memory(source.info)) return nullptr;
  if (made == nullptr || made->Alloc == nullptr || made->Free == nullptr)
    fail(ErrorCode::ProviderFailed, "{} gave no allocator for its memory", escape(source.device->provider));
  auto allocator = owned(made, ep != nullptr ? std::shared_ptr<const void>(source.ep) : source.device,
                         [factory](OrtAllocator* given) {
                           if (factory->ReleaseAllocator != nullptr) factory->ReleaseAllocator(factory, given);
                         });
  const bool is_on_host = is_host_memory(source.info);
  auto memory = std::make_shared<const PluginMemory>(std::move(source), std::move(allocator));
  if (!is_on_host) list_memory(memory);
  return memory;
}

PluginMemory::PluginMemory(Source source, std::shared_ptr<OrtAllocator> allocator)
    : DeviceMemory(name_of(source.info), space_of(source.info)),
      source_(std::move(source)),
      allocator_(std::move(allocator)) {
  OrtEpFactory* factory = source_.device->factory;
  if (factory->CreateDataTransfer == nullptr || is_host_memory(source_.info)) return;
  OrtDataTransferImpl* made = nullptr;
  call_provider(source_.device->provider, "prepare copies",
                [&] { return factory->CreateDataTransfer(factory, &made); });
  transfer_ = owned(made, source_.device);
}

PluginMemory::~PluginMemory() {
  release_quietly([&] { free_waiting(); });
}

std::unique_lock<std::recursive_mutex> PluginMemory::lock() const {
  return source_.is_concurrent ? std::unique_lock<std::recursive_mutex>() : std::unique_lock(provider_lock());
}

const StreamObject* PluginMemory::stream() const {
  const RunSettings* run = current_run();
  return run != nullptr && run->stream && run->stream->space == space() ? run->stream.get() : source_.stream.get();
}

std::shared_ptr<void> PluginMemory::allocate(size_t bytes) const {
  // Some allocators give null for an empty buffer.
  bytes = std::max<size_t>(bytes, 1);
  const auto held = lock();
  free_waiting();
  const auto on_stream =
      stream() != nullptr ? member_since(23, allocator_.get(), &OrtAllocator::AllocOnStream) : nullptr;
  void* buffer = nullptr;
  call_provider(source_.device->provider, "allocate", [&]() -> OrtStatus* {
    buffer = on_stream != nullptr ? on_stream(allocator_.get(), bytes, stream()->handle)
                                  : allocator_->Alloc(allocator_.get(), bytes);
    return nullptr;
  });
  if (buffer == nullptr)
    fail(ErrorCode::ProviderFailed, "{} failed to allocate {} bytes", escape(source_.device->provider), bytes);
  return {buffer, [self = std::static_pointer_cast<const PluginMemory>(shared_from_this())](void* given) {
            self->free(given);
          }};
}

void PluginMemory::free(void* buffer) const noexcept {
  call_quietly("OrtAllocator::Free", [&] {
    {
      const std::scoped_lock lock(mutex_);
      waiting_.push_back(buffer);
    }
    std::unique_lock held(provider_lock(), std::defer_lock);
    if (source_.is_concurrent || held.try_lock()) free_waiting();
  });
}

void PluginMemory::free_waiting() const noexcept {
  call_quietly("OrtAllocator::Free", [&] {
    std::vector<void*> buffers;
    {
      const std::scoped_lock lock(mutex_);
      buffers.swap(waiting_);
    }
    for (void* buffer : buffers) allocator_->Free(allocator_.get(), buffer);
  });
}

void PluginMemory::copy(const TensorView& from, const TensorView& to) const {
  if (from.size() == 0) return;
  const std::shared_ptr<ValueObject> source = borrowed(from);
  const std::shared_ptr<ValueObject> target = borrowed(to);
  LentHandles lent;
  const OrtValue* source_handle = lent.lend(source);
  OrtValue* target_handle = lent.lend(target);
  OrtSyncStream* queue = stream() != nullptr ? stream()->handle : nullptr;

  const auto held = lock();
  call_provider(source_.device->provider, "copy a tensor", [&] {
    if (!transfer_ || !transfer_->CanCopy(transfer_.get(), Value_GetMemoryDevice(source_handle),
                                          Value_GetMemoryDevice(target_handle)))
      refuse("it has no copy between these memories");
    return transfer_->CopyTensors(transfer_.get(), &source_handle, &target_handle, queue != nullptr ? &queue : nullptr,
                                  1);
  });
  if (from.device == nullptr || to.device == nullptr) synchronize();
  // The provider wrote packed bytes, which are not the tensor's own.
  if (to.device == nullptr && target->dense.is_packed()) copy_tensor(target->dense.tensor(), to);
}

void PluginMemory::synchronize() const {
  const auto held = lock();
  if (stream() != nullptr) stream()->flush();
}

void list_memory(const std::shared_ptr<const DeviceMemory>& memory) {
  auto& live = process_wide<LiveMemories>();
  const std::scoped_lock lock(live.mutex);
  std::erase_if(live.list, [](const auto& entry) { return entry.second.expired(); });
  live.list.emplace_back(memory->space(), memory);
}

std::shared_ptr<const DeviceMemory> memory_for(const OrtMemoryInfo* info) {
  if (is_host_memory(info)) return nullptr;
  std::shared_ptr<const DeviceMemory> memory = find_live(space_of(info));
  if (const std::shared_ptr<EnvObject> env = memory ? nullptr : current_env())
    memory = env->providers->shared_memory(info);
  if (!memory) check_host_memory(info);
  return memory;
}

// Each copy is complete when this returns, and comes after the work in `stream`.
void CopyTensors(const OrtEnv* env, const OrtValue* const* from, OrtValue* const* to, OrtSyncStream* stream,
                 size_t count) {
  check_handle<EnvObject>(env);
  std::vector<std::pair<Dense, Dense>> pairs;
  for (size_t index = 0; index < count; ++index) {
    const Dense source = dense_of(*Pin<ValueObject>(required(from, "the array of sources")[index]));
    const Dense target = dense_of(*Pin<ValueObject>(required(to, "the array of targets")[index]));
    if (source.dtype() != target.dtype() || source.shape() != target.shape()) {
      refuse(format_text("source {} is {}{}, but its target is {}{}", index, source.dtype(), source.shape(),
                         target.dtype(), target.shape()));
    }
    pairs.emplace_back(source, target);
  }
  if (stream != nullptr) Pin<StreamObject>(stream)->flush();
  for (const auto& [source, target] : pairs) target.assign(source);
}

}  // namespace ferrule::ort
