// Operators that work on one axis after another, as Resize and the pools do, in any layout and any type.
#pragma once

#include <functional>

#include "cpu/steps/step.h"
#include "kernels/lines.h"
#include "kernels/moves.h"

namespace ferrule::cpu {

struct AxisPass {
  size_t axis;
  int64_t output;
  int64_t taps;  // roughly, for an output
  std::function<void(const kernels::Lines&)> run;
  bool fills_vectors = false;  // whatever follows its axis
};

// The axes before the first that changes make planes, which go through all passes while they are in the cache. Where
// too few elements follow an axis to fill a vector, a band of lines is transposed, so that each lane takes a line.
class AxisPasses {
 public:
  // For passes that work on other elements than the tensors have: fills `buffer` with so many elements from `first` on
  // of the input, or those of the output from it.
  using Conversion = FunctionRef<void(int64_t first, int64_t count, void* buffer)>;

  // There is at least one pass, and no tensor is empty. The passes' elements take `width` bytes.
  AxisPasses(kernels::Isa isa, const Shape& input, size_t width, std::vector<AxisPass> passes, bool converts,
             int workers, ScratchLayout scratch);

  void run(const Call& call, std::byte* scratch) const { run_planes(call, nullptr, nullptr, scratch); }
  void run(const Call& call, Conversion load, Conversion store, std::byte* scratch) const {
    run_planes(call, &load, &store, scratch);
  }

 private:
  // A pass over [outer, input, inner] of each plane.
  struct Stage : AxisPass {
    int64_t outer;
    int64_t input;
    int64_t inner;
    int64_t band = 0;  // the lines that are transposed together, if any are
  };

  void run_planes(const Call& call, const Conversion* load, const Conversion* store, std::byte* scratch) const;
  // `lines` is all of the stage's work. Scratch is that of `thread` plus the worker.
  void run_stage(const Stage& stage, const kernels::Lines& lines, Workers& workers, int thread,
                 std::byte* scratch) const;

  kernels::PlaneCopy copy_;
  int64_t width_;
  std::vector<Stage> stages_;
  int64_t planes_;
  int64_t input_size_;  // of a plane
  int64_t output_size_;
  double cost_ = 0;
  int64_t planes_together_;
  bool shares_planes_;  // between the threads, which otherwise share each pass
  ScratchPart<std::byte> results_[2];
  ScratchPart<std::byte> band_input_;
  ScratchPart<std::byte> band_output_;
};

}  // namespace ferrule::cpu
