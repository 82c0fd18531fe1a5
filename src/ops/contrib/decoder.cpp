// Rotary embeddings and SparseAttention, which language models use, as other operators.
#include "ops/contrib/cached_attention.h"
#include "ops/contrib/expansion.h"
#include "ops/families.h"
#include "ops/nn/checks.h"

namespace ferrule::contrib {
namespace {

// [batch, sequence] positions that count up from `first`, which is one number or a column of them.
EdgePtr positions_from(const Expansion& add, const EdgePtr& first, const EdgePtr& x, int64_t sequence_axis) {
  const EdgePtr shape = add("Concat", {add.size_of(x, 0), add.size_of(x, sequence_axis)}, {{"axis", int64_t{0}}});
  return add("Expand", {add.sum(first, add.positions_along(x, sequence_axis)), shape});
}

// Positions of rank 2 are those of each token. One of a lower rank is the first token's.
EdgePtr token_positions(const Expansion& add, const EdgePtr& given, const EdgePtr& x) {
  const auto positions = [&](const Expansion& in, bool is_matrix) {
    return std::vector{is_matrix ? given : positions_from(in, in.as_scalar(given), x, -2)};
  };
  if (given->fact.dims) return positions(add, given->fact.dims->size() >= 2).front();
  return add.branch(add.has_rank(given, 2), positions).front();
}

// For [batch, sequence, hidden] without num_heads, where the tables give the size of a head. As a sequence of its own,
// each token needs no transposing.
EdgePtr rotate_unsplit(const Expansion& add, std::vector<EdgePtr> inputs, const Attributes& attributes) {
  const EdgePtr x = inputs[0];
  const EdgePtr size = add("Mul", {add.size_of(inputs[1], -1), integers_edge({2})});
  const EdgePtr count = add("Div", {add.size_of(x, -1), size});
  const EdgePtr shape = add("Concat", {integers_edge({-1}), count, integers_edge({1}), size}, {{"axis", int64_t{0}}});
  inputs[0] = add("Reshape", {x, shape});
  if (inputs.size() > 3) inputs[3] = add.reshape(inputs[3], {-1, 1});
  for (size_t table = 1; inputs.size() == 3 && table < 3; ++table)
    inputs[table] = add.unsqueeze(add("Flatten", {inputs[table]}, {{"axis", int64_t{2}}}), {1});
  return add("Reshape", {add("RotaryEmbedding", inputs, attributes), add("Shape", {x})}, {{"allowzero", int64_t{1}}});
}

// `inputs` are the standard operator's.
void finish_rotation(const Expansion& add, const Node& node, const std::vector<EdgePtr>& inputs) {
  const EdgePtr& x = inputs[0];
  Attributes attributes = add.attributes({"interleaved", "rotary_embedding_dim", "num_heads"});
  const auto rotate = [&](const Expansion& in, bool knows_heads) {
    return std::vector{knows_heads ? in("RotaryEmbedding", inputs, attributes)
                                   : rotate_unsplit(in, inputs, attributes)};
  };
  if (x->fact.has_rank(4) || node.attributes.get<int64_t>("num_heads") != 0) return add.finish(rotate(add, true));
  if (node.attributes.get<int64_t>("rotary_embedding_dim") != 0) {
    require(!x->fact.dims, "rotary_embedding_dim needs num_heads");
    return add.finish(rotate(add, true));
  }
  add.finish(x->fact.dims ? rotate(add, false) : add.branch(add.has_rank(x, 4), rotate));
}

enum RotaryInput : size_t { kX, kPositions, kCosines, kSines };

// A table may be as wide as half a head where less is rotated. ONNX Runtime then reads it as if its rows were shorter.
EdgePtr rotary_table(const Expansion& add, const Node& node, RotaryInput input) {
  EdgePtr table = add.input(input);
  const int64_t pairs = node.attributes.get<int64_t>("rotary_embedding_dim") / 2;
  if (pairs <= 0 || (table->fact.has_rank(2) && table->fact.dims->back().is(pairs))) return table;
  const EdgePtr count = add("Mul", {add.size_of(table, 0), integers_edge({pairs})});
  const EdgePtr shape = add("Concat", {add.size_of(table, 0), integers_edge({pairs})}, {{"axis", int64_t{0}}});
  return add("Reshape", {add("Slice", {add.reshape(table, {-1}), integers_edge({0}), count}), shape});
}

void rotary_embedding(Node& node) {
  const Expansion add(node);
  finish_rotation(add, node,
                  {add.input(kX), rotary_table(add, node, kCosines), rotary_table(add, node, kSines),
                   token_positions(add, add.input(kPositions), add.input(kX))});
}

// For each pair, which of a token's three positions gives its angle: time, height or width.
Ints position_streams(const Node& node) {
  const Ints sections = node.attributes.integers("mrope_section");
  const auto is_modest = [](int64_t size) { return size >= 0 && size <= 65536; };
  require(sections.size() == 3 && std::ranges::all_of(sections, is_modest),
          "mrope_section must be three sizes up to 65536, found {}", sections);
  const int64_t layout = node.attributes.get<int64_t>("mrope_layout");
  require(layout == 0 || layout == 1, "mrope_layout must be 0 or 1, found {}", layout);
  Ints streams;
  for (int64_t pair = 0; pair < sections[0] + sections[1] + sections[2]; ++pair) {
    const int64_t in_sections = pair < sections[0] ? 0 : pair < sections[0] + sections[1] ? 1 : 2;
    const int64_t in_turns = pair < 3 * sections[static_cast<size_t>(pair % 3)] ? pair % 3 : 0;
    streams.push_back(layout == 0 ? in_sections : in_turns);
  }
  return streams;
}

void multimodal_rotary_embedding(Node& node) {
  const Expansion add(node);
  const EdgePtr by_token = add("Transpose", {add.input(kPositions)}, {{"perm", Ints{1, 2, 0}}});
  const Ints streams = position_streams(node);
  const EdgePtr by_pair = add("Gather", {by_token, integers_edge(streams)}, {{"axis", int64_t{2}}});
  const EdgePtr rows = add("Flatten", {by_pair}, {{"axis", int64_t{2}}});
  const auto angles = [&](RotaryInput input) {
    const EdgePtr chosen = add("GatherElements", {rotary_table(add, node, input), rows});
    return add("Reshape", {add.scaled(chosen, node.attributes.get<float>("scale")), add("Shape", {by_pair})},
               {{"allowzero", int64_t{1}}});
  };
  finish_rotation(add, node, {add.input(kX), angles(kCosines), angles(kSines)});
}

void sparse_attention(Node& node) {
  enum Input : size_t { kRows = 5, kColumns, kTotal, kLengths, kCosineTable, kSineTable };
  const Expansion add(node);
  std::vector<EdgePtr> inputs(cached_attention::kInputCount);
  for (size_t index = 0; index < kRows; ++index) inputs[index] = add.input(index);
  inputs[cached_attention::kLastPositions] = add("Sub", {add.required(kLengths), scalar_edge(std::int32_t{1})});
  inputs[cached_attention::kTotal] = add.required(kTotal);
  inputs[cached_attention::kCosines] = add.input(kCosineTable);
  inputs[cached_attention::kSines] = add.input(kSineTable);
  inputs[cached_attention::kBlockRows] = add.required(kRows);
  inputs[cached_attention::kBlockColumns] = add.required(kColumns);
  const Attributes attributes =
      add.attributes({"do_rotary", "kv_num_heads", "num_heads", "rotary_interleaved", "scale", "sparse_block_size"});
  add.finish(add.node(cached_attention::kName, inputs, attributes, 3, kInternalDomain).outputs());
}

}  // namespace

OperatorFamily decoder_operators() {
  return {
      expanded("MRotaryEmbedding", multimodal_rotary_embedding, {4}, {},
               {"interleaved:flag is_packed_batching:flag mrope_layout:int=0 mrope_section:ints! num_heads:int=0",
                "rotary_embedding_dim:int=0 scale:float=1"}),
      expanded("RotaryEmbedding", rotary_embedding, {4}, {},
               {"interleaved:flag is_packed_batching:flag num_heads:int=0 rotary_embedding_dim:int=0", "scale:float"}),
      expanded("SparseAttention", sparse_attention, {1, 11}, {1, 3},
               {"do_rotary:flag kv_num_heads:int! num_heads:int! rotary_interleaved:flag scale:float=0",
                "sparse_block_size:int!"}),
  };
}

}  // namespace ferrule::contrib
