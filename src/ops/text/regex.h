// Regular expressions in RE2's syntax. PCRE2 runs them: it takes that syntax, and unlike RE2 it comes as a static
// library that can go into a shared one.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;
struct pcre2_real_match_context_8;
struct pcre2_real_match_data_8;

namespace ferrule {

class Regex {
 public:
  explicit Regex(const std::string& pattern);

 private:
  friend class Matcher;
  std::shared_ptr<pcre2_real_code_8> code_;
  size_t pattern_size_;
};

// The memory that matching needs. One thread uses it at a time. Texts must be valid UTF-8.
class Matcher {
 public:
  Matcher();

  bool matches_whole(const Regex& regex, std::string_view text);
  // The longest of the leftmost matches at or after `start`, as a part of `text`.
  std::optional<std::string_view> find(const Regex& regex, std::string_view text, size_t start);

 private:
  std::optional<std::string_view> find_longest(const Regex& regex, std::string_view text, size_t start,
                                               unsigned options);

  std::shared_ptr<pcre2_real_match_data_8> result_;
  std::shared_ptr<pcre2_real_match_context_8> limits_;
  std::vector<int> states_;
};

}  // namespace ferrule
