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
  trim_buffer_pool();
  EXPECT_EQ(count_reused(40), 0);
  EXPECT_LT(count_reused(40), 12);
  EXPECT_EQ(count_reused(40), 40);
  trim_buffer_pool();
  EXPECT_EQ(count_reused(40), 0);
  EXPECT_LT(count_reused(40), 12);
  trim_buffer_pool();
}

}  // namespace
}  // namespace ferrule
