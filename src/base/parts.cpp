#include "base/parts.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ferrule {
namespace {

thread_local PartSet excluded = 0;

}  // namespace

WithoutParts::WithoutParts(PartSet parts) : before_(std::exchange(excluded, parts)) {}

WithoutParts::~WithoutParts() {
  excluded = before_;
}

bool WithoutParts::excludes(BuildPart part) {
  return (excluded & bit_of(part)) != 0;
}

void refuse_without(BuildPart part) {
  const PartInfo& info = *std::ranges::find(kParts, part, &PartInfo::part);
  fail(ErrorCode::Unsupported, "this small build of ferrule leaves out {}: build it again with {} in FERRULE_OPERATORS",
       info.purpose, quote(info.name));
}

}  // namespace ferrule
