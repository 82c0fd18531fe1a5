// Prints the speech segments of an audio file while reading it.
#include <ferrule/ferrule.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <optional>

#include "audio.h"
#include "segmenter.h"
#include "silero.h"

namespace {

// The defaults are those of the silero-vad package.
struct Arguments {
  std::string model;
  std::string audio;
  int sample_rate = 0;
  double start_threshold = 0.5;
  std::optional<double> end_threshold;
  int min_silence_ms = 100;
  int min_speech_ms = 250;
  int padding_ms = 30;
};

vad::Rules rules_for(const Arguments& arguments, std::int64_t sample_rate) {
  const double start = arguments.start_threshold;
  const double end = arguments.end_threshold.value_or(std::min(start, std::max(start - 0.15, 0.01)));
  if (!(end <= start)) throw std::runtime_error("--end-threshold may not be above --start-threshold");
  return {.start_threshold = start,
          .end_threshold = end,
          .min_silence = arguments.min_silence_ms * sample_rate / 1000,
          .min_speech = arguments.min_speech_ms * sample_rate / 1000,
          .padding = arguments.padding_ms * sample_rate / 1000};
}

void detect(const Arguments& arguments) {
  vad::AudioReader audio(arguments.audio, arguments.sample_rate);
  // A step is too small to share between threads.
  vad::Silero silero(ferrule::Session(arguments.model, {.threads = 1}), audio.sample_rate());

  bool any_speech = false;
  const auto seconds = [&](std::int64_t samples) { return static_cast<double>(samples) / audio.sample_rate(); };
  vad::Segmenter segmenter(rules_for(arguments, audio.sample_rate()), [&](const vad::Segment& segment) {
    std::printf("speech from %7.3f s to %7.3f s\n", seconds(segment.start), seconds(segment.end));
    std::fflush(stdout);
    any_speech = true;
  });

  std::vector<float> buffer(silero.window_size());
  for (auto window = audio.read(buffer); !window.empty(); window = audio.read(buffer)) {
    segmenter.push(silero.step(window), std::ssize(window));
  }
  segmenter.finish();
  if (!any_speech) std::fputs("no speech found\n", stderr);
}

}  // namespace

int main(int argc, char** argv) try {
  Arguments arguments;
  const CLI::Range probability(0.0, 1.0);
  const CLI::Range milliseconds(0, 3'600'000);
  CLI::App app("Prints the speech segments of an audio file, found with Silero VAD.", "vad");
  app.add_option("model", arguments.model, "Silero VAD as an ONNX file, v4 or later")->required();
  app.add_option("audio", arguments.audio, "A WAV, FLAC, Ogg or MP3 file; - is standard input")->required();
  app.add_option("--rate", arguments.sample_rate, "The model's sample rate (default: 16000, or 8000 for such files)")
      ->check(CLI::IsMember({8000, 16000}));
  app.add_option("--start-threshold", arguments.start_threshold, "Speech starts at this probability (default: 0.5)")
      ->check(probability);
  app.add_option("--end-threshold", arguments.end_threshold, "Silence starts below this one (default: 0.15 less)")
      ->check(probability);
  app.option_defaults()->always_capture_default();
  app.add_option("--min-silence", arguments.min_silence_ms, "The pause that ends a segment, in ms")
      ->check(milliseconds);
  app.add_option("--min-speech", arguments.min_speech_ms, "Keep only longer segments, in ms")->check(milliseconds);
  app.add_option("--padding", arguments.padding_ms, "Added on both sides of a segment, in ms")->check(milliseconds);
  CLI11_PARSE(app, argc, argv);
  detect(arguments);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
