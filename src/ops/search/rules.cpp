#include "ops/search/rules.h"

#include <cmath>
#include <numeric>

#include "ops/search/steps.h"

namespace ferrule::search {
namespace {

constexpr float kForbidden = std::numeric_limits<float>::lowest();

// Tokens outside the vocabulary are skipped.
void forbid(std::span<float> scores, int64_t first, int64_t last) {
  last = std::clamp<int64_t>(last, 0, std::ssize(scores));
  std::fill(scores.begin() + std::clamp<int64_t>(first, 0, last), scores.begin() + last, kForbidden);
}

void forbid(std::span<float> scores, int64_t token) {
  if (token < std::ssize(scores)) forbid(scores, token, token + 1);
}

void forbid_zeros(std::span<float> scores, const std::int32_t* mask) {
  for (float& score : scores) score = *mask++ == 0 ? kForbidden : score;
}

void penalize(std::span<const std::int32_t> sequence, float penalty, std::span<float> scores) {
  std::vector<std::int32_t> tokens(sequence.begin(), sequence.end());
  std::ranges::sort(tokens);
  for (const std::int32_t token : std::ranges::subrange(tokens.begin(), std::ranges::unique(tokens).begin())) {
    if (token < 0 || token >= std::ssize(scores)) continue;
    float& score = scores[static_cast<size_t>(token)];
    score = score < 0 ? score * penalty : score / penalty;
  }
}

float largest_of(std::span<const float> scores) {
  return std::accumulate(scores.begin(), scores.end(), kForbidden, [](float a, float b) { return std::max(a, b); });
}

double sum_of_weights(std::span<const float> scores, float largest) {
  double sum = 0;
  for (const float score : scores) sum += std::exp(score - largest);
  return sum;
}

}  // namespace

Rules::Rules(const Attributes& attributes)
    : end_token_(attributes.get<int64_t>("eos_token_id")),
      ngram_size_(attributes.integer("no_repeat_ngram_size", 0)),
      temperature_(attributes.real("temperature", 1)),
      presence_penalty_(attributes.real("presence_penalty", 0)),
      top_p_(attributes.real("top_p", 0)),
      filter_value_(attributes.real("filter_value", -1e20F)),
      fewest_kept_(std::max<int64_t>(attributes.integer("min_tokens_to_keep", 0), 1)),
      keeps_crossing_token_(attributes.flag("custom")),
      first_timestamp_(attributes.integer("beginning_timestamp_token_id", -1)),
      never_{attributes.integer("no_timestamps_token_id", -1), attributes.integer("start_of_lm_token_id", -1)},
      only_at_start_{attributes.integer("decoder_start_token_id", -1), attributes.integer("translate_token_id", -1),
                     attributes.integer("transcribe_token_id", -1)} {}

void Rules::apply(const Call& call, int64_t entry, std::span<const std::int32_t> sequence,
                  std::span<float> scores) const {
  const auto own_row = [&](Input mask) { return call.input(mask).data<std::int32_t>() + entry * std::ssize(scores); };
  if (const float penalty = setting(call, kRepetitionPenalty, 1.0F); penalty != 1) {
    require(penalty > 0, "repetition_penalty must be positive, found {}", penalty);
    penalize(sequence, penalty, scores);
  }
  forbid_repeats(sequence, scores);
  if (call.has_input(kVocabularyMask)) forbid_zeros(scores, call.input(kVocabularyMask).data<std::int32_t>());
  if (call.has_input(kPrefixMask) && std::ssize(sequence) == setting<int64_t>(call, kPromptLength, 0))
    forbid_zeros(scores, own_row(kPrefixMask));
  if (std::ssize(sequence) < setting<std::int32_t>(call, kMinLength, 0)) forbid(scores, end_token_);
  if (const float temperature = setting(call, kTemperature, temperature_); temperature > 0 && temperature != 1) {
    for (float& score : scores) score /= temperature;
  }
  if (call.has_input(kPresenceMask)) {
    const std::int32_t* counts = own_row(kPresenceMask);
    for (float& score : scores) score -= static_cast<float>(*counts++) * presence_penalty_;
  }
  if (setting<std::int32_t>(call, kTimestampRules, 0) == 1) keep_timestamps_in_order(sequence, scores);
}

void Rules::forbid_repeats(std::span<const std::int32_t> sequence, std::span<float> scores) const {
  if (ngram_size_ <= 0 || ngram_size_ > std::ssize(sequence)) return;
  const auto start = sequence.last(static_cast<size_t>(ngram_size_ - 1));
  for (size_t first = 0; first + start.size() < sequence.size(); ++first) {
    if (std::ranges::equal(sequence.subspan(first, start.size()), start))
      forbid(scores, sequence[first + start.size()]);
  }
}

// Timestamps come in pairs, never go back, and win where they are together likelier than any word.
void Rules::keep_timestamps_in_order(std::span<const std::int32_t> sequence, std::span<float> scores) const {
  // The first lies within a second of the start.
  constexpr int64_t kLatestFirst = 50;
  const int64_t vocabulary = std::ssize(scores);
  require(first_timestamp_ > 0 && first_timestamp_ < vocabulary,
          "logits_processor 1 needs a beginning_timestamp_token_id in [1, {}], found {}", vocabulary - 1,
          first_timestamp_);
  const auto is_timestamp = [&](std::int32_t token) { return token >= first_timestamp_; };
  const bool is_at_start = std::none_of(sequence.begin(), sequence.end() - 1, is_timestamp);
  for (const int64_t token : never_) forbid(scores, token);
  for (const int64_t token : is_at_start ? Ints() : only_at_start_) forbid(scores, token);
  const bool ends_in_one = is_timestamp(sequence.back());
  const bool ends_in_pair = ends_in_one && (is_at_start || is_timestamp(sequence.end()[-2]));
  if (ends_in_one) ends_in_pair ? forbid(scores, first_timestamp_, vocabulary) : forbid(scores, 0, end_token_);
  if (const auto last = std::find_if(sequence.rbegin(), sequence.rend(), is_timestamp); last != sequence.rend())
    forbid(scores, first_timestamp_, int64_t{*last} + (ends_in_one && !ends_in_pair ? 0 : 1));
  if (is_at_start) forbid(scores, first_timestamp_ + kLatestFirst + 1, vocabulary);
  const std::span<const float> times = scores.subspan(static_cast<size_t>(first_timestamp_));
  const float best = largest_of(times);
  if (best + std::log(sum_of_weights(times, best)) > largest_of(scores.first(static_cast<size_t>(first_timestamp_))))
    forbid(scores, 0, first_timestamp_);
}

std::int32_t Rules::sample(std::span<float> scores, double uniform) const {
  for (float& score : scores) score = std::isnan(score) ? kForbidden : score;
  const float largest = largest_of(scores);
  const double total = sum_of_weights(scores, largest);
  // A heap gives the few likeliest without sorting them all.
  std::vector<std::pair<float, size_t>> rest;
  for (const float score : scores) rest.emplace_back(score, rest.size());
  std::ranges::make_heap(rest);
  double kept = 0;
  for (int64_t count = 0; !rest.empty(); ++count, rest.pop_back()) {
    if (keeps_crossing_token_ ? kept > top_p_ : count >= fewest_kept_ && kept >= top_p_) break;
    kept += std::exp(rest.front().first - largest) / total;
    std::ranges::pop_heap(rest);
  }
  for (const auto& [score, token] : rest) scores[token] = filter_value_;
  const float top = largest_of(scores);
  double remaining = uniform * sum_of_weights(scores, top);
  const auto chosen =
      std::ranges::find_if(scores, [&](float score) { return (remaining -= std::exp(score - top)) < 0; });
  return static_cast<std::int32_t>((chosen != scores.end() ? chosen : std::ranges::max_element(scores)) -
                                   scores.begin());
}

}  // namespace ferrule::search
