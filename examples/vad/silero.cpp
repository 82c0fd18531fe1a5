#include "silero.h"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <string>

namespace vad {

using ferrule::DType;
using ferrule::Tensor;

constexpr std::size_t kFirstState = 2;

Silero::Silero(const ferrule::Session& session, int sample_rate)
    : session_(session), window_size_(sample_rate * 32 / 1000) {
  std::set<std::string> names;
  for (const auto& input : session.inputs()) names.insert(input.name);
  const bool is_v4 = names == std::set<std::string>{"input", "sr", "h", "c"};
  const bool is_newer = names == std::set<std::string>{"input", "sr", "state"};
  if (!(is_v4 || is_newer) || session.outputs().size() != names.size() - 1) {
    throw std::runtime_error("the model is not Silero VAD, whose inputs are input, sr and state (or h and c)");
  }

  if (is_newer) context_size_ = window_size_ / 8;
  audio_ = Tensor(DType::Float32, {1, static_cast<std::int64_t>(context_size_ + window_size_)});
  inputs_ = {{"input", audio_}, {"sr", Tensor::scalar<std::int64_t>(sample_rate)}};
  if (is_v4) {
    inputs_.push_back({"h", Tensor(DType::Float32, {2, 1, 64})});
    inputs_.push_back({"c", Tensor(DType::Float32, {2, 1, 64})});
  } else {
    inputs_.push_back({"state", Tensor(DType::Float32, {2, 1, 128})});
  }
}

float Silero::step(std::span<const float> window) {
  // Copies of a Tensor share their elements, so this also fills the first of inputs_.
  auto* samples = audio_.data<float>();
  std::copy_n(samples + window_size_, context_size_, samples);
  for (std::size_t i = 0; i < window_size_; ++i) samples[context_size_ + i] = i < window.size() ? window[i] : 0;

  // The outputs are the probability, then the states for the next step.
  const ferrule::NamedValues outputs = session_.run(inputs_);
  for (std::size_t i = 1; i < outputs.size(); ++i) inputs_[kFirstState + i - 1].value = outputs[i];
  return outputs[0].values<float>()[0];
}

}  // namespace vad
