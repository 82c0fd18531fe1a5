// The CPU backend's rewrites, in the order in which they run. The CUDA backend uses some of them too.
#pragma once

#include <vector>

#include "cpu/lowering.h"
#include "passes/pattern.h"

namespace ferrule::cpu {

using Rewrites = std::vector<passes::Rewrite>;

// Standard operators become fewer standard ones: Gemm becomes MatMul and Add. The integer products of quantised models
// become float ones of dequantised operands, so that all three forms of such models look alike.
Rewrites canonical_rewrites();

// Products of dequantised weights become Int8Dense, NhwcInt8Conv or NBitDense.
Rewrites quantized_rewrites();

// Weights that are still quantised become floats.
Rewrites dequantizing_rewrites();

// Products of constant weights become Dense, NhwcConv or NhwcConvTranspose, and pools their NHWC forms. Each NHWC node
// gets a Transpose on either side. Without a machine, as for a GPU, every convolution is direct.
Rewrites float_product_rewrites(const Machine* machine);

// 16-bit weights that no product took become float32.
Rewrites widening_rewrites();

// Moves the nodes between NHWC ones to that layout, and cancels the Transposes that meet. It is no pattern, since it
// adapts the axes of any operator that has some, and remembers which values it has transposed.
void propagate_nhwc(Graph& graph);

// A pool that is still between two Transposes becomes the standard operator again.
Rewrites lone_pool_rewrites();
// A fused product takes in the scale, bias, residual and activation that follow it, in that order.
Rewrites epilogue_rewrites();

// Layers between a DequantizeLinear and a QuantizeLinear take and give bytes, where there are kernels for that. Each
// pair of the two that is left becomes one function of floats.
void keep_bytes(Graph& graph);

// Signed bytes that are only ever dequantised become unsigned, which is what the products take. It is no pattern, since
// it changes a node together with all its users.
void unsign_bytes(Graph& graph);

// A depthwise convolution takes in the pointwise ones beside it.
Rewrites separable_rewrites();

// The element-wise nodes that are left become ElementwiseChains. It is no pattern, since a chain is a tree of any
// shape. Without `joins_nodes` each is a chain of one.
void fuse_elementwise(Graph& graph, bool joins_nodes);

// The part of quantized_rewrites for MatMulNBits.
Rewrites packed_product_rewrites();

// A part of keep_bytes.
Rewrites round_trip_rewrites();

// The parts of canonical_rewrites.
Rewrites integer_spelling_rewrites();
Rewrites attention_layout_rewrites();
Rewrites decoder_rewrites();
Rewrites einsum_rewrites();

}  // namespace ferrule::cpu
