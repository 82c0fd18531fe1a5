#include "cuda/backend.h"

#include "cpu/rewrites/rewrites.h"
#include "cuda/gpu_operator.h"
#include "cuda/steps/steps.h"
#include "placement/placement.h"

namespace ferrule::cuda {
namespace {

// Those of the CPU's rewrites that suit any device. Products of bytes become products of floats.
void rewrite(Graph& graph, bool joins_nodes) {
  for (const cpu::Rewrites& stage :
       {cpu::canonical_rewrites(), cpu::packed_product_rewrites(), cpu::dequantizing_rewrites(),
        cpu::round_trip_rewrites(), cpu::float_product_rewrites(nullptr), cpu::widening_rewrites()}) {
    passes::apply_everywhere(graph, stage);
  }
  cpu::propagate_nhwc(graph);
  passes::apply_everywhere(graph, cpu::epilogue_rewrites());
  cpu::fuse_elementwise(graph, joins_nodes);
}

bool fits_kernels(const EdgePtr& edge) {
  if (!edge) return true;
  const std::optional<Shape> shape = edge->fact.shape();
  return edge->fact.dtype != DType::Undefined && edge->fact.dtype != DType::String &&
         rank_of(edge).value_or(0) <= kMostAxes && (!shape || shape->element_count() <= INT32_MAX);
}

std::optional<Step> step_for(const Node& node) {
  if (node.outputs().empty() || !std::ranges::all_of(node.inputs(), fits_kernels) ||
      !std::ranges::all_of(node.outputs(), fits_kernels))
    return std::nullopt;
  for (const auto find : {product_step, chain_step, movement_step, gather_step, reduce_step, norm_step, image_step,
                          attention_step, rotary_step, recurrent_step}) {
    if (std::optional<Step> step = find(node)) return step;
  }
  return std::nullopt;
}

bool has_float16_ends(const Graph& graph) {
  const auto is_half = [](const EdgePtr& edge) { return edge->fact.dtype == DType::Float16; };
  return std::ranges::any_of(graph.inputs(), is_half) || std::ranges::any_of(graph.outputs(), is_half);
}

}  // namespace

void CudaBackend::lower(Graph& graph, Workers& /*workers*/) const {
  Settings settings = settings_;
  // A model that only stores its weights as float16 may have activations beyond that type's range.
  if (settings.precision == Precision::Default && has_float16_ends(graph)) settings.precision = Precision::Fast;
  rewrite(graph, settings.joins_nodes);
  const placement::NodeSet on_shapes = placement::shape_arithmetic(graph);
  Uploads uploads;
  placement::for_each_graph(graph, [&](Graph& part) {
    for (Node& node : part.nodes()) {
      if (node.is_removed() || !node.op || !placement::is_free(node) || on_shapes.contains(&node)) continue;
      with_context([&] { return to_string(node); },
                   [&] {
                     if (std::optional<Step> step = step_for(node))
                       take_node(node, *std::move(step), queue_, settings, uploads);
                   });
    }
  });
}

// Runs take turns on the one stream.
void CudaBackend::around_run(FunctionRef<void()> run) const {
  const Queue::Turn turn(*queue_);
  try {
    run();
  } catch (...) {
    // The queued kernels still use the run's memory. What they report is the earlier cause.
    queue_->synchronize();
    throw;
  }
  queue_->synchronize();
}

}  // namespace ferrule::cuda
