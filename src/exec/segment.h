// What a Frame remembers between runs.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "exec/program.h"

namespace ferrule {

class Frame;

struct Slot {
  Operand operand;
  // Owns a tensor's memory. Null where that is the arena's, the caller's or another slot's.
  std::shared_ptr<void> keeper;

  // Its contents follow from constants and keys alone, so they are computed while preparing and kept.
  bool is_known = false;
  // While its segment is being prepared, the index of the Block that it lies in.
  size_t block = SIZE_MAX;
  size_t offset_in_block = 0;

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

  // The rest holds for the inputs as they were at this time.
  std::uint64_t prepared_at = 0;
  bool was_computed = false;  // as opposed to planned
  std::unique_ptr<Plan> plan;

  std::unique_ptr<Frame> body;  // a Loop's
};

// A run of steps whose shapes all follow from its key, laid out in memory. The key is the types and shapes of
// `arrivals`, the contents of `keyed`, and the keys of the segments before it.
struct Segment {
  static constexpr size_t kNoStep = SIZE_MAX;

  // Where a slot's elements are: at an offset from another slot's, or else in the arena.
  struct Binding {
    Slot* slot;
    const Slot* base;
    size_t offset;
  };
  struct Task {
    size_t step;
    size_t scratch_offset = 0;
  };

  std::vector<Slot*> arrivals;
  std::vector<Slot*> keyed;

  size_t arena_bytes = 0;
  std::vector<Slot*> allocations;  // those that outlive the segment, so cannot be in the arena
  std::vector<Binding> bindings;
  std::vector<Task> tasks;
  std::vector<Binding> surviving_views;  // these share their base's keeper
  // A last step that sizes its own outputs. They are the next segment's arrivals.
  size_t open_step = kNoStep;
  std::vector<Slot*> releases;
  size_t end = 0;  // where the next segment starts

  bool key_matches() const;
};

}  // namespace ferrule
