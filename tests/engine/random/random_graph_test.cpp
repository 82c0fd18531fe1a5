// FERRULE_RANDOM_GRAPHS sets how many models are tried, and FERRULE_RANDOM_SEED the seed of the first.
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "base/parts.h"
#include "engine/random/generator.h"

namespace ferrule::testing {
namespace {

std::uint64_t setting(const char* name, std::uint64_t fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : fallback;
}

TEST(RandomGraphs, GiveThePlainResultsWhenOptimised) {
  const std::uint64_t first = setting("FERRULE_RANDOM_SEED", 0);
  const std::uint64_t count = setting("FERRULE_RANDOM_GRAPHS", 1500);
  Tally tally;
  int failures = 0;
  for (std::uint64_t seed = first; seed < first + count && failures < 20; ++seed) {
    const Generator generator(seed);
    try {
      compare_with_plain(generator.model(), seed, tally);
    } catch (const std::exception& error) {
      ++failures;
      ADD_FAILURE() << "seed " << seed << ": " << error.what() << '\n'
                    << (count == 1 ? listing(*generator.model().model.graph) : "");
    }
  }
  std::cout << tally.runs << " runs, " << tally.refused << " refused by the plain path, " << tally.ill_conditioned
            << " ill-conditioned\n";
  for (const auto& [kernel, steps] : tally.kernels) RecordProperty(kernel, static_cast<int>(steps));
  // Neither excuse may hide much.
  EXPECT_LE(tally.refused, 4 + tally.runs / 30);
  EXPECT_LE(tally.ill_conditioned, 4 + tally.runs / 500);
}

// A list of parts that was written by hand may have any of them without the others.
TEST(RandomGraphs, GiveThePlainResultsInEverySmallBuild) {
  const std::uint64_t first = setting("FERRULE_RANDOM_SEED", 0);
  Tally tally;
  for (std::uint64_t seed = first; seed < first + setting("FERRULE_RANDOM_GRAPHS", 500); ++seed) {
    const Generator generator(seed);
    const WithoutParts small(std::mt19937_64(seed)() & ~bit_of(BuildPart::Float16));
    EXPECT_NO_THROW(compare_with_plain(generator.model(), seed, tally)) << "seed " << seed;
  }
  EXPECT_LE(tally.refused, 4 + tally.runs / 30);
}

}  // namespace
}  // namespace ferrule::testing
