#include "exec/backend.h"

#include "base/memory.h"

namespace ferrule {

void TunedOperator::run(const Call& call) const {
  const std::unique_ptr<Plan> chosen = plan_for(call);
  if (!chosen) return run_untuned(call);
  const std::shared_ptr<void> scratch = allocate_buffer(chosen->scratch_bytes);
  chosen->run(call, static_cast<std::byte*>(scratch.get()));
}

}  // namespace ferrule
