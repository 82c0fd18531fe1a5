#include "sessions.h"

#include "environment.h"
#include "gil.h"
#include "options.h"
#include "ort/value.h"
#include "values.h"

namespace ferrule::python {
namespace {

using namespace nb::literals;

PythonSession load(nb::handle model, bool is_path, const nb::dict& given, const Stop* stop) {
  Owners owners;
  ort::SessionSettings settings = ort::settings_of(to_options(given, owners).get());
  if (stop != nullptr) settings.cancel_load = stop->source;
  const auto bytes = nb::cast<nb::bytes>(model);
  const std::string_view content(bytes.c_str(), bytes.size());
  const ort::Pin<ort::EnvObject> env(environment());
  const ReleasedGil released;
  return PythonSession(
      ort::load_session(*env, settings, is_path ? ModelSource(content) : std::as_bytes(std::span(content))));
}

nb::object describe(const Type& type) {
  if (type.kind() == Kind::None) return nb::none();
  nb::list shape;
  const List<Dimension> dimensions = type.shape();
  for (const Dimension& dimension : dimensions) {
    if (dimension.size >= 0) {
      shape.append(dimension.size);
    } else {
      shape.append(dimension.name.empty() ? nb::none() : to_text(dimension.name));
    }
  }
  return nb::make_tuple(static_cast<int>(type.kind()), static_cast<int>(type.dtype()),
                        type.has_shape() ? nb::object(shape) : nb::none(), describe(type.element()));
}

nb::list describe(const List<ValueInfo>& infos) {
  nb::list result;
  for (const ValueInfo& info : infos) result.append(nb::make_tuple(to_text(info.name), describe(info.type)));
  return result;
}

nb::dict describe_model(const PythonSession& session) {
  const ModelInfo& info = session.object->info;
  nb::dict metadata;
  for (const Property& property : info.metadata) metadata[to_text(property.key)] = to_text(property.value);
  nb::dict result;
  result["inputs"] = describe(info.inputs);
  result["optional_inputs"] = describe(info.optional_inputs);
  result["outputs"] = describe(info.outputs);
  result["producer_name"] = to_text(info.producer_name);
  result["domain"] = to_text(info.domain);
  result["description"] = to_text(info.description);
  result["graph_name"] = to_text(info.graph_name);
  result["graph_description"] = to_text(info.graph_description);
  result["version"] = info.has_model_version ? nb::cast(info.model_version) : nb::none();
  result["metadata"] = metadata;
  nb::list files;
  for (const std::string& file : session.object->engine().external_data_files()) files.append(to_text(file));
  result["external_data_files"] = files;
  return result;
}

nb::object end_profiling(const PythonSession& session) {
  std::string path;
  {
    const ReleasedGil released;
    path = session.object->end_profiling();
  }
  return nb::bytes(path.data(), path.size());
}

}  // namespace

// Ending a provider waits for other sessions' runs, which need the GIL now and then.
PythonSession::~PythonSession() {
  if (!object || object->providers.empty()) return;
  const ReleasedGil released;
  object.reset();
}

void add_sessions(nb::module_& module) {
  nb::class_<Stop>(module, "Stop").def(nb::init<>()).def("request", [](Stop& stop) { stop.source.request_stop(); });
  nb::class_<PythonSession> session(module, "Session");
  session.def("describe", describe_model)
      .def("end_profiling", end_profiling)
      .def("profiling_start", [](const PythonSession& self) { return self.object->profiling_start(); });
  add_runs(session);
  add_provider_queries(session);
  module.def("load", load, "model"_a, "is_path"_a, "settings"_a, "stop"_a.none());
}

}  // namespace ferrule::python
