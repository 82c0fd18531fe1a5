// The state of the stand-in's one GPU. These environment variables shape it:
//
//   STAND_IN_VERSION   its compute capability, such as 75; by default 80
//   STAND_IN_MEMORY    its bytes; by default 4 GB
#pragma once

#include <cuda.h>

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <vector>

namespace stand_in {

// Work happens only when something waits for it.
using Queue = std::deque<std::function<CUresult()>>;

struct Machine {
  Machine();

  std::mutex mutex;
  int version;
  std::size_t free_bytes;
  bool is_initialized = false;
  int context_references = 0;
  // After a kernel has failed, every call fails.
  CUresult lasting_error = CUDA_SUCCESS;
  std::map<CUstream, Queue> streams;
  std::map<CUdeviceptr, std::size_t> allocations;
  std::set<void*> host_allocations;
  unsigned long launches = 0;
  unsigned long graph_launches = 0;
};

Machine& machine();
// This thread's.
std::vector<CUcontext>& context_stack();

// Runs a call that needs a current context.
CUresult in_context(const std::function<CUresult()>& call);
CUresult enqueue(CUstream stream, std::function<CUresult()> work);
CUresult finish(Queue& queue);

// Device memory can be read only between these two. The second tells whether anything wrote past an allocation.
void open_memory();
bool close_memory();

}  // namespace stand_in
