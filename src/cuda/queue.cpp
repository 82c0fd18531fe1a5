#include "cuda/queue.h"

#include <bit>
#include <utility>

#include "base/error.h"

namespace ferrule::cuda {
namespace {

driver::Address address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

template <class T = void>
T* pointer_to(driver::Address address) {
  return std::bit_cast<T*>(static_cast<std::uintptr_t>(address));
}

// For destructors. A lost device has taken its objects with it.
void in_context_if_possible(const Gpu& gpu, FunctionRef<void()> release) noexcept {
  try {
    const Gpu::Scope scope(gpu);
    release();
  } catch (const std::exception&) {
    return;
  }
}

class KernelGraph final : public Recording {
 public:
  KernelGraph(std::shared_ptr<const Queue> queue, driver::Handle graph) : queue_(std::move(queue)) {
    check(calls().cuGraphInstantiateWithFlags(&executable_, graph, 0), "prepare a graph");
  }
  KernelGraph(const KernelGraph&) = delete;
  KernelGraph& operator=(const KernelGraph&) = delete;
  ~KernelGraph() override {
    in_context_if_possible(queue_->gpu(), [&] { calls().cuGraphExecDestroy(executable_); });
  }

  void replay() const override { check(calls().cuGraphLaunch(executable_, queue_->stream()), "launch a graph"); }

 private:
  std::shared_ptr<const Queue> queue_;
  driver::Handle executable_ = nullptr;
};

[[noreturn]] void throw_fault(const Fault& fault, const std::string& label) {
  switch (fault.kind) {
    case Fault::kIndex:
      fail(ErrorCode::OutOfRange, "{}: index {} is out of range for a size of {}", label, fault.value, fault.limit);
    case Fault::kPosition:
      fail(ErrorCode::OutOfRange, "{}: position {} is outside cos_cache, which has {} rows", label, fault.value,
           fault.limit);
    case Fault::kLength:
      fail(ErrorCode::RunFailed, "{}: a sequence's length must lie in [0, {}], found {}", label, fault.limit,
           fault.value);
    default: fail(ErrorCode::RunFailed, "{}: integer division by zero", label);
  }
}

}  // namespace

DeviceMemory::AddressSpace address_space(int ordinal) {
  constexpr std::uint32_t kNvidia = 0x10de;
  return {.kind = 1, .vendor = kNvidia, .index = ordinal};
}

Queue::Queue(const Settings& settings)
    : DeviceMemory(kMemoryName, address_space(settings.device_id)),
      gpu_(Gpu::open(settings.device_id)),
      stream_(settings.stream.value_or(nullptr)),
      blocks_(settings.memory_limit) {
  try {
    const Gpu::Scope scope(gpu_);
    if (!settings.stream) {
      check(calls().cuStreamCreate(&stream_, driver::kBlockingStream), "make a stream");
      owns_stream_ = true;
    }
    void* memory = nullptr;
    check(calls().cuMemHostAlloc(&memory, sizeof(Fault), driver::kMappedToDevice), "allocate host memory");
    fault_ = new (memory) Fault{};
    check(calls().cuMemHostGetDevicePointer_v2(&fault_on_device_, memory, 0), "map host memory");
  } catch (...) {
    close();
    throw;
  }
}

// Each run and each copy has waited for its work, and a program's own stream may be gone by now.
void Queue::close() noexcept {
  in_context_if_possible(gpu_, [&] {
    blocks_.free_spare_blocks([] {});
    if (fault_ != nullptr) calls().cuMemFreeHost(fault_);
    if (owns_stream_) calls().cuStreamDestroy_v2(stream_);
  });
}

std::shared_ptr<void> Queue::allocate(size_t bytes) const {
  const Turn turn(*this);
  const BlockCache::Block block = blocks_.take(bytes, [&] { wait(); });
  return {pointer_to(block.address),
          [this, block, alive = shared_from_this()](void* /*memory*/) { blocks_.give_back(block); }};
}

void Queue::copy(const TensorView& from, const TensorView& to) const {
  const size_t bytes = from.byte_size();
  if (bytes == 0) return;
  const Turn turn(*this);
  const driver::Address source = address_of(from.memory);
  const driver::Address target = address_of(to.memory);
  check(from.device == nullptr ? calls().cuMemcpyHtoDAsync_v2(target, from.memory, bytes, stream_)
        : to.device == nullptr ? calls().cuMemcpyDtoHAsync_v2(to.memory, source, bytes, stream_)
                               : calls().cuMemcpyDtoDAsync_v2(target, source, bytes, stream_),
        "copy a tensor");
  // The host's memory may be pinned, and is then read only when the stream gets there.
  synchronize();
}

void Queue::wait() const {
  check(calls().cuStreamSynchronize(stream_), "finish its work");
}

void Queue::synchronize() const {
  const Turn turn(*this);
  wait();
  const Fault fault = std::exchange(*fault_, {});
  if (fault.kind != Fault::kNone) throw_fault(fault, sites_.at(static_cast<size_t>(fault.site)));
}

// The nodes are added by hand. Capturing the stream would make other threads' calls to the driver fail meanwhile.
std::unique_ptr<Recording> Queue::record(FunctionRef<void()> launch) const {
  const Turn turn(*this);
  check(calls().cuGraphCreate(&graph_, 0), "make a graph");
  const auto end = [this](driver::Handle graph) {
    calls().cuGraphDestroy(graph);
    graph_ = last_node_ = nullptr;
  };
  const std::unique_ptr<void, decltype(end)> graph(graph_, end);
  launch();
  return std::make_unique<KernelGraph>(std::static_pointer_cast<const Queue>(shared_from_this()), graph_);
}

void Queue::launch(KernelId id, unsigned blocks, const void* arguments) const {
  const KernelInfo& info = kKernels[static_cast<size_t>(id)];
  const auto threads = static_cast<unsigned>(info.threads);
  void* parameter = const_cast<void*>(arguments);
  launched_.set(static_cast<size_t>(id));
  int result = 0;
  if (graph_ == nullptr) {
    result = calls().cuLaunchKernel(gpu_.function(id), blocks, 1, 1, threads, 1, 1, 0, stream_, &parameter, nullptr);
  } else {
    const driver::KernelNode node{
        .function = gpu_.function(id), .grid = {blocks, 1, 1}, .block = {threads, 1, 1}, .arguments = &parameter};
    driver::Handle before = last_node_;
    result = calls().cuGraphAddKernelNode_v2(&last_node_, graph_, before != nullptr ? &before : nullptr,
                                             before != nullptr ? 1 : 0, &node);
  }
  if (result != 0) check(result, format_text("launch the kernel {}", info.name));
}

Reporter Queue::add_site(std::string label) const {
  const std::scoped_lock lock(mutex_);
  sites_.push_back(std::move(label));
  return {pointer_to<Fault>(fault_on_device_), static_cast<int>(sites_.size() - 1)};
}

}  // namespace ferrule::cuda
