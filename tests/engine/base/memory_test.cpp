#include "base/memory.h"

#include <gtest/gtest.h>

#include <utility>
#include <vector>

namespace ferrule {
namespace {

// Large buffers come zeroed from the system, so a mark shows that one came from the pool.
int count_reused(int count) {
  std::vector<std::shared_ptr<void>> buffers;
  int reused = 0;
  for (int i = 0; i < count; ++i) {
    buffers.push_back(allocate_buffer(std::size_t{3} << 20));
    reused += std::exchange(*static_cast<int*>(buffers.back().get()), 1);
  }
  return reused;
}

TEST(BufferPool, GrowsToHoldWhatEachRunAsksForAgain) {
  const BufferPool pool;
  const PoolScope scope(&pool);
  EXPECT_EQ(count_reused(40), 0);
  EXPECT_LT(count_reused(40), 12);
  EXPECT_EQ(count_reused(40), 40);
}

TEST(BufferPool, IsEmptiedByRunsThatNeedLittleOfIt) {
  BufferPool pool;
  const PoolScope scope(&pool);
  count_reused(4);
  for (int run = 0; run < 20; ++run) {
    EXPECT_EQ(count_reused(4), 4);
    EXPECT_EQ(pool.finish_run(), std::size_t{12} << 20);
  }
  for (int run = 0; run < 20; ++run) pool.finish_run();
  EXPECT_EQ(count_reused(4), 0);
}

TEST(BufferPool, IsLeftAloneByOthersAndOutlivedByItsBuffers) {
  std::shared_ptr<void> survivor;
  {
    const BufferPool pool;
    const PoolScope scope(&pool);
    count_reused(2);
    {
      const PoolScope loading(&BufferPool::none());
      count_reused(20);
      EXPECT_EQ(count_reused(20), 0);
    }
    EXPECT_EQ(count_reused(2), 2);
    survivor = allocate_buffer(std::size_t{3} << 20);
  }
  EXPECT_EQ(*static_cast<int*>(survivor.get()), 1);
}

}  // namespace
}  // namespace ferrule
