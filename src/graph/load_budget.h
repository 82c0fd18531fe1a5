#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>

#include "base/error.h"

namespace ferrule {

// What loading one graph may still do. The graph holds it, so that all passes and the backend draw on one account.
struct LoadBudget {
  // What is left for folding; see ops/folding.h.
  struct Folding {
    double work = 0;
    double bytes = 0;
  };

  std::stop_token stop{};
  std::optional<Folding> folding{};  // set when the first node is folded
};

inline void check_load_stop(const std::stop_token& stop) {
  if (stop.stop_requested()) fail(ErrorCode::Cancelled, "loading the model was cancelled");
}

}  // namespace ferrule
