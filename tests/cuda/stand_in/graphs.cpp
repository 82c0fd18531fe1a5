// Launches, alone and in graphs.
#include <algorithm>
#include <memory>
#include <optional>

#include "machine.h"
#include "threads.h"

using namespace stand_in;

namespace {

struct Launch {
  const Function* function;
  unsigned blocks;
  unsigned threads;
  // Copied when the launch is made.
  std::vector<std::max_align_t> arguments;
  std::vector<size_t> dependencies{};

  CUresult operator()() const { return run_grid(*function, blocks, threads, arguments.data()); }
};
using Launches = std::vector<Launch>;

// The kernels have grids of one dimension, and no dynamic shared memory.
std::optional<Launch> checked(const CUDA_KERNEL_NODE_PARAMS& given) {
  const auto* function = reinterpret_cast<const Function*>(given.func);
  const bool is_flat = given.gridDimY == 1 && given.gridDimZ == 1 && given.blockDimY == 1 && given.blockDimZ == 1;
  if (function == nullptr || !is_flat || given.gridDimX == 0 || given.gridDimX > INT32_MAX || given.blockDimX == 0 ||
      given.blockDimX > std::min(function->most_threads, 1024U) || given.sharedMemBytes != 0 ||
      function->argument_bytes > 4096 || given.kernelParams == nullptr || given.extra != nullptr) {
    return std::nullopt;
  }
  Launch launch{function, given.gridDimX, given.blockDimX,
                std::vector<std::max_align_t>(function->argument_bytes / sizeof(std::max_align_t) + 1)};
  std::copy_n(static_cast<const char*>(given.kernelParams[0]), function->argument_bytes,
              reinterpret_cast<char*>(launch.arguments.data()));
  return launch;
}

// As unlike the order in which they were added as their dependencies allow.
void add_in_order(const Launches& nodes, size_t index, std::vector<bool>& is_added, Launches& ordered) {
  if (is_added[index]) return;
  for (const size_t earlier : nodes[index].dependencies) add_in_order(nodes, earlier, is_added, ordered);
  is_added[index] = true;
  ordered.push_back(nodes[index]);
}

std::map<const void*, std::shared_ptr<Launches>>& graphs() {
  static auto* const all = new std::map<const void*, std::shared_ptr<Launches>>;
  return *all;
}

template <class Handle>
CUresult publish(Handle* handle, Launches launches) {
  const auto made = std::make_shared<Launches>(std::move(launches));
  graphs()[*handle = reinterpret_cast<Handle>(made.get())] = made;
  return CUDA_SUCCESS;
}

CUresult destroy(const void* handle) {
  const std::scoped_lock lock(machine().mutex);
  return graphs().erase(handle) > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** arguments,
                        void** extra) {
  return in_context([&] {
    const auto launch = checked({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, arguments,
                                 extra, nullptr, nullptr});
    ++machine().launches;
    return launch ? enqueue(stream, *launch) : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return in_context([&] { return flags == 0 ? publish(graph, {}) : CUDA_ERROR_INVALID_VALUE; });
}

// A node's handle is its position, from 1.
CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* given) {
  return in_context([&] {
    std::optional<Launch> launch = checked(*given);
    if (!launch || !graphs().contains(graph)) return CUDA_ERROR_INVALID_VALUE;
    Launches& nodes = *graphs()[graph];
    for (size_t index = 0; index < count; ++index) {
      launch->dependencies.push_back(reinterpret_cast<size_t>(dependencies[index]) - 1);
      if (launch->dependencies.back() >= nodes.size()) return CUDA_ERROR_INVALID_VALUE;
    }
    nodes.push_back(*std::move(launch));
    *node = reinterpret_cast<CUgraphNode>(nodes.size());  // NOLINT(performance-no-int-to-ptr)
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return in_context([&] {
    if (flags != 0 || !graphs().contains(graph)) return CUDA_ERROR_INVALID_VALUE;
    const Launches& nodes = *graphs()[graph];
    std::vector<bool> is_added(nodes.size());
    Launches ordered;
    for (size_t index = nodes.size(); index-- > 0;) add_in_order(nodes, index, is_added, ordered);
    return publish(executable, std::move(ordered));
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return in_context([&] {
    if (!graphs().contains(executable) || !machine().streams.contains(stream)) return CUDA_ERROR_INVALID_VALUE;
    ++machine().graph_launches;
    for (const Launch& launch : *graphs()[executable]) enqueue(stream, launch);
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return destroy(graph);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return destroy(executable);
}
