#include "exec/frame.h"

#include "base/memory.h"
#include "exec/loop.h"
#include "exec/segment_builder.h"

namespace ferrule {
namespace {

void check_stop(const RunOptions& options) {
  if (options.stop.stop_requested()) fail(ErrorCode::Cancelled, "the run was stopped: its terminate flag is set");
  if (options.should_stop && options.should_stop()) fail(ErrorCode::Cancelled, "the run was stopped by its caller");
}

// Runs one step with what every step needs around it: the stop check, the profile and the error's context.
template <class Work>
void supervise(const Step& step, const Plan* plan, const RunOptions& options, const Work& work) {
  check_stop(options);
  using Clock = std::chrono::steady_clock;
  // A Loop's time is reported by the steps of its body.
  const bool is_timed = options.on_step && step.kind != Step::Kind::Loop;
  const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
  try {
    work();
  } catch (const Error& error) {
    fail_in_step(step, error);
  }
  if (!is_timed) return;
  const Clock::duration duration = Clock::now() - start;
  options.on_step({step.name, step.op_type, std::string(plan != nullptr ? plan->kernel : "plain"), start, duration});
}

}  // namespace

void fail_in_step(const Step& step, const Error& error) {
  if (error.code() == ErrorCode::Cancelled) throw_error(error.code(), error.what());
  const bool is_generic = error.code() == ErrorCode::InvalidModel || error.code() == ErrorCode::InvalidArgument;
  fail(is_generic ? ErrorCode::RunFailed : error.code(), "{}: {}", step.label, error.what());
}

bool read_condition(const TensorView& condition) {
  require(condition.dtype == DType::Bool && condition.size() == 1, "the condition must be one bool, found {}",
          condition);
  return *condition.data<std::uint8_t>() != 0;
}

Frame::Frame(const Program& program, Workers& workers)
    : program_(program), workers_(workers), slots_(program.last_read.size()), states_(program.steps.size()) {
  for (const auto& [id, tensor] : program.constants) {
    Slot& slot = slots_[id];
    slot.operand.view = tensor;
    slot.keeper = TensorAccess::memory(tensor);
    slot.is_known = true;
  }
  for (size_t index = 0; index < states_.size(); ++index) {
    for (const SlotId id : program.steps[index].inputs) {
      states_[index].inputs.push_back(id != kNoSlot ? &slots_[id].operand : nullptr);
    }
    for (const SlotId id : program.steps[index].outputs) states_[index].outputs.push_back(&slots_[id].operand);
  }
}

void Frame::borrow_input(size_t index, const TensorView& tensor) {
  Slot& slot = slots_[program_.inputs[index]];
  slot.release();
  slot.operand.view = tensor;
}

void Frame::set_input(size_t index, const Value& value) {
  Slot& slot = slots_[program_.inputs[index]];
  slot.operand.hold(value);
  slot.keep_value();
}

void Frame::run(const RunOptions& options) {
  check_stop(options);
  is_running_ = true;
  for (size_t index = 0, next_step = 0; next_step < program_.steps.size(); next_step = segments_[index++].end) {
    if (index == segments_.size() || !segments_[index].key_matches()) {
      segments_.resize(index);
      segments_.push_back(SegmentBuilder(*this).build());
    }
    run_segment(segments_[index], options);
  }
  is_running_ = false;
}

void Frame::run_segment(const Segment& segment, const RunOptions& options) {
  std::byte* arena = arena_.reserve(segment.arena_bytes);
  for (Slot* slot : segment.allocations) {
    slot->keeper = allocate_buffer(slot->operand.view.byte_size());
    slot->operand.view.memory = slot->keeper.get();
  }
  for (const auto& [slot, base, offset] : segment.bindings) {
    slot->operand.view.memory = (base != nullptr ? base->operand.view.bytes() : arena) + offset;
  }
  for (const Segment::Task& task : segment.tasks) {
    supervise(program_.steps[task.step], states_[task.step].plan.get(), options, [&] { run_task(task, arena); });
  }
  for (const Segment::Binding& view : segment.surviving_views) view.slot->keeper = view.base->keeper;
  if (const size_t index = segment.open_step; index != Segment::kNoStep) {
    supervise(program_.steps[index], nullptr, options, [&] { run_open_step(index, options); });
  }
  for (Slot* slot : segment.releases) slot->release();
}

void Frame::run_task(const Segment::Task& task, std::byte* arena) {
  const Step& step = program_.steps[task.step];
  const StepState& state = states_[task.step];
  const Call call(state.inputs, state.outputs, workers_);
  if (state.plan) return state.plan->run(call, arena + task.scratch_offset);
  if (step.tuned != nullptr) return step.tuned->run_untuned(call);
  run_plain(*step.spec, *step.op, call);
}

void Frame::run_open_step(size_t index, const RunOptions& options) {
  const Step& step = program_.steps[index];
  StepState& state = states_[index];
  if (step.kind == Step::Kind::Loop) {
    if (!state.body) state.body = std::make_unique<Frame>(step.loop->program, workers_);
    run_loop(*step.loop, *state.body, Call(state.inputs, state.outputs, workers_), options);
  } else {
    evaluate(*step.spec, *step.op, state.inputs, state.outputs, workers_);
  }
  for (const SlotId id : step.outputs) slots_[id].keep_value();
}

Value Frame::shared_output(size_t index) const {
  const Slot& slot = slots_[program_.outputs[index]];
  const TensorView& view = slot.operand.view;
  if (!slot.is_tensor()) return slot.operand.value;
  if (slot.keeper.use_count() == 0) return copy_of(view);
  return TensorAccess::adopt(view.dtype, view.shape, {slot.keeper, view.memory});
}

Value Frame::take_output(size_t index) {
  Slot& slot = slots_[program_.outputs[index]];
  if (!slot.is_tensor()) return slot.operand.value.clone();
  Value output = !slot.is_known && slot.keeper.use_count() == 1 ? shared_output(index) : copy_of(slot.operand.view);
  if (!slot.is_known) slot.release();
  return output;
}

void Frame::finish() noexcept {
  const auto release = [](Slot& slot) {
    if (!slot.is_known) slot.release();
  };
  for (const SlotId id : program_.inputs) release(slots_[id]);
  for (const SlotId id : program_.outputs) release(slots_[id]);
  if (is_running_) std::ranges::for_each(slots_, release);
  is_running_ = false;
  arena_.finish_run();
}

}  // namespace ferrule
