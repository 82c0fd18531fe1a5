#include "exec/frame.h"

#include <algorithm>
#include <utility>

#include "base/map_table.h"
#include "base/memory.h"
#include "exec/loop.h"
#include "exec/segment_builder.h"
#include "exec/step_errors.h"

namespace ferrule {
namespace {

// Runs one step with what every step needs around it: the stop check, the profile and the error's context.
template <class Work>
void supervise(const Step& step, const Plan* plan, const RunMonitor& monitor, const Work& work) {
  using Clock = RunMonitor::Clock;
  if (monitor.may_stop()) monitor.check_stop();
  // A Loop's time is reported by the steps of its body.
  const bool is_timed = monitor.times_steps() && step.kind != Step::Kind::Loop;
  const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
  try {
    work();
  } catch (const Error& error) {
    fail_in_step(step, error);
  }
  if (is_timed) monitor.report(step, plan != nullptr ? plan->kernel : "plain", start, Clock::now() - start);
}

// Whether nothing else refers to the list or to any of its tensors, so that a caller may have it without a copy.
bool is_unshared_sequence(const Value& value) {
  if (value.kind() != Kind::Sequence || map_table_of(value) != nullptr) return false;
  const List<Value> items = value.items();
  // The other owner is `items`.
  if (TensorAccess::memory(items).use_count() != 2) return false;
  const auto is_unshared = [](const Value& item) {
    return item.kind() == Kind::Tensor && TensorAccess::memory(TensorAccess::tensor(item)).use_count() == 1;
  };
  return std::ranges::all_of(items, is_unshared);
}

// Brings `addresses` up to date with the tasks' operands, and answers whether any has moved.
bool note_addresses(const FrameState& frame, std::span<const Segment::Task> tasks, const void* arena,
                    std::vector<const void*>& addresses) {
  bool has_moved = false;
  size_t position = 0;
  const auto note = [&](const void* address) {
    has_moved |= position == addresses.size() || addresses[position] != address;
    if (position == addresses.size()) addresses.emplace_back();
    addresses[position++] = address;
  };
  note(arena);
  for (const Segment::Task& task : tasks) {
    for (const Operand* input : frame.steps[task.step].inputs) {
      if (input != nullptr && input->view.device != nullptr) note(input->view.memory);
    }
    for (const Operand* output : frame.steps[task.step].outputs) note(output->view.memory);
  }
  return has_moved;
}

}  // namespace

Frame::Frame(const Program& program, Workers& workers)
    : state_{program, workers, std::vector<SlotState>(program.last_read.size()),
             std::vector<StepState>(program.steps.size())} {
  for (size_t index = 0; index < program.inputs.size(); ++index) state_.slots[program.inputs[index]].in_input = index;
  for (const auto& [id, tensor] : program.constants) {
    SlotState& slot = state_.slots[id];
    slot.operand.view = tensor;
    slot.owner = TensorAccess::memory(tensor);
    slot.is_known = true;
  }
  for (size_t index = 0; index < state_.steps.size(); ++index) {
    for (const SlotId id : program.steps[index].inputs) {
      state_.steps[index].inputs.push_back(id != kNoSlot ? &state_.slots[id].operand : nullptr);
    }
    for (const SlotId id : program.steps[index].outputs)
      state_.steps[index].outputs.push_back(&state_.slots[id].operand);
  }
}

Frame::Frame(const Program& program, Workers& workers, std::span<const size_t> outputs) : Frame(program, workers) {
  const std::vector<bool> is_needed = program.steps_needed_for(outputs);
  for (size_t index = 0; index < is_needed.size(); ++index) state_.steps[index].is_needed = is_needed[index];
}

void Frame::borrow_input(size_t index, const TensorView& tensor) {
  SlotState& slot = state_.slots[state_.program.inputs[index]];
  slot.release();
  slot.operand.view = tensor;
}

void Frame::set_input(size_t index, const Value& value) {
  SlotState& slot = state_.slots[state_.program.inputs[index]];
  slot.operand.hold(value);
  slot.keep_value();
}

void Frame::bind_output(size_t index, const Destination& destination) {
  destinations_.resize(state_.program.outputs.size());
  destinations_[index] = destination;
}

void Frame::run(const RunMonitor& monitor) {
  if (monitor.may_stop()) monitor.check_stop();
  is_running_ = true;
  std::vector<Segment>& segments = state_.segments;
  for (size_t index = 0, next_step = 0; next_step < state_.program.steps.size(); next_step = segments[index++].end) {
    if (index == segments.size() || !segments[index].key_matches()) {
      segments.resize(index);
      segments.push_back(prepare_segment(state_, monitor));
      // Under a memory limit, what an earlier run needed must not crowd out this one.
      if (index == 0 && current_budget()) arena_.shrink_to(segments[0].arena_bytes);
    }
    run_segment(segments[index], monitor);
  }
  is_running_ = false;
}

const Frame::Destination* Frame::offer_for(const Segment::Allocation& allocation) const {
  const bool is_bound = allocation.output < destinations_.size() && destinations_[allocation.output];
  return is_bound ? &*destinations_[allocation.output] : nullptr;
}

void Frame::allocate(const Segment& segment) {
  bool all_fit = true;
  bool updates = false;
  for (const Segment::Allocation& allocation : segment.allocations) {
    const Destination* offer = offer_for(allocation);
    if (offer == nullptr) continue;
    const TensorView& result = allocation.slot->operand.view;
    all_fit &= offer->tensor.dtype == result.dtype && offer->tensor.size() == result.size();
    for (const Segment::Overwritable& over : allocation.overwritable)
      updates |= over.is_update && over.input == offer->input;
  }
  for (const Segment::Allocation& allocation : segment.allocations) {
    // One tensor that does not fit will fail the run, which must then have changed no cache.
    const Destination* offer = all_fit ? offer_for(allocation) : nullptr;
    const auto is_allowed = [&](const Segment::Overwritable& over) {
      return over.input == offer->input && (over.is_update || !offer->is_for_updates_only);
    };
    SlotState& slot = *allocation.slot;
    const DeviceMemory* device = slot.operand.view.device;
    const bool takes = offer != nullptr && is_same_memory(offer->tensor.device, device) &&
                       (offer->input ? std::ranges::any_of(allocation.overwritable, is_allowed)
                                     : updates || !offer->is_for_updates_only);
    const size_t bytes = slot.operand.view.byte_size();
    slot.owner = takes ? nullptr : device != nullptr ? device->allocate(bytes) : allocate_buffer(bytes);
    slot.operand.view.memory = takes ? offer->tensor.memory : slot.owner.get();
    if (takes) destinations_[allocation.output].reset();
  }
}

void Frame::run_tasks(std::span<const Segment::Task> tasks, std::byte* arena, const RunMonitor& monitor) {
  for (const Segment::Task& task : tasks) {
    supervise(state_.program.steps[task.step], state_.steps[task.step].plan.get(), monitor,
              [&] { run_task(task, arena); });
  }
}

void Frame::launch(const Segment& segment, Segment::Launches& launches, const RunMonitor& monitor) {
  const auto tasks = std::span(segment.tasks).subspan(launches.first, launches.count);
  const auto queue = [&] { run_tasks(tasks, static_cast<std::byte*>(device_arena_.get()), monitor); };
  // Recording costs more than launching, so it waits for a second run on the same memory.
  if (note_addresses(state_, tasks, device_arena_.get(), launches.addresses)) {
    launches.recording.reset();
  } else if (!launches.recording && !monitor.times_steps()) {
    launches.recording = segment.device->record(queue);
  }
  if (!launches.recording || monitor.times_steps()) return queue();
  if (monitor.may_stop()) monitor.check_stop();
  launches.recording->replay();
}

void Frame::run_segment(Segment& segment, const RunMonitor& monitor) {
  std::byte* arena = arena_.reserve(segment.arena_bytes);
  if (segment.device != nullptr && (!device_arena_ || segment.device_arena_bytes > device_arena_bytes_)) {
    device_arena_.reset();
    device_arena_ = segment.device->allocate(segment.device_arena_bytes);
    device_arena_bytes_ = segment.device_arena_bytes;
  }
  allocate(segment);
  for (const auto& [slot, base, offset] : segment.addresses) {
    TensorView& view = slot->operand.view;
    std::byte* own_arena = view.device != nullptr ? static_cast<std::byte*>(device_arena_.get()) : arena;
    view.memory = (base != nullptr ? base->operand.view.bytes() : own_arena) + offset;
  }
  size_t next = 0;
  for (Segment::Launches& launches : segment.launches) {
    run_tasks(std::span(segment.tasks).subspan(next, launches.first - next), arena, monitor);
    launch(segment, launches, monitor);
    next = launches.first + launches.count;
  }
  run_tasks(std::span(segment.tasks).subspan(next), arena, monitor);
  for (const Segment::Address& view : segment.surviving_views) view.slot->owner = view.base->owner;
  if (const size_t index = segment.dynamic_step; index != Segment::kNoStep) {
    supervise(state_.program.steps[index], nullptr, monitor, [&] { run_dynamic_step(index, monitor); });
  }
  for (SlotState* slot : segment.releases) slot->release();
}

void Frame::run_task(const Segment::Task& task, std::byte* arena) {
  const Step& step = state_.program.steps[task.step];
  const StepState& state = state_.steps[task.step];
  const Call call(state.inputs, state.outputs, state_.workers);
  if (state.plan) return state.plan->run(call, arena + task.scratch_offset);
  if (step.tuned != nullptr) return step.tuned->run_untuned(call);
  run_plain(*step.spec, *step.op, call);
}

void Frame::run_dynamic_step(size_t index, const RunMonitor& monitor) {
  const Step& step = state_.program.steps[index];
  StepState& state = state_.steps[index];
  if (step.kind == Step::Kind::Loop) {
    std::unique_ptr<Frame>& body = loop_bodies_[index];
    if (!body) body = std::make_unique<Frame>(step.loop->program, state_.workers);
    run_loop(*step.loop, *body, Call(state.inputs, state.outputs, state_.workers), monitor);
  } else {
    evaluate(*step.spec, *step.op, state.inputs, state.outputs, state_.workers);
  }
  for (const SlotId id : step.outputs) state_.slots[id].keep_value();
}

Value Frame::shared_output(size_t index) const {
  const SlotState& slot = state_.slots[state_.program.outputs[index]];
  const TensorView& view = slot.operand.view;
  if (!slot.is_tensor()) return slot.operand.value;
  if (slot.owner.use_count() == 0) return copy_of(view);
  return TensorAccess::adopt(view.dtype, view.shape, {slot.owner, view.memory}, view.device);
}

Value Frame::take_output(size_t index) {
  SlotState& slot = state_.slots[state_.program.outputs[index]];
  if (!slot.is_tensor()) {
    if (slot.is_known || !is_unshared_sequence(slot.operand.value)) return slot.operand.value.clone();
    return slot.operand.value;
  }
  Value output = !slot.is_known && slot.owner.use_count() == 1 ? shared_output(index) : copy_of(slot.operand.view);
  if (!slot.is_known) slot.release();
  return output;
}

void Frame::finish() noexcept {
  const auto release = [](SlotState& slot) {
    if (!slot.is_known) slot.release();
  };
  for (const SlotId id : state_.program.inputs) release(state_.slots[id]);
  for (const SlotId id : state_.program.outputs) release(state_.slots[id]);
  if (is_running_) std::ranges::for_each(state_.slots, release);
  is_running_ = false;
  for (std::optional<Destination>& destination : destinations_) destination.reset();
  arena_.finish_run();
}

}  // namespace ferrule
