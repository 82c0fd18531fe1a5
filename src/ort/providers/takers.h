// Giving a provider the nodes that it has claimed.
#pragma once

#include <memory>
#include <vector>

#include "ort/providers/capability.h"

namespace ferrule::ort {

// Each takes the claims of its kind. `uploads` serves all the kernels of one program.
void take_compiled_parts(const std::shared_ptr<const ProviderInstance>& provider, Model& model, GraphViews& views,
                         const std::vector<Claim>& claims, const std::shared_ptr<Uploads>& uploads);
void take_kernel_nodes(const std::shared_ptr<const ProviderInstance>& provider, const std::vector<Claim>& claims,
                       const std::shared_ptr<Uploads>& uploads);

}  // namespace ferrule::ort
