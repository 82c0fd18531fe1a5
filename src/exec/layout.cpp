#include "exec/layout.h"

#include <algorithm>
#include <functional>
#include <queue>

#include "exec/arena.h"

namespace ferrule {
namespace {

// AddressSanitizer sees a kernel overrun a tensor only if each has an allocation of its own.
#if defined(__SANITIZE_ADDRESS__)
constexpr bool kUsesArena = false;
#elif defined(__has_feature)
constexpr bool kUsesArena = !__has_feature(address_sanitizer);
#else
constexpr bool kUsesArena = true;
#endif

// For the segment's last task.
void add_launch(Segment& segment, const DeviceMemory& device) {
  std::vector<Segment::Launches>& launches = segment.launches;
  const size_t task = segment.tasks.size() - 1;
  if (launches.empty() || launches.back().first + launches.back().count != task) launches.push_back({task});
  ++launches.back().count;
  segment.device = &device;
}

}  // namespace

SegmentLayout::~SegmentLayout() {
  for (const SlotId id : placed_) slots_[id].block = SIZE_MAX;
}

void SegmentLayout::place(SlotId id, size_t block, size_t offset) {
  placed_.push_back(id);
  slots_[id].block = block;
  slots_[id].offset_in_block = offset;
  blocks_[block].last_read = std::max(blocks_[block].last_read, program_.last_read[id]);
}

void SegmentLayout::add_view(SlotId view, SlotId of, size_t offset) {
  slots_[view].in_input = slots_[of].in_input;
  if (is_pending(of)) return place(view, slots_[of].block, slots_[of].offset_in_block + offset);
  blocks_.push_back({.owner = of, .last_read = 0, .is_earlier = true});
  place(view, blocks_.size() - 1, offset);
}

void SegmentLayout::add_step(size_t index, const Plan* plan) {
  const Step& step = program_.steps[index];
  if (step.is_view) return add_view(step.outputs[0], step.inputs[0], 0);
  const bool gives_views = plan != nullptr && !plan->view_offsets.empty();
  bool has_elements = false;
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (gives_views) {
      add_view(step.outputs[i], step.inputs[0], plan->view_offsets[i]);
      continue;
    }
    slots_[step.outputs[i]].in_input.reset();
    blocks_.push_back({.owner = step.outputs[i], .last_read = index});
    place(step.outputs[i], blocks_.size() - 1, 0);
    has_elements |= slots_[step.outputs[i]].operand.view.size() > 0;
  }
  if (!gives_views) work_.push_back({index, plan, has_elements});
}

bool SegmentLayout::may_overwrite(const Work& work, size_t output, size_t position) const {
  const Step& step = program_.steps[work.step];
  if (step.inputs[position] == kNoSlot) return false;
  const bool by_plan =
      work.plan != nullptr && output == 0 && position < 32 && ((work.plan->in_place >> position) & 1U) != 0;
  const TensorView& from = slots_[step.inputs[position]].operand.view;
  const TensorView& to = slots_[step.outputs[output]].operand.view;
  return (by_plan || step.op->updated_input(output) == position) && from.byte_size() == to.byte_size() &&
         is_same_memory(from.device, to.device);
}

SegmentLayout::Block* SegmentLayout::reusable_block(const Work& work, size_t output) {
  const Step& step = program_.steps[work.step];
  const size_t bytes = slots_[step.outputs[output]].operand.view.byte_size();
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i] == kNoSlot || !is_pending(step.inputs[i]) || !may_overwrite(work, output, i)) continue;
    const size_t index = slots_[step.inputs[i]].block;
    Block& block = blocks_[index];
    bool is_free =
        block.is_in_arena && !block.is_taken_over && block.last_read == work.step && bytes_of(block) == bytes;
    for (size_t other = 0; is_free && other < step.inputs.size(); ++other) {
      is_free = step.inputs[other] == kNoSlot || slots_[step.inputs[other]].block != index ||
                may_overwrite(work, output, other);
    }
    if (is_free) return &block;
  }
  return nullptr;
}

Segment::Allocation SegmentLayout::allocation_for(const Work& work, size_t output, const Segment& segment) const {
  const Step& step = program_.steps[work.step];
  Segment::Allocation allocation{&slots_[step.outputs[output]], program_.output_of[step.outputs[output]]};
  for (size_t i = 0; allocation.output != Program::kNoOutput && i < step.inputs.size(); ++i) {
    if (!may_overwrite(work, output, i)) continue;
    const std::optional<size_t> input = slots_[step.inputs[i]].in_input;
    if (!input || segment.input_last_reads[*input] > work.step) continue;
    const auto lies_in_it = [&](SlotId id) { return id != kNoSlot && slots_[id].in_input == input; };
    if (std::ranges::count_if(step.inputs, lies_in_it) > 1) continue;
    allocation.overwritable.push_back({*input, step.op->updated_input(output) == i});
  }
  return allocation;
}

void SegmentLayout::assign_offsets(Segment& segment) {
  OffsetPlanner on_host;
  OffsetPlanner on_device;
  const auto planner_for = [&](const DeviceMemory* device) -> OffsetPlanner& {
    if (device == nullptr) return on_host;
    segment.device = device;
    return on_device;
  };
  using Expiry = std::pair<size_t, const Block*>;
  std::priority_queue<Expiry, std::vector<Expiry>, std::greater<>> live;
  for (const Work& work : work_) {
    for (; !live.empty() && live.top().first < work.step; live.pop()) {
      const Block& block = *live.top().second;
      if (!block.is_taken_over) planner_for(memory_of(block)).release(block.offset, bytes_of(block));
    }
    const std::vector<SlotId>& outputs = program_.steps[work.step].outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      Block& block = blocks_[slots_[outputs[i]].block];
      if (!block.is_in_arena) {
        segment.allocations.push_back(allocation_for(work, i, segment));
        continue;
      }
      Block* reused = reusable_block(work, i);
      if (reused != nullptr) reused->is_taken_over = true;
      block.offset = reused != nullptr ? reused->offset : planner_for(memory_of(block)).allocate(bytes_of(block));
      live.emplace(block.last_read, &block);
    }
    if (!work.has_elements) continue;
    Segment::Task& task = segment.tasks.emplace_back(Segment::Task{work.step});
    if (work.plan != nullptr && work.plan->device != nullptr) add_launch(segment, *work.plan->device);
    if (work.plan != nullptr && work.plan->scratch_bytes > 0) {
      OffsetPlanner& planner = planner_for(work.plan->device);
      task.scratch_offset = planner.allocate(work.plan->scratch_bytes);
      planner.release(task.scratch_offset, work.plan->scratch_bytes);
    }
  }
  segment.arena_bytes = on_host.peak();
  segment.device_arena_bytes = on_device.peak();
}

void SegmentLayout::finish(size_t begin, Segment& segment) {
  for (Block& block : blocks_) {
    const bool has_arena = memory_of(block) != nullptr ? memory_of(block)->has_addresses() : kUsesArena;
    block.is_in_arena = has_arena && !block.is_earlier && block.last_read < segment.end;
  }
  for (const SlotId id : placed_) {
    if (const std::optional<size_t> input = slots_[id].in_input) {
      segment.input_last_reads[*input] = std::max(segment.input_last_reads[*input], program_.last_read[id]);
    }
  }
  assign_offsets(segment);

  for (const SlotId id : placed_) {
    SlotState& slot = slots_[id];
    const Block& block = blocks_[slot.block];
    if (block.is_in_arena) {
      segment.addresses.push_back({&slot, nullptr, block.offset + slot.offset_in_block});
    } else if (block.owner != id) {
      segment.addresses.push_back({&slot, &slots_[block.owner], slot.offset_in_block});
      if (program_.last_read[id] >= segment.end) segment.surviving_views.push_back(segment.addresses.back());
    }
  }
  // Steps that were jumped over count too: a value's last read may be in a branch that was not taken.
  for (size_t index = begin; index < segment.end; ++index) {
    for (const SlotId id : program_.steps[index].last_reads) {
      const SlotState& slot = slots_[id];
      const bool holds_nothing = is_pending(id) && (blocks_[slot.block].is_in_arena || blocks_[slot.block].owner != id);
      if (!slot.is_known && !holds_nothing) segment.releases.push_back(&slots_[id]);
    }
  }
}

}  // namespace ferrule
