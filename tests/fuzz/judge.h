// Compares the optimised path with the plain one over several runs of one session.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "ferrule/session.h"

namespace ferrule::testing {

struct Verdict {
  // For each run: "same"; "rounding", where rounding explains a difference; or "refused", by the plain path.
  std::vector<std::string> runs;
  std::set<std::string> kernels;
  // Empty unless something is wrong.
  std::string finding;
};

// Warnings are dropped, and a run that would fill the machine is refused.
Session load_quietly(std::span<const std::byte> model, bool optimize, int threads = 1);

Verdict judge(std::span<const std::byte> model, const std::vector<NamedValues>& runs);

}  // namespace ferrule::testing
