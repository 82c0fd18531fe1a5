#include "audio.h"

#include <cmath>
#include <numeric>
#include <stdexcept>

namespace vad {
namespace {

[[noreturn]] void fail(const std::string& path, const std::string& cause) {
  throw std::runtime_error("cannot read the audio in '" + path + "': " + cause);
}

}  // namespace

AudioReader::AudioReader(const std::string& path, int sample_rate)
    : path_(path),
      file_(sf_open(path.c_str(), SFM_READ, &info_), sf_close),
      resampler_(nullptr, soxr_delete),
      sample_rate_(sample_rate) {
  if (!file_) fail(path_, sf_strerror(nullptr));
  if (sample_rate_ == 0) sample_rate_ = info_.samplerate <= 8000 ? 8000 : 16000;
  // Between equal rates it only copies.
  soxr_error_t error = nullptr;
  resampler_.reset(soxr_create(info_.samplerate, sample_rate_, 1, &error, nullptr, nullptr, nullptr));
  if (error != nullptr) fail(path_, error);
}

std::span<float> AudioReader::read(std::span<float> samples) {
  std::size_t filled = 0;
  while (filled < samples.size()) {
    if (block_.empty() && !ended_) read_block();
    std::size_t taken = 0;
    std::size_t made = 0;
    // Without input, the resampler gives out what it still holds.
    const soxr_error_t error = soxr_process(resampler_.get(), ended_ ? nullptr : block_.data(), block_.size(), &taken,
                                            &samples[filled], samples.size() - filled, &made);
    if (error != nullptr) fail(path_, error);
    if (ended_ && made == 0) break;
    block_.erase(block_.begin(), block_.begin() + static_cast<std::ptrdiff_t>(taken));
    filled += made;
  }
  return samples.first(filled);
}

void AudioReader::read_block() {
  constexpr sf_count_t kFrames = 512;  // few, so that live audio is not kept waiting
  std::vector<float> interleaved(kFrames * info_.channels);
  const sf_count_t frames = sf_readf_float(file_.get(), interleaved.data(), kFrames);
  if (sf_error(file_.get()) != SF_ERR_NO_ERROR) fail(path_, sf_strerror(file_.get()));
  ended_ = frames == 0;
  for (sf_count_t i = 0; i < frames; ++i) {
    const float* frame = &interleaved[i * info_.channels];
    block_.push_back(std::accumulate(frame, frame + info_.channels, 0.0F) / static_cast<float>(info_.channels));
    // One such sample would spoil the model's state for the rest of the stream.
    if (!std::isfinite(block_.back())) fail(path_, "a sample is not a finite number");
  }
}

}  // namespace vad
