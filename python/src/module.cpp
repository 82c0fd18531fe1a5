// ferrule._core: the least that the package needs from the C++ API. ferrule/_core.pyi describes it.
#include <nanobind/nanobind.h>

#include "ferrule/session.h"
#include "ferrule/wrap.h"
#include "gil.h"
#include "values.h"

namespace ferrule::python {
namespace {

using namespace nb::literals;

struct Stop {
  std::stop_source source;
};

std::stop_token token_of(const Stop* stop) {
  return stop != nullptr ? stop->source.get_token() : std::stop_token();
}

std::filesystem::path to_path(nb::handle path) {
  const auto bytes = nb::cast<nb::bytes>(path);
  return std::string(bytes.c_str(), bytes.size());
}

std::map<std::string, std::int64_t> to_sizes(nb::handle sizes) {
  std::map<std::string, std::int64_t> result;
  for (const auto [name, size] : nb::cast<nb::dict>(sizes)) result[from_text(name)] = nb::cast<std::int64_t>(size);
  return result;
}

Session load(nb::handle model, bool is_path, const nb::dict& settings, const Stop* stop) {
  SessionOptions options{
      .threads = nb::cast<int>(settings["threads"]),
      .optimize = nb::cast<bool>(settings["optimize"]),
      .memory_limit = nb::cast<std::size_t>(settings["memory_limit"]),
      .dimension_sizes = to_sizes(settings["dimension_sizes"]),
      .denotation_sizes = to_sizes(settings["denotation_sizes"]),
      .external_data_folder = to_path(settings["external_data_folder"]),
      .optimized_model_path = to_path(settings["optimized_model_path"]),
      .stop = token_of(stop),
  };
  std::vector<nb::object> owners;
  for (const auto [name, array] : nb::cast<nb::dict>(settings["initializers"])) {
    options.initializers[from_text(name)] = to_value(array, owners).tensor();
  }
  const auto bytes = nb::cast<nb::bytes>(model);
  const std::string_view content(bytes.c_str(), bytes.size());
  const ReleasedGil released;
  return is_path ? Session(content, options) : Session::from_bytes(std::as_bytes(std::span(content)), options);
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

nb::dict describe_model(const Session& session) {
  const ModelInfo info = session.info();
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
  for (const std::string& file : session.external_data_files()) files.append(to_text(file));
  result["external_data_files"] = files;
  return result;
}

nb::tuple describe(const StepTiming& step) {
  const std::chrono::nanoseconds start = step.start.time_since_epoch();
  return nb::make_tuple(to_text(step.node), to_text(step.op), to_text(step.kernel), start.count(),
                        step.duration.count());
}

// Arrays take the short way. For the rest, and for an array that fails, `convert` has the input's name and type.
Value to_input(nb::handle name, nb::handle object, nb::handle convert, std::vector<nb::object>& owners) {
  if (is_array(object)) {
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

nb::list run(const Session& session, const nb::list& names, const nb::dict& feed, nb::handle convert, const Stop* stop,
             nb::handle destinations, nb::handle steps) {
  std::vector<nb::object> owners;
  owners.reserve(feed.size());
  std::vector<NamedValue> inputs;
  inputs.reserve(feed.size());
  for (const auto [key, item] : feed) {
    // Converting runs Python code, during which another thread may take them out of the dict.
    const nb::object name = nb::borrow(key);
    const nb::object object = nb::borrow(item);
    inputs.push_back({from_text(name), to_input(name, object, convert, owners)});
  }
  std::vector<NamedValue> outputs;
  outputs.reserve(names.size());
  for (const nb::handle name : names) outputs.push_back({from_text(name), {}});
  if (!destinations.is_none()) {
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      outputs[index].value = to_value(nb::object(destinations[index]), owners);
    }
  }

  RunOptions options{.stop = token_of(stop)};
  std::vector<StepTiming> timings;
  if (!steps.is_none()) options.on_step = [&timings](const StepTiming& step) { timings.push_back(step); };
  try {
    ReleasedGil released;
    options.should_stop = [&released] { return released.is_interrupted(); };
    session.run(inputs, outputs, options);
  } catch (const Error&) {
    if (PyErr_Occurred() != nullptr) nb::raise_python_error();
    throw;
  }

  for (const StepTiming& step : timings) steps.attr("append")(describe(step));
  nb::list results;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const nb::object destination = destinations.is_none() ? nb::none() : nb::object(destinations[index]);
    results.append(destination.is_none() ? to_python(outputs[index].value) : destination);
  }
  return results;
}

void wrap_model(nb::handle model, nb::handle destination, const nb::list& pre, const nb::list& post, nb::handle input,
                nb::handle output) {
  WrapOptions options{.input = from_text(input), .output = from_text(output)};
  for (const nb::handle step : pre) options.pre.push_back(from_text(step));
  for (const nb::handle step : post) options.post.push_back(from_text(step));
  const std::filesystem::path from = to_path(model);
  const std::filesystem::path to = to_path(destination);
  const ReleasedGil released;
  wrap(from, to, options);
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object raised = nb::module_::import_("ferrule.errors")
                                  .attr("_from_engine")(static_cast<int>(error.code()), to_text(error.what()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

}  // namespace
}  // namespace ferrule::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace ferrule;
  using namespace ferrule::python;
  import_numpy();
  // Sessions that a daemon thread or a module holds at exit are no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);

  nb::class_<Stop>(module, "Stop").def(nb::init<>()).def("request", [](Stop& stop) { stop.source.request_stop(); });
  nb::class_<Session>(module, "Session")
      .def("describe", describe_model)
      .def("run", run, "names"_a, "feed"_a, "convert"_a, "stop"_a.none(), "destinations"_a.none(), "steps"_a.none());
  module.def("load", load, "model"_a, "is_path"_a, "settings"_a, "stop"_a.none());
  module.def("wrap", wrap_model);
  module.def("version", [] { return to_text(version()); });
  module.def("instruction_set", [] { return to_text(instruction_set()); });
}
