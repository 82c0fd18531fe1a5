#pragma once

namespace ferrule::contrib {

// Its operators have neither a kernel nor an expansion: passes::unblock_channels replaces them all together.
constexpr const char* kBlockedDomain = "com.microsoft.nchwc";

}  // namespace ferrule::contrib
