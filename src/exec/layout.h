#pragma once

#include <vector>

#include "exec/frame_state.h"

namespace ferrule {

// Decides where the tensors of one segment lie: in the arena by lifetime, inside another tensor, or, for those that
// outlive the segment, in a buffer of their own.
//
// A block is the memory of one tensor and of its views, and lives from the step that writes it to the last that reads
// any of them. Two blocks in the arena overlap only if their lives do not, or if one step reads the first for the last
// time and has declared that it can write the second over it. For example, where y is the Program's output:
//
//   0  a = Conv(x)      block A, at offset 0 of the arena
//   1  v = Reshape(a)   no task: v lies in A, which now lives until step 2
//   2  b = Relu(v)      block B takes A's place, since Relu works in place
//   3  c = Conv(b)      block C, after B
//   4  y = Conv(c)      outlives the segment: a buffer from the pool, or the caller's tensor
class SegmentLayout {
 public:
  SegmentLayout(const Program& program, std::vector<SlotState>& slots) : program_(program), slots_(slots) {}
  SegmentLayout(const SegmentLayout&) = delete;
  SegmentLayout& operator=(const SegmentLayout&) = delete;
  ~SegmentLayout();

  // Adds a step whose outputs have their shapes.
  void add_step(size_t index, const Plan* plan);
  // Whether a slot gets its contents only when this segment runs.
  bool is_pending(SlotId id) const { return slots_[id].block != SIZE_MAX; }

  // Fills in the memory and the tasks of a segment that starts at `begin`, and whose `end` is set.
  void finish(size_t begin, Segment& segment);

 private:
  struct Block {
    SlotId owner;
    size_t last_read;
    bool is_earlier = false;  // the owner was there before the segment
    bool is_in_arena = false;
    bool is_taken_over = false;  // by the output of its last reader
    size_t offset = 0;
  };
  struct Work {
    size_t step;
    const Plan* plan;
    bool has_elements;
  };

  void add_view(SlotId view, SlotId of, size_t offset);
  void place(SlotId id, size_t block, size_t offset);
  // Whether the step may write that output over its input at `position`, if nothing else needs the input.
  bool may_overwrite(const Work& work, size_t output, size_t position) const;
  // The block of an input that the output can take over.
  Block* reusable_block(const Work& work, size_t output);
  Segment::Allocation allocation_for(const Work& work, size_t output, const Segment& segment) const;
  void assign_offsets(Segment& segment);
  size_t bytes_of(const Block& block) const { return slots_[block.owner].operand.view.byte_size(); }
  const DeviceMemory* memory_of(const Block& block) const { return slots_[block.owner].operand.view.device; }

  const Program& program_;
  std::vector<SlotState>& slots_;
  std::vector<Block> blocks_;
  std::vector<SlotId> placed_;
  std::vector<Work> work_;
};

}  // namespace ferrule
