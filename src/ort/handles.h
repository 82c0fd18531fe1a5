// What callers get in place of an address: a kind, a slot and a generation, checked against a table that is never
// freed. So a stale, null or wrong-type handle is an error, and an object that is released while in use lives until
// that ends.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "ort/mutex.h"
#include "ort/slots.h"

namespace ferrule::ort {

// The top byte of a handle. No address has one of these, so a handle is never taken for one.
enum class HandleKind : std::uint8_t {
  Status = 0x40,
  Env,
  ThreadingOptions,
  ArenaCfg,
  PrepackedWeightsContainer,
  SessionOptions,
  RunOptions,
  Session,
  ModelMetadata,
  IoBinding,
  MemoryInfo,
  Value,
  TypeInfo,
  TensorTypeAndShapeInfo,
  SequenceTypeInfo,
  MapTypeInfo,
  OptionalTypeInfo,
  KeyValuePairs,
  LoraAdapter,
  CustomOpDomain,
  KernelInfo,
  KernelContext,
  ShapeInferContext,
  Op,
  OpAttr,
  Logger,
  ValueInfo,
  Node,
  Graph,
  Model,
  ModelCompilationOptions,
  ExternalInitializerInfo,
  HardwareDevice,
  EpDevice,
  SyncStream,
  EpGraphSupportInfo,
  NodeComputeContext,
  KernelRegistry,
  KernelDefBuilder,
  KernelDef,
  DeviceEpIncompatibilityDetails,
  EpAssignedSubgraph,
  EpAssignedNode,
  OpSchema,
  OpSchemaTypeConstraint,
  ProfilingEvent,
  EpContextConfig,
  ExternalResourceImporter,
  ExternalMemoryHandle,
  ExternalSemaphoreHandle,
  CUDAProviderOptionsV2,
  TensorRTProviderOptionsV2,
  ModelPackageOptions,
  ModelPackageContext,
  ModelPackageComponentContext,
  End,
};

// The base of everything that has a handle.
template <class Opaque, HandleKind kind>
struct Object {
  using Handle = Opaque;
  static constexpr HandleKind kKind = kind;
};

namespace handles {

struct Slot;

// None of these takes a lock.
void* open(HandleKind kind, std::shared_ptr<void> object);
// False if the handle is not open.
bool close(HandleKind kind, const void* handle) noexcept;
// Null if the handle is not open.
Slot* pin(HandleKind kind, const void* handle) noexcept;
void unpin(Slot* slot) noexcept;
const std::shared_ptr<void>& object_in(const Slot* slot) noexcept;

HandleKind kind_of(const void* handle) noexcept;
bool is_handle(const void* pointer) noexcept;

class ReleasedError : public CallError {
  using CallError::CallError;
};

// Says why `handle` is not an open handle of that kind.
[[noreturn]] void refuse_handle(HandleKind kind, const void* handle);

}  // namespace handles

// Keeps a handle's object alive for the length of a call.
template <class T>
class Pin {
 public:
  explicit Pin(const typename T::Handle* handle) : slot_(handles::pin(T::kKind, handle)) {
    if (slot_ == nullptr) handles::refuse_handle(T::kKind, handle);
    object_ = static_cast<T*>(handles::object_in(slot_).get());
  }
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin() { handles::unpin(slot_); }

  T& operator*() const noexcept { return *object_; }
  T* operator->() const noexcept { return object_; }
  // For keeping it longer.
  std::shared_ptr<T> share() const noexcept { return {handles::object_in(slot_), object_}; }

 private:
  handles::Slot* slot_;
  T* object_;
};

// A Pin that also holds the object's mutex.
template <class T>
class Locked : public Pin<T> {
 public:
  explicit Locked(const typename T::Handle* handle) : Pin<T>(handle), lock_((*this)->mutex) {}

 private:
  std::scoped_lock<Mutex> lock_;
};

template <class T>
void check_handle(const typename T::Handle* handle) {
  const Pin<T> pin(handle);
}

template <class T>
typename T::Handle* open_handle(std::shared_ptr<T> object) {
  return static_cast<typename T::Handle*>(handles::open(T::kKind, std::move(object)));
}

// Gives the caller a handle to `object`.
template <class T>
void publish(typename T::Handle** out, std::shared_ptr<T> object) {
  auto& handle = result(out);
  handle = open_handle(std::move(object));
}

// Releasing null is no mistake.
template <class T>
void release(const typename T::Handle* handle) {
  if (handle != nullptr && !handles::close(T::kKind, handle)) handles::refuse_handle(T::kKind, handle);
}

// Handles that others only borrow. They are closed with this, so that one which is kept too long is an error.
class LentHandles {
 public:
  LentHandles() = default;
  LentHandles(const LentHandles&) = delete;
  LentHandles& operator=(const LentHandles&) = delete;
  ~LentHandles() {
    for (const void* handle : handles_) handles::close(handles::kind_of(handle), handle);
  }

  template <class T>
  typename T::Handle* lend(std::shared_ptr<T> object) {
    handles_.emplace_back();
    auto* handle = open_handle(std::move(object));
    handles_.back() = handle;
    return handle;
  }
  // Takes over one that is open.
  void adopt(const void* handle) { handles_.push_back(handle); }

 private:
  std::vector<const void*> handles_;
};

// State for the whole process. It is never destroyed, since clients make calls from exit handlers. A plain static
// would be made under a lock, which a fork() could leave held.
template <class T>
T& process_wide() {
  static constinit std::atomic<T*> shared = nullptr;
  T* state = shared;
  if (state != nullptr) return *state;
  auto made = std::make_unique<T>();
  return shared.compare_exchange_strong(state, made.get()) ? *made.release() : *state;
}

}  // namespace ferrule::ort
