#include "exec/layout.h"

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
    blocks_.push_back({.owner = step.outputs[i], .last_read = index});
    place(step.outputs[i], blocks_.size() - 1, 0);
    has_elements |= slots_[step.outputs[i]].operand.view.size() > 0;
  }
  if (!gives_views) work_.push_back({index, plan, has_elements});
}

SegmentLayout::Block* SegmentLayout::reusable_block(const Work& work) {
  if (work.plan == nullptr) return nullptr;
  const Step& step = program_.steps[work.step];
  const size_t bytes = slots_[step.outputs[0]].operand.view.byte_size();
  const auto may_overwrite = [&](size_t i) {
    return i < 32 && ((work.plan->in_place >> i) & 1U) != 0 && slots_[step.inputs[i]].operand.view.byte_size() == bytes;
  };
  for (size_t i = 0; i < std::min<size_t>(step.inputs.size(), 32); ++i) {
    if (step.inputs[i] == kNoSlot || !is_pending(step.inputs[i]) || !may_overwrite(i)) continue;
    const size_t index = slots_[step.inputs[i]].block;
    Block& block = blocks_[index];
    bool is_free = block.is_in_arena && block.last_read == work.step && bytes_of(block) == bytes;
    for (size_t other = 0; is_free && other < step.inputs.size(); ++other) {
      is_free = step.inputs[other] == kNoSlot || slots_[step.inputs[other]].block != index || may_overwrite(other);
    }
    if (is_free) return &block;
  }
  return nullptr;
}

void SegmentLayout::assign_offsets(Segment& segment) {
  OffsetPlanner planner;
  using Expiry = std::pair<size_t, const Block*>;
  std::priority_queue<Expiry, std::vector<Expiry>, std::greater<>> live;
  for (const Work& work : work_) {
    for (; !live.empty() && live.top().first < work.step; live.pop()) {
      const Block& block = *live.top().second;
      if (!block.is_taken_over) planner.release(block.offset, bytes_of(block));
    }
    const std::vector<SlotId>& outputs = program_.steps[work.step].outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      Block& block = blocks_[slots_[outputs[i]].block];
      if (!block.is_in_arena) continue;
      Block* reused = i == 0 ? reusable_block(work) : nullptr;
      if (reused != nullptr) reused->is_taken_over = true;
      block.offset = reused != nullptr ? reused->offset : planner.allocate(bytes_of(block));
      live.emplace(block.last_read, &block);
    }
    if (!work.has_elements) continue;
    Segment::Task& task = segment.tasks.emplace_back(Segment::Task{work.step});
    if (work.plan != nullptr && work.plan->scratch_bytes > 0) {
      task.scratch_offset = planner.allocate(work.plan->scratch_bytes);
      planner.release(task.scratch_offset, work.plan->scratch_bytes);
    }
  }
  segment.arena_bytes = planner.peak();
}

void SegmentLayout::finish(size_t begin, Segment& segment) {
  for (Block& block : blocks_) block.is_in_arena = kUsesArena && !block.is_earlier && block.last_read < segment.end;
  assign_offsets(segment);

  for (const SlotId id : placed_) {
    Slot& slot = slots_[id];
    const Block& block = blocks_[slot.block];
    if (block.is_in_arena) {
      segment.bindings.push_back({&slot, nullptr, block.offset + slot.offset_in_block});
    } else if (block.owner == id) {
      segment.allocations.push_back(&slot);
    } else {
      segment.bindings.push_back({&slot, &slots_[block.owner], slot.offset_in_block});
      if (program_.last_read[id] >= segment.end) segment.surviving_views.push_back(segment.bindings.back());
    }
  }
  // Steps that were jumped over count too: a value's last read may be in a branch that was not taken.
  for (size_t index = begin; index < segment.end; ++index) {
    for (const SlotId id : program_.steps[index].last_reads) {
      const Slot& slot = slots_[id];
      const bool holds_nothing = is_pending(id) && (blocks_[slot.block].is_in_arena || blocks_[slot.block].owner != id);
      if (!slot.is_known && !holds_nothing) segment.releases.push_back(&slots_[id]);
    }
  }
}

}  // namespace ferrule
