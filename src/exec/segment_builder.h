#pragma once

#include <vector>

#include "exec/frame.h"
#include "exec/layout.h"

namespace ferrule {

// Prepares a Frame's next segment, when the segments before it have just run. It follows the steps for as long as
// shapes and conditions can be told without running a kernel on the run's data. Steps whose inputs are as they were
// keep their plans.
class SegmentBuilder {
 public:
  explicit SegmentBuilder(Frame& frame) : frame_(frame), program_(frame.program_), layout_(program_, frame.slots_) {}

  Segment build();

 private:
  // Gives the step to go on with, or nothing where the segment ends.
  std::optional<size_t> prepare(size_t index);
  std::optional<size_t> prepare_operator(size_t index);
  std::nullopt_t end_with_open_step(size_t index);

  bool can_compute_now(const Step& step) const;
  bool is_unchanged(const Step& step, const StepState& state) const;
  // The outputs' types and shapes, unless only the kernel can tell them or they need more than plain memory.
  std::optional<std::vector<TensorView>> infer(const Step& step) const;
  void compute(const Step& step, StepState& state);
  void plan(const Step& step, StepState& state, const std::vector<TensorView>& outputs);

  void add_to_key(SlotId id);
  // Records what a slot now is, for the steps that read it.
  void note(Slot& slot, bool is_known, bool has_new_contents = false);

  Slot& slot(SlotId id) const { return frame_.slots_[id]; }

  Frame& frame_;
  const Program& program_;
  Segment segment_;
  SegmentLayout layout_;
};

}  // namespace ferrule
