#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "exec/backend.h"

namespace ferrule {

// The index of a value in a Program and in its Frames.
using SlotId = size_t;
constexpr SlotId kNoSlot = SIZE_MAX;

struct LoopBody;

struct Step {
  enum class Kind {
    Operate,
    Move,    // hands a value to the output of an If or of the Program
    Branch,  // goes to `target` unless the input is true
    Jump,    // goes to `target`
    Loop,
  };

  Kind kind = Kind::Operate;
  const OperatorSpec* spec = nullptr;
  std::shared_ptr<const Operator> op{};
  const TunedOperator* tuned = nullptr;  // `op`, if it is one
  bool is_view = false;
  std::shared_ptr<const LoopBody> loop{};
  size_t target = 0;

  std::vector<SlotId> inputs{};
  std::vector<SlotId> outputs{};
  // The slots that no later step reads.
  std::vector<SlotId> last_reads{};
  // Whether an output's contents reach a shape or a condition.
  bool feeds_shape = false;

  std::string name{};
  std::string op_type{};
  std::string label{};  // for errors
};

// A graph as one flat array of steps, with the branches of each If in line. It is immutable, valid for any shapes,
// and independent of the graph that it came from.
struct Program {
  static constexpr size_t kNever = SIZE_MAX;
  static constexpr size_t kNoOutput = SIZE_MAX;

  // Its inputs are the graph's, and then `captures`.
  explicit Program(const Graph& graph, const std::vector<EdgePtr>& captures = {});

  // For each step, whether it leads to one of these outputs.
  std::vector<bool> steps_needed_for(std::span<const size_t> wanted) const;

  std::vector<Step> steps;
  // For each slot, the last step that reads its elements, or kNever for an output.
  std::vector<size_t> last_read;
  std::vector<std::pair<SlotId, Tensor>> constants;
  std::vector<SlotId> inputs;
  std::vector<SlotId> outputs;
  // For each slot, the output that it may become by views alone, or kNoOutput.
  std::vector<size_t> output_of;
};

// What a scan output is after no iterations.
struct EmptyScan {
  // Either a number, or the size of an axis of one of the Loop step's inputs.
  struct Size {
    int64_t number = 0;
    std::optional<size_t> input{};
    size_t axis = 0;
  };

  DType dtype;  // Undefined where it is not known
  std::vector<Size> sizes;
};

// A Loop step's inputs are the trip count, the condition, the carried values, and then the body's captures.
struct LoopBody {
  Program program;
  size_t carried_count;
  // Of the iteration number and the condition: scalars, or lists of one where the body declares that.
  std::array<Shape, 2> control_shapes;
  std::vector<EmptyScan> empty_scans;
};

}  // namespace ferrule
