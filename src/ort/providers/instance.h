// A plug-in's provider, started for one session.
#pragma once

#include <memory>

#include "ort/custom/domains.h"
#include "ort/options.h"
#include "ort/providers/kernels.h"
#include "ort/providers/memory.h"

namespace ferrule::ort {

struct ProviderInstance {
  ProviderInstance(const ProviderChoice& choice, const SessionSettings& settings, const SessionLog& log);

  // A failure names the provider.
  void call(std::string_view doing, FunctionRef<OrtStatus*()> function) const;
  // Those that the provider wants a session to know, so that it can take their nodes.
  std::vector<std::shared_ptr<DomainObject>> domains() const;

  std::string name;
  EpDevices devices;
  std::shared_ptr<OrtEp> ep;
  bool is_concurrent = true;
  // Null where it computes in the host's memory.
  std::shared_ptr<const PluginMemory> memory;
  std::shared_ptr<const StreamObject> stream;
  // Null for one that only compiles.
  std::shared_ptr<KernelRegistryObject> kernels;
  std::shared_ptr<KernelHost> host = std::make_shared<KernelHost>();
};

// A provider reads its options from the session's config, under "ep.<its name in lower case>.".
void add_provider_options(const ProviderChoice& choice, KeyValues& config);

}  // namespace ferrule::ort
