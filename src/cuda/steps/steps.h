// The nodes that the GPU takes. Each function gives nothing for the others.
#pragma once

#include <optional>

#include "cpu/lowering.h"
#include "cpu/operators/functions.h"
#include "cuda/launch.h"
#include "ops/window.h"

namespace ferrule::cuda {

std::optional<Step> attention_step(const Node& node);
std::optional<Step> chain_step(const Node& node);
std::optional<Step> gather_step(const Node& node);
std::optional<Step> image_step(const Node& node);
std::optional<Step> movement_step(const Node& node);
std::optional<Step> norm_step(const Node& node);
std::optional<Step> product_step(const Node& node);
std::optional<Step> recurrent_step(const Node& node);
std::optional<Step> reduce_step(const Node& node);
std::optional<Step> rotary_step(const Node& node);

// What several steps use.

using cpu::is_float;
using cpu::is_internal;

inline bool is_aligned(const void* pointer, size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}

// Chooses the kernel, and fills in all that depends on it.
void multiply(Launch& launch, ProductArguments product);
// The inputs broadcast to the output.
void run_chain(Launch& launch, const cpu::Chain& chain, std::span<const TensorView> inputs, const TensorView& output);
// The walk has the strides of `from`, and then those of `to`. Null stands for zeros.
void copy_strided(Launch& launch, const StridedWalk& walk, size_t element_size, const void* from, void* to);
// Of one or two axes.
ImageWindow image_window(const std::vector<WindowAxis>& axes, int64_t channels);
// Of an NHWC image.
Ints pixel_sizes(const Shape& image);

}  // namespace ferrule::cuda
