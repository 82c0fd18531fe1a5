// Reads any file that libsndfile knows, a block at a time, as mono audio at 8 or 16 kHz.
#pragma once

#include <sndfile.h>
#include <soxr.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace vad {

class AudioReader {
 public:
  // The path "-" is standard input. A `sample_rate` of 0 takes 8000 for files of that rate or less, or else 16000.
  AudioReader(const std::string& path, int sample_rate);

  int sample_rate() const { return sample_rate_; }

  // Fills `samples`, unless the audio ends first. Gives the part that was filled.
  std::span<float> read(std::span<float> samples);

 private:
  void read_block();

  std::string path_;
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_;
  std::unique_ptr<soxr, void (*)(soxr_t)> resampler_;
  int sample_rate_;
  std::vector<float> block_;  // read from the file, and not yet taken by the resampler
  bool ended_ = false;
};

}  // namespace vad
