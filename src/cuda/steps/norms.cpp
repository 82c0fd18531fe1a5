// Softmax and the normalisations.
#include "cpu/operators/moments.h"
#include "cuda/steps/steps.h"
#include "ops/tensor/arguments.h"

namespace ferrule::cuda {
namespace {

Step softmax(const Node& node) {
  // Before opset 13 the axes from `axis` on count as one.
  return {"softmax", [axis = node.attributes.get<int64_t>("axis"), flattens = node.opset < 13,
                      takes_log = node.is("LogSoftmax")](Launch& launch) {
            AroundAxis around(launch.input(0), checked_axis(axis, launch.input(0).rank()));
            if (flattens) around.length *= std::exchange(around.inner, 1);
            launch.blocks(kernel::softmax, around.line_count(),
                          {launch.in(0), launch.out(), narrow(around.length), narrow(around.inner), takes_log});
          }};
}

NormArguments usual_arguments(const Node& node) {
  NormArguments p{};
  p.groups = p.runs = p.repeats = p.copies = 1;
  p.epsilon = node.attributes.get<float>("epsilon");
  p.centers = !node.is("RMSNormalization");
  return p;
}

// The input's elements, broadcast to a whole row.
const float* as_row(Launch& launch, size_t input, const Shape& row) {
  if (!launch.has_input(input) || launch.input(input).size() == row.element_count()) return launch.in(input);
  float* spread = launch.scratch(row.element_count());
  const StridedWalk walk(row.to_vector(), {broadcast_strides(launch.input(input).shape, row), strides_of(row)});
  copy_strided(launch, walk, sizeof(float), launch.in(input), spread);
  return spread;
}

std::optional<Step> layer_norm(const Node& node) {
  const auto axis = node.attributes.get<int64_t>("axis");
  const std::optional<size_t> rank = rank_of(node.input(0));
  if ((axis >= 0 && !rank) || node.attributes.dtype("stash_type") == DType::Float64) return std::nullopt;
  const auto row_rank = static_cast<size_t>(axis < 0 ? -axis : static_cast<int64_t>(rank.value_or(0)) - axis);
  for (const EdgePtr& part : {node.input(1), node.input(2)}) {
    if (part && rank_of(part).value_or(SIZE_MAX) > row_rank) return std::nullopt;
  }
  return Step{"layer norm", [row_rank, fixed = usual_arguments(node)](Launch& launch) {
                const TensorView& x = launch.input(0);
                const Shape row = Ints(x.shape.end() - row_rank, x.shape.end());
                NormArguments p = fixed;
                p.x = launch.in(0);
                p.y = launch.out();
                p.run_length = narrow(row.element_count());
                p.scale = as_row(launch, 1, row);
                p.bias = as_row(launch, 2, row);
                p.mean = launch.out(1);
                p.inverse_deviation = launch.out(2);
                launch.blocks(kernel::normalize, x.extent(0, x.rank() - row_rank), p);
              }};
}

// InstanceNormalization has a group for each channel.
Step group_norm(const Node& node) {
  return {"group norm",
          [groups = node.attributes.integer("num_groups", 0), fixed = usual_arguments(node)](Launch& launch) {
            const TensorView& x = launch.input(0);
            NormArguments p = fixed;
            p.x = launch.in(0);
            p.y = launch.out();
            p.scale = launch.in(1);
            p.bias = launch.in(2);
            p.groups = narrow(groups != 0 ? groups : x.shape[1]);
            p.run_length = narrow(x.extent(1, x.rank()) / p.groups);
            p.group_scales = narrow(launch.input(1).size() / p.groups);
            p.repeats = p.run_length / p.group_scales;
            launch.blocks(kernel::normalize, x.shape[0] * p.groups, p);
          }};
}

Step moments(const Node& node) {
  return {"moments", [groups = node.attributes.get<int64_t>("groups"), fixed = usual_arguments(node)](Launch& launch) {
            const TensorView& x = launch.input(0);
            NormArguments p = fixed;
            p.x = launch.in(0);
            p.mean = launch.out(0);
            p.inverse_deviation = launch.out(1);
            p.groups = narrow(groups);
            p.runs = narrow(x.extent(1, x.rank() - 1));
            p.run_stride = narrow(x.shape.end()[-1]);
            p.copies = p.run_length = p.run_stride / p.groups;
            launch.blocks(kernel::normalize, x.shape[0] * groups, p);
          }};
}

}  // namespace

std::optional<Step> norm_step(const Node& node) {
  const auto is_float_or_absent = [](const EdgePtr& edge) { return !edge || is_float(edge); };
  if (!std::ranges::all_of(node.inputs(), is_float_or_absent) || !std::ranges::all_of(node.outputs(), is_float))
    return std::nullopt;
  if (is_one_of(node, {"Softmax", "LogSoftmax"})) return softmax(node);
  if (is_one_of(node, {"LayerNormalization", "RMSNormalization"})) return layer_norm(node);
  if (is_one_of(node, {"GroupNormalization", "InstanceNormalization"})) return group_norm(node);
  if (is_internal(node, cpu::kNhwcMoments)) return moments(node);
  return std::nullopt;
}

}  // namespace ferrule::cuda
