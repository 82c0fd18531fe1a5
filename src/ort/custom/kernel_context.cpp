// What a kernel can ask of one call.
#include "ort/custom/kernel.h"
#include "ort/memory_info.h"
#include "ort/options.h"

namespace ferrule::ort {
namespace {

std::shared_ptr<ValueObject> make_output(const KernelContextObject::Operand& output, const Shape& shape,
                                         const DeviceMemory* memory) {
  if (output.dtype == DType::Undefined)
    refuse("the type of this output is not known: declare it in the model", OrtErrorCode::Fail);
  const std::optional<Tensor>& alias = output.alias;
  if (alias && alias->dtype() == output.dtype && std::cmp_equal(alias->size(), shape.element_count()) &&
      TensorAccess::device(*alias) == memory) {
    return from_engine(alias->reshaped(shape));
  }
  // Packing reads the elements.
  const bool is_zeroed = memory == nullptr && Dense::is_packed(output.dtype);
  return from_engine(is_zeroed ? Tensor(output.dtype, shape) : allocate_tensor(output.dtype, shape, memory));
}

OrtValue* handle_of(KernelContextObject& context, KernelContextObject::Operand& operand) {
  if (operand.handle == nullptr && operand.value) operand.handle = context.lent->lend(operand.value);
  return operand.handle;
}

std::shared_ptr<const KernelHost> host_of(const OrtKernelContext* context) {
  return OpenContext(context)->info->host;
}

KernelHost::Stream stream_of(const OrtKernelContext* context) {
  const std::shared_ptr<const KernelHost> host = host_of(context);
  return host->stream ? host->stream() : KernelHost::Stream();
}

}  // namespace

OpenContext::OpenContext(const OrtKernelContext* handle) : Locked(handle) {
  if ((*this)->workers == nullptr) handles::refuse_handle(HandleKind::KernelContext, handle);
}

void KernelContext_GetInputCount(const OrtKernelContext* context, size_t* out) {
  result(out) = OpenContext(context)->inputs.size();
}

void KernelContext_GetOutputCount(const OrtKernelContext* context, size_t* out) {
  result(out) = OpenContext(context)->outputs.size();
}

// An input past the end is one that the node omits.
void KernelContext_GetInput(const OrtKernelContext* handle, size_t index, const OrtValue** out) {
  const OpenContext context(handle);
  result(out) = index < context->inputs.size() ? handle_of(*context, context->inputs[index]) : nullptr;
}

void KernelContext_GetOutput(OrtKernelContext* handle, size_t index, const int64_t* sizes, size_t rank,
                             OrtValue** out) {
  result(out) = nullptr;
  const Shape shape = shape_from(sizes, rank);
  KernelContextObject::Operand wanted;
  const DeviceMemory* memory = nullptr;
  {
    const OpenContext context(handle);
    if (index >= context->outputs.size() || context->info->outputs[index].name.empty()) return;
    wanted = context->outputs[index];
    memory = context->info->outputs[index].memory;
  }
  // Allocating may call a provider, so it happens without the lock.
  if (!wanted.value) wanted.value = make_output(wanted, shape, memory);
  const OpenContext context(handle);
  KernelContextObject::Operand& output = context->outputs[index];
  if (!output.value) output.value = wanted.value;
  if (output.value->dense.shape() != shape) {
    refuse(
        format_text("output {} has the shape {} already, and cannot get {}", index, output.value->dense.shape(), shape),
        OrtErrorCode::Fail);
  }
  *out = handle_of(*context, output);
}

// The caller's tensors are written after the kernel has passed its checks, so it sees only what it has made itself.
void KernelContext_GetPreallocatedOutput(const OrtKernelContext* handle, size_t index, OrtValue** out) {
  const OpenContext context(handle);
  check_index(index, context->outputs.size());
  result(out) = handle_of(*context, context->outputs[index]);
}

void KernelContext_GetLogger(const OrtKernelContext* handle, const OrtLogger** out) {
  const OpenContext context(handle);
  if (context->logger == nullptr) {
    auto log = std::make_shared<SessionLog>(context->info->host->log);
    if (const RunSettings* run = current_run()) {
      if (run->log_level) log->level = run->log_level;
      if (!run->tag.empty()) log->id = run->tag;
    }
    context->logger = context->lent->lend(std::move(log));
  }
  result(out) = context->logger;
}

void KernelContext_GetAllocator(const OrtKernelContext* context, const OrtMemoryInfo* info, OrtAllocator** out) {
  result(out) = host_of(context)->allocator_for(info);
}

// The kernel frees it, with the allocator of that memory.
void KernelContext_GetScratchBuffer(const OrtKernelContext* context, const OrtMemoryInfo* info, size_t bytes,
                                    void** out) {
  AllocatorAlloc(host_of(context)->allocator_for(info), bytes, out);
}

void KernelContext_GetGPUComputeStream(const OrtKernelContext* context, void** out) {
  result(out) = stream_of(context).native;
}

void KernelContext_GetSyncStream(const OrtKernelContext* context, OrtSyncStream** out) {
  result(out) = stream_of(context).handle;
}

// The first resource of each GPU provider is its stream. The others are the handles of libraries that ferrule does not
// use.
void KernelContext_GetResource(const OrtKernelContext* context, int /*version*/, int id, void** out) {
  constexpr int kCudaStream = 10000;
  result(out) = stream_of(context).native;
  if (*out == nullptr || id != kCudaStream) refuse("Failed to fetch a stream hosting the requested resource");
}

void KernelContext_ParallelFor(const OrtKernelContext* context, void (*function)(void*, size_t), size_t total,
                               size_t batches, void* state) {
  Workers& workers = *OpenContext(context)->workers;
  if (total > 0 && function == nullptr) refuse_null("the function");
  // Without a limit, a few tasks for each thread are enough to even out the work.
  const size_t tasks = std::min({total, batches > 0 ? batches : total, 16 * static_cast<size_t>(workers.count())});
  workers.run(static_cast<int64_t>(tasks), [&](int64_t task, int /*worker*/) {
    const auto start = [&](size_t part) { return total / tasks * part + std::min(part, total % tasks); };
    for (size_t index = start(static_cast<size_t>(task)); index < start(static_cast<size_t>(task) + 1); ++index)
      function(state, index);
  });
}

}  // namespace ferrule::ort
