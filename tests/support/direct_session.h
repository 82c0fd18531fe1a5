// Like a Session, but the test supplies the threads and says what is done to the graph.
#pragma once

#include <memory>
#include <span>

#include "base/workers.h"
#include "ferrule/session.h"
#include "graph/graph.h"

namespace ferrule::testing {

class DirectSession {
 public:
  // `edit` gets the graph once it is analysed; without it, the graph is optimised. `workers` must outlive the session.
  DirectSession(std::span<const std::byte> bytes, Workers& workers, void (*edit)(Graph&) = nullptr);
  ~DirectSession();

  NamedValues run(const NamedValues& inputs, const RunOptions& options = {});

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace ferrule::testing
