// The only place that names every family. A smaller build leaves some out here, and their files out of the library.
#include "ops/families.h"

#include <algorithm>
#include <iterator>

namespace ferrule {

OperatorRegistry standard_operators() {
  OperatorFamily all;
  const auto add = [&](std::initializer_list<OperatorFamily (*)()> families) {
    for (const auto family : families) std::ranges::move(family(), std::back_inserter(all));
  };
  add({contrib::attention_operators, contrib::bnb4_operators, contrib::cached_attention_operators,
       contrib::decoder_operators, contrib::expert_operators, contrib::fused_operators,
       contrib::gather_quantized_operators, contrib::integer_product_operators, contrib::matmul_nbits_operators,
       contrib::normalization_operators, contrib::qlinear_operators, contrib::stateful_operators});
  add({contrib::alias_operators, contrib::blocked_operators, contrib::branch_operators, contrib::hash_operators,
       contrib::matrix_operators, contrib::token_operators, contrib::window_operators});
  add({control_flow_operators});
  add({image_decoder_operators});
  add({fill_operators, random_operators});
  add({grid_operators, region_operators, resize_operators});
  add({fake_quantize_operators, scaled_attention_operators});
  add({batched_matrix_operators, einsum_operators, matmul_operators});
  add({activation_operators, arithmetic_operators, cast_operators, experimental_operators, logic_operators,
       unary_operators});
  add({category_operators, feature_operators, linear_model_operators, map_operators, tree_operators});
  add({attention_operators, convolution_operators, deformable_operators, flex_attention_operators,
       linear_attention_operators, loss_operators, normalization_operators, pooling_operators, rotary_operators,
       softmax_operators, stateful_operators, transposed_convolution_operators});
  add({quantization_operators, packed_format_operators, quantized_product_operators});
  add({recurrent_operators});
  add({cumulative_operators, ranking_operators, reduce_operators});
  add({search_operators, search_step_operators});
  add({optional_operators, scan_operators, scan_part_operators, sequence_operators});
  add({fourier_operators, signal_window_operators});
  add({concat_operators, gather_operators, pack_operators, pad_operators, place_operators, rearrange_operators,
       scatter_operators, select_operators, shape_operators, slice_operators, transpose_operators});
  add({tokenizer_operators, string_operators, tfidf_operators});
  add({optimizer_operators});
  OperatorRegistry registry;
  registry.add(std::move(all));
  return registry;
}

}  // namespace ferrule
