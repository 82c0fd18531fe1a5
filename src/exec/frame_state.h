// What a Frame remembers between runs. prepare_segment writes it, and Frame::run follows it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/device_memory.h"
#include "exec/program.h"

namespace ferrule {

// One value's share of a Frame.
struct SlotState {
  Operand operand;
  // Owns a tensor's memory. Null where that is the arena's, the caller's or another slot's.
  std::shared_ptr<void> owner;

  // Its contents follow from constants and keys alone, so they are computed while preparing and kept.
  bool is_known = false;
  // While its segment is being prepared, the index of the Block that it lies in.
  size_t block = SIZE_MAX;
  size_t offset_in_block = 0;
  // The Program's input whose memory it lies in, if it is one or a view of one.
  std::optional<size_t> in_input;

  // What prepared steps took it to be, and when that last changed. `contents` is set where a key holds them.
  DType prepared_dtype = DType::Undefined;
  Shape prepared_shape;
  std::vector<std::byte> prepared_contents;
  std::uint64_t changed_at = 0;

  bool is_tensor() const { return operand.view.dtype != DType::Undefined; }
  bool has_prepared_shape() const {
    return operand.view.dtype == prepared_dtype && operand.view.shape == prepared_shape;
  }
  bool has_prepared_contents() const;
  // Takes over what `operand.value` holds, after a kernel or Operand::hold put it there.
  void keep_value();
  // Drops the contents. The type and shape stay.
  void release() noexcept;
};

// One step's share of a Frame.
struct StepState {
  std::vector<const Operand*> inputs;
  std::vector<Operand*> outputs;
  // Whether it leads to an output that the Frame gives.
  bool is_needed = true;

  // The rest holds for the inputs as they were at this time.
  std::uint64_t prepared_at = 0;
  bool was_computed = false;  // as opposed to planned
  std::unique_ptr<Plan> plan;
};

// A run of steps whose shapes all follow from its key, laid out in memory. The key is the types and shapes of
// `shape_key`, the contents of `content_key`, and the keys of the segments before it.
struct Segment {
  static constexpr size_t kNoStep = SIZE_MAX;

  // An input of the Program that a step can write its result over.
  struct Overwritable {
    size_t input;
    // The operator updates it, as it would a cache. Otherwise the kernel merely tolerates the overlap.
    bool is_update;
  };
  // A tensor that outlives the segment, so cannot be in the arena.
  struct Allocation {
    SlotState* slot;
    // The Program's output that it becomes, if any. It can then lie in the caller's tensor.
    size_t output = Program::kNoOutput;
    std::vector<Overwritable> overwritable{};
  };
  // Where a slot's elements are: at an offset from another slot's, or else in the arena of its memory.
  struct Address {
    SlotState* slot;
    const SlotState* base;
    size_t offset;
  };
  struct Task {
    size_t step;
    size_t scratch_offset = 0;
  };
  // Tasks in a row that only queue work on the device.
  struct Launches {
    size_t first;
    size_t count = 0;
    // What their operands were in the last run. While that stays so, a recording can stand for them.
    std::vector<const void*> addresses{};
    std::unique_ptr<Recording> recording{};
  };

  // The values that were new when it began: the Program's inputs, or the outputs of the last segment's dynamic step.
  std::vector<SlotState*> shape_key;
  std::vector<SlotState*> content_key;

  size_t arena_bytes = 0;
  // A Program has at most one device whose memory has addresses.
  const DeviceMemory* device = nullptr;
  size_t device_arena_bytes = 0;
  // Of the values that were computed while preparing this segment and those before it.
  size_t kept_bytes = 0;
  std::vector<Allocation> allocations;
  std::vector<Address> addresses;
  std::vector<Task> tasks;
  std::vector<Launches> launches;
  std::vector<Address> surviving_views;  // these outlive the segment, and share their base's owner
  // A last step that sizes its own outputs, such as NonZero.
  size_t dynamic_step = kNoStep;
  std::vector<SlotState*> releases;
  // For each input of the Program, the last step that reads it, or any view of it that has been made so far.
  std::vector<size_t> input_last_reads;
  size_t end = 0;  // where the next segment starts

  bool key_matches() const;
};

struct FrameState {
  const Program& program;
  Workers& workers;
  std::vector<SlotState> slots;
  std::vector<StepState> steps;
  // Those of the last run, in order.
  std::vector<Segment> segments{};
  std::uint64_t clock = 1;  // ticks with each change to a slot
};

}  // namespace ferrule
