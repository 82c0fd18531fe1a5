#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ferrule/session.h"
#include "graph/model.h"
#include "session/signature.h"
#include "session/workspace_cache.h"

namespace ferrule {

// Fails with ErrorCode::Cancelled if the caller wants the run stopped.
void check_stop(const RunOptions& options);

// A Program and its idle Frames. Each concurrent run takes a Frame of its own.
class Runner {
 public:
  // The signatures and the workers must outlive it.
  Runner(const Model& model, const Signature& inputs, const Signature& outputs, Workers& workers);

  void run(std::span<const NamedValue> inputs, std::span<NamedValue> outputs, const RunOptions& options);

  // Where the Program takes an input, and gives an output.
  const DeviceMemory* input_memory(size_t index) const { return input_details_.at(index).memory; }
  const DeviceMemory* output_memory(size_t index) const {
    return output_memories_.empty() ? nullptr : output_memories_.at(index);
  }
  void free_idle_frames() noexcept { idle_->clear(); }

 private:
  struct Input {
    // What it is when a run leaves it out. Nothing where it must be given.
    std::optional<Value> fallback;
    bool has_default;
    // The Program was compiled for a scalar here.
    bool is_scalar;
    const DeviceMemory* memory;
  };

  WorkspaceCache::Taken take_workspace(std::span<const NamedValue> outputs);
  void feed(Workspace& workspace, std::span<const NamedValue> inputs, bool notes_extents) const;

  const Program program_;
  const Signature& inputs_;
  const Signature& outputs_;
  Workers& workers_;
  const bool can_update_inputs_;
  std::vector<Input> input_details_;
  const std::vector<const DeviceMemory*> output_memories_;
  std::set<const DeviceMemory*> devices_;  // every memory that a step uses
  const std::shared_ptr<WorkspaceCache> idle_ = std::make_shared<WorkspaceCache>();
};

}  // namespace ferrule
