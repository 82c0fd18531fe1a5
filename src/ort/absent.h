// Slots that ferrule does not implement. Each is safe to call, and says that it is not there.
#pragma once

#include <array>

#include "ort/logger.h"
#include "ort/results.h"
#include "ort/status.h"

namespace ferrule::ort {

OrtStatus* not_implemented_status(const char* slot) noexcept;
// For a slot that cannot return a status.
void log_not_implemented(const char* slot) noexcept;

template <class Result, class... Arguments>
Result not_implemented(const char* slot, Arguments... arguments) noexcept {
  clear_results(slot, Arrays::Clear, arguments...);
  if constexpr (std::is_same_v<Result, OrtStatus*>) {
    return not_implemented_status(slot);
  } else if constexpr (std::is_same_v<Result, const char*> || std::is_same_v<Result, const PathChar*>) {
    // A caller that expects text does not expect null.
    static constexpr std::remove_pointer_t<Result> kEmpty = 0;
    log_not_implemented(slot);
    return &kEmpty;
  } else {
    log_not_implemented(slot);
    return Result();
  }
}

// Tables only grow, so a client that is newer than ferrule finds spare slots. Most new slots return a status.
template <class Known, size_t kSpareSlots>
struct PaddedTable {
  constexpr PaddedTable() {
    spare.fill([] { return not_implemented_status("a slot that is newer than ferrule's tables"); });
  }

  Known known{};
  std::array<OrtStatus* (*)(), kSpareSlots> spare{};
};

}  // namespace ferrule::ort
