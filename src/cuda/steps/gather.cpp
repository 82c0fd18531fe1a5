#include "cuda/steps/steps.h"
#include "ops/tensor/arguments.h"

namespace ferrule::cuda {
namespace {

// With `picks_elements`, the indices have the output's shape.
void launch_gather(Launch& launch, int64_t given_axis, bool picks_elements) {
  const TensorView& table = launch.input(0);
  const TensorView& indices = launch.input(1);
  const size_t axis = checked_axis(given_axis, table.rank());
  const AroundAxis around(table, axis);
  Ints strides = strides_of(table.shape);
  strides[axis] = 0;
  const StridedWalk walk = picks_elements ? StridedWalk(indices.shape.to_vector(), {strides, strides_of(indices.shape)})
                                          : StridedWalk({around.outer, indices.size(), around.inner},
                                                        {{around.length * around.inner, 0, 1}, {0, 1, 0}});
  const GatherArguments p{.table = table.memory,
                          .indices = indices.memory,
                          .y = launch.out<void>(),
                          .walk = walk_of<2>(walk),
                          .axis_size = narrow(around.length),
                          .axis_stride = narrow(around.inner),
                          .element_size = static_cast<int>(element_size(table.dtype)),
                          .count = narrow(launch.output().size()),
                          .has_long_indices = indices.dtype == DType::Int64,
                          .reporter = launch.reporter()};
  launch.threads(kernel::gather, p.count, p);
}

std::optional<Step> gather_codes(const Node& node) {
  const auto number = [&](std::string_view name) { return node.attributes.get<int64_t>(name); };
  if (rank_of(node.input(0)) != 2U || checked_axis(number("gather_axis"), 2) != 0 ||
      checked_axis(number("quantize_axis"), 2) != 1 || node.output()->fact.dtype == DType::BFloat16) {
    return std::nullopt;
  }
  // An int4 has a byte to itself.
  const DType stored = node.input(0)->fact.dtype;
  const int bits = stored == DType::UInt8 ? narrow(number("bits")) : 8;
  return Step{"gather codes", [=, block_size = narrow(number("block_size"))](Launch& launch) {
                const Shape& table = launch.input(0).shape;
                const GatherCodesArguments p{.table = launch.in<std::uint8_t>(0),
                                             .indices = launch.in<void>(1),
                                             .scales = launch.in<void>(2),
                                             .zero_points = launch.in<std::uint8_t>(3),
                                             .y = launch.out<void>(),
                                             .dtype = launch.output().dtype,
                                             .rows = narrow(table[0]),
                                             .columns = narrow(table[1] * (8 / bits)),
                                             .bits = bits,
                                             .block_size = block_size,
                                             .usual_zero = stored == DType::UInt8 ? 1 << (bits - 1) : 0,
                                             .sign = stored == DType::Int4 ? 8 : 0,
                                             .count = narrow(launch.output().size()),
                                             .has_long_indices = launch.input(1).dtype == DType::Int64};
                launch.threads(kernel::gather_codes, p.count, p);
              }};
}

}  // namespace

std::optional<Step> gather_step(const Node& node) {
  if (node.is("GatherBlockQuantized", kMicrosoftDomain)) return gather_codes(node);
  if (!is_one_of(node, {"Gather", "GatherElements"})) return std::nullopt;
  return Step{"gather", [axis = node.attributes.get<int64_t>("axis"), picks_elements = node.is("GatherElements")](
                            Launch& launch) { launch_gather(launch, axis, picks_elements); }};
}

}  // namespace ferrule::cuda
