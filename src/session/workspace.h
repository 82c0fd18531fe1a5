#pragma once

#include <span>
#include <vector>

#include "base/memory.h"
#include "exec/frame.h"

namespace ferrule {

// All that one run needs: a Frame for one list of outputs, the buffers that it reuses, and lists that a run would
// otherwise allocate.
struct Workspace {
  // The bytes of a tensor that the caller gave.
  struct Extent {
    const std::byte* begin;
    const std::byte* end;
    size_t input;  // its index, where it is the whole of a tensor input; otherwise SIZE_MAX
  };

  Workspace(const Program& program, Workers& workers, std::vector<size_t> outputs);

  const std::vector<size_t> requested;  // for each of the caller's outputs, which of the model's it is
  std::vector<size_t> first_request;    // for each of them, the first position that names the same one
  BufferPool buffers;
  Frame frame;

  std::vector<bool> is_fed;
  std::vector<Extent> extents;
  std::vector<Value> results;

  // For WorkspaceCache.
  size_t kept_bytes = 0;
  bool was_used = false;
};

}  // namespace ferrule
