#include "ort/run.h"

#include "ort/status.h"

namespace ferrule::ort {
namespace {

// Anything else that a caller preallocated gets a copy of the result.
bool is_written_in_place(const Argument& output) {
  return output.value && output.value->kind == Kind::Tensor && output.value->dense.is_direct();
}

void copy_result(const Argument& output, ValueObject& found) {
  ValueObject& target = *output.value;
  const bool fits = target.kind == found.kind && target.kind != Kind::SparseTensor &&
                    target.dense.dtype() == found.dense.dtype() && target.dense.shape() == found.dense.shape();
  if (!fits) {
    refuse("the value given for the output " + output.name + " is " + to_string(target.to_engine()) +
               ", but the result is " + to_string(found.to_engine()),
           OrtErrorCode::RuntimeException);
  }
  if (target.kind == Kind::Tensor) return target.dense.assign(found.dense);
  const std::scoped_lock lock(target.mutex);
  target.container = std::move(found.container);
  target.container_type = found.container_type;
}

void run_engine(SessionObject& session, const RunOptions& options, const Arguments& inputs, Arguments& outputs) {
  if (outputs.empty()) refuse("At least one output should be requested.");
  std::vector<NamedValue> values;
  values.reserve(inputs.size() + outputs.size());
  for (const Argument& input : inputs) values.push_back({input.name, input.value->to_engine()});
  for (const Argument& output : outputs) {
    values.push_back({output.name, is_written_in_place(output) ? output.value->dense.storage() : Value()});
  }
  const auto results = std::span(values).subspan(inputs.size());
  session.engine.run(std::span(values).first(inputs.size()), results, options);

  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_written_in_place(outputs[i])) continue;
    const auto declared = session.other_outputs.find(outputs[i].name);
    auto found = from_engine(results[i].value, declared != session.other_outputs.end() ? declared->second : Type());
    if (outputs[i].value) {
      copy_result(outputs[i], *found);
    } else {
      outputs[i].value = std::move(found);
    }
  }
}

void run_profiled(SessionObject& session, Profile& profile, RunOptions options, const Arguments& inputs,
                  Arguments& outputs) {
  const auto start = Profile::Clock::now();
  options.on_step = [&](const StepTiming& step) { profile.add_step(step); };
  run_engine(session, options, inputs, outputs);
  profile.add_phase("model_run", start);
}

void log_run(SessionObject& session, const RunSettings& settings, OrtLoggingLevel severity, const char* message) {
  if (!session.logs(severity, settings.log_level)) return;
  session.logger->write(severity, settings.tag.empty() ? session.log_id : settings.tag, "Run", message);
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

void run(SessionObject& session, const RunSettings& settings, const Arguments& inputs, Arguments& outputs) {
  const RunOptions options{.stop = settings.stop};
  try {
    if (session.profile && session.profile->is_recording()) {
      run_profiled(session, *session.profile, options, inputs, outputs);
    } else if (settings.profile_prefix) {
      Profile profile(*settings.profile_prefix);
      run_profiled(session, profile, options, inputs, outputs);
      profile.finish();
    } else {
      run_engine(session, options, inputs, outputs);
    }
  } catch (const RunError& error) {
    if (error.code() == ErrorCode::Cancelled) {
      refuse("Exiting due to terminate flag being set to true.", OrtErrorCode::Fail);
    }
    log_run(session, settings, OrtLoggingLevel::Error, error.what());
    throw;
  }
  log_run(session, settings, OrtLoggingLevel::Verbose, "The run finished.");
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
  const Pin<SessionObject> session(handle);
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
  const Pin<SessionObject> pin(handle);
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
