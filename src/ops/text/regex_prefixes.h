#pragma once

#include <string>
#include <string_view>

namespace ferrule {

// For a valid RE2 pattern, one that also matches where the text ends partway through a match. Each item may match the
// end instead: `a[bc]+` becomes `(?:a|\z)(?:[bc]|\z)+`.
std::string with_prefixes(std::string_view pattern);

}  // namespace ferrule
