#include "adapters.h"

#include "gil.h"
#include "ort/value.h"
#include "values.h"

namespace ferrule::python {
namespace {

PythonAdapter read_file(nb::handle path) {
  const std::filesystem::path file = from_bytes(path);
  const ReleasedGil released;
  return {ort::read_adapter(file)};
}

nb::tuple contents(const PythonAdapter& adapter) {
  nb::dict parameters;
  for (const auto& [name, tensor] : adapter.object->parameters)
    parameters[to_text(name)] = to_python(tensor.tensor().clone());
  return nb::make_tuple(adapter.object->adapter_version, adapter.object->model_version, parameters);
}

void write_file(nb::handle path, int adapter_version, int model_version, const nb::list& parameters) {
  Owners owners;
  ort::Adapter adapter{.adapter_version = adapter_version, .model_version = model_version};
  for (const nb::handle entry : parameters) {
    const nb::object name = entry[0];
    const nb::object tensor = entry[1];
    adapter.parameters.emplace_back(from_text(name), to_value_object(tensor, owners)->dense);
  }
  ort::write_adapter(adapter, from_bytes(path));
}

}  // namespace

void add_adapters(nb::module_& module) {
  nb::class_<PythonAdapter>(module, "Adapter").def("contents", contents);
  module.def("read_adapter", read_file);
  module.def("write_adapter", write_file);
}

}  // namespace ferrule::python
