// Loading a model, and what a session says of it.
#include "ort/session.h"

#include <algorithm>
#include <limits>

#include "onnx/reader.h"
#include "ort/config.h"
#include "ort/graphs/compiled_model.h"
#include "ort/memory_info.h"
#include "ort/providers/memory.h"
#include "ort/providers/selection.h"
#include "ort/value.h"
#include "session/loading.h"

namespace ferrule::ort {
namespace {

// Sessions share packed weights without being asked, so a container for them stays empty.
struct PrepackedWeightsObject : Object<OrtPrepackedWeightsContainer, HandleKind::PrepackedWeightsContainer> {};

struct MetadataObject : Object<OrtModelMetadata, HandleKind::ModelMetadata> {
  explicit MetadataObject(ModelInfo model) : info(std::move(model)) {}
  ModelInfo info;
};
using Metadata = Pin<MetadataObject>;

SessionLog log_for(const SessionSettings& settings, const EnvObject& env) {
  SessionLog log{.logger = env.logger, .id = settings.log_id, .level = settings.log_level};
  if (settings.log_function != nullptr) {
    log.logger = std::make_shared<Logger>(env.logger->level(), log.id, settings.log_function, settings.log_context);
  }
  return log;
}

SessionOptions engine_options(const SessionSettings& settings, const SessionLog& log) {
  SessionOptions options = settings.engine;
  options.stop = settings.cancel_load.get_token();
  options.on_warning = [log](const std::string& message) {
    if (!log.wants(OrtLoggingLevel::Warning)) return;
    log.logger->write(OrtLoggingLevel::Warning, log.id, "CreateSession", message.c_str());
  };
  // These share the caller's memory. The engine makes the only copy.
  for (const auto& [name, value] : settings.initializers) options.initializers[name] = value->dense.tensor();
  return options;
}

Session load_or_cancel(const ModelSource& source, const SessionOptions& options, SessionExtras extras) {
  try {
    return SessionAccess::load(source, options, std::move(extras));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Cancelled) throw;
    refuse("Graph loading canceled due to user request", OrtErrorCode::ModelLoadCanceled);
  }
}

void create_session(const OrtEnv* env, const OrtSessionOptions* options, const ModelSource& source, OrtSession** out) {
  required(out, "the pointer for the result");
  publish(out, load_session(*Pin<EnvObject>(env), settings_of(options), source));
}

const ValueInfo& at(const List<ValueInfo>& values, size_t index) {
  check_index(index, values.size(), OrtErrorCode::Fail);
  return values.data()[index];
}

void publish_type(const ValueInfo& value, OrtTypeInfo** out) {
  publish_declared_type(value.type, value.denotation, out);
}

}  // namespace

std::shared_ptr<SessionObject> load_session(EnvObject& env, const SessionSettings& settings, const ModelSource& source,
                                            const std::function<void(const Model&)>& save_compiled) {
  check_supported(settings);
  auto profile = settings.profile_prefix ? std::make_unique<Profile>(*settings.profile_prefix) : nullptr;
  const auto start = Profile::Clock::now();
  const SessionLog log = log_for(settings, env);
  SessionOptions options = engine_options(settings, log);
  for (const std::string& warning : ignored_entry_warnings(settings.config)) options.on_warning(warning);

  const EnvObject::Shared shared = env.shared();
  SessionExtras extras{.files_in_memory = settings.files_in_memory,
                       .lists_placement = value_of(settings.config, "session.record_ep_graph_assignment_info") == "1",
                       .on_taken = save_compiled ? save_compiled : saver_from_config(settings.config, source)};
  if (!settings.uses_env_threads || !env.share_threads(options)) {
    extras.threads =
        thread_setup(settings.threads, options.threads, shared.thread_callbacks ? &*shared.thread_callbacks : nullptr);
  }
  std::vector<SessionProvider> providers =
      start_providers(chosen_providers(env, settings, source), settings, log, extras);

  auto session = std::make_shared<SessionObject>(load_or_cancel(source, options, std::move(extras)));
  for (const ValueInfo& output : session->info.outputs) {
    if (output.type.kind() != Kind::Tensor) session->other_outputs[output.name] = output.type;
  }
  session->writes_in_place = settings.writes_in_place;
  session->log = log;
  session->owns_logger = settings.log_function != nullptr;
  session->providers = std::move(providers);
  if (value_of(settings.config, "session.use_env_allocators") == "1") session->env_allocator = shared.allocator;
  if (log.wants(OrtLoggingLevel::Info)) {
    const std::string message =
        "Session successfully initialized by ferrule " + version() + ", for " + instruction_set();
    log.logger->write(OrtLoggingLevel::Info, log.id, "CreateSession", message.c_str());
  }
  if (profile) profile->add_phase("session_initialization", start);
  session->profile = std::move(profile);
  return session;
}

ModelInfo describe(const ModelSource& source) {
  return std::visit([](const auto& from) { return onnx::read_model_info(from, default_operators()); }, source);
}

void publish_metadata(const ModelInfo& info, OrtModelMetadata** out) {
  publish(out, std::make_shared<MetadataObject>(info));
}

const Session& SessionObject::engine() const {
  if (!engine_) refuse("Session not initialized: call FinalizeModelEditorSession first", OrtErrorCode::Fail);
  return *engine_;
}

std::shared_ptr<const DeviceMemory> SessionObject::memory_for(const OrtMemoryInfo* wanted) const {
  if (is_host_memory(wanted)) return nullptr;
  for (const SessionProvider& provider : providers) {
    if (provider.memory && provider.memory->space() == space_of(wanted)) return provider.memory;
  }
  return ort::memory_for(wanted);
}

int64_t SessionObject::profiling_start() const {
  return profile ? profile->start_time().time_since_epoch() / std::chrono::nanoseconds(1) : 0;
}

SessionObject::~SessionObject() {
  try {
    end_profiling();
  } catch (...) {
    log_exception(OrtLoggingLevel::Error, "ReleaseSession");
  }
}

void CreateSession(const OrtEnv* env, const PathChar* path, const OrtSessionOptions* options, OrtSession** out) {
  create_session(env, options, std::filesystem::path(required(path, "the path")), out);
}

void CreateSessionFromArray(const OrtEnv* env, const void* data, size_t size, const OrtSessionOptions* options,
                            OrtSession** out) {
  create_session(env, options, array(static_cast<const std::byte*>(data), size, "the model"), out);
}

void CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer** out) {
  publish(out, std::make_shared<PrepackedWeightsObject>());
}

void ReleasePrepackedWeightsContainer(OrtPrepackedWeightsContainer* container) {
  release<PrepackedWeightsObject>(container);
}

void CreateSessionWithPrepackedWeightsContainer(const OrtEnv* env, const PathChar* path,
                                                const OrtSessionOptions* options,
                                                OrtPrepackedWeightsContainer* container, OrtSession** out) {
  if (container != nullptr) check_handle<PrepackedWeightsObject>(container);
  CreateSession(env, path, options, out);
}

void CreateSessionFromArrayWithPrepackedWeightsContainer(const OrtEnv* env, const void* data, size_t size,
                                                         const OrtSessionOptions* options,
                                                         OrtPrepackedWeightsContainer* container, OrtSession** out) {
  if (container != nullptr) check_handle<PrepackedWeightsObject>(container);
  CreateSessionFromArray(env, data, size, options, out);
}

void ReleaseSession(OrtSession* handle) {
  if (handle == nullptr) return;
  const SessionPin session(handle);
  // A run may outlast this call, and the caller's log function need not.
  if (session->owns_logger) session->log.logger->forget_function();
  release<SessionObject>(handle);
}

void SessionGetInputCount(const OrtSession* session, size_t* out) {
  result(out) = SessionPin(session)->info.inputs.size();
}

void SessionGetOutputCount(const OrtSession* session, size_t* out) {
  result(out) = SessionPin(session)->info.outputs.size();
}

void SessionGetOverridableInitializerCount(const OrtSession* session, size_t* out) {
  result(out) = SessionPin(session)->info.optional_inputs.size();
}

void SessionGetInputTypeInfo(const OrtSession* session, size_t index, OrtTypeInfo** out) {
  publish_type(at(SessionPin(session)->info.inputs, index), out);
}

void SessionGetOutputTypeInfo(const OrtSession* session, size_t index, OrtTypeInfo** out) {
  publish_type(at(SessionPin(session)->info.outputs, index), out);
}

void SessionGetOverridableInitializerTypeInfo(const OrtSession* session, size_t index, OrtTypeInfo** out) {
  publish_type(at(SessionPin(session)->info.optional_inputs, index), out);
}

void SessionGetInputName(const OrtSession* session, size_t index, OrtAllocator* allocator, char** out) {
  publish_text(at(SessionPin(session)->info.inputs, index).name, allocator, out);
}

void SessionGetOutputName(const OrtSession* session, size_t index, OrtAllocator* allocator, char** out) {
  publish_text(at(SessionPin(session)->info.outputs, index).name, allocator, out);
}

void SessionGetOverridableInitializerName(const OrtSession* session, size_t index, OrtAllocator* allocator,
                                          char** out) {
  publish_text(at(SessionPin(session)->info.optional_inputs, index).name, allocator, out);
}

void CreateAllocator(const OrtSession* handle, const OrtMemoryInfo* info, OrtAllocator** out) {
  const SessionPin session(handle);
  const std::shared_ptr<const DeviceMemory> device = session->memory_for(info);
  if (!device && session->env_allocator) return void(result(out) = session->env_allocator.get());
  const std::scoped_lock lock(session->mutex);
  result(out) = session->allocators.try_emplace(info, info, device).first->second.get();
}

void SessionEndProfiling(OrtSession* handle, OrtAllocator* allocator, char** out) {
  const SessionPin session(handle);
  const Allocator checked(allocator);
  char*& name = result(out);
  name = checked.copy(session->end_profiling()).release();
}

void SessionGetProfilingStartTimeNs(const OrtSession* session, uint64_t* out) {
  result(out) = SessionPin(session)->profiling_start();
}

void SessionGetModelMetadata(const OrtSession* session, OrtModelMetadata** out) {
  publish_metadata(SessionPin(session)->info, out);
}

void ReleaseModelMetadata(OrtModelMetadata* metadata) {
  release<MetadataObject>(metadata);
}

void ModelMetadataGetProducerName(const OrtModelMetadata* metadata, OrtAllocator* allocator, char** out) {
  publish_text(Metadata(metadata)->info.producer_name, allocator, out);
}

void ModelMetadataGetGraphName(const OrtModelMetadata* metadata, OrtAllocator* allocator, char** out) {
  publish_text(Metadata(metadata)->info.graph_name, allocator, out);
}

void ModelMetadataGetDomain(const OrtModelMetadata* metadata, OrtAllocator* allocator, char** out) {
  publish_text(Metadata(metadata)->info.domain, allocator, out);
}

void ModelMetadataGetDescription(const OrtModelMetadata* metadata, OrtAllocator* allocator, char** out) {
  publish_text(Metadata(metadata)->info.description, allocator, out);
}

void ModelMetadataGetGraphDescription(const OrtModelMetadata* metadata, OrtAllocator* allocator, char** out) {
  publish_text(Metadata(metadata)->info.graph_description, allocator, out);
}

void ModelMetadataGetVersion(const OrtModelMetadata* handle, int64_t* out) {
  const Metadata metadata(handle);
  result(out) = metadata->info.has_model_version ? metadata->info.model_version : std::numeric_limits<int64_t>::max();
}

// A missing key gives null, and no error. Of equal keys the last counts.
void ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata* handle, OrtAllocator* allocator, const char* key,
                                          char** out) {
  const Metadata metadata(handle);
  const std::string_view wanted = required(key, "the key");
  const Property* found = nullptr;
  for (const Property& property : metadata->info.metadata) {
    if (property.key == wanted) found = &property;
  }
  result(out) = nullptr;
  if (found != nullptr) publish_text(found->value, allocator, out);
}

void ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata* handle, OrtAllocator* allocator, char*** keys,
                                           int64_t* count) {
  const Metadata metadata(handle);
  const Allocator source(allocator);
  result(keys) = nullptr;
  result(count) = 0;
  source.host_memory();
  std::vector<Allocator::Owned<char>> copies;
  for (const Property& property : metadata->info.metadata) copies.push_back(source.copy(property.key));
  *keys = source.allocate<char*>(copies.size()).release();
  for (auto& copy : copies) (*keys)[(*count)++] = copy.release();
}

}  // namespace ferrule::ort
