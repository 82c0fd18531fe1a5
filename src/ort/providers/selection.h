// Which providers a session gets.
#pragma once

#include <optional>
#include <vector>

#include "ort/providers/devices.h"
#include "ort/session.h"

namespace ferrule::ort {

// The devices of a provider that a program names, in full or without "ExecutionProvider", in any case. Only the first
// is chosen. Nothing where there is no such provider.
std::optional<ProviderChoice> choice_by_name(const EpDevices& devices, std::string_view name, KeyValues options);

void add_provider(OrtSessionOptions* handle, ProviderChoice choice);

// Those that the settings list, or else those that their delegate or their policy chooses.
std::vector<ProviderChoice> chosen_providers(EnvObject& env, const SessionSettings& settings,
                                             const ModelSource& source);

// Starts each up to the CPU, which takes all that is left, and adds their backends and the custom operators to
// `extras`.
std::vector<SessionProvider> start_providers(const std::vector<ProviderChoice>& choices,
                                             const SessionSettings& settings, const SessionLog& log,
                                             SessionExtras& extras);

}  // namespace ferrule::ort
