#pragma once

#include "ops/tensor/arguments.h"

namespace ferrule {

// Which axes a reduction or a global pool reduces, for tuned kernels.
class ReducedAxes {
 public:
  explicit ReducedAxes(const Node& node)
      : is_pool_(node.op_type.starts_with("Global")),
        axes_(1, node, "axes"),
        empty_means_none_(node.attributes.flag("noop_with_empty_axes")) {}

  AxisSet of(const CallShapes& call) const {
    if (is_pool_) return ~AxisSet(0b11);
    const Ints axes = axes_.integers(call);
    const AxisSet named = axis_set(axes, std::max<size_t>(call.input(0).rank(), 1));
    return axes.empty() && !empty_means_none_ ? ~named : named;
  }

 private:
  bool is_pool_;
  ListArgument axes_;
  bool empty_means_none_;
};

}  // namespace ferrule
