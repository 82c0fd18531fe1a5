// The standard families of operators, by folder. Each is defined at the end of its operators' file.
#pragma once

#include "ops/table.h"

namespace ferrule {

// control flow
OperatorFamily control_flow_operators();

// decode
OperatorFamily image_decoder_operators();

// generate
OperatorFamily fill_operators();
OperatorFamily random_operators();

// image
OperatorFamily grid_operators();
OperatorFamily region_operators();
OperatorFamily resize_operators();

// internal
OperatorFamily fake_quantize_operators();
OperatorFamily scaled_attention_operators();

// linalg
OperatorFamily batched_matrix_operators();
OperatorFamily einsum_operators();
OperatorFamily matmul_operators();

// math
OperatorFamily activation_operators();
OperatorFamily arithmetic_operators();
OperatorFamily cast_operators();
OperatorFamily experimental_operators();
OperatorFamily logic_operators();
OperatorFamily unary_operators();

// ml
OperatorFamily category_operators();
OperatorFamily feature_operators();
OperatorFamily linear_model_operators();
OperatorFamily map_operators();
OperatorFamily tree_operators();

// nn
OperatorFamily attention_operators();
OperatorFamily convolution_operators();
OperatorFamily deformable_operators();
OperatorFamily flex_attention_operators();
OperatorFamily linear_attention_operators();
OperatorFamily loss_operators();
OperatorFamily normalization_operators();
OperatorFamily pooling_operators();
OperatorFamily rotary_operators();
OperatorFamily softmax_operators();
OperatorFamily stateful_operators();
OperatorFamily transposed_convolution_operators();

// quantize
OperatorFamily quantization_operators();
OperatorFamily packed_format_operators();
OperatorFamily quantized_product_operators();

// recurrent
OperatorFamily recurrent_operators();

// reduce
OperatorFamily cumulative_operators();
OperatorFamily ranking_operators();
OperatorFamily reduce_operators();

// search
OperatorFamily search_operators();
OperatorFamily search_step_operators();

// sequence
OperatorFamily optional_operators();
OperatorFamily scan_operators();
OperatorFamily scan_part_operators();
OperatorFamily sequence_operators();

// signal
OperatorFamily fourier_operators();
OperatorFamily signal_window_operators();

// tensor
OperatorFamily concat_operators();
OperatorFamily gather_operators();
OperatorFamily pack_operators();
OperatorFamily pad_operators();
OperatorFamily place_operators();
OperatorFamily rearrange_operators();
OperatorFamily scatter_operators();
OperatorFamily select_operators();
OperatorFamily shape_operators();
OperatorFamily slice_operators();
OperatorFamily transpose_operators();

// text
OperatorFamily tokenizer_operators();
OperatorFamily string_operators();
OperatorFamily tfidf_operators();

// training
OperatorFamily optimizer_operators();

namespace contrib {
OperatorFamily alias_operators();
OperatorFamily attention_operators();
OperatorFamily blocked_operators();
OperatorFamily branch_operators();
OperatorFamily bnb4_operators();
OperatorFamily cached_attention_operators();
OperatorFamily decoder_operators();
OperatorFamily expert_operators();
OperatorFamily fused_operators();
OperatorFamily gather_quantized_operators();
OperatorFamily hash_operators();
OperatorFamily integer_product_operators();
OperatorFamily matrix_operators();
OperatorFamily token_operators();
OperatorFamily window_operators();
OperatorFamily matmul_nbits_operators();
OperatorFamily normalization_operators();
OperatorFamily qlinear_operators();
OperatorFamily stateful_operators();
}  // namespace contrib

}  // namespace ferrule
