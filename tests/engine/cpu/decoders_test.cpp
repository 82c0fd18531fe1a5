// The steps and rewrites of language models.
#include "base/convert.h"
#include "engine/cpu/tuned_test.h"

namespace ferrule::testing {
namespace {

constexpr std::string_view kTiles = "attention in tiles";

class Decoders : public TunedTest {
 protected:
  std::vector<EdgePtr> contrib(std::string_view name, const std::vector<EdgePtr>& inputs, const Attributes& attributes,
                               size_t outputs = 1) {
    return model().add.node(name, inputs, attributes, outputs, kMicrosoftDomain).outputs();
  }

  static Tensor integers(const Ints& values, const Shape& shape) {
    return converted(integers_edge(values)->weight().load(), DType::Int32).reshaped(shape);
  }

  // Around the edges of panels, bands, tiles and chunks.
  int64_t pick_queries() { return pick({1, 1, 1, 2, 3, 7, 17, 33, 70}); }
  int64_t pick_held() { return pick({0, 1, 30, 63, 64, 130, 255, 256, 530}); }
};
ON_EVERY_ISA(Decoders);

TEST_P(Decoders, GroupQueryAttention) {
  const std::vector<Attributes> options{{},
                                        {{"softcap", 1.5F}},
                                        {{"local_window_size", int64_t{40}}},
                                        {{"smooth_softmax", int64_t{1}}},
                                        {{"causal", int64_t{0}}}};
  for (size_t round = 0; round < 60; ++round) {
    start();
    const auto [batch, groups, size, queries, held] =
        std::tuple{pick(1, 2), pick(1, 2), pick({6, 16, 40, 64}), pick_queries(), pick_held()};
    const int64_t heads = groups * pick({1, 3, 4, 9});
    const int64_t total = held + queries;
    Attributes attributes = options[round % options.size()];
    attributes.set("num_heads", heads);
    attributes.set("kv_num_heads", groups);
    const DType codes = std::array{DType::Float32, DType::Float32, DType::Int8, DType::UInt8}[round % 4];
    const Shape cache{batch, groups, held + pick({0, 80}), codes == DType::UInt8 ? size / 2 : size};
    const auto past = [&] { return input(codes == DType::Float32 ? noise(cache) : noise(cache, 0, 127, codes)); };
    Ints last{total - 1, total - 1 - pick(0, held)};
    last.resize(batch);
    std::vector inputs{input({batch, queries, heads * size}),
                       input({batch, queries, groups * size}),
                       input({batch, queries, groups * size}),
                       past(),
                       past(),
                       Edge::constant(integers(last, {batch})),
                       Edge::constant(integers({total}, {1}))};
    inputs.resize(14);
    if (round % 3 == 0) inputs[10] = input({1, pick({1, heads}), queries, total});
    if (round % 7 == 0) inputs[11] = weights({heads});
    for (size_t side = 0; codes != DType::Float32 && side < 2; ++side) {
      const bool has_channels = pick(0, 1) == 1;
      inputs[12 + side] = weights({has_channels ? groups * size : 1}, 0.01F, 0.02F);
      attributes.set(side == 0 ? "k_quant_type" : "v_quant_type",
                     std::string(has_channels ? "PER_CHANNEL" : "PER_TENSOR"));
      attributes.set("kv_cache_bit_width", int64_t{codes == DType::Int8 ? 8 : 4});
    }
    expect_tuned(kTiles, contrib("GroupQueryAttention", inputs, attributes, 3), 1e-5);
  }
}

TEST_P(Decoders, SparseAttention) {
  for (const int64_t queries : {1, 150}) {
    start();
    const Shape cache{1, 2, 160, 16};
    expect_tuned(
        kTiles,
        contrib("SparseAttention",
                {input({1, queries, 64}), input({1, queries, 32}), input({1, queries, 32}), input(cache), input(cache),
                 Edge::constant(integers({0, 1, 2, 4, 0, 1, 3, 4}, {2, 4})),
                 Edge::constant(integers({0, 1, 0, 2, 0, 0, 1, 2}, {2, 4})), Edge::constant(integers({155}, {1})),
                 Edge::constant(integers({155}, {1}))},
                {{"num_heads", int64_t{4}}, {"kv_num_heads", int64_t{2}}, {"sparse_block_size", int64_t{64}}}, 3),
        1e-5);
  }
}

TEST_P(Decoders, BeamsReadEachOthersCaches) {
  start();
  const Shape cache{6, 2, 300, 24};
  expect_tuned(
      kTiles,
      contrib("DecoderMaskedMultiHeadAttention",
              {input({6, 1, 48}), input({6, 1, 48}), input({6, 1, 48}), nullptr, nullptr, input(cache), input(cache),
               Edge::constant(integers({280}, {1})), nullptr, weights({2, 3, 300}, 0, 2.9F, DType::Int32)},
              {{"num_heads", int64_t{2}}, {"past_present_share_buffer", int64_t{1}}}, 3),
      1e-5);
}

TEST_P(Decoders, StandardAttentionIsCausalInTiles) {
  for (int round = 0; round < 16; ++round) {
    start();
    const auto [queries, held, size, value_size] =
        std::tuple{pick_queries(), pick_held(), pick({8, 20}), pick({3, 32, 72})};
    const Node& attention = model().add.node(
        "Attention",
        {input({1, 6, queries, size}), input({1, 2, queries, size}), input({1, 2, queries, value_size}),
         round % 2 == 0 ? nullptr : input({queries, held + queries}), input({1, 2, held, size}),
         input({1, 2, held, value_size})},
        {{"is_causal", int64_t{1}}}, 3);
    expect_tuned(kTiles, attention.outputs(), 1e-5);
  }
}

TEST_P(Decoders, RepeatedHeadsAndRotationsThatAreSpelledOut) {
  for (const int64_t queries : {1, 20}) {
    start();
    // The one kernel of the rotation is vectorised by the compiler.
    allow_plain_steps();
    const int64_t keys = 300 + queries;
    const auto slice = [&](const EdgePtr& x, int64_t first, int64_t last) {
      return add("Slice", {x, integers_edge({first}), integers_edge({last}), integers_edge({3})});
    };
    const auto repeated = [&] {
      const EdgePtr cache = add("Concat", {input({1, 2, 300, 16}), input({1, 2, queries, 16})}, {{"axis", int64_t{2}}});
      const EdgePtr copies =
          add("Expand", {add("Unsqueeze", {cache, integers_edge({2})}), integers_edge({1, 2, 3, keys, 16})});
      return add("Reshape", {copies, integers_edge({1, 6, keys, 16})});
    };
    const EdgePtr x = input({1, 6, queries, 16});
    const EdgePtr swapped =
        add("Concat", {add("Neg", {slice(x, 8, INT64_MAX)}), slice(x, 0, 8)}, {{"axis", int64_t{-1}}});
    const EdgePtr turned =
        add("Add", {add("Mul", {x, input({1, 1, queries, 16})}), add("Mul", {swapped, input({1, 1, queries, 16})})});
    const EdgePtr scores = add("MatMul", {turned, add("Transpose", {repeated()}, {{"perm", Ints{0, 1, 3, 2}}})});
    const EdgePtr shares =
        add("Softmax", {add("Add", {add("Mul", {scores, scalar_edge(0.25F)}), input({1, 1, queries, keys})})});
    expect_tuned("attention", {add("MatMul", {shares, repeated()})}, 1e-5);
    // The rotation, two Concats and the attention.
    EXPECT_EQ(std::ranges::count(kernels_run(), '|'), 5) << kernels_run();
  }
}

TEST_P(Decoders, OnlyTheRowsThatAreUsedAreMultiplied) {
  start();
  const EdgePtr scores = add("MatMul", {input({2, 9, 24}), weights({24, 50})});
  expect_tuned("matmul", {add("Gather", {scores, scalar_edge<int64_t>(-1)}, {{"axis", int64_t{1}}})});
  EXPECT_TRUE(kernels_run().ends_with("|matmul|")) << kernels_run();
}

TEST_P(Decoders, Experts) {
  for (const int64_t bits : {0, 2, 4, 8}) {
    for (const int64_t tokens : {1, 23}) {
      start();
      std::vector inputs{input({tokens, 64}), input({tokens, 5})};
      for (const auto& [columns, depth] : {std::pair{192, 64}, {64, 96}}) {
        inputs.push_back(bits == 0 ? weights({5, columns, depth})
                                   : weights({5, columns, depth * bits / 8}, 0, 255.9F, DType::UInt8));
        if (bits != 0)
          inputs.push_back(weights(tokens == 1 ? Shape{5, columns} : Shape{5, columns, depth / 32}, 0, 0.05F));
        inputs.push_back(weights({5, columns}));
      }
      Attributes attributes{{"k", int64_t{2}},
                            {"normalize_routing_weights", int64_t{1}},
                            {"activation_type", std::string("swiglu")},
                            {"swiglu_fusion", int64_t{1}}};
      if (bits != 0) attributes.set("expert_weight_bits", bits);
      expect_tuned("experts", contrib(bits == 0 ? "MoE" : "QMoE", inputs, attributes), 1e-5);
    }
  }
}

TEST_P(Decoders, LinearAttention) {
  for (const std::string rule : {"linear", "gated", "delta", "gated_delta"}) {
    for (const int64_t size : {5, 32, 70}) {
      start();
      const auto [heads, depth, tokens] = std::tuple{pick({2, 4}), pick({3, 16}), pick({1, 9})};
      const EdgePtr decay =
          rule.starts_with("gated") ? input(noise({2, tokens, 2 * pick({1, depth})}, -1, 0)) : nullptr;
      const EdgePtr rate = rule.ends_with("delta") ? input(noise({2, tokens, 2}, 0, 0.3F)) : nullptr;
      expect_tuned("linear attention",
                   contrib("LinearAttention",
                           {input({2, tokens, heads * depth}), input({2, tokens, 2 * depth}),
                            input({2, tokens, 2 * size}), input({2, 2, depth, size}), decay, rate},
                           {{"q_num_heads", heads}, {"kv_num_heads", int64_t{2}}, {"update_rule", rule}}, 2),
                   1e-5);
    }
  }
}

TEST_P(Decoders, WeightsFromACodebook) {
  for (const int64_t is_normal : {0, 1}) {
    for (const int64_t rows : {1, 11}) {
      start();
      expect_tuned(
          "n-bit matmul",
          contrib("MatMulBnb4", {input({rows, 128}), weights({64 * 37}, 0, 255.9F, DType::UInt8), weights({2 * 37})},
                  {{"K", int64_t{128}}, {"N", int64_t{37}}, {"block_size", int64_t{64}}, {"quant_type", is_normal}}),
          1e-5);
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
