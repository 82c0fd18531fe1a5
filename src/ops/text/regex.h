// Regular expressions, run by RE2.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <string_view>

namespace ferrule {

// RE2's own default, for a compiled pattern and the states that it caches.
constexpr std::int64_t kRegexBytes = std::int64_t{8} << 20;
// The rough count of operations that searching or splitting a line of text takes.
constexpr double kCostOfAText = 200;

class Regex {
 public:
  // Fails outside RE2's syntax, and where the pattern needs more than `most_bytes`.
  explicit Regex(std::string pattern, std::int64_t most_bytes = kRegexBytes);

 private:
  friend class Matcher;
  friend class Scanner;
  struct Compiled;
  class Idle;

  std::string pattern_;
  std::int64_t most_bytes_;
  std::shared_ptr<Idle> idle_;
  // Tokenizers mostly have one of two forms of pattern, which need no automaton: a short literal, and a run of one
  // class of characters, such as [a-z]+. Of that class, this has the ASCII members.
  bool is_literal_ = false;
  std::optional<std::array<bool, 128>> run_of_;
};

// One thread's use of a Regex.
class Matcher {
 public:
  explicit Matcher(const Regex& regex);
  Matcher(const Matcher&) = delete;
  Matcher& operator=(const Matcher&) = delete;
  ~Matcher();

  bool matches_whole(std::string_view text) const;

 private:
  friend class Scanner;

  const Regex& regex_;
  std::unique_ptr<Regex::Compiled> compiled_;
};

// Finds one match after another in a text.
//
// Each search takes linear time, but it may read far past its match to rule out a longer one, and the next search
// reads that part again: `a|a*b` does so at each letter of "aaa...". A Scanner keeps count of what is read again, and
// fails with LimitExceeded before the whole stops being linear.
class Scanner {
 public:
  Scanner(const Matcher& matcher, std::string_view text) : matcher_(matcher), text_(text) {}

  // The longest of the leftmost matches at or after `start`, as a part of the text.
  std::optional<std::string_view> find(size_t start);

 private:
  std::optional<std::string_view> search_from(size_t start) const;
  size_t bytes_read_past(size_t start, std::string_view match) const;
  void charge(size_t bytes);

  const Matcher& matcher_;
  std::string_view text_;
  size_t last_end_ = 0;
  std::uint64_t bytes_read_again_ = 0;
  std::optional<std::minstd_rand> sampler_;
};

}  // namespace ferrule
