#include "passes/declines.h"

#include "ferrule/diagnose.h"
#include "session/compile.h"

namespace ferrule {

List<DeclinedRewrite> declined_rewrites(const std::filesystem::path& model) {
  passes::DeclineLog log;
  optimized_model(model);
  std::vector<DeclinedRewrite> declined;
  for (const passes::Decline& decline : log.declines()) {
    declined.push_back({decline.node, decline.rewrite, decline.reason});
  }
  return declined;
}

}  // namespace ferrule
