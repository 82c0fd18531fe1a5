#include "environment.h"

#include <cstdio>

#include "devices.h"
#include "gil.h"
#include "ops/generate/seed.h"
#include "options.h"
#include "ort/env.h"

namespace ferrule::python {
namespace {

// Waiting for the GIL on one of the engine's threads could stall the run that holds it.
void log_to_python(void* /*context*/, ort::OrtLoggingLevel level, const char* category, const char* id,
                   const char* location, const char* message) {
  if (Py_IsInitialized() == 0 || PyGILState_GetThisThreadState() == nullptr)
    return void(std::fprintf(stderr, "%s\n", message));
  const nb::gil_scoped_acquire gil;
  const nb::error_scope pending;
  try {
    nb::module_::import_("ferrule._environment")
        .attr("_log")(static_cast<int>(level), to_text(category), to_text(id), to_text(location), to_text(message));
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("the logger's callback");
  }
}

void log_to_callback(bool has_callback) {
  ort::Pin<ort::EnvObject>(environment())->logger->set_function(has_callback ? log_to_python : nullptr);
}

void set_log_level(int level) {
  ort::UpdateEnvWithCustomLogLevel(environment(), ort::checked_level(level));
}

void set_global_threads(int count) {
  ort::Pin<ort::EnvObject>(environment())->set_threads({.count = count});
}

void check_operator_library(nb::handle path) {
  ort::OrtSessionOptions* options = nullptr;
  ort::CreateSessionOptions(&options);
  const Handle<ort::OrtSessionOptions> owner(options, ort::ReleaseSessionOptions);
  ort::RegisterCustomOpsLibrary_V2(options, c_text(path).c_str());
}

void register_allocator(nb::handle provider, nb::handle memory) {
  ort::CreateAndRegisterAllocatorV2(environment(), c_text(provider).c_str(), to_memory_info(memory), nullptr, nullptr,
                                    nullptr, 0);
}

}  // namespace

ort::OrtEnv* environment() {
  static ort::OrtEnv* handle = nullptr;
  if (handle == nullptr) ort::CreateEnv(ort::OrtLoggingLevel::Warning, "Default", &handle);
  return handle;
}

void add_environment(nb::module_& module) {
  module.def("set_log_level", set_log_level);
  module.def("log_to_callback", log_to_callback);
  module.def("set_global_threads", set_global_threads);
  module.def("set_seed", set_default_seed);
  module.def("check_operator_library", check_operator_library);
  module.def("register_allocator", register_allocator);
}

}  // namespace ferrule::python
