#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "exec/arena.h"
#include "exec/frame_state.h"
#include "exec/run_monitor.h"

namespace ferrule {

// The state of one run at a time: current shapes, each step's plan, the arena. While the keys of its segments match,
// a run only walks their tasks, and allocates nothing.
//
// Set every input, bind any outputs, run, take the outputs, and then call finish, also after a failure.
class Frame {
 public:
  // Both must outlive its last run.
  Frame(const Program& program, Workers& workers);
  // A Frame that gives only these outputs, and skips the steps that do not lead to them.
  Frame(const Program& program, Workers& workers, std::span<const size_t> outputs);

  // The operand's memory must last until finish.
  void borrow_input(size_t index, const TensorView& tensor);
  void set_input(size_t index, const Value& value);

  // A caller's tensor that the step which makes an output may write into. It overlaps no other such tensor, and no
  // input except `input`, which it then covers exactly.
  struct Destination {
    TensorView tensor;
    std::optional<size_t> input{};
    // If set, only an operator that updates that input may write there. Without an input, any step may, but only in a
    // run that makes such an update.
    bool is_for_updates_only = false;
  };
  // It is an offer, which lasts until finish. Compare output(index).memory to see whether a step took it.
  void bind_output(size_t index, const Destination& destination);

  void run(const RunMonitor& monitor);

  // Its dtype is Undefined unless the output is a tensor.
  const TensorView& output(size_t index) const { return state_.slots[state_.program.outputs[index]].operand.view; }
  // It may share memory with inputs, with other outputs and with the Frame, none of which will change it.
  Value shared_output(size_t index) const;
  // It shares memory with nothing. Each output can be taken once.
  Value take_output(size_t index);

  void finish() noexcept;
  struct FinishOnExit {
    Frame& frame;
    ~FinishOnExit() { frame.finish(); }
  };

 private:
  void run_segment(Segment& segment, const RunMonitor& monitor);
  void run_tasks(std::span<const Segment::Task> tasks, std::byte* arena, const RunMonitor& monitor);
  // Replays them where it can.
  void launch(const Segment& segment, Segment::Launches& launches, const RunMonitor& monitor);
  // The offer for this allocation's output, if there is one.
  const Destination* offer_for(const Segment::Allocation& allocation) const;
  // Gives the segment's allocations the caller's tensors where it can. Each is given out once in a run.
  void allocate(const Segment& segment);
  void run_task(const Segment::Task& task, std::byte* arena);
  void run_dynamic_step(size_t index, const RunMonitor& monitor);

  FrameState state_;
  Arena arena_;
  std::shared_ptr<void> device_arena_;
  size_t device_arena_bytes_ = 0;
  std::map<size_t, std::unique_ptr<Frame>> loop_bodies_;  // by step
  std::vector<std::optional<Destination>> destinations_;  // by output; empty until one is bound
  bool is_running_ = false;                               // still set after a failure
};

}  // namespace ferrule
