#include "values.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "base/map_table.h"
#include "devices.h"
#include "gil.h"
#include "ort/memory_info.h"
#include "ort/value.h"

namespace ferrule::python {
namespace {

constexpr const char* kTextErrors = "surrogateescape";

// NumPy's type for each DType, from its first use. Some need ml_dtypes, which is imported only then.
std::array<PyArray_Descr*, 64> numpy_types{};

nb::object checked(PyObject* result) {
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

nb::object types_function(const char* name) {
  return nb::module_::import_("ferrule._types").attr(name);
}

PyArray_Descr* numpy_type(DType dtype) {
  PyArray_Descr*& known = numpy_types.at(static_cast<std::size_t>(dtype));
  if (known == nullptr) {
    known = reinterpret_cast<PyArray_Descr*>(types_function("numpy_type")(static_cast<int>(dtype)).release().ptr());
  }
  return known;
}

DType element_type(PyArrayObject* array) {
  PyArray_Descr* type = PyArray_DESCR(array);
  const auto* known = std::ranges::find(numpy_types, type);
  if (known != numpy_types.end()) return static_cast<DType>(known - numpy_types.begin());
  return static_cast<DType>(
      nb::cast<int>(types_function("element_type")(nb::handle(reinterpret_cast<PyObject*>(type)))));
}

// Dense, aligned and in this machine's byte order: the array itself where it already is.
nb::object dense(nb::handle object, DType dtype) {
  PyArray_Descr* type = numpy_type(dtype);
  if (PyArray_DESCR(as_array(object)) == type && PyArray_ISCARRAY_RO(as_array(object))) return nb::borrow(object);
  Py_INCREF(reinterpret_cast<PyObject*>(type));  // PyArray_FromArray takes this reference
  const int copy = dtype == DType::String ? NPY_ARRAY_FORCECAST : 0;
  return checked(
      without_unwinding([&] { return PyArray_FromArray(as_array(object), type, NPY_ARRAY_CARRAY_RO | copy); }));
}

Shape shape_of(PyArrayObject* array) {
  static_assert(std::is_same_v<npy_intp, std::int64_t>);
  return Shape(std::span<const npy_intp>(PyArray_DIMS(array), static_cast<std::size_t>(PyArray_NDIM(array))));
}

Tensor to_strings(PyArrayObject* array) {
  Tensor tensor(DType::String, shape_of(array));
  auto* strings = tensor.data<std::string>();
  auto* const* items = static_cast<PyObject* const*>(PyArray_DATA(array));
  for (std::size_t index = 0; index < tensor.size(); ++index) {
    const nb::object item = nb::borrow(items[index] != nullptr ? items[index] : Py_None);
    if (PyBytes_Check(item.ptr())) {
      const auto bytes = nb::borrow<nb::bytes>(item);
      strings[index].assign(bytes.c_str(), bytes.size());
    } else {
      // As in ONNX Runtime, which pipelines with NaN for a missing category rely on.
      strings[index] = from_text(PyUnicode_CheckExact(item.ptr()) ? item : checked(PyObject_Str(item.ptr())));
    }
  }
  return tensor;
}

Tensor to_tensor(nb::handle object, Owners& owners) {
  if (!is_array(object)) {
    if (!nb::isinstance<DeviceTensor>(object)) throw nb::type_error("expected a NumPy array");
    return *nb::cast<const DeviceTensor&>(owners.emplace_back(nb::borrow(object))).value;
  }
  const DType dtype = element_type(as_array(object));
  PyArrayObject* array = as_array(owners.emplace_back(dense(object, dtype)));
  if (dtype == DType::String) return to_strings(array);
  // A pointer that owns nothing, since the engine may drop it on a thread that does not hold the GIL.
  std::shared_ptr<void> memory(std::shared_ptr<void>(), PyArray_DATA(array));
  return {dtype, shape_of(array), std::move(memory), static_cast<std::size_t>(PyArray_NBYTES(array))};
}

bool is_packed(nb::handle object) {
  return nb::isinstance<nb::tuple>(object) && nb::len(object) == 3;
}

ort::Dense to_packed(nb::handle packed, Owners& owners) {
  const Tensor bytes = to_tensor(nb::object(packed[0]), owners);
  std::vector<std::int64_t> sizes;
  for (const nb::handle size : nb::object(packed[2])) sizes.push_back(nb::cast<std::int64_t>(size));
  const auto dtype = static_cast<DType>(nb::cast<int>(packed[1]));
  if (bytes.dtype() != DType::UInt8 || !ort::Dense::is_packed(dtype)) throw nb::type_error("expected a packed tensor");
  return ort::Dense::borrow(dtype, ort::shape_from(sizes.data(), sizes.size()), bytes.raw_data(), bytes.byte_size());
}

// Over `memory`, or over new memory where that is null.
nb::object new_array(const Tensor& tensor, void* memory) {
  const Shape shape = tensor.shape();
  PyArray_Descr* type = numpy_type(tensor.dtype());
  Py_INCREF(reinterpret_cast<PyObject*>(type));  // PyArray_NewFromDescr takes this reference
  return checked(PyArray_NewFromDescr(&PyArray_Type, type, static_cast<int>(shape.rank()), shape.begin(), nullptr,
                                      memory, memory != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
}

nb::object from_strings(const Tensor& tensor) {
  nb::object array = new_array(tensor, nullptr);
  const auto* strings = tensor.data<std::string>();
  auto** items = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (std::size_t index = 0; index < tensor.size(); ++index) {
    Py_XDECREF(std::exchange(items[index], to_text(strings[index]).release().ptr()));
  }
  return array;
}

nb::object from_tensor(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) return from_strings(tensor);
  if (tensor.is_on_device()) return nb::cast(DeviceTensor(std::make_shared<const Tensor>(tensor)));
  auto* kept = new Tensor(tensor);
  nb::capsule owner(kept, [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  nb::object array = new_array(tensor, kept->raw_data());
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) != 0) nb::raise_python_error();
  return array;
}

nb::object to_list(const Tensor& tensor) {
  return checked(PyArray_ToList(as_array(from_tensor(tensor))));
}

nb::object from_map(const Value& map) {
  const nb::object keys = to_list(map.map_keys());
  const nb::object values = to_list(map.map_values());
  nb::dict result;
  for (std::size_t index = 0; index < nb::len(keys); ++index) result[keys[index]] = values[index];
  return result;
}

nb::object from_map_table(const MapTable& table) {
  const auto keys = nb::borrow<nb::list>(to_list(table.keys));
  const auto* value = table.values.data<float>();
  nb::list result;
  for (std::int64_t rows = table.values.shape()[0]; rows > 0; --rows) {
    const nb::dict map;
    for (const nb::handle key : keys) {
      const nb::object number = checked(PyFloat_FromDouble(*value++));
      if (PyDict_SetItem(map.ptr(), key.ptr(), number.ptr()) != 0) nb::raise_python_error();
    }
    result.append(map);
  }
  return result;
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) nb::raise_python_error();
}

bool is_array(nb::handle object) {
  return PyArray_Check(object.ptr());
}

nb::object to_text(std::string_view bytes) {
#ifndef Py_LIMITED_API
  constexpr Py_UCS4 kLastAscii = 127;
  // Python's decoder has a long way to go to copy a short word. It shares the strings of one letter.
  if (bytes.size() > 1 && std::ranges::all_of(bytes, [](unsigned char byte) { return byte <= kLastAscii; })) {
    nb::object text = checked(PyUnicode_New(static_cast<Py_ssize_t>(bytes.size()), kLastAscii));
    std::ranges::copy(bytes, static_cast<char*>(PyUnicode_DATA(text.ptr())));
    return text;
  }
#endif
  return checked(PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), kTextErrors));
}

std::string from_text(nb::handle text) {
  if (!PyUnicode_Check(text.ptr())) nb::raise_type_error("expected a str, found %s", nb::inst_name(text).c_str());
  Py_ssize_t size = 0;
  if (const char* utf8 = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) return {utf8, static_cast<std::size_t>(size)};
  // It has surrogates, which stand for bytes that were not UTF-8.
  PyErr_Clear();
  const auto bytes = nb::borrow<nb::bytes>(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", kTextErrors)));
  return {bytes.c_str(), bytes.size()};
}

std::string from_bytes(nb::handle bytes) {
  const auto checked_bytes = nb::cast<nb::bytes>(bytes);
  return {checked_bytes.c_str(), checked_bytes.size()};
}

std::shared_ptr<ort::ValueObject> to_value_object(nb::handle tensor, Owners& owners) {
  if (!is_packed(tensor)) return ort::from_engine(to_tensor(tensor, owners));
  return std::make_shared<ort::ValueObject>(to_packed(tensor, owners), ort::cpu_memory());
}

Value to_value(nb::handle object, Owners& owners) {
  if (object.is_none()) return {};
  if (is_packed(object)) return to_packed(object, owners).tensor();
  if (nb::isinstance<nb::tuple>(object)) {
    return Value::map(to_tensor(nb::object(object[0]), owners), to_tensor(nb::object(object[1]), owners));
  }
  if (!nb::isinstance<nb::list>(object)) return to_tensor(object, owners);
  std::vector<Value> items;
  items.reserve(nb::len(object));
  for (const nb::handle item : object) items.push_back(to_value(item, owners));
  return Value::sequence(std::move(items));
}

nb::object to_python(const Value& value) {
  switch (value.kind()) {
    case Kind::Tensor: return from_tensor(value.tensor());
    case Kind::Map: return from_map(value);
    case Kind::Sequence: {
      if (const MapTable* table = map_table_of(value)) return from_map_table(*table);
      nb::list result;
      const List<Value> items = value.items();
      for (const Value& item : items) result.append(to_python(item));
      return result;
    }
    default: return nb::none();
  }
}

}  // namespace ferrule::python
