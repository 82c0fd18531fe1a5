// ModelCompiler: saving a model with the parts that providers have compiled.
#include "environment.h"
#include "gil.h"
#include "options.h"
#include "ort/value.h"

namespace ferrule::python {
namespace {

nb::handle function_at(void* state) {
  return static_cast<PyObject*>(state);
}

ort::OrtStatus* write_model(void* state, const void* data, size_t size) {
  return call_python([&] { function_at(state)(nb::bytes(data, size)); });
}

ort::OrtStatus* write_context(void* state, const char* name, const void* data, size_t size) {
  return call_python([&] { function_at(state)(to_text(name), nb::bytes(data, size)); });
}

ort::OrtStatus* locate(void* state, const char* name, const ort::OrtValue* value,
                       const ort::OrtExternalInitializerInfo* /*old*/, ort::OrtExternalInitializerInfo** place) {
  return call_python([&] {
    const nb::object found =
        function_at(state)(to_text(name), to_python(ort::Pin<ort::ValueObject>(value)->to_engine().clone()));
    if (found.is_none()) return;
    ort::CreateExternalInitializerInfo(c_text(nb::object(found[0])).c_str(), nb::cast<std::int64_t>(found[1]),
                                       nb::cast<size_t>(found[2]), place);
  });
}

// ModelCompiler._compile makes `job`.
void compile(const nb::dict& settings, const nb::dict& job) {
  Owners owners;
  ort::OrtEnv* env = environment();
  ort::OrtModelCompilationOptions* options = nullptr;
  ort::CreateModelCompilationOptionsFromSessionOptions(env, to_options(settings, owners).get(), &options);
  const Handle<ort::OrtModelCompilationOptions> owner(options, ort::ReleaseModelCompilationOptions);
  const auto has = [&](const char* name) { return job.contains(name) && !job[name].is_none(); };
  const auto text = [&](const char* name) { return c_text(nb::object(job[name])); };

  if (has("path")) ort::ModelCompilationOptions_SetInputModelPath(options, text("path").c_str());
  if (has("content")) {
    const auto content = nb::cast<nb::bytes>(job["content"]);
    ort::ModelCompilationOptions_SetInputModelFromBuffer(options, content.data(), content.size());
  }
  ort::ModelCompilationOptions_SetEpContextEmbedMode(options, nb::cast<bool>(job["embeds"]));
  ort::ModelCompilationOptions_SetFlags(options, nb::cast<std::uint32_t>(job["flags"]));
  ort::ModelCompilationOptions_SetGraphOptimizationLevel(
      options, static_cast<ort::GraphOptimizationLevel>(nb::cast<int>(job["level"])));
  if (has("data_file"))
    ort::ModelCompilationOptions_SetOutputModelExternalInitializersFile(options, text("data_file").c_str(),
                                                                        nb::cast<size_t>(job["threshold"]));
  if (has("locate"))
    ort::ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc(options, locate, job["locate"].ptr());
  if (has("folder"))
    ort::ModelCompilationOptions_SetEpContextBinaryInformation(options, text("folder").c_str(), text("name").c_str());
  if (has("write_context"))
    ort::ModelCompilationOptions_SetEpContextDataWriteFunc(options, write_context, job["write_context"].ptr());
  if (has("output")) ort::ModelCompilationOptions_SetOutputModelPath(options, text("output").c_str());
  if (has("write")) ort::ModelCompilationOptions_SetOutputModelWriteFunc(options, write_model, job["write"].ptr());

  const ReleasedGil released;
  ort::CompileModel(env, options);
}

}  // namespace

void add_compiler(nb::module_& module) {
  module.def("compile", compile);
}

}  // namespace ferrule::python
