#include "ort/run.h"

#include <algorithm>

#include "ferrule/error.h"
#include "ort/adapter.h"
#include "ort/status.h"

namespace ferrule::ort {
namespace {

// Whether the engine can write every preallocated output itself. Otherwise all of them get a copy of their result once
// each is known to fit, so that a failure changes none.
bool can_bind_in_engine(const Arguments& outputs) {
  return std::ranges::all_of(outputs, [](const Argument& output) {
    return !output.value || (output.value->kind == Kind::Tensor && output.value->dense.is_direct());
  });
}

void check_fits(const Argument& output, ValueObject& found) {
  ValueObject& target = *output.value;
  if (target.kind == found.kind && target.kind != Kind::SparseTensor && target.dense.dtype() == found.dense.dtype() &&
      target.dense.shape() == found.dense.shape()) {
    return;
  }
  throw RunError(ErrorCode::RunFailed,
                 "the value given for the output " + output.name + " does not fit: expected " +
                     to_string(found.to_engine()) + ", found " + to_string(target.to_engine()),
                 ErrorDetail::OutputMismatch);
}

void copy_result(ValueObject& target, ValueObject& found) {
  if (target.kind == Kind::Tensor) return target.dense.assign(found.dense);
  const std::scoped_lock lock(target.mutex);
  target.container.swap(found.container);
  target.container_type = found.container_type;
}

void run_profiled(const Session& engine, Profile& profile, RunOptions options, std::span<const NamedValue> inputs,
                  std::span<NamedValue> outputs) {
  const auto start = Profile::Clock::now();
  options.on_step = [&](const StepTiming& step) { profile.add_step(step); };
  engine.run(inputs, outputs, options);
  profile.add_phase("model_run", start);
}

void log_run(const SessionLog& log, const RunSettings& settings, OrtLoggingLevel severity, const char* message) {
  if (!log.wants(severity, settings.log_level)) return;
  log.logger->write(severity, settings.tag.empty() ? log.id : settings.tag, "Run", message);
}

class CurrentRun {
 public:
  explicit CurrentRun(const RunSettings& settings) : outer_(std::exchange(current_run(), &settings)) {}
  CurrentRun(const CurrentRun&) = delete;
  CurrentRun& operator=(const CurrentRun&) = delete;
  ~CurrentRun() { current_run() = outer_; }

 private:
  const RunSettings* outer_;
};

// A result in the memory that its caller wants.
std::shared_ptr<ValueObject> delivered(const SessionObject& session, const Argument& output, const Value& result) {
  const auto declared = session.other_outputs.find(output.name);
  const bool moves = result.kind() == Kind::Tensor && !output.value;
  auto found = from_engine(moves ? moved_to(result.tensor(), output.device.get()) : result,
                           declared != session.other_outputs.end() ? declared->second : Type());
  if (!moves || !session.env_allocator || output.device || found->kind != Kind::Tensor) return found;
  const Allocator allocator(session.env_allocator.get());
  return std::make_shared<ValueObject>(found->dense.clone(allocator), allocator.memory());
}

Arguments arguments(const char* const* names, const OrtValue* const* values, size_t count, bool are_inputs) {
  const auto given_names = array(names, count, "an array of names");
  const auto given_values = array(values, count, "an array of values");
  Arguments list(count);
  for (size_t i = 0; i < count; ++i) {
    list[i].name = required(given_names[i], are_inputs ? "an input's name" : "an output's name");
    if (given_values[i] != nullptr) {
      list[i].value = Pin<ValueObject>(given_values[i]).share();
    } else if (are_inputs) {
      refuse("NULL input supplied for input " + list[i].name);
    }
  }
  return list;
}

}  // namespace

void run(SessionObject& session, const RunSettings& settings, std::span<const NamedValue> inputs,
         std::span<NamedValue> outputs, bool keeps_on_device) {
  const CurrentRun current(settings);
  std::vector<NamedValue> adapted;
  if (!settings.adapters.empty()) {
    adapted.assign(inputs.begin(), inputs.end());
    for (const std::shared_ptr<const Adapter>& adapter : settings.adapters) {
      for (const auto& [name, tensor] : adapter->parameters) adapted.push_back({name, tensor.tensor()});
    }
    inputs = adapted;
  }
  const RunOptions options{.stop = settings.stop,
                           .should_stop = settings.should_stop,
                           .write_in_place = settings.writes_in_place.value_or(session.writes_in_place),
                           .keep_on_device = keeps_on_device};
  try {
    if (session.profile && session.profile->is_recording()) {
      run_profiled(session.engine(), *session.profile, options, inputs, outputs);
    } else if (settings.profile_prefix) {
      Profile profile(*settings.profile_prefix);
      run_profiled(session.engine(), profile, options, inputs, outputs);
      profile.finish();
    } else {
      session.engine().run(inputs, outputs, options);
    }
  } catch (const RunError& error) {
    if (error.code() == ErrorCode::Cancelled) {
      refuse("Exiting due to terminate flag being set to true.", OrtErrorCode::Fail);
    }
    log_run(session.log, settings, OrtLoggingLevel::Error, error.what());
    throw;
  }
  log_run(session.log, settings, OrtLoggingLevel::Verbose, "The run finished.");
}

void run(SessionObject& session, const RunSettings& settings, const Arguments& inputs, Arguments& outputs) {
  if (outputs.empty()) refuse("At least one output should be requested.");
  std::vector<NamedValue> values;
  values.reserve(inputs.size() + outputs.size());
  for (const Argument& input : inputs) values.push_back({input.name, input.value->to_engine()});
  const bool binds = can_bind_in_engine(outputs);
  for (const Argument& output : outputs) {
    values.push_back({output.name, binds && output.value ? output.value->dense.storage() : Value()});
  }
  const auto results = std::span(values).subspan(inputs.size());
  run(session, settings, std::span(values).first(inputs.size()), results,
      std::ranges::any_of(outputs, [](const Argument& output) { return output.device != nullptr; }));

  std::vector<std::pair<ValueObject*, std::shared_ptr<ValueObject>>> copies;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (binds && outputs[i].value) continue;
    auto found = delivered(session, outputs[i], results[i].value);
    if (outputs[i].value) {
      check_fits(outputs[i], *found);
      copies.emplace_back(outputs[i].value.get(), std::move(found));
    } else {
      outputs[i].value = std::move(found);
    }
  }
  for (const auto& [target, found] : copies) copy_result(*target, *found);
}

void publish_outputs(const Arguments& outputs, OrtValue** handles) {
  std::vector<OrtValue*> opened(outputs.size());
  try {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (handles[i] == nullptr) opened[i] = open_handle(outputs[i].value);
    }
  } catch (...) {
    for (OrtValue* handle : opened) release<ValueObject>(handle);
    throw;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (opened[i] != nullptr) handles[i] = opened[i];
  }
}

void Run(OrtSession* handle, const OrtRunOptions* options, const char* const* input_names,
         const OrtValue* const* input_values, size_t input_count, const char* const* output_names, size_t output_count,
         OrtValue** output_values) {
  const SessionPin session(handle);
  const Arguments inputs = arguments(input_names, input_values, input_count, true);
  Arguments outputs = arguments(output_names, output_values, output_count, false);
  run(*session, settings_of(options), inputs, outputs);
  publish_outputs(outputs, output_values);
}

// Of the caller's arguments, only the array for the outputs is used after this returns.
void RunAsync(OrtSession* handle, const OrtRunOptions* options, const char* const* input_names,
              const OrtValue* const* input_values, size_t input_count, const char* const* output_names,
              size_t output_count, OrtValue** output_values, RunAsyncCallbackFn callback, void* context) {
  if (callback == nullptr) refuse_null("the callback");
  const SessionPin pin(handle);
  pin->queue->add([=, session = pin.share(), settings = settings_of(options),
                   inputs = arguments(input_names, input_values, input_count, true),
                   outputs = arguments(output_names, output_values, output_count, false)]() mutable {
    OrtStatus* status = nullptr;
    try {
      run(*session, settings, inputs, outputs);
      publish_outputs(outputs, output_values);
    } catch (...) {
      status = status_of_exception("RunAsync");
    }
    // Once called back, the caller may destroy the allocators of these values, or end the process.
    inputs.clear();
    outputs.clear();
    session.reset();
    try {
      callback(context, output_values, status == nullptr ? output_count : 0, status);
    } catch (...) {
      log_exception(OrtLoggingLevel::Error, "RunAsync's callback");
    }
  });
}

}  // namespace ferrule::ort
