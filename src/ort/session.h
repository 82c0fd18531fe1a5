#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "ort/allocator.h"
#include "ort/env.h"
#include "ort/options.h"
#include "ort/profile.h"
#include "ort/run_queue.h"

namespace ferrule::ort {

class PluginBackend;
struct ListedPlacement;
struct ModelDraft;

// A provider of one session.
struct SessionProvider {
  ProviderChoice choice;
  std::shared_ptr<const PluginBackend> plugin{};
  std::shared_ptr<const DeviceMemory> memory{};
};

struct SessionObject : Object<OrtSession, HandleKind::Session> {
  explicit SessionObject(const Session& loaded) : info(loaded.info()), engine_(loaded) {}
  // For the model editor, which cannot run yet.
  SessionObject(ModelInfo described, std::shared_ptr<ModelDraft> edited)
      : info(std::move(described)), draft(std::move(edited)) {}
  SessionObject(const SessionObject&) = delete;
  SessionObject& operator=(const SessionObject&) = delete;
  ~SessionObject();

  const Session& engine() const;
  // Writes the profile and gives the file's name, which is empty where there is none to write.
  std::string end_profiling() const { return profile ? profile->finish() : ""; }
  // Nanoseconds since 1970, or 0 without a profile.
  int64_t profiling_start() const;
  // That of one of its providers, or else of any. Null is the host's.
  std::shared_ptr<const DeviceMemory> memory_for(const OrtMemoryInfo* wanted) const;

  const ModelInfo info;
  // The declared types of the outputs that are not plain tensors.
  std::map<std::string, Type, std::less<>> other_outputs;
  bool writes_in_place = false;
  SessionLog log;
  bool owns_logger = false;
  std::unique_ptr<Profile> profile;
  std::shared_ptr<RunQueue> queue = std::make_shared<RunQueue>();
  // In the order in which they chose nodes, without the CPU's.
  std::vector<SessionProvider> providers;
  // The environment's, where the options ask for that. Outputs then lie in its memory.
  std::shared_ptr<OrtAllocator> env_allocator;

  // These are made when they are first asked for.
  Mutex mutex;
  std::map<const OrtMemoryInfo*, CountingAllocator> allocators;
  std::shared_ptr<const ListedPlacement> placement;

  const std::shared_ptr<ModelDraft> draft;
  // Set once an edited model is finalised. The draft owns it, and the same handle then stands for it.
  std::atomic<SessionObject*> successor = nullptr;

 private:
  const std::optional<Session> engine_;
};

// The session that a handle stands for now.
class SessionPin {
 public:
  explicit SessionPin(const OrtSession* handle) : pin_(handle), session_(pin_->successor) {
    if (session_ == nullptr) session_ = &*pin_;
  }

  SessionObject& operator*() const noexcept { return *session_; }
  SessionObject* operator->() const noexcept { return session_; }
  std::shared_ptr<SessionObject> share() const noexcept { return {pin_.share(), session_}; }

 private:
  Pin<SessionObject> pin_;
  SessionObject* session_;
};

// `save_compiled` sees the model once providers have compiled their parts. Unset, the config entries decide.
std::shared_ptr<SessionObject> load_session(EnvObject& env, const SessionSettings& settings, const ModelSource& source,
                                            const std::function<void(const Model&)>& save_compiled = {});
// From the model's outline alone.
ModelInfo describe(const ModelSource& source);
void publish_metadata(const ModelInfo& info, OrtModelMetadata** out);

}  // namespace ferrule::ort
