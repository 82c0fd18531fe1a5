// The compile API: loading a model for the sake of saving what providers made of it.
#include <bit>

#include "ort/foreign.h"
#include "ort/graphs/compiled_model.h"
#include "ort/graphs/editor.h"
#include "ort/graphs/objects.h"
#include "ort/session.h"
#include "ort/value.h"

namespace ferrule::ort {
namespace {

// Memory of the caller's allocator, and where the caller wants it.
struct BufferTarget {
  OrtAllocator* allocator = nullptr;
  void** data = nullptr;
  size_t* size = nullptr;

  static BufferTarget checked(OrtAllocator* allocator, void** data, size_t* size) {
    Allocator(allocator).host_memory();
    return {allocator, required(data, "the pointer for the buffer"), required(size, "the pointer for its size")};
  }

  void publish(std::string_view bytes) const {
    Allocator::Owned<char> copy = Allocator(allocator).allocate<char>(bytes.size());
    std::ranges::copy(bytes, copy.get());
    *data = copy.release();
    *size = bytes.size();
  }
};

struct Compilation {
  SessionSettings settings;
  // One input, one output and one place for initializers count: the last that was set.
  std::optional<ModelSource> source;
  const OrtModel* model = nullptr;

  CompiledOutput output;
  BufferTarget buffer;
  Callback<OrtWriteBufferFunc> write;

  BufferTarget data_buffer;
  Callback<OrtGetInitializerLocationFunc> locate;
  size_t alignment = 4096;
  size_t least_aligned_size = size_t{1} << 20;
};

struct CompilationObject : Object<OrtModelCompilationOptions, HandleKind::ModelCompilationOptions>, Compilation {
  Mutex mutex;
};
using Options = Locked<CompilationObject>;

std::filesystem::path path_from(const PathChar* path) {
  if (*required(path, "the path") == 0) refuse("Invalid path: it is empty");
  return path;
}

void set_data_place(Compilation& to, const std::filesystem::path& file, size_t threshold, BufferTarget buffer = {},
                    Callback<OrtGetInitializerLocationFunc> locate = {}) {
  to.output.data_file = file;
  to.output.threshold = threshold;
  to.data_buffer = buffer;
  to.locate = locate;
}

// The caller stores the bytes itself.
std::optional<onnx::ExternalBytes> ask_for_place(Callback<OrtGetInitializerLocationFunc> locate, std::string_view name,
                                                 const TensorView& tensor) {
  LentHandles lent;
  const OrtValue* value = lent.lend(from_engine(copy_of(tensor)));
  OrtExternalInitializerInfo* given = nullptr;
  call_foreign("the function that places initializers",
               [&] { return locate.function(locate.state, std::string(name).c_str(), value, nullptr, &given); });
  if (given == nullptr) return std::nullopt;
  lent.adopt(given);
  const Pin<ExternalInfoObject> place(given);
  return onnx::ExternalBytes{place->path.generic_string(), static_cast<uint64_t>(place->offset), place->size};
}

}  // namespace

void CreateModelCompilationOptionsFromSessionOptions(const OrtEnv* env, const OrtSessionOptions* options,
                                                     OrtModelCompilationOptions** out) {
  check_handle<EnvObject>(env);
  auto compilation = std::make_shared<CompilationObject>();
  compilation->settings = settings_of(required(options, "the options"));
  compilation->settings.engine.rewrite = false;
  publish(out, std::move(compilation));
}

void ReleaseModelCompilationOptions(OrtModelCompilationOptions* options) {
  release<CompilationObject>(options);
}

void ModelCompilationOptions_SetInputModelPath(OrtModelCompilationOptions* options, const PathChar* path) {
  Options(options)->source = path_from(path);
}

// The bytes are read when the model is compiled.
void ModelCompilationOptions_SetInputModelFromBuffer(OrtModelCompilationOptions* options, const void* data,
                                                     size_t size) {
  if (size == 0) refuse("Invalid input model: data size is 0");
  Options(options)->source = array(static_cast<const std::byte*>(data), size, "the model");
}

void ModelCompilationOptions_SetInputModel(OrtModelCompilationOptions* handle, const OrtModel* model) {
  const Options options(handle);
  options->model = required(model, "the model");
  options->source.reset();
}

void ModelCompilationOptions_SetOutputModelPath(OrtModelCompilationOptions* handle, const PathChar* path) {
  const Options options(handle);
  options->output.path = path_from(path);
  options->buffer = {};
  options->write = {};
}

void ModelCompilationOptions_SetOutputModelBuffer(OrtModelCompilationOptions* handle, OrtAllocator* allocator,
                                                  void** data, size_t* size) {
  const BufferTarget buffer = BufferTarget::checked(allocator, data, size);
  const Options options(handle);
  options->buffer = buffer;
  options->write = {};
}

void ModelCompilationOptions_SetOutputModelWriteFunc(OrtModelCompilationOptions* handle, OrtWriteBufferFunc write,
                                                     void* state) {
  const Options options(handle);
  options->write = {required(write, "the function"), state};
  options->buffer = {};
}

// Providers name their own files after this path.
void ModelCompilationOptions_SetEpContextBinaryInformation(OrtModelCompilationOptions* options, const PathChar* folder,
                                                           const PathChar* name) {
  Options(options)->settings.config["ep.context_file_path"] = (path_from(folder) / path_from(name)).string();
}

void ModelCompilationOptions_SetOutputModelExternalInitializersFile(OrtModelCompilationOptions* options,
                                                                    const PathChar* path, size_t threshold) {
  set_data_place(*Options(options), path_from(path), threshold);
}

void ModelCompilationOptions_SetOutputModelExternalInitializersBuffer(OrtModelCompilationOptions* options,
                                                                      const PathChar* name, size_t threshold,
                                                                      OrtAllocator* allocator, void** data,
                                                                      size_t* size) {
  if (path_from(name).is_absolute()) refuse("the file's name must be relative");
  const BufferTarget buffer = BufferTarget::checked(allocator, data, size);
  set_data_place(*Options(options), path_from(name).lexically_normal(), threshold, buffer);
}

void ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc(OrtModelCompilationOptions* options,
                                                                      OrtGetInitializerLocationFunc locate,
                                                                      void* state) {
  set_data_place(*Options(options), {}, 0, {}, {required(locate, "the function"), state});
}

// A file has every initializer on a page of its own, so this counts only for a buffer.
void ModelCompilationOptions_SetOutputModelExternalInitializersAlignment(OrtModelCompilationOptions* handle,
                                                                         size_t alignment, size_t least_size) {
  if (std::popcount(alignment) > 1) refuse("the alignment must be 0 or a power of two");
  const Options options(handle);
  options->alignment = alignment;
  options->least_aligned_size = least_size;
}

void ModelCompilationOptions_SetEpContextEmbedMode(OrtModelCompilationOptions* options, bool embeds) {
  Options(options)->settings.config["ep.context_embed_mode"] = embeds ? "1" : "0";
}

void ModelCompilationOptions_SetWeightlessEnabled(OrtModelCompilationOptions* options, bool is_weightless) {
  Options(options)->settings.config["ep.enable_weightless"] = is_weightless ? "1" : "0";
}

void ModelCompilationOptions_SetEpContextDataWriteFunc(OrtModelCompilationOptions* options,
                                                       OrtWriteNamedBufferFunc write, void* state) {
  Options(options)->settings.context_callbacks.write = {write, state};
}

void ModelCompilationOptions_SetFlags(OrtModelCompilationOptions* handle, uint32_t flags) {
  const Options options(handle);
  options->output.needs_compiled_nodes = (flags & 1U) != 0;
  options->output.refuses_existing_file = (flags & 2U) != 0;
}

void ModelCompilationOptions_SetGraphOptimizationLevel(OrtModelCompilationOptions* options,
                                                       GraphOptimizationLevel level) {
  Options(options)->settings.engine.rewrite = allows_rewrites(level);
}

void CompileModel(const OrtEnv* env, const OrtModelCompilationOptions* options) {
  Compilation job = *Options(options);
  if (!job.source && job.model == nullptr)
    refuse("Input model to compile must be specified either via file path or a memory buffer");
  const std::string edited = job.source ? "" : serialized(job.model);
  const ModelSource source = job.source.value_or(std::as_bytes(std::span(edited)));

  CompiledOutput& output = job.output;
  if (job.buffer.allocator != nullptr) output.write = [&](std::string_view bytes) { job.buffer.publish(bytes); };
  if (job.write.function != nullptr) {
    output.write = [&](std::string_view bytes) {
      call_foreign("the function that writes the model",
                   [&] { return job.write.function(job.write.state, bytes.data(), bytes.size()); });
    };
  }
  if (!output.write && output.path.empty()) output.path = default_output_path(source);
  job.settings.config["ep.context_enable"] = "1";
  if (!output.write) job.settings.config["ep.context_file_path"] = output.path.string();

  std::string data;
  if (job.locate.function != nullptr) {
    output.store = [&](std::string_view name, const TensorView& tensor, std::string_view /*bytes*/) {
      return ask_for_place(job.locate, name, tensor);
    };
  } else if (job.data_buffer.allocator != nullptr) {
    output.store = [&, location = std::exchange(output.data_file, {}).generic_string()](
                       std::string_view /*name*/, const TensorView& tensor,
                       std::string_view bytes) -> std::optional<onnx::ExternalBytes> {
      if (bytes.size() < output.threshold) return std::nullopt;
      const size_t step =
          std::max(element_size(tensor.dtype), bytes.size() >= job.least_aligned_size ? job.alignment : 0);
      data.resize(data.size() + (step - data.size() % step) % step);
      data += bytes;
      return onnx::ExternalBytes{location, data.size() - bytes.size(), bytes.size()};
    };
  }
  load_session(*Pin<EnvObject>(env), job.settings, source, [&](const Model& model) { save_compiled(model, output); });
  if (job.data_buffer.allocator != nullptr) job.data_buffer.publish(data);
}

}  // namespace ferrule::ort
