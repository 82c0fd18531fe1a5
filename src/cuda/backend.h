// ferrule's own backend for NVIDIA's GPUs.
#pragma once

#include "cuda/queue.h"
#include "exec/backend.h"

namespace ferrule::cuda {

// For one session.
class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const Settings& settings) : settings_(settings), queue_(std::make_shared<Queue>(settings)) {}

  void lower(Graph& graph, Workers& workers) const override;
  void around_run(FunctionRef<void()> run) const override;

  const std::shared_ptr<const Queue>& queue() const { return queue_; }

 private:
  Settings settings_;
  std::shared_ptr<const Queue> queue_;
};

// Compares each kernel with the CPU's plain ones, once for each device in a process. The error names the kernel.
void check_kernels(int device_id, const OperatorRegistry& operators);

}  // namespace ferrule::cuda
