#include <algorithm>

#include "adapters.h"
#include "devices.h"
#include "gil.h"
#include "ort/config.h"
#include "ort/run.h"
#include "sessions.h"
#include "values.h"

namespace ferrule::python {
namespace {

using namespace nb::literals;

// `given` is None, or what RunOptions._engine_settings makes.
ort::RunSettings to_settings(nb::handle given) {
  ort::RunSettings settings;
  if (given.is_none()) return settings;
  const auto parts = nb::cast<nb::tuple>(given);
  settings.stop = nb::cast<const Stop&>(parts[0]).source.get_token();
  settings.tag = from_text(parts[1]);
  settings.log_level = ort::level_or_inherited(nb::cast<int>(parts[2]));
  for (const auto [key, value] : nb::cast<nb::dict>(parts[3])) {
    ort::apply_entry(settings, from_text(key), from_text(value));
  }
  for (const nb::handle adapter : nb::cast<nb::tuple>(parts[4]))
    settings.adapters.push_back(nb::cast<const PythonAdapter&>(adapter).object);
  return settings;
}

bool is_sequence_of_arrays(const ModelInfo& model, nb::handle name, nb::handle object) {
  if (!PyList_CheckExact(object.ptr())) return false;
  for (const nb::handle item : nb::borrow<nb::list>(object)) {
    if (!is_array(item)) return false;
  }
  const auto* input = std::ranges::find(model.inputs, from_text(name), &ValueInfo::name);
  return input != model.inputs.end() && input->type.kind() == Kind::Sequence &&
         input->type.element().kind() == Kind::Tensor;
}

// Arrays take the short way. For the rest, and for an array that fails, `convert` has the input's name and type.
Value to_input(const ModelInfo& model, nb::handle name, nb::handle object, nb::handle convert, Owners& owners) {
  if (is_array(object) || is_sequence_of_arrays(model, name, object)) {
    try {
      return to_value(object, owners);
    } catch (const nb::python_error&) {
    }
  }
  const nb::object plain = nb::steal(without_unwinding(
      [&] { return PyObject_CallFunctionObjArgs(convert.ptr(), name.ptr(), object.ptr(), nullptr); }));
  if (!plain.is_valid()) nb::raise_python_error();
  return to_value(plain, owners);
}

bool has_default(const ModelInfo& model, const std::string& input) {
  return std::ranges::find(model.optional_inputs, input, &ValueInfo::name) != model.optional_inputs.end();
}

std::vector<NamedValue> to_inputs(const ModelInfo& model, const nb::dict& feed, nb::handle convert, Owners& owners) {
  owners.reserve(feed.size());
  std::vector<NamedValue> inputs;
  inputs.reserve(feed.size());
  for (const auto [key, item] : feed) {
    // Converting runs Python code, during which another thread may take them out of the dict.
    const nb::object name = nb::borrow(key);
    const nb::object object = nb::borrow(item);
    inputs.push_back({from_text(name), to_input(model, name, object, convert, owners)});
    // None keeps an input's default.
    if (inputs.back().value.kind() == Kind::None && has_default(model, inputs.back().name)) inputs.pop_back();
  }
  return inputs;
}

// Other threads run meanwhile, and a signal handler that raises stops the run.
template <class Inputs, class Outputs>
void run_without_gil(ort::SessionObject& session, nb::handle options, const Inputs& inputs, Outputs& outputs) {
  ort::RunSettings settings = to_settings(options);
  try {
    ReleasedGil released;
    settings.should_stop = [&released] { return released.is_interrupted(); };
    ort::run(session, settings, inputs, outputs);
  } catch (const std::exception&) {
    if (PyErr_Occurred() != nullptr) nb::raise_python_error();
    throw;
  }
}

nb::list run(const PythonSession& session, const nb::list& names, const nb::dict& feed, nb::handle convert,
             nb::handle options) {
  Owners owners;
  const std::vector<NamedValue> inputs = to_inputs(session.object->info, feed, convert, owners);
  std::vector<NamedValue> outputs;
  outputs.reserve(names.size());
  for (const nb::handle name : names) outputs.push_back({from_text(name), {}});
  run_without_gil(*session.object, options, inputs, outputs);
  nb::list results;
  for (const NamedValue& output : outputs) results.append(to_python(output.value));
  return results;
}

// As RunWithBinding. `destinations` has a tensor, a device's memory or None for each output's name.
// A result is None where the run wrote
// to the destination's own memory, which it cannot do for Python's strings or for ml_dtypes' narrow types.
nb::list run_bound(const PythonSession& session, const nb::dict& destinations, const nb::dict& feed, nb::handle convert,
                   nb::handle options) {
  Owners owners;
  ort::Arguments inputs;
  for (NamedValue& input : to_inputs(session.object->info, feed, convert, owners)) {
    inputs.push_back({std::move(input.name), ort::from_engine(input.value)});
  }
  ort::Arguments outputs;
  std::vector<bool> is_shared;
  for (const auto [name, tensor] : destinations) {
    if (nb::isinstance<PythonMemory>(tensor)) {
      outputs.push_back({from_text(name), nullptr, nb::cast<const PythonMemory&>(tensor).value});
      is_shared.push_back(false);
      continue;
    }
    outputs.push_back({from_text(name), tensor.is_none() ? nullptr : to_value_object(tensor, owners)});
    is_shared.push_back(!tensor.is_none() && (!is_array(tensor) || outputs.back().value->dense.is_direct()));
  }
  run_without_gil(*session.object, options, inputs, outputs);
  nb::list results;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    results.append(is_shared[index] ? nb::none() : to_python(outputs[index].value->to_engine()));
  }
  return results;
}

}  // namespace

void add_runs(nb::class_<PythonSession>& session) {
  session.def("run", run, "names"_a, "feed"_a, "convert"_a, "options"_a.none())
      .def("run_bound", run_bound, "destinations"_a, "feed"_a, "convert"_a, "options"_a.none());
}

}  // namespace ferrule::python
