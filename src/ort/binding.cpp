// IoBinding: the inputs and outputs of a run, named beforehand.
#include <algorithm>

#include "ort/memory_info.h"
#include "ort/run.h"

namespace ferrule::ort {
namespace {

// It keeps the model's description and not its session, so that releasing the session frees the weights.
struct BindingObject : Object<OrtIoBinding, HandleKind::IoBinding> {
  std::mutex mutex;
  ModelInfo model;
  Arguments inputs;
  // An output that is bound to a device has no value here, so each run makes a new one, of whatever shape.
  Arguments outputs;
  // As `outputs`, with the values of the last run.
  Arguments results;
};
using Binding = Locked<BindingObject>;

void bind(Arguments& bound, const Argument& argument) {
  const auto entry = std::ranges::find(bound, argument.name, &Argument::name);
  if (entry == bound.end()) return bound.push_back(argument);
  entry->value = argument.value;
}

void bind_output(OrtIoBinding* handle, const char* name, std::shared_ptr<ValueObject> value) {
  const Argument output{required(name, "the name"), std::move(value)};
  const Binding binding(handle);
  bind(binding->results, output);
  bind(binding->outputs, output);
}

bool declares(const List<ValueInfo>& values, const std::string& name) {
  return std::ranges::find(values, name, &ValueInfo::name) != values.end();
}

}  // namespace

void CreateIoBinding(OrtSession* session, OrtIoBinding** out) {
  auto binding = std::make_shared<BindingObject>();
  binding->model = Pin<SessionObject>(session)->info;
  publish(out, std::move(binding));
}

void ReleaseIoBinding(OrtIoBinding* binding) {
  release<BindingObject>(binding);
}

void BindInput(OrtIoBinding* handle, const char* name, const OrtValue* value) {
  const Argument input{required(name, "the name"), Pin<ValueObject>(value).share()};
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
  check_host_memory(memory);
  bind_output(binding, name, nullptr);
}

void ClearBoundInputs(OrtIoBinding* binding) {
  Binding(binding)->inputs.clear();
}

void ClearBoundOutputs(OrtIoBinding* handle) {
  const Binding binding(handle);
  binding->outputs.clear();
  binding->results.clear();
}

// On the CPU there is nothing to wait for.
void SynchronizeBoundInputs(OrtIoBinding* binding) {
  check_handle<BindingObject>(binding);
}

void SynchronizeBoundOutputs(OrtIoBinding* binding) {
  check_handle<BindingObject>(binding);
}

void RunWithBinding(OrtSession* session, const OrtRunOptions* options, const OrtIoBinding* handle) {
  const Binding binding(handle);
  Arguments results = binding->outputs;
  run(*Pin<SessionObject>(session), settings_of(options), binding->inputs, results);
  binding->results = std::move(results);
}

// The names lie end to end, with nothing between them.
void GetBoundOutputNames(const OrtIoBinding* handle, OrtAllocator* allocator, char** names, size_t** lengths,
                         size_t* count) {
  const Binding binding(handle);
  const Allocator source(allocator);
  result(names) = nullptr;
  result(lengths) = nullptr;
  result(count) = 0;
  if (binding->outputs.empty()) return;
  auto sizes = source.allocate<size_t>(binding->outputs.size());
  std::string joined;
  for (size_t i = 0; i < binding->outputs.size(); ++i) {
    joined += binding->outputs[i].name;
    sizes.get()[i] = binding->outputs[i].name.size();
  }
  *names = source.copy(joined).release();
  *lengths = sizes.release();
  *count = binding->outputs.size();
}

void GetBoundOutputValues(const OrtIoBinding* handle, OrtAllocator* allocator, OrtValue*** out, size_t* count) {
  Arguments results = Binding(handle)->results;
  result(out) = nullptr;
  result(count) = 0;
  for (Argument& output : results) {
    if (!output.value) output.value = from_engine(Value());
  }
  auto handles = Allocator(allocator).allocate<OrtValue*>(results.size());
  std::fill_n(handles.get(), results.size(), nullptr);
  publish_outputs(results, handles.get());
  *out = handles.release();
  *count = results.size();
}

}  // namespace ferrule::ort
