#pragma once

#include <memory>
#include <vector>

#include "exec/arena.h"
#include "exec/segment.h"
#include "ferrule/session.h"

namespace ferrule {

// The state of one run at a time: current shapes, each step's plan, the arena. While the keys of its segments match,
// a run only walks their tasks, and allocates nothing.
//
// Set every input, run, take the outputs, and then call finish, also after a failure.
class Frame {
 public:
  // Both must outlive the Frame.
  Frame(const Program& program, Workers& workers);

  // The operand's memory must last until finish.
  void borrow_input(size_t index, const TensorView& tensor);
  void set_input(size_t index, const Value& value);

  void run(const RunOptions& options);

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
  friend class SegmentBuilder;

  void run_segment(const Segment& segment, const RunOptions& options);
  void run_task(const Segment::Task& task, std::byte* arena);
  void run_open_step(size_t index, const RunOptions& options);

  const Program& program_;
  Workers& workers_;
  std::vector<Slot> slots_;
  std::vector<StepState> states_;
  std::vector<Segment> segments_;
  std::uint64_t clock_ = 1;  // ticks with each change to a slot
  Arena arena_;
  bool is_running_ = false;  // still set after a failure
};

// Rethrows an error from a step as one of the run, naming the step.
[[noreturn]] void fail_in_step(const Step& step, const Error& error);

// The one element of an If's or a Loop's condition.
bool read_condition(const TensorView& condition);

}  // namespace ferrule
