#include "ort/custom/kernel.h"

#include "graph/weight_store.h"
#include "ort/memory_info.h"

namespace ferrule::ort {
namespace {

std::shared_ptr<ValueObject> lent_input(const Operand& operand) {
  const TensorView& view = operand.view;
  if (view.dtype == DType::Undefined) return from_engine(operand.value);
  return from_engine(TensorAccess::adopt(view.dtype, view.shape, {std::shared_ptr<void>(), view.memory}, view.device));
}

// Ends a call, whatever a kernel has kept of it.
class ContextScope {
 public:
  explicit ContextScope(std::shared_ptr<KernelContextObject> context)
      : context_(std::move(context)), handle_(open_handle(context_)) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    handles::close(HandleKind::KernelContext, handle_);
    std::unique_ptr<LentHandles> lent;
    const std::scoped_lock lock(context_->mutex);
    context_->workers = nullptr;
    lent.swap(context_->lent);
  }

  OrtKernelContext* handle() const { return handle_; }

 private:
  std::shared_ptr<KernelContextObject> context_;
  OrtKernelContext* handle_;
};

}  // namespace

OrtAllocator* KernelHost::allocator_for(const OrtMemoryInfo* info) const {
  if (is_host_memory(info)) return built_in_allocator(OrtAllocatorType::Device);
  if (!memory || memory->space() != space_of(info)) refuse("No requested allocator available");
  return allocator.get();
}

std::shared_ptr<ValueObject> Uploads::find(const EdgePtr& constant, const DeviceMemory* memory) {
  std::shared_ptr<ValueObject>& value = values_[{constant, memory}];
  if (!value)
    value = from_engine(memory != nullptr ? moved_to(constant->weight().load(), memory)
                                          : shared_tensor(constant->weight()));
  return value;
}

ForeignKernel::ForeignKernel(Node& node, std::shared_ptr<const KernelHost> host, Assignment where, int since_version,
                             Uploads& uploads)
    : rule_(node.op), where_(std::move(where)), constants_(node.inputs().size()), info_handle_(lent_.lend(info_)) {
  where_.inputs.resize(node.inputs().size());
  where_.outputs.resize(node.outputs().size());
  KernelInfoObject& info = *info_;
  info.logger = info.lent.lend(std::make_shared<SessionLog>(host->log));
  info.host = std::move(host);
  info.node_name = node.name;
  info.op_type = node.op_type;
  info.domain = written_domain(node.domain);
  info.since_version = since_version;
  info.attributes = node.attributes;
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const EdgePtr edge = node.input(index);
    KernelInfoObject::Operand& input = info.inputs.emplace_back();
    if (!edge) continue;
    input = {edge->name, edge->fact.type(), where_.inputs[index]};
    if (!edge->is_constant()) continue;
    input.constant = uploads.find(edge, input.memory);
    input.constant_handle = info.lent.lend(input.constant);
    constants_[index] = {.dtype = edge->fact.dtype, .dims = edge->fact.dims};
    node.set_input(index, nullptr);
  }
  for (const EdgePtr& output : node.outputs()) {
    is_used_.push_back(!output->uses().empty());
    info.outputs.push_back({output->name, output->fact.type(), where_.outputs[info.outputs.size()]});
  }
}

void ForeignKernel::set_kernel(Compute compute, std::map<size_t, size_t> aliases) {
  compute_ = std::move(compute);
  aliases_ = std::move(aliases);
}

void ForeignKernel::forget_constant(size_t index) {
  KernelInfoObject::Operand& input = info_->inputs.at(index);
  handles::close(HandleKind::Value, std::exchange(input.constant_handle, nullptr));
  input.constant.reset();
}

void ForeignKernel::infer_types(const Inference& node) const {
  apply_rule(&Operator::infer_types, node);
}

void ForeignKernel::infer_shapes(const Inference& node) const {
  apply_rule(&Operator::infer_shapes, node);
}

void ForeignKernel::apply_rule(void (Operator::*rule)(const Inference&) const, const Inference& node) const {
  std::vector<const Fact*> inputs;
  for (const std::optional<Fact>& constant : constants_) {
    inputs.push_back(constant ? &*constant : node.has_input(inputs.size()) ? &node.input(inputs.size()) : nullptr);
  }
  (*rule_.*rule)(node.with_inputs(inputs));
}

void ForeignKernel::run(const Call& call) const {
  const auto context = std::make_shared<KernelContextObject>();
  context->info = info_;
  context->workers = &call.workers();
  for (size_t index = 0; index < info_->inputs.size(); ++index) {
    context->inputs.push_back(
        {call.has_input(index) ? lent_input(call.operand(index)) : info_->inputs[index].constant});
  }
  for (size_t index = 0; index < call.output_count(); ++index)
    context->outputs.push_back({.dtype = call.output(index).dtype});
  for (const auto& [output, input] : aliases_) {
    const bool is_owned =
        output < call.output_count() && call.has_input(input) && call.operand(input).value.kind() == Kind::Tensor;
    if (is_owned) context->outputs[output].alias = call.operand(input).value.tensor();
  }

  compute_(ContextScope(context).handle());

  for (size_t index = 0; index < call.output_count(); ++index) {
    if (const std::shared_ptr<ValueObject>& given = context->outputs[index].value) {
      call.set_output(index, given->to_engine());
    } else {
      require(!is_used_[index], "the kernel gave no output {}", index);
      call.set_output(index, Value());
    }
  }
}

}  // namespace ferrule::ort
