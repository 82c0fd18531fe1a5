#include "devices.h"

#include "environment.h"
#include "options.h"
#include "ort/memory_info.h"
#include "ort/providers/memory.h"
#include "ort/providers/registry.h"
#include "ort/value.h"
#include "sessions.h"

namespace ferrule::python {
namespace {

using namespace nb::literals;
using PythonStream = HeldWithoutGil<ort::StreamObject>;

template <class Call>
auto without_gil(const Call& call) {
  const ReleasedGil released;
  return call();
}

nb::object from_memory_info(const ort::OrtMemoryInfo* info) {
  if (info == nullptr) return nb::none();
  const char* name = nullptr;
  ort::OrtAllocatorType allocator{};
  ort::MemoryInfoGetName(info, &name);
  ort::MemoryInfoGetType(info, &allocator);
  const DeviceMemory::AddressSpace space = ort::space_of(info);
  return nb::make_tuple(to_text(name), space.kind, space.vendor, space.index,
                        static_cast<int>(ort::MemoryInfoGetDeviceMemType(info)), static_cast<int>(allocator));
}

nb::tuple describe_hardware(const ort::OrtHardwareDevice* handle) {
  const ort::Pin<ort::HardwareObject> hardware(handle);
  return nb::make_tuple(static_cast<int>(hardware->type), hardware->vendor_id, to_text(hardware->vendor),
                        hardware->device_id, from_key_values(ort::key_values_of(hardware->metadata)));
}

nb::tuple describe_device(const PythonDevice& device) {
  const ort::EpDeviceObject& object = *device.value;
  return nb::make_tuple(to_text(object.provider), to_text(object.vendor), from_key_values(object.metadata),
                        from_key_values(object.options), describe_hardware(object.hardware),
                        from_memory_info(object.own_memory), from_memory_info(object.host_accessible_memory));
}

nb::list list_devices() {
  const ort::Pin<ort::EnvObject> env(environment());
  nb::list devices;
  for (const auto& device : without_gil([&] { return env->providers->devices(); }))
    devices.append(PythonDevice(device));
  return devices;
}

nb::list list_hardware() {
  nb::list hardware;
  for (const ort::OrtHardwareDevice* handle : ort::machine_hardware()) hardware.append(describe_hardware(handle));
  return hardware;
}

nb::tuple incompatibility(nb::handle provider, size_t hardware) {
  ort::OrtDeviceEpIncompatibilityDetails* details = nullptr;
  ort::GetHardwareDeviceEpIncompatibilityDetails(environment(), c_text(provider).c_str(),
                                                 ort::machine_hardware().at(hardware), &details);
  const Handle<ort::OrtDeviceEpIncompatibilityDetails> owner(details, ort::ReleaseDeviceEpIncompatibilityDetails);
  std::uint32_t reasons = 0;
  std::int32_t code = 0;
  const char* notes = nullptr;
  ort::DeviceEpIncompatibilityDetails_GetReasonsBitmask(details, &reasons);
  ort::DeviceEpIncompatibilityDetails_GetErrorCode(details, &code);
  ort::DeviceEpIncompatibilityDetails_GetNotes(details, &notes);
  return nb::make_tuple(reasons, notes != nullptr ? to_text(notes) : nb::none(), code);
}

int compatibility(nb::handle devices, nb::handle noted) {
  const std::vector<const ort::OrtEpDevice*> handles = device_handles(devices);
  ort::OrtCompiledModelCompatibility verdict{};
  ort::GetModelCompatibilityForEpDevices(handles.data(), handles.size(), c_text(noted).c_str(), &verdict);
  return static_cast<int>(verdict);
}

nb::dict read_metadata(const nb::bytes& model, bool is_path) {
  const std::string_view content(model.c_str(), model.size());
  nb::dict metadata;
  const ModelInfo info = ort::describe(is_path ? ModelSource(content) : std::as_bytes(std::span(content)));
  for (const Property& property : info.metadata) metadata[to_text(property.key)] = to_text(property.value);
  return metadata;
}

void register_library(nb::handle name, nb::handle path) {
  without_gil([env = environment(), its_name = c_text(name), file = c_text(path)] {
    ort::RegisterExecutionProviderLibrary(env, its_name.c_str(), file.c_str());
  });
}

void unregister_library(nb::handle name) {
  without_gil([env = environment(), its_name = c_text(name)] {
    ort::UnregisterExecutionProviderLibrary(env, its_name.c_str());
  });
}

PythonStream open_stream(const PythonDevice& device) {
  auto stream = without_gil([&] { return ort::StreamObject::open(device.value, device.value->own_memory, nullptr); });
  if (!stream) ort::refuse(device.value->provider + " does not support streams", ort::OrtErrorCode::NotImplemented);
  return PythonStream(std::move(stream));
}

// None is the host's.
nb::object find_memory(nb::handle fields, const PythonSession* session) {
  environment();
  auto memory = without_gil([session, info = to_memory_info(fields)] {
    return session != nullptr ? session->object->memory_for(info) : ort::memory_for(info);
  });
  return memory ? nb::cast(PythonMemory(std::move(memory))) : nb::none();
}

// Without an address it allocates. With one, the memory stays the caller's.
DeviceTensor make_tensor(const PythonMemory& memory, int number, const nb::list& sizes, std::uintptr_t address) {
  std::vector<std::int64_t> list;
  for (const nb::handle size : sizes) list.push_back(nb::cast<std::int64_t>(size));
  const Shape shape = ort::shape_from(list.data(), list.size());
  const DType dtype = dtype_from_number(number);
  if (dtype == DType::String) ort::refuse("strings cannot lie in a device's memory");
  return DeviceTensor(std::make_shared<const Tensor>(without_gil([&] {
    if (address == 0) return allocate_tensor(dtype, shape, memory.value.get());
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return ort::Dense::borrow(dtype, shape, reinterpret_cast<void*>(address), ort::Dense::byte_size(dtype, shape),
                              memory.value.get())
        .tensor();
  })));
}

nb::tuple describe_tensor(const DeviceTensor& held) {
  const TensorView tensor = *held.value;
  nb::list shape;
  for (const std::int64_t size : tensor.shape) shape.append(size);
  return nb::make_tuple(static_cast<int>(tensor.dtype), shape, reinterpret_cast<std::uintptr_t>(tensor.memory),
                        ort::Dense::byte_size(tensor.dtype, tensor.shape),
                        from_memory_info(ort::memory_info_of(tensor.device)));
}

void assign(const DeviceTensor& target, nb::handle given) {
  Owners owners;
  const Tensor source = to_value(given, owners).tensor();
  if (source.dtype() != target.value->dtype() || source.size() != target.value->size())
    ort::refuse("expected the type and the size of " + to_string(TensorView(*target.value)) + ", found " +
                to_string(TensorView(source)));
  without_gil([&] { copy_tensor(source.reshaped(target.value->shape()), *target.value); });
}

nb::list list_providers(const PythonSession& session) {
  nb::list providers;
  for (const ort::SessionProvider& provider : session.object->providers) {
    providers.append(nb::make_tuple(PythonDevice(provider.choice.devices.front()),
                                    from_key_values(provider.choice.options),
                                    from_memory_info(ort::memory_info_of(provider.memory.get()))));
  }
  return providers;
}

nb::list list_placement(const PythonSession& session) {
  nb::list nodes;
  for (const PlacedNode& node : session.object->engine().placement())
    nodes.append(
        nb::make_tuple(node.part, to_text(node.provider), to_text(node.node), to_text(node.domain), to_text(node.op)));
  return nodes;
}

nb::list list_memories(const PythonSession& session, bool of_inputs) {
  const ort::SessionObject& object = *session.object;
  nb::list memories;
  for (size_t index = 0; index < (of_inputs ? object.info.inputs : object.info.outputs).size(); ++index) {
    memories.append(from_memory_info(ort::memory_info_of(
        (of_inputs ? SessionAccess::input_memory : SessionAccess::output_memory)(object.engine(), index))));
  }
  return memories;
}

void set_dynamic_option(const PythonSession& session, nb::handle key, nb::handle value) {
  ort::LentHandles lent;
  without_gil([handle = lent.lend(session.object), its_key = c_text(key), its_value = c_text(value)] {
    const std::array texts{its_key.c_str(), its_value.c_str()};
    ort::SetEpDynamicOptions(handle, texts.data(), &texts[1], 1);
  });
}

void release_recording(const PythonSession& session, int id) {
  ort::LentHandles lent;
  without_gil([id, handle = lent.lend(session.object)] { ort::SessionReleaseCapturedGraph(handle, id); });
}

}  // namespace

std::vector<const ort::OrtEpDevice*> device_handles(nb::handle devices) {
  std::vector<const ort::OrtEpDevice*> handles;
  for (const nb::handle device : devices) handles.push_back(nb::cast<const PythonDevice&>(device).value->handle);
  return handles;
}

const ort::OrtMemoryInfo* to_memory_info(nb::handle fields) {
  const auto number = [&](size_t index) { return nb::cast<int>(fields[index]); };
  ort::OrtMemoryInfo* info = nullptr;
  ort::CreateMemoryInfo_V2(c_text(nb::object(fields[0])).c_str(), static_cast<ort::OrtMemoryInfoDeviceType>(number(1)),
                           nb::cast<std::uint32_t>(fields[2]), number(3),
                           static_cast<ort::OrtDeviceMemoryType>(number(4)), 0,
                           static_cast<ort::OrtAllocatorType>(number(5)), &info);
  return info;
}

void add_provider_queries(nb::class_<PythonSession>& session) {
  session.def("providers", list_providers)
      .def("placement", list_placement)
      .def("memories", list_memories)
      .def("set_dynamic_option", set_dynamic_option)
      .def("release_recording", release_recording);
}

void add_devices(nb::module_& module) {
  nb::class_<PythonStream>(module, "Stream")
      .def("address", [](const PythonStream& self) { return reinterpret_cast<std::uintptr_t>(self.value->native()); })
      .def("flush", [](const PythonStream& self) { without_gil([&] { self.value->flush(); }); });
  nb::class_<PythonDevice>(module, "Device")
      .def("describe", describe_device)
      .def("key", [](const PythonDevice& self) { return reinterpret_cast<std::uintptr_t>(self.value->handle); })
      .def("open_stream", open_stream);
  nb::class_<DeviceTensor>(module, "DeviceTensor")
      .def("describe", describe_tensor)
      .def("to_host",
           [](const DeviceTensor& self) { return to_python(without_gil([&] { return self.value->to_host(); })); })
      .def("assign", assign);
  nb::class_<PythonMemory>(module, "Memory").def("tensor", make_tensor);
  module.def("devices", list_devices);
  module.def("hardware", list_hardware);
  module.def("incompatibility", incompatibility);
  module.def("compatibility", compatibility);
  module.def("read_metadata", read_metadata);
  module.def("register_library", register_library);
  module.def("unregister_library", unregister_library);
  module.def("find_memory", find_memory, "fields"_a, "session"_a.none());
}

}  // namespace ferrule::python
