// The tuned operators. Each tune_ function gives null for a node that it does not take, and leaves that node alone.
#pragma once

#include "cpu/lowering.h"
#include "cpu/steps/product.h"

namespace ferrule::cpu {

Tuned tune_attention(Node& node, Lowering& lowering);
Tuned tune_byte_cast(Node& node, Lowering& lowering);
Tuned tune_gather(Node& node, Lowering& lowering);
Tuned tune_instance_normalization(Node& node, Lowering& lowering);
Tuned tune_log_softmax(Node& node, Lowering& lowering);
Tuned tune_matmul(Node& node, Lowering& lowering);
Tuned tune_movement(Node& node, Lowering& lowering);
Tuned tune_normalization(Node& node, Lowering& lowering);
Tuned tune_pool(Node& node, Lowering& lowering);
Tuned tune_quantization(Node& node, Lowering& lowering);
Tuned tune_recurrent(Node& node, Lowering& lowering);
Tuned tune_reduce(Node& node, Lowering& lowering);
Tuned tune_resize(Node& node, Lowering& lowering);
Tuned tune_softmax(Node& node, Lowering& lowering);

// The rank of a convolution or a pool that has a channels-last kernel; 0 for any other node.
size_t channels_last_rank(const Node& node);

kernels::LocalResponse local_response_of(const Node& node);

// Joins a tuned depthwise convolution and the pointwise ones beside it, where that pays. The others are left unused.
void fuse_separable(Node& node, const Machine& machine);

// Whether a MatMulNBits has constant weights of a kind that there are kernels for.
bool has_block_kernel(const Node& node);

// Each packs the weights, and takes them from the node.
Tuned make_block_dense(Node& node, const Fusion& fusion, Lowering& lowering);
Tuned make_integer_product(Node& node, const Fusion& fusion, Lowering& lowering);
Tuned make_transposed_convolution(Node& node, const Fusion& fusion, Lowering& lowering);
Tuned make_convolution(Node& node, const Fusion& fusion, Lowering& lowering);
Tuned make_dense(Node& node, const EdgePtr& weights, bool is_transposed, const Fusion& fusion, Lowering& lowering);

}  // namespace ferrule::cpu
