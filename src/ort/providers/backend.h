// A plug-in's provider as a backend of the engine.
#pragma once

#include <memory>
#include <mutex>

#include "exec/backend.h"
#include "ort/providers/instance.h"

namespace ferrule::ort {

class PluginBackend final : public Backend {
 public:
  explicit PluginBackend(std::shared_ptr<const ProviderInstance> provider) : provider_(std::move(provider)) {}

  OperatorFamily operators() const override;
  bool takes_written_nodes() const override { return true; }
  void take(Model& model) const override;
  void finish_loading() const override;
  void around_run(FunctionRef<void()> run) const override;

  const ProviderInstance& provider() const { return *provider_; }

 private:
  std::shared_ptr<const ProviderInstance> provider_;
  // Runs take turns on the provider's one stream.
  mutable std::recursive_mutex stream_lock_;
};

}  // namespace ferrule::ort
