// Softmax, the norms and their kin over any axes, in float32 or float64. All of them are the same four passes:
//
//   center = total(x)    work = f(x, center)    factor = total(work)    y = g(x, work, center, factor, scale, bias)
//
// The passes take one slab after another where the first axis allows, so that all but the first stay in the cache.
#pragma once

#include "cpu/operators/chain_writer.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/reducer.h"

namespace ferrule::cpu {

class Rescaling {
 public:
  enum class Kind {
    Softmax,
    LogSoftmax,
    LogSumExp,  // its output has one element for each center
    UnitLength,
    UnitSum,  // of magnitudes
    Standardize,
    RootMeanSquare,
    Center,
  };

  struct Options {
    Kind kind{};
    double inside = 0;   // is added to a variance
    double outside = 0;  // is added to its root
    // Inputs 1 and 2.
    bool has_scale = false;
    bool has_bias = false;
  };

  // How a call's tensors are viewed. The scale and the bias broadcast.
  struct View {
    Shape shape;
    AxisSet reduced;
    Shape scale{};
    Shape bias{};
  };

  // `op` is the step's operator, whose plain kernel takes the numbers that are too large or too small for a length
  // or a logarithm.
  Rescaling(const TunedOperator& op, const Options& options, DType dtype, const Machine& machine);

  // Outputs 1 and 2 get the centers and the factors. Null if the input is empty.
  std::unique_ptr<Plan> plan(std::string_view kernel, const View& view, const CallShapes& call) const;

  static bool takes(DType dtype);

 private:
  class Slab;
  class SlabsPlan;

  struct Stage {
    KernelChain chain;
    std::vector<size_t> sources;
  };

  const TunedOperator& op_;
  Kind kind_;
  DType dtype_;
  const kernels::TotalKernels* centers_ = nullptr;
  const kernels::TotalKernels* factors_ = nullptr;
  kernels::Finish finish_;
  Stage work_;
  Stage result_;
};

}  // namespace ferrule::cpu
