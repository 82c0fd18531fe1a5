#pragma once

#include <cstdint>

#include "ops/operator.h"

namespace ferrule {

// The part of a Call that stays the same while a segment's key does: types, shapes, and the contents of the inputs that
// decide a shape. Whatever is worked out once and kept from run to run takes this in place of the Call. It offers no
// way to any other contents, which may not be computed yet and may differ in the next run.
class CallShapes {
 public:
  // `keyed_inputs` has a bit for each input whose contents are in the key.
  CallShapes(const Call& call, std::uint32_t keyed_inputs) : call_(call), keyed_inputs_(keyed_inputs) {}
  // For a kernel, which keeps nothing and so may read every input.
  static CallShapes of_run(const Call& call) { return {call, UINT32_MAX}; }

  size_t input_count() const { return call_.input_count(); }
  bool has_input(size_t index) const { return call_.has_input(index); }
  const TensorInfo& input(size_t index) const { return call_.input(index); }
  const TensorView& contents(size_t index) const {
    require(index < 32 && ((keyed_inputs_ >> index) & 1U) != 0,
            "the contents of input {} are not known while planning: the operator must list it in shape_inputs", index);
    return call_.input(index);
  }

  size_t output_count() const { return call_.output_count(); }
  const TensorInfo& output(size_t index = 0) const { return call_.output(index); }

  int worker_count() const { return call_.workers().count(); }

 private:
  const Call& call_;
  std::uint32_t keyed_inputs_;
};

}  // namespace ferrule
