// Reading constants, and packing them into the process's weight store.
#pragma once

#include "cpu/lowering.h"

namespace ferrule::cpu {

// Fewer weights than this stay in the second-level cache as float32, so widening them in each run would only cost time.
constexpr int64_t kFewestNarrowWeights = 64 << 10;

// A float32 or 16-bit constant as float32. The edge keeps no copy.
Tensor float_weights(const EdgePtr& constant);

// The type that a product keeps such a constant in.
kernels::WeightType stored_type(const EdgePtr& constant);

// Gives what `fill` makes of these constants, some of which may be null. It is not called if any session of the process
// holds the same already. `form` must name everything else that the result depends on, but for the panel width.
template <class T = float>
std::shared_ptr<const T> find_or_pack(const Lowering& lowering, std::initializer_list<EdgePtr> constants,
                                      std::string_view form, int64_t count,
                                      FunctionRef<void(std::type_identity_t<T>*)> fill) {
  WeightKey key{{}, format_text("{}, panels of {}, from ", form, lowering.machine.gemm.panel_width)};
  for (const EdgePtr& constant : constants) {
    key.form += constant ? '+' : '-';
    if (constant) key.weights.push_back(constant->weight());
  }
  return lowering.weights.find_or_pack<T>(key, count, fill);
}

// One or more packed matrices of one shape, with the memory that they lie in.
struct PackedWeights : kernels::PackedMatrix {
  PackedWeights() = default;
  // `layout` has no memory yet, and `fill` gets it with its own. With `rounding` the matrices take that form if
  // their values suit it, and `fill` then gets a float32 layout, perhaps before the other.
  PackedWeights(const Lowering& lowering, const EdgePtr& constant, std::string_view form,
                const kernels::PackedMatrix& layout, int64_t matrices,
                FunctionRef<void(const kernels::PackedMatrix&)> fill,
                const kernels::LowPrecisionKernels* rounding = nullptr);

  std::shared_ptr<const std::byte> memory;
};

// Packs a part of a matrix, with its panels shared between the lowering's workers.
void pack_in_parallel(const Lowering& lowering, const kernels::MatrixPart& part, const kernels::PackedMatrix& to);

}  // namespace ferrule::cpu
