#include "ops/text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>

#include "base/error.h"

namespace ferrule {
namespace {

PCRE2_SPTR units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

std::string describe(int code) {
  if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED) throw std::bad_alloc();
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

}  // namespace

Regex::Regex(const std::string& pattern) : pattern_size_(pattern.size()) {
  int error = 0;
  size_t offset = 0;
  // As in RE2, $ does not match before a final newline. \C could end a match inside a character.
  constexpr std::uint32_t kOptions = PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C;
  code_.reset(pcre2_compile(units(pattern), pattern.size(), kOptions, &error, &offset, nullptr), pcre2_code_free);
  if (!code_)
    fail(ErrorCode::InvalidModel, "the pattern {} is invalid at byte {}: {}", quote(pattern), offset, describe(error));
  std::uint32_t references = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_BACKREFMAX, &references);
  require(references == 0, "the pattern {} has a back reference, which RE2's syntax does not allow", quote(pattern));
}

Matcher::Matcher()
    : result_(pcre2_match_data_create(1, nullptr), pcre2_match_data_free),
      limits_(pcre2_match_context_create(nullptr), pcre2_match_context_free) {
  if (!result_ || !limits_) throw std::bad_alloc();
  constexpr std::uint32_t kKibibytes = 16384;
  pcre2_set_heap_limit(limits_.get(), kKibibytes);
}

// Backtracking is quickest on most patterns and exponential on some, so it gets a budget that is linear in the text.
bool Matcher::matches_whole(const Regex& regex, std::string_view text) {
  pcre2_set_match_limit(limits_.get(), static_cast<std::uint32_t>(std::min<size_t>(
                                           64 * text.size() + 4 * regex.pattern_size_ + 1024, UINT32_MAX)));
  pcre2_set_depth_limit(limits_.get(), UINT32_MAX);
  const int found = pcre2_match(regex.code_.get(), units(text), text.size(), 0,
                                PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_NO_UTF_CHECK, result_.get(), limits_.get());
  if (found >= 0 || found == PCRE2_ERROR_NOMATCH) return found >= 0;
  const std::optional<std::string_view> longest = find_longest(regex, text, 0, PCRE2_ANCHORED);
  return longest && longest->size() == text.size();
}

std::optional<std::string_view> Matcher::find(const Regex& regex, std::string_view text, size_t start) {
  return find_longest(regex, text, start, 0);
}

// Follows all alternatives at once, so that it never backtracks.
std::optional<std::string_view> Matcher::find_longest(const Regex& regex, std::string_view text, size_t start,
                                                      unsigned options) {
  states_.resize(std::max(states_.size(), 4096 + 12 * regex.pattern_size_));
  pcre2_set_match_limit(limits_.get(), UINT32_MAX);
  // Only constructs that RE2 lacks recurse here, and they do so on the stack.
  pcre2_set_depth_limit(limits_.get(), 32);
  const int found = pcre2_dfa_match(regex.code_.get(), units(text), text.size(), start, options | PCRE2_NO_UTF_CHECK,
                                    result_.get(), limits_.get(), states_.data(), states_.size());
  if (found == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (found < 0)
    fail(ErrorCode::LimitExceeded, "the pattern is too complex for the text {}: {}", quote(text), describe(found));
  const size_t* bounds = pcre2_get_ovector_pointer(result_.get());
  return text.substr(bounds[0], bounds[1] - bounds[0]);
}

}  // namespace ferrule
