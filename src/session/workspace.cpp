#include "session/workspace.h"

#include <algorithm>
#include <utility>

namespace ferrule {

Workspace::Workspace(const Program& program, Workers& workers, std::vector<size_t> outputs)
    : requested(std::move(outputs)), frame(program, workers, requested) {
  std::vector<size_t> first(program.outputs.size(), SIZE_MAX);
  for (size_t position = 0; position < requested.size(); ++position) {
    size_t& earliest = first[requested[position]];
    earliest = std::min(earliest, position);
    first_request.push_back(earliest);
  }
}

}  // namespace ferrule
