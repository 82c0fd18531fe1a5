#include "segmenter.h"

#include <algorithm>
#include <utility>

namespace vad {

Segmenter::Segmenter(const Rules& rules, std::function<void(const Segment&)> on_segment)
    : rules_(rules), on_segment_(std::move(on_segment)) {}

void Segmenter::push(double probability, std::int64_t length) {
  if (probability >= rules_.start_threshold) {
    speech_start_ = speech_start_.value_or(position_);
    silence_start_.reset();
  } else if (probability < rules_.end_threshold && speech_start_) {
    silence_start_ = silence_start_.value_or(position_);
    if (position_ - *silence_start_ >= rules_.min_silence) end_speech(*silence_start_);
  }
  position_ += length;

  const std::int64_t earliest_next_start = speech_start_.value_or(position_);
  if (held_ && earliest_next_start - held_->end >= 2 * rules_.padding) release_held(rules_.padding);
}

void Segmenter::finish() {
  if (speech_start_) end_speech(position_);
  if (held_) release_held(std::min(rules_.padding, position_ - held_->end));
}

void Segmenter::end_speech(std::int64_t end) {
  const std::int64_t start = *speech_start_;
  speech_start_.reset();
  silence_start_.reset();
  if (end - start <= rules_.min_speech) return;

  const std::int64_t padding = std::min(rules_.padding, held_ ? (start - held_->end) / 2 : start);
  if (held_) release_held(padding);
  held_ = {start - padding, end};
}

void Segmenter::release_held(std::int64_t padding) {
  on_segment_({held_->start, held_->end + padding});
  held_.reset();
}

}  // namespace vad
