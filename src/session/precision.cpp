#include "session/precision.h"

#include <cstdlib>

#include "base/error.h"

namespace ferrule {

std::string to_string(Precision precision) {
  return precision == Precision::Exact ? "exact" : precision == Precision::Fast ? "fast" : "default";
}

Precision parse_precision(std::string_view name) {
  for (const Precision precision : {Precision::Exact, Precision::Default, Precision::Fast}) {
    if (name == to_string(precision)) return precision;
  }
  fail(ErrorCode::InvalidArgument, "the precision must be exact, default or fast, found {}", quote(name));
}

Precision chosen_precision(std::optional<Precision> option) {
  if (option) return *option;
  const char* setting = std::getenv("FERRULE_PRECISION");
  if (setting == nullptr || *setting == '\0') return Precision::Default;
  return with_context([] { return "FERRULE_PRECISION"; }, [&] { return parse_precision(setting); });
}

}  // namespace ferrule
