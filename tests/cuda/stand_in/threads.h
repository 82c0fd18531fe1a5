// A GPU's threads as fibres. One block runs at a time, and one of its threads until that has to wait, so a missing
// barrier shows as a wrong result. Blocks and threads start in a shuffled order.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>

namespace stand_in {

struct Function {
  const char* name;
  void (*run)(const void* arguments);
  std::size_t argument_bytes;
  unsigned most_threads;
};

// Null where there is none.
const Function* find_function(const char* name);

CUresult run_grid(const Function& function, unsigned blocks, unsigned threads, const void* arguments);

// The rest is for kernels.
struct Index {
  unsigned x;
};
inline Index thread_index, block_index, block_size;

// Ends the whole grid.
[[noreturn]] void trap(CUresult error);
void wait_for_block();
// It ends at a page that cannot be read, and each block finds it full of NaN.
void* shared_memory(std::size_t bytes);

// What each lane of a warp brings to a collective operation, and takes from it.
struct Lane {
  std::uint32_t words[6];  // NOLINT(modernize-avoid-c-arrays)
  float sums[4];           // NOLINT(modernize-avoid-c-arrays)
};
// Waits for all 32, and gives what they brought once `finish`, if any, has worked on it.
const Lane* meet_warp(const Lane& own, void (*finish)(Lane*) = nullptr);

}  // namespace stand_in
