// The CPU backend's rewrites, in the order in which they run. Each covers subgraphs.
#pragma once

#include "cpu/lowering.h"

namespace ferrule::cpu {

// The edge as a constant, if its node has only constant inputs; otherwise the edge itself.
EdgePtr folded(const EdgePtr& edge);

// Spells the products of quantised models, in all three of their forms, as float ones of dequantised operands.
void spell_out_integer_products(Graph& graph);

// Spells float32 operators in terms of the fewer ones that have tuned kernels.
void canonicalize(Graph& graph);

// Marks those of them that the integer kernels can run, dequantises the weights of the rest, and turns each pair of
// QuantizeLinear and DequantizeLinear into one element-wise function. So tensors between steps are always floats.
void choose_integer_products(Graph& graph);

// Moves convolutions and pools to channels-last, with the operators between them, and merges the Transposes that meet.
void choose_layouts(Graph& graph);

// Packs the weights of convolutions and matrix products, and fuses the bias, residual and activation that follow.
void lower_products(Graph& graph, Lowering& lowering);

// Fuses the remaining element-wise nodes into chains that make one pass over memory.
void lower_elementwise(Graph& graph, const Machine& machine);

}  // namespace ferrule::cpu
