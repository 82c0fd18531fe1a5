// ferrule._core: the native half of the package. ferrule/_core.pyi describes it.
#include <nanobind/nanobind.h>

#include "adapters.h"
#include "devices.h"
#include "environment.h"
#include "ferrule/error.h"
#include "ferrule/wrap.h"
#include "gil.h"
#include "ort/status.h"
#include "ort/value.h"
#include "sessions.h"
#include "values.h"

namespace ferrule::python {
namespace {

void wrap_model(nb::handle model, nb::handle destination, const nb::list& pre, const nb::list& post, nb::handle input,
                nb::handle output) {
  WrapOptions options{.input = from_text(input), .output = from_text(output)};
  for (const nb::handle step : pre) options.pre.push_back(from_text(step));
  for (const nb::handle step : post) options.post.push_back(from_text(step));
  const std::filesystem::path from = from_bytes(model);
  const std::filesystem::path to = from_bytes(destination);
  const ReleasedGil released;
  wrap(from, to, options);
}

nb::object unpack(nb::handle packed) {
  Owners owners;
  return to_python(to_value(packed, owners));
}

// The array has the tensor's type and shape.
void pack_into(nb::handle packed, nb::handle array) {
  Owners owners;
  const ort::Dense target = to_value_object(packed, owners)->dense;
  const ort::Dense source = to_value_object(array, owners)->dense;
  if (source.dtype() != target.dtype() || source.shape() != target.shape()) ort::refuse("the array does not fit");
  target.assign(source);
}

// Raises the class of ferrule.errors that has the C ABI's code, or the subclass of it that `subclass` names.
void raise_error(const std::exception& failure, const char* subclass) {
  const nb::object raised =
      nb::module_::import_("ferrule.errors")
          .attr("_from_engine")(static_cast<int>(ort::code_for(failure)), subclass, to_text(failure.what()));
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const ort::CallError& error) {
    raise_error(error, "");
  } catch (const Error& error) {
    const bool is_missing = error.code() == ErrorCode::MissingInput;
    raise_error(error, is_missing ? "MissingInput" : error.detail() == ErrorDetail::NoGraph ? "EmptyModel" : "");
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

  add_adapters(module);
  add_environment(module);
  add_compiler(module);
  add_sessions(module);
  add_devices(module);
  module.def("unpack", unpack);
  module.def("pack_into", pack_into);
  module.def("wrap", wrap_model);
  module.def("version", [] { return to_text(version()); });
  module.def("instruction_set", [] { return to_text(instruction_set()); });
}
