// The functions that web/src/module.ts calls. JavaScript has one thread, so a call's operands are gathered in one
// place. A function that can fail gives 0 then, and ferrule_error tells why.
#include <emscripten/emscripten.h>

#include <map>

#include "base/checked.h"
#include "base/tensor.h"
#include "session/access.h"
#include "session/loading.h"

EM_JS(void, read_lent, (int lent, double offset, void* into, std::size_t bytes),
      { Module.readLent(lent, offset, into, bytes); })

namespace ferrule::web {
namespace {

struct LoadedModel {
  Session session;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

// What ferrule_describe and ferrule_result point to. Each field has 4 bytes.
struct Description {
  const char* name;
  DType dtype;        // Undefined for anything but a tensor
  std::int32_t rank;  // -1 where it is unknown
  const double* sizes;
  const void* data;
  std::size_t bytes;
};

struct State {
  std::optional<Environment> environment;
  std::map<int, LoadedModel> models;
  int last_id = 0;
  std::string error;

  // Of the call that is being made.
  SessionOptions options;
  std::vector<Tensor> buffers;
  onnx::FilesInMemory files;
  std::vector<NamedValue> inputs;
  std::vector<NamedValue> outputs;

  Description description{};
  std::vector<double> sizes;
  std::string text;
};
State state;

template <class Body>
auto guarded(const Body& body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    state.error = "out of memory";
  } catch (const std::exception& error) {
    state.error = error.what();
  }
  return {};
}

Shape shape_from(const double* sizes, int rank) {
  std::vector<std::int64_t> whole;
  for (const double size : std::span(sizes, static_cast<std::size_t>(rank)))
    whole.push_back(saturate_to<std::int64_t>(size));
  return whole;
}

// Models stay in JavaScript's memory, since the module's never shrinks. A load reads them on its own thread.
onnx::GivenBytes lent_bytes(int lent, double bytes) {
  return {saturate_to<std::uint64_t>(bytes), [lent](std::uint64_t offset, std::span<std::byte> into) {
            read_lent(lent, static_cast<double>(offset), into.data(), into.size());
          }};
}

const ValueInfo& declared(int id, bool is_output, int index) {
  const LoadedModel& model = state.models.at(id);
  return (is_output ? model.outputs : model.inputs).at(static_cast<std::size_t>(index));
}

}  // namespace

extern "C" {

EMSCRIPTEN_KEEPALIVE const char* ferrule_error() {
  return state.error.c_str();
}

EMSCRIPTEN_KEEPALIVE bool ferrule_start(int threads) {
  return guarded([&] {
    state.environment.emplace(EnvironmentOptions{.threads = threads});
    // The model is usually still on its way.
    default_operators();
    return true;
  });
}

// It lasts until the call ends.
EMSCRIPTEN_KEEPALIVE void* ferrule_buffer(double bytes) {
  return guarded([&] {
    return state.buffers.emplace_back(allocate_tensor(DType::UInt8, {saturate_to<std::int64_t>(bytes + 1)})).raw_data();
  });
}

EMSCRIPTEN_KEEPALIVE void ferrule_end_call() {
  state.options = {};
  state.buffers.clear();
  state.files.clear();
  state.inputs.clear();
  state.outputs.clear();
}

EMSCRIPTEN_KEEPALIVE bool ferrule_add_file(const char* name, int lent, double bytes) {
  return guarded([&] {
           return &(state.files[std::filesystem::path(name).lexically_normal()] = lent_bytes(lent, bytes));
         }) != nullptr;
}

EMSCRIPTEN_KEEPALIVE bool ferrule_fix_dimension(const char* name, double size) {
  return guarded([&] { return &(state.options.dimension_sizes[name] = saturate_to<std::int64_t>(size)); }) != nullptr;
}

EMSCRIPTEN_KEEPALIVE int ferrule_load(int lent, double bytes, bool rewrites) {
  return guarded([&] {
    state.options.rewrite = rewrites;
    state.options.environment = state.environment;
    const Session session =
        SessionAccess::load(lent_bytes(lent, bytes), state.options, {.files_in_memory = state.files});
    state.models.emplace(++state.last_id,
                         LoadedModel{session, session.inputs().to_vector(), session.outputs().to_vector()});
    return state.last_id;
  });
}

EMSCRIPTEN_KEEPALIVE void ferrule_release(int id) {
  state.models.erase(id);
}

EMSCRIPTEN_KEEPALIVE int ferrule_count(int id, bool of_outputs) {
  return guarded([&] {
    return static_cast<int>(of_outputs ? state.models.at(id).outputs.size() : state.models.at(id).inputs.size());
  });
}

// A free size is -1.
EMSCRIPTEN_KEEPALIVE const Description* ferrule_describe(int id, bool is_output, int index) {
  return guarded([&] {
    const ValueInfo& value = declared(id, is_output, index);
    state.sizes.clear();
    for (const Dimension& dimension : value.type.shape()) state.sizes.push_back(static_cast<double>(dimension.size));
    state.description = {value.name.c_str(),
                         value.type.kind() == Kind::Tensor ? value.type.dtype() : DType::Undefined,
                         value.type.has_shape() ? static_cast<int>(state.sizes.size()) : -1,
                         state.sizes.data(),
                         nullptr,
                         0};
    return &state.description;
  });
}

EMSCRIPTEN_KEEPALIVE const char* ferrule_size_name(int id, bool is_output, int index, int axis) {
  return guarded([&] {
    return (state.text = declared(id, is_output, index).type.shape()[static_cast<std::size_t>(axis)].name).c_str();
  });
}

// The caller writes the elements.
EMSCRIPTEN_KEEPALIVE const Description* ferrule_add_input(int id, int index, DType dtype, const double* sizes,
                                                          int rank) {
  return guarded([&] {
    Tensor tensor = allocate_tensor(dtype, shape_from(sizes, rank));
    state.inputs.push_back({declared(id, false, index).name, tensor});
    state.description = {.data = tensor.raw_data(), .bytes = tensor.byte_size()};
    return &state.description;
  });
}

// Of the input that was added last.
EMSCRIPTEN_KEEPALIVE bool ferrule_set_string(std::size_t position, const char* text, std::size_t bytes) {
  return guarded([&] {
    Tensor tensor = state.inputs.at(state.inputs.size() - 1).value.tensor();
    require(position < tensor.size(), "expected {} strings, found more", tensor.size());
    tensor.data<std::string>()[position].assign(text, bytes);
    return true;
  });
}

EMSCRIPTEN_KEEPALIVE bool ferrule_add_output(int id, int index) {
  return guarded([&] { return &state.outputs.emplace_back(NamedValue{declared(id, true, index).name, {}}); }) !=
         nullptr;
}

EMSCRIPTEN_KEEPALIVE bool ferrule_run(int id) {
  return guarded([&] {
    state.models.at(id).session.run(state.inputs, state.outputs);
    return true;
  });
}

EMSCRIPTEN_KEEPALIVE const Description* ferrule_result(std::size_t index) {
  return guarded([&] {
    const NamedValue& output = state.outputs.at(index);
    if (output.value.kind() != Kind::Tensor)
      unsupported("output {} is {}, but this interface has only tensors", quote(output.name), to_string(output.value));
    const TensorView tensor = TensorAccess::tensor(output.value);
    state.sizes.assign(tensor.shape.begin(), tensor.shape.end());
    state.description = {output.name.c_str(), tensor.dtype,  static_cast<int>(tensor.rank()),
                         state.sizes.data(),  tensor.memory, tensor.byte_size()};
    return &state.description;
  });
}

EMSCRIPTEN_KEEPALIVE const Description* ferrule_result_string(std::size_t index, std::size_t position) {
  return guarded([&] {
    const TensorView tensor = TensorAccess::tensor(state.outputs.at(index).value);
    const std::string& text =
        tensor.data<std::string>()[checked_index(static_cast<std::int64_t>(position), tensor.size())];
    state.description = {.data = text.data(), .bytes = text.size()};
    return &state.description;
  });
}

}  // extern "C"

}  // namespace ferrule::web
