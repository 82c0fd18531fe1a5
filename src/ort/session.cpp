// Loading a model, and what a session says of it.
#include "ort/session.h"

#include <algorithm>
#include <limits>

#include "ort/config.h"
#include "ort/memory_info.h"
#include "ort/value.h"

namespace ferrule::ort {
namespace {

using SessionPin = Pin<SessionObject>;

// Sessions share packed weights without being asked, so a container for them stays empty.
struct PrepackedWeightsObject : Object<OrtPrepackedWeightsContainer, HandleKind::PrepackedWeightsContainer> {};

struct MetadataObject : Object<OrtModelMetadata, HandleKind::ModelMetadata> {
  explicit MetadataObject(ModelInfo model) : info(std::move(model)) {}
  ModelInfo info;
};
using Metadata = Pin<MetadataObject>;

SessionLog log_for(const SessionSettings& settings, const EnvObject& env) {
  SessionLog log{env.logger, settings.log_id, settings.log_level};
  if (settings.log_function != nullptr) {
    log.logger = std::make_shared<Logger>(env.logger->level(), log.id, settings.log_function, settings.log_context);
  }
  return log;
}

SessionOptions engine_options(const SessionSettings& settings, EnvObject& env, const SessionLog& log) {
  SessionOptions options = settings.engine;
  if (settings.uses_env_threads) env.share_threads(options);
  options.stop = settings.cancel_load.get_token();
  options.on_warning = [log](const std::string& message) {
    if (!log.wants(OrtLoggingLevel::Warning)) return;
    log.logger->write(OrtLoggingLevel::Warning, log.id, "CreateSession", message.c_str());
  };
  // These share the caller's memory. The engine makes the only copy.
  for (const auto& [name, value] : settings.initializers) options.initializers[name] = value->dense.tensor();
  return options;
}

Session load_or_cancel(const Loader& load, const SessionOptions& options) {
  try {
    return load(options);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Cancelled) throw;
    refuse("Graph loading canceled due to user request", OrtErrorCode::ModelLoadCanceled);
  }
}

void create_session(const OrtEnv* env, const OrtSessionOptions* options, const Loader& load, OrtSession** out) {
  required(out, "the pointer for the result");
  publish(out, load_session(*Pin<EnvObject>(env), settings_of(options), load));
}

const ValueInfo& at(const List<ValueInfo>& values, size_t index) {
  check_index(index, values.size(), OrtErrorCode::Fail);
  return values.data()[index];
}

void publish_type(const ValueInfo& value, OrtTypeInfo** out) {
  publish_declared_type(value.type, value.denotation, out);
}

void place_on_cpu(const List<ValueInfo>& values, const OrtMemoryInfo** places, size_t count) {
  if (count != values.size()) {
    refuse("expected room for " + std::to_string(values.size()) + " values, found " + std::to_string(count));
  }
  std::ranges::fill(array(places, count, "the array for the result"), cpu_memory());
}

}  // namespace

std::shared_ptr<SessionObject> load_session(EnvObject& env, const SessionSettings& settings, const Loader& load) {
  check_supported(settings);
  auto profile = settings.profile_prefix ? std::make_unique<Profile>(*settings.profile_prefix) : nullptr;
  const auto start = Profile::Clock::now();
  const SessionLog log = log_for(settings, env);
  const SessionOptions options = engine_options(settings, env, log);
  for (const std::string& warning : ignored_entry_warnings(settings.config)) options.on_warning(warning);

  auto session = std::make_shared<SessionObject>(load_or_cancel(load, options));
  for (const ValueInfo& output : session->info.outputs) {
    if (output.type.kind() != Kind::Tensor) session->other_outputs[output.name] = output.type;
  }
  session->writes_in_place = settings.writes_in_place;
  session->log = log;
  session->owns_logger = settings.log_function != nullptr;
  if (log.wants(OrtLoggingLevel::Info)) {
    const std::string message =
        "Session successfully initialized by ferrule " + version() + ", for " + instruction_set();
    log.logger->write(OrtLoggingLevel::Info, log.id, "CreateSession", message.c_str());
  }
  if (profile) profile->add_phase("session_initialization", start);
  session->profile = std::move(profile);
  return session;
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
  const auto load = [&](const SessionOptions& engine) { return Session(required(path, "the path"), engine); };
  create_session(env, options, load, out);
}

void CreateSessionFromArray(const OrtEnv* env, const void* data, size_t size, const OrtSessionOptions* options,
                            OrtSession** out) {
  const auto bytes = array(static_cast<const std::byte*>(data), size, "the model");
  const auto load = [&](const SessionOptions& engine) { return Session::from_bytes(bytes, engine); };
  create_session(env, options, load, out);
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

void SessionGetMemoryInfoForInputs(const OrtSession* session, const OrtMemoryInfo** places, size_t count) {
  place_on_cpu(SessionPin(session)->info.inputs, places, count);
}

void SessionGetMemoryInfoForOutputs(const OrtSession* session, const OrtMemoryInfo** places, size_t count) {
  place_on_cpu(SessionPin(session)->info.outputs, places, count);
}

void CreateAllocator(const OrtSession* session, const OrtMemoryInfo* memory, OrtAllocator** out) {
  check_handle<SessionObject>(session);
  check_host_memory(memory);
  OrtAllocatorType type{};
  MemoryInfoGetType(memory, &type);
  result(out) = built_in_allocator(type);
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
  publish(out, std::make_shared<MetadataObject>(SessionPin(session)->info));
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
  std::vector<Allocator::Owned<char>> copies;
  for (const Property& property : metadata->info.metadata) copies.push_back(source.copy(property.key));
  *keys = source.allocate<char*>(copies.size()).release();
  for (auto& copy : copies) (*keys)[(*count)++] = copy.release();
}

}  // namespace ferrule::ort
