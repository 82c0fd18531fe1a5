#include "segmenter.h"

#include <gtest/gtest.h>

#include <ostream>
#include <string_view>
#include <vector>

namespace vad {

static std::ostream& operator<<(std::ostream& stream, const Segment& segment) {
  return stream << segment.start << ".." << segment.end;
}

namespace {

using Segments = std::vector<Segment>;

// Each letter is a window of 10 samples: '#' is speech, '.' silence, and '~' lies between the thresholds.
Segments segments_of(std::string_view windows, Rules rules = {}, bool finish = true) {
  rules.start_threshold = 0.5;
  rules.end_threshold = 0.3;
  Segments found;
  Segmenter segmenter(rules, [&](const Segment& segment) { found.push_back(segment); });
  for (const char window : windows) segmenter.push(window == '#' ? 0.5 : window == '~' ? 0.3 : 0.29, 10);
  if (finish) segmenter.finish();
  return found;
}

TEST(Segmenter, FindsNothingInSilence) {
  EXPECT_EQ(segments_of(""), Segments());
  EXPECT_EQ(segments_of("..~~.."), Segments());
}

TEST(Segmenter, KeepsItsStateBetweenTheThresholds) {
  EXPECT_EQ(segments_of(".~#~~.~."), (Segments{{20, 50}}));
}

TEST(Segmenter, BridgesShortPauses) {
  EXPECT_EQ(segments_of("##..##...##...", {.min_silence = 20}), (Segments{{0, 60}, {90, 110}}));
}

TEST(Segmenter, DropsShortSpeech) {
  EXPECT_EQ(segments_of("##.###.##", {.min_speech = 20}), (Segments{{30, 60}}));
}

TEST(Segmenter, EndsOpenSpeechWithTheAudio) {
  EXPECT_EQ(segments_of(".##.", {.min_silence = 50}), (Segments{{10, 40}}));
}

TEST(Segmenter, PadsWithinTheAudio) {
  EXPECT_EQ(segments_of(".#....#.", {.padding = 15}), (Segments{{0, 35}, {45, 80}}));
}

TEST(Segmenter, SharesASmallGapBetweenNeighbours) {
  EXPECT_EQ(segments_of("..#..#...", {.padding = 15}), (Segments{{5, 40}, {40, 75}}));
}

TEST(Segmenter, PadsOverDroppedSpeech) {
  EXPECT_EQ(segments_of("##.#.....", {.min_speech = 10, .padding = 25}), (Segments{{0, 45}}));
}

TEST(Segmenter, GivesASegmentOnceNothingCanChangeIt) {
  EXPECT_EQ(segments_of("##..", {.padding = 15}, /*finish=*/false), Segments());
  EXPECT_EQ(segments_of("##...", {.padding = 15}, /*finish=*/false), (Segments{{0, 35}}));
}

}  // namespace
}  // namespace vad
