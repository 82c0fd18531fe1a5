// The tuned operators. Each tune_ function gives null for a node that it does not take.
#pragma once

#include "cpu/lowering.h"
#include "cpu/steps/product.h"

namespace ferrule::cpu {

Tuned tune_attention(const Node& node, const Lowering& lowering);
Tuned tune_chain(const Node& node, const Lowering& lowering);
Tuned tune_distances(const Node& node, const Lowering& lowering);
Tuned tune_experts(const Node& node, const Lowering& lowering);
Tuned tune_gather(const Node& node, const Lowering& lowering);
Tuned tune_linear_attention(const Node& node, const Lowering& lowering);
Tuned tune_matmul(const Node& node, const Lowering& lowering);
Tuned tune_movement(const Node& node, const Lowering& lowering);
Tuned tune_normalization(const Node& node, const Lowering& lowering);
Tuned tune_planar_convolution(const Node& node, const Lowering& lowering);
Tuned tune_pool(const Node& node, const Lowering& lowering);
Tuned tune_product(const Node& node, const Lowering& lowering);
Tuned tune_quantization(const Node& node, const Lowering& lowering);
Tuned tune_ranking(const Node& node, const Lowering& lowering);
Tuned tune_recurrent(const Node& node, const Lowering& lowering);
Tuned tune_reduce(const Node& node, const Lowering& lowering);
Tuned tune_resize(const Node& node, const Lowering& lowering);
Tuned tune_sampling(const Node& node, const Lowering& lowering);
Tuned tune_separable(const Node& node, const Lowering& lowering);
Tuned tune_softmax(const Node& node, const Lowering& lowering);
Tuned tune_vector_model(const Node& node, const Lowering& lowering);
Tuned tune_strided_product(const Node& node, const Lowering& lowering);

}  // namespace ferrule::cpu
