// Whether a model that a provider compiled earlier suits this machine. Its metadata holds the provider's own text.
#pragma once

#include "graph/model.h"
#include "ort/providers/instance.h"

namespace ferrule::ort {

// Adds that text to a model that is going to be saved.
void note_compatibility(const ProviderInstance& provider, Model& model, const OrtGraph* graph);
// Refuses a model that the provider says it cannot run.
void check_compatibility(const ProviderInstance& provider, const ModelInfo& info);

}  // namespace ferrule::ort
