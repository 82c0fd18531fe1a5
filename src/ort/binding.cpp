// IoBinding: the inputs and outputs of a run, named beforehand.
#include <algorithm>

#include "ort/providers/memory.h"
#include "ort/run.h"

namespace ferrule::ort {
namespace {

// It keeps the model's description and not its session, so that releasing the session frees the weights.
struct BindingObject : Object<OrtIoBinding, HandleKind::IoBinding> {
  Mutex mutex;
  ModelInfo model;
  Arguments inputs;
  // An output that is bound to a device has no value here: it takes whatever shape a run gives.
  Arguments outputs;
  // As `outputs`, with the values of the last run.
  Arguments results;
};
using Binding = Locked<BindingObject>;

// Leaves the value that was bound before in `argument`. Freeing it may call a caller's allocator, which must not happen
// under the binding's lock.
void bind(Arguments& bound, Argument& argument) {
  const auto entry = std::ranges::find(bound, argument.name, &Argument::name);
  if (entry == bound.end()) return bound.push_back(std::move(argument));
  entry->value.swap(argument.value);
  entry->device.swap(argument.device);
}

void bind_output(OrtIoBinding* handle, const char* name, std::shared_ptr<ValueObject> value,
                 std::shared_ptr<const DeviceMemory> device = nullptr) {
  Argument output{required(name, "the name"), std::move(value), std::move(device)};
  Argument result = output;
  const Binding binding(handle);
  // With room in both, the two lists cannot get out of step.
  binding->results.reserve(binding->results.size() + 1);
  binding->outputs.reserve(binding->outputs.size() + 1);
  bind(binding->results, result);
  bind(binding->outputs, output);
}

// Programs fetch an output's value once, and expect ONNX Runtime's later runs to write into it. So a result is copied
// into the last one while a caller holds that, and it fits.
// That copy is left to the caller, since it may call a provider and the binding is locked.
bool keep_result(std::shared_ptr<ValueObject>& last, std::shared_ptr<ValueObject>& result) {
  const bool is_reused = last.use_count() > 1 && last->kind == Kind::Tensor && result->kind == Kind::Tensor &&
                         last->memory == result->memory && last->dense.dtype() == result->dense.dtype() &&
                         last->dense.shape() == result->dense.shape();
  if (!is_reused) last.swap(result);
  return is_reused;
}

bool declares(const List<ValueInfo>& values, const std::string& name) {
  return std::ranges::find(values, name, &ValueInfo::name) != values.end();
}

}  // namespace

void CreateIoBinding(OrtSession* session, OrtIoBinding** out) {
  auto binding = std::make_shared<BindingObject>();
  binding->model = SessionPin(session)->info;
  publish(out, std::move(binding));
}

void ReleaseIoBinding(OrtIoBinding* binding) {
  release<BindingObject>(binding);
}

void BindInput(OrtIoBinding* handle, const char* name, const OrtValue* value) {
  Argument input{required(name, "the name"), Pin<ValueObject>(value).share()};
  const Binding binding(handle);
  if (!declares(binding->model.inputs, input.name) && !declares(binding->model.optional_inputs, input.name)) {
    refuse("Failed to find input name in the mapping: " + input.name, OrtErrorCode::Fail);
  }
  bind(binding->inputs, input);
}

void BindOutput(OrtIoBinding* binding, const char* name, const OrtValue* value) {
  bind_output(binding, name, Pin<ValueObject>(value).share());
}

void BindOutputToDevice(OrtIoBinding* binding, const char* name, const OrtMemoryInfo* memory) {
  bind_output(binding, name, nullptr, memory_for(memory));
}

void ClearBoundInputs(OrtIoBinding* binding) {
  Arguments inputs;
  Binding(binding)->inputs.swap(inputs);
}

void ClearBoundOutputs(OrtIoBinding* handle) {
  Arguments outputs;
  Arguments results;
  const Binding binding(handle);
  binding->outputs.swap(outputs);
  binding->results.swap(results);
}

// Runs and copies are complete when they return, so there is nothing to wait for.
void SynchronizeBoundInputs(OrtIoBinding* binding) {
  check_handle<BindingObject>(binding);
}

void SynchronizeBoundOutputs(OrtIoBinding* binding) {
  check_handle<BindingObject>(binding);
}

// The binding is not locked during the run, so another thread may change it meanwhile.
void RunWithBinding(OrtSession* session, const OrtRunOptions* options, const OrtIoBinding* handle) {
  const Pin<BindingObject> binding(handle);
  std::unique_lock lock(binding->mutex);
  const Arguments inputs = binding->inputs;
  Arguments results = binding->outputs;
  lock.unlock();
  run(*SessionPin(session), settings_of(options), inputs, results);

  std::vector<std::pair<std::shared_ptr<ValueObject>, size_t>> copies;
  lock.lock();
  for (size_t i = 0; i < std::min(results.size(), binding->outputs.size()); ++i) {
    const Argument& output = binding->outputs[i];
    if (output.value || output.name != results[i].name) continue;
    std::shared_ptr<ValueObject>& last = binding->results[i].value;
    if (keep_result(last, results[i].value)) copies.emplace_back(last, i);
  }
  lock.unlock();
  for (const auto& [last, position] : copies) last->dense.assign(results[position].value->dense);
}

// The names lie end to end, with nothing between them.
void GetBoundOutputNames(const OrtIoBinding* handle, OrtAllocator* allocator, char** names, size_t** lengths,
                         size_t* count) {
  const Arguments outputs = Binding(handle)->outputs;
  const Allocator source(allocator);
  result(names) = nullptr;
  result(lengths) = nullptr;
  result(count) = 0;
  if (outputs.empty()) return;
  source.host_memory();
  auto sizes = source.allocate<size_t>(outputs.size());
  std::string joined;
  for (size_t i = 0; i < outputs.size(); ++i) {
    joined += outputs[i].name;
    sizes.get()[i] = outputs[i].name.size();
  }
  *names = source.copy(joined).release();
  *lengths = sizes.release();
  *count = outputs.size();
}

void GetBoundOutputValues(const OrtIoBinding* handle, OrtAllocator* allocator, OrtValue*** out, size_t* count) {
  Arguments results = Binding(handle)->results;
  result(out) = nullptr;
  result(count) = 0;
  for (Argument& output : results) {
    if (!output.value) output.value = from_engine(Value());
  }
  Allocator(allocator).host_memory();
  auto handles = Allocator(allocator).allocate<OrtValue*>(results.size());
  std::fill_n(handles.get(), results.size(), nullptr);
  publish_outputs(results, handles.get());
  *out = handles.release();
  *count = results.size();
}

}  // namespace ferrule::ort
