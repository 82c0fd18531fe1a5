#include "cuda/steps/steps.h"
#include "ops/nn/heads.h"

namespace ferrule::cuda {
namespace {

RotaryArguments operands(const Launch& launch, int64_t head_size) {
  RotaryArguments p{};
  p.x = launch.in(0);
  p.y = launch.out();
  p.cosines = launch.in(1);
  p.sines = launch.in(2);
  p.size = narrow(head_size);
  p.count = narrow(launch.output().size());
  p.reporter = launch.reporter();
  return p;
}

void launch_embedding(Launch& launch, int64_t heads, bool is_interleaved) {
  const Heads x(launch.input(0), heads);
  const Shape& table = launch.input(1).shape;
  RotaryArguments p = operands(launch, x.size);
  p.positions = launch.in<int64_t>(3);
  p.pairs = narrow(table.end()[-1]);
  p.angles = narrow(table[0]);
  p.is_interleaved = is_interleaved;
  // One sequence of positions may serve the whole batch.
  const int64_t item_stride = launch.input(launch.has_input(3) ? 3 : 1).shape[0] == 1 ? 0 : x.length;
  const Ints own{x.batch_stride, x.head_stride, x.token_stride};
  const Ints angles = launch.has_input(3) ? Ints(3) : Ints{item_stride * p.pairs, 0, p.pairs};
  p.heads = walk_of<5>(StridedWalk({x.batch, x.count, x.length}, {own, own, angles, angles, {item_stride, 0, 1}}));
  launch.threads(kernel::rotate, p.count, p);
}

void launch_turn_halves(Launch& launch) {
  const Shape& shape = launch.output().shape;
  const auto strides = [&](const TensorView& tensor) {
    Ints all = broadcast_strides(tensor.shape, shape);
    all.pop_back();
    return all;
  };
  RotaryArguments p = operands(launch, shape[3]);
  p.pairs = p.size / 2;
  p.are_tables_whole = true;
  p.heads = walk_of<5>(
      StridedWalk({shape[0], shape[1], shape[2]}, {strides(launch.input(0)), strides(launch.output()),
                                                   strides(launch.input(1)), strides(launch.input(2)), Ints(3)}));
  launch.threads(kernel::rotate, p.count, p);
}

}  // namespace

std::optional<Step> rotary_step(const Node& node) {
  if (is_internal(node, "TurnHalves")) return Step{"rotate", launch_turn_halves};
  if (!node.is("RotaryEmbedding") || !is_float(node.output())) return std::nullopt;
  return Step{"rotate",
              [heads = node.attributes.get<int64_t>("num_heads"), is_interleaved = node.attributes.flag("interleaved")](
                  Launch& launch) { launch_embedding(launch, heads, is_interleaved); }};
}

}  // namespace ferrule::cuda
