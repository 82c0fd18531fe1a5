// Turns a stream of speech probabilities into segments. All times are in samples.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

namespace vad {

struct Segment {
  std::int64_t start = 0;
  std::int64_t end = 0;

  bool operator==(const Segment&) const = default;
};

struct Rules {
  double start_threshold = 0;    // speech starts at this probability or above
  double end_threshold = 0;      // silence starts below this one; in between, nothing changes
  std::int64_t min_silence = 0;  // a shorter pause does not end a segment
  std::int64_t min_speech = 0;   // a segment that is no longer is dropped
  std::int64_t padding = 0;      // added on both sides; close neighbours share the gap between them
};

class Segmenter {
 public:
  // Each segment goes to `on_segment` as soon as later audio can no longer change it.
  Segmenter(const Rules& rules, std::function<void(const Segment&)> on_segment);

  // The probability of speech in the next `length` samples.
  void push(double probability, std::int64_t length);
  // The audio has ended.
  void finish();

 private:
  void end_speech(std::int64_t end);
  void release_held(std::int64_t padding);

  Rules rules_;
  std::function<void(const Segment&)> on_segment_;
  std::int64_t position_ = 0;
  std::optional<std::int64_t> speech_start_;
  std::optional<std::int64_t> silence_start_;
  std::optional<Segment> held_;  // waits for its end's padding, which the next segment may limit
};

}  // namespace vad
