// What a search does to the scores of the next token before it chooses one.
#pragma once

#include <span>

#include "ops/operator.h"

namespace ferrule::search {

// An optional input of one element.
template <class T>
T setting(const Call& call, size_t input, T fallback) {
  return call.has_input(input) ? *call.input(input).data<T>() : fallback;
}

class Rules {
 public:
  explicit Rules(const Attributes& attributes);

  // `call` is a SearchStep's.
  void apply(const Call& call, int64_t entry, std::span<const std::int32_t> sequence, std::span<float> scores) const;

  // Keeps the likeliest tokens up to top_p, and draws one.
  std::int32_t sample(std::span<float> scores, double uniform) const;

 private:
  void forbid_repeats(std::span<const std::int32_t> sequence, std::span<float> scores) const;
  void keep_timestamps_in_order(std::span<const std::int32_t> sequence, std::span<float> scores) const;

  int64_t end_token_;
  int64_t ngram_size_;
  float temperature_;
  float presence_penalty_;
  float top_p_;
  float filter_value_;
  int64_t fewest_kept_;
  bool keeps_crossing_token_;
  // Whisper's.
  int64_t first_timestamp_;
  Ints never_;
  Ints only_at_start_;
};

}  // namespace ferrule::search
