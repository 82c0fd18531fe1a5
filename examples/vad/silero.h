// One stream of audio through a Silero VAD model: v4, or v5 and later.
#pragma once

#include <ferrule/ferrule.h>

#include <cstddef>
#include <span>
#include <vector>

namespace vad {

class Silero {
 public:
  // The sample rate is 8000 or 16000. Any number of streams may share a session.
  Silero(const ferrule::Session& session, int sample_rate);

  // The samples that one step takes: 32 ms.
  std::size_t window_size() const { return window_size_; }

  // The probability of speech in the next window. A short last one is filled up with silence.
  float step(std::span<const float> window);

 private:
  ferrule::Session session_;
  std::size_t window_size_;
  std::size_t context_size_ = 0;  // samples of the window before, which newer models want to see again
  ferrule::Tensor audio_;
  std::vector<ferrule::NamedValue> inputs_;  // the audio, the sample rate, then the states
};

}  // namespace vad
