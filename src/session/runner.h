#pragma once

#include <memory>
#include <span>
#include <vector>

#include "exec/frame.h"
#include "graph/model.h"
#include "session/signature.h"

namespace ferrule {

// A Program and its idle Frames. Each concurrent run takes a Frame of its own.
class Runner {
 public:
  // The signatures and the workers must outlive it.
  Runner(const Model& model, const Signature& inputs, const Signature& outputs, Workers& workers);

  void run(std::span<const NamedValue> inputs, std::span<NamedValue> outputs, const RunOptions& options);

 private:
  // A Frame, with the lists that a run needs around it, so that a run allocates none.
  struct Workspace {
    Frame frame;
    std::vector<bool> is_fed{};
    std::vector<size_t> requested{};      // for each of the caller's outputs, which of the model's it is
    std::vector<size_t> first_request{};  // the reverse
    std::vector<Value> results{};
  };

  std::unique_ptr<Workspace> take_workspace();
  void give_back(std::unique_ptr<Workspace> workspace) noexcept;
  void feed(Workspace& workspace, std::span<const NamedValue> inputs) const;
  static void fetch(Workspace& workspace, std::span<NamedValue> outputs);

  const Program program_;
  const Signature& inputs_;
  const Signature& outputs_;
  Workers& workers_;
  // What each input is when a run leaves it out. Nothing where it must be given.
  std::vector<std::optional<Value>> fallbacks_;

  // Under BriefLock.
  std::vector<std::unique_ptr<Workspace>> idle_;
  size_t workspace_count_ = 0;
};

}  // namespace ferrule
