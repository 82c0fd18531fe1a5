// Reductions and global pools.
#include <bit>

#include "cuda/steps/steps.h"
#include "ops/reduce/reduced_axes.h"

namespace ferrule::cuda {
namespace {

constexpr std::pair<std::string_view, Reduction> kReductions[] = {{"ArgMax", Reduction::ArgMax},
                                                                  {"ArgMin", Reduction::ArgMin},
                                                                  {"GlobalAveragePool", Reduction::Mean},
                                                                  {"GlobalMaxPool", Reduction::Max},
                                                                  {"ReduceL1", Reduction::L1},
                                                                  {"ReduceL2", Reduction::L2},
                                                                  {"ReduceLogSum", Reduction::LogOfSum},
                                                                  {"ReduceMax", Reduction::Max},
                                                                  {"ReduceMean", Reduction::Mean},
                                                                  {"ReduceMin", Reduction::Min},
                                                                  {"ReduceProd", Reduction::Product},
                                                                  {"ReduceSum", Reduction::Sum},
                                                                  {"ReduceSumSquare", Reduction::SumOfSquares}};

bool takes(Reduction reduction, DType dtype) {
  const bool needs_floats =
      reduction == Reduction::Mean || reduction == Reduction::L2 || reduction == Reduction::LogOfSum;
  return dtype == DType::Float32 || (!needs_floats && (dtype == DType::Int32 || dtype == DType::Int64));
}

// Neighbouring threads should read neighbouring elements, and each a few of them.
int lanes_for(const ReduceArguments& p) {
  const unsigned side_by_side =
      p.are_lanes_neighbours ? 1 : std::bit_ceil(static_cast<unsigned>(std::min(p.count, kWarp)));
  return static_cast<int>(std::min(std::bit_ceil(static_cast<unsigned>(p.length / 4)), kThreads / side_by_side));
}

void launch_reduce(Launch& launch, const AxisSet& axes, Reduction reduction, bool takes_last) {
  const TensorView& x = launch.input(0);
  const Ints all_strides = strides_of(x.shape);
  const auto walk = [&](bool is_reduced) {
    Ints sizes;
    Ints strides;
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      if (axes[axis] != is_reduced) continue;
      sizes.push_back(x.shape[axis]);
      strides.push_back(all_strides[axis]);
    }
    return StridedWalk(sizes, {strides});
  };
  const StridedWalk reduced = walk(true);
  ReduceArguments p{.x = x.memory,
                    .y = launch.out<void>(),
                    .dtype = x.dtype,
                    .kept = walk_of<1>(walk(false)),
                    .reduced = walk_of<1>(reduced),
                    .count = narrow(launch.output().size()),
                    .length = narrow(x.size() / launch.output().size()),
                    .lanes = 1,
                    .are_lanes_neighbours = reduced.row_stride(0) == 1,
                    .takes_last = takes_last,
                    .reduction = reduction};
  p.lanes = lanes_for(p);
  launch.blocks(x.dtype == DType::Float32 ? kernel::reduce_floats : kernel::reduce_integers,
                ceil_divide(p.count, kThreads / p.lanes), p);
}

}  // namespace

std::optional<Step> reduce_step(const Node& node) {
  const std::optional<Reduction> found = cpu::named(node, kReductions);
  if (!found || !takes(*found, node.input(0)->fact.dtype)) return std::nullopt;
  const Reduction reduction = *found;
  if (!node.op_type.starts_with("Arg")) {
    return Step{"reduce", [reduction, axes = ReducedAxes(node)](Launch& launch) {
                  launch_reduce(launch, axes.of(launch.shapes()), reduction, false);
                }};
  }
  return Step{"reduce", [reduction, axis = node.attributes.get<int64_t>("axis"),
                         takes_last = node.attributes.flag("select_last_index")](Launch& launch) {
                launch_reduce(launch, axis_set({axis}, std::max<size_t>(launch.input(0).rank(), 1)), reduction,
                              takes_last);
              }};
}

}  // namespace ferrule::cuda
