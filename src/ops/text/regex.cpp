#include "ops/text/regex.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>

#include "base/error.h"
#include "ops/text/regex_prefixes.h"

namespace ferrule {
namespace {

// A search that ends within this many bytes of its match is not counted.
constexpr size_t kFreeLookahead = 4096;
// Measuring a search costs at least kFreeLookahead, so one in this many is measured, and counts for them all.
constexpr size_t kSampling = 256;
// How often a Scanner may read its text, besides a fixed allowance.
constexpr std::uint64_t kMostReadings = 1024;

re2::StringPiece piece_of(std::string_view text) {
  return {text.empty() ? "" : text.data(), text.size()};
}

RE2::Options options_for(std::int64_t most_bytes) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(true);
  options.set_never_capture(true);
  options.set_max_mem(most_bytes);
  return options;
}

std::optional<std::string_view> search(const RE2& regex, std::string_view text, size_t start) {
  re2::StringPiece match;
  if (!regex.Match(piece_of(text), start, text.size(), RE2::UNANCHORED, &match, 1)) return std::nullopt;
  return text.empty() ? text : std::string_view(match.data(), match.size());
}

bool is_run_of_one_class(std::string_view pattern) {
  if (pattern == "\\w+" || pattern == "\\S+" || pattern == "\\s+" || pattern == "\\d+") return true;
  return pattern.starts_with('[') && pattern.ends_with("]+") && pattern.find_first_of("[]", 1) == pattern.size() - 2;
}

}  // namespace

struct Regex::Compiled {
  Compiled(const std::string& pattern, std::int64_t most_bytes) : whole(pattern, options_for(most_bytes)) {}

  RE2 whole;
  std::optional<RE2> prefixes;  // compiled when a long text first needs it
};

// The compiled copies that no Matcher has. Threads do not share one: RE2 locks it while matching, and a child of fork()
// could find it locked for ever.
class Regex::Idle {
 public:
  Idle() = default;
  Idle(const Idle&) = delete;
  Idle& operator=(const Idle&) = delete;
  ~Idle() {
    for (const std::atomic<Compiled*>& place : places_) delete place.load();
  }

  // Null if there is none.
  std::unique_ptr<Compiled> take() {
    for (std::atomic<Compiled*>& place : places_) {
      if (Compiled* found = place.load() != nullptr ? place.exchange(nullptr) : nullptr)
        return std::unique_ptr<Compiled>(found);
    }
    return nullptr;
  }

  void put(std::unique_ptr<Compiled> compiled) {
    for (size_t index = 0; compiled && index < places_.size(); ++index) {
      compiled.reset(places_[index].exchange(compiled.release()));
    }
  }

 private:
  std::array<std::atomic<Compiled*>, 64> places_{};
};

Regex::Regex(std::string pattern, std::int64_t most_bytes)
    : pattern_(std::move(pattern)), most_bytes_(most_bytes), idle_(std::make_shared<Idle>()) {
  auto first = std::make_unique<Compiled>(pattern_, most_bytes);
  const RE2& compiled = first->whole;
  if (compiled.error_code() == RE2::ErrorPatternTooLarge) {
    fail(ErrorCode::LimitExceeded, "once compiled, the pattern {} is over the limit of {} bytes", quote(pattern_),
         most_bytes);
  }
  if (!compiled.ok()) {
    fail(ErrorCode::InvalidModel,
         "the pattern {} is not in RE2's syntax, which has no back references and no look-around: {}", quote(pattern_),
         escape(compiled.error().substr(0, 200)));
  }
  constexpr size_t kLongestLiteral = 16;
  is_literal_ = !pattern_.empty() && pattern_.size() <= kLongestLiteral &&
                pattern_.find_first_of(R"(\^$.|?*+()[]{})") == std::string::npos;
  if (is_run_of_one_class(pattern_)) {
    run_of_.emplace();
    for (size_t code = 0; code < run_of_->size(); ++code) {
      const auto letter = static_cast<char>(code);
      (*run_of_)[code] = compiled.Match({&letter, 1}, 0, 1, RE2::ANCHOR_BOTH, nullptr, 0);
    }
  }
  idle_->put(std::move(first));
}

Matcher::Matcher(const Regex& regex) : regex_(regex), compiled_(regex.idle_->take()) {
  if (!compiled_) compiled_ = std::make_unique<Regex::Compiled>(regex.pattern_, regex.most_bytes_);
}

Matcher::~Matcher() {
  // A failed allocation may have left RE2's cache half changed.
  if (std::uncaught_exceptions() == 0) regex_.idle_->put(std::move(compiled_));
}

bool Matcher::matches_whole(std::string_view text) const {
  return compiled_->whole.Match(piece_of(text), 0, text.size(), RE2::ANCHOR_BOTH, nullptr, 0);
}

std::optional<std::string_view> Scanner::search_from(size_t start) const {
  const Regex& regex = matcher_.regex_;
  if (regex.is_literal_) {
    const size_t found = text_.find(regex.pattern_, start);
    return found == std::string_view::npos ? std::nullopt : std::optional(text_.substr(found, regex.pattern_.size()));
  }
  if (regex.run_of_) {
    const auto is_ascii = [&](size_t at) { return static_cast<unsigned char>(text_[at]) < 0x80; };
    const auto skip = [&](size_t at, bool members) {
      while (at < text_.size() && is_ascii(at) && (*regex.run_of_)[static_cast<unsigned char>(text_[at])] == members)
        ++at;
      return at;
    };
    const size_t first = skip(start, false);
    const size_t last = skip(first, true);
    if (first == text_.size()) return std::nullopt;
    if (last == text_.size() || is_ascii(last)) return text_.substr(first, last - first);
  }
  return search(matcher_.compiled_->whole, text_, start);
}

std::optional<std::string_view> Scanner::find(size_t start) {
  if (start < last_end_) charge(last_end_ - start);
  const std::optional<std::string_view> match = search_from(start);
  if (!match) return match;
  last_end_ = static_cast<size_t>(match->data() - text_.data()) + match->size();
  if (text_.size() - last_end_ <= kFreeLookahead) return match;
  // Seeded by the text, so that the outcome is the same in every run.
  if (!sampler_) sampler_.emplace(static_cast<std::uint32_t>(std::hash<std::string_view>()(text_)));
  if ((*sampler_)() % kSampling == 0) charge(kSampling * bytes_read_past(start, *match));
  return match;
}

// RE2 does not tell how far it read. But it reads on for as long as the text so far could be the start of a match that
// is as far left as the one that it has. This is right within a factor of two.
size_t Scanner::bytes_read_past(size_t start, std::string_view match) const {
  const Regex& regex = matcher_.regex_;
  std::optional<RE2>& prefixes = matcher_.compiled_->prefixes;
  // It has about three instructions for each of the pattern's.
  if (!prefixes) prefixes.emplace(with_prefixes(regex.pattern_), options_for(4 * regex.most_bytes_));
  size_t read = 0;
  for (size_t ahead = kFreeLookahead; last_end_ + read < text_.size(); read = ahead, ahead *= 2) {
    size_t end = std::min(last_end_ + ahead, text_.size());
    while (end < text_.size() && (static_cast<unsigned char>(text_[end]) & 0xC0U) == 0x80U) ++end;
    const std::string_view part = text_.substr(0, end);
    const std::optional<std::string_view> open = search(*prefixes, part, start);
    if (!open || open->data() > match.data() || open->data() + open->size() != part.data() + end) break;
  }
  return std::min(read, text_.size() - last_end_);
}

void Scanner::charge(size_t bytes) {
  constexpr std::uint64_t kFreeBytes = std::uint64_t{1} << 26;
  bytes_read_again_ += bytes;
  if (bytes_read_again_ <= kFreeBytes + kMostReadings * text_.size()) return;
  fail(ErrorCode::LimitExceeded, "the pattern {} would read a text of {} bytes more often than the limit of {} times",
       quote(matcher_.regex_.pattern_), text_.size(), kMostReadings);
}

}  // namespace ferrule
