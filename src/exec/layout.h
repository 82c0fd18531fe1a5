#pragma once

#include <vector>

#include "exec/segment.h"

namespace ferrule {

// Decides where the tensors of one segment lie: in the arena by lifetime, inside another tensor, or, for those that
// outlive the segment, in a buffer of their own.
class SegmentLayout {
 public:
  SegmentLayout(const Program& program, std::vector<Slot>& slots) : program_(program), slots_(slots) {}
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
  // The memory of one tensor and of its views.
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
  // The block of an input that the first output can take over.
  Block* reusable_block(const Work& work);
  void assign_offsets(Segment& segment);
  size_t bytes_of(const Block& block) const { return slots_[block.owner].operand.view.byte_size(); }

  const Program& program_;
  std::vector<Slot>& slots_;
  std::vector<Block> blocks_;
  std::vector<SlotId> placed_;
  std::vector<Work> work_;
};

}  // namespace ferrule
