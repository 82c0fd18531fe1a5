#include "exec/arena.h"

#include <gtest/gtest.h>

#include <random>

namespace ferrule {
namespace {

TEST(OffsetPlanner, LiveBlocksNeverOverlapAndFreedOnesMerge) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  OffsetPlanner planner;
  std::vector<std::pair<size_t, size_t>> live;
  for (int turn = 0; turn < 3000; ++turn) {
    if (live.size() > random() % 30) {
      std::swap(live[random() % live.size()], live.back());
      planner.release(live.back().first, live.back().second);
      live.pop_back();
      continue;
    }
    const size_t bytes = 1 + random() % 5000;
    const size_t offset = planner.allocate(bytes);
    ASSERT_EQ(offset % 64, 0);
    ASSERT_LE(offset + bytes, planner.peak());
    for (const auto& [start, size] : live) ASSERT_TRUE(offset + bytes <= start || start + size <= offset);
    live.emplace_back(offset, bytes);
  }
  for (const auto& [start, size] : live) planner.release(start, size);
  EXPECT_EQ(planner.allocate(planner.peak()), 0);
}

TEST(Arena, GivesMemoryBackOnlyAfterManySmallRuns) {
  constexpr size_t kLarge = size_t{64} << 20;
  Arena arena;
  const auto run = [&](size_t bytes, int times) {
    for (int turn = 0; turn < times; ++turn) {
      arena.reserve(bytes);
      arena.finish_run();
    }
  };
  run(kLarge, 1);
  run(1000, 3);
  EXPECT_GE(arena.capacity(), kLarge);
  run(1000, 30);
  EXPECT_LT(arena.capacity(), 2000);
}

}  // namespace
}  // namespace ferrule
