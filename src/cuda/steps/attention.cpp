// The recognised ScaledAttention, the standard Attention, and GroupQueryAttention.
#include <cmath>

#include "cuda/steps/steps.h"
#include "ops/contrib/cached_attention.h"
#include "ops/internal/matrix_stack.h"
#include "ops/internal/scaled_attention.h"
#include "ops/nn/heads.h"

namespace ferrule::cuda {
namespace {

using Attention = AttentionArguments;

constexpr int64_t kFewestSplitKeys = 2 * kWarp;

Attention unmasked() {
  Attention p{};
  p.group = p.inner_width = 1;
  p.left_reach = p.right_reach = INT32_MAX;
  p.empty_rows = Attention::EmptyRows::ZeroIfMasked;
  return p;
}

float usual_scale(int depth) {
  return 1 / std::sqrt(static_cast<float>(std::max(depth, 1)));
}

// With few queries, the multiprocessors share the keys.
void attend(Launch& launch, Attention p) {
  const int64_t rows = int64_t{p.group} * p.queries;
  const int64_t tiles = p.batches * ceil_divide(rows, kAttentionRows) * ceil_divide(p.columns, kAttentionColumns);
  if (tiles == 0) return;
  const int64_t splits =
      std::max<int64_t>(std::min(2 * int64_t{launch.gpu().multiprocessors} / tiles, p.keys / kFewestSplitKeys), 1);
  p.split_keys = narrow(round_up(ceil_divide(std::max(p.keys, 1), splits), kWarp));
  p.splits = narrow(ceil_divide(std::max(p.keys, 1), p.split_keys));
  if (p.splits > 1) p.partial = launch.scratch(p.batches * rows * p.splits * (p.columns + 2));
  launch.blocks(kernel::attend, tiles * p.splits, p);
  if (p.splits > 1) launch.threads(kernel::finish_attention, p.batches * rows * p.columns, p);
}

struct Scaled {
  explicit Scaled(const Node& node)
      : perms{node.attributes.integers("q_perm"),
              node.attributes.integers("k_perm"),
              node.attributes.integers("v_perm"),
              Ints(),
              Ints(),
              Ints(),
              inverse(node.attributes.integers("out_perm"))} {
    fixed.group = narrow(node.attributes.get<int64_t>("group"));
    fixed.scale = node.attributes.get<float>("scale");
    fixed.empty_rows =
        node.attributes.flag("zero_nan_rows") ? Attention::EmptyRows::Zero : Attention::EmptyRows::NotANumber;
  }

  void operator()(Launch& launch) const {
    using enum scaled_attention::Role;
    const TensorView& result = launch.output();
    Attention p = fixed;
    std::array<MatrixStack, kRoles> stacks;
    std::vector<Ints> strides;
    for (size_t role = 0; role < kRoles; ++role) {
      const TensorView tensor = role == kResult ? result : launch.has_input(role) ? launch.input(role) : TensorView();
      const MatrixStack& stack = stacks[role] = MatrixStack(tensor.shape, perms[role], result.rank());
      p.tensors[role] = {tensor.memory, 0, narrow(stack.row_stride), narrow(stack.column_stride)};
      strides.push_back(stack.batch_strides);
    }
    std::swap(p.tensors[kKey].row_stride, p.tensors[kKey].column_stride);
    Ints batch = permuted(result.shape.to_vector(), perms[kResult]);
    batch.resize(batch.size() - 2);
    if (p.group > 1) {
      scaled_attention::split_groups(p.group, batch, strides);
      batch.pop_back();
      for (size_t role = 0; role < kRoles; ++role) {
        p.tensors[role].group_stride = narrow(strides[role].back());
        strides[role].pop_back();
      }
    }
    strides.emplace_back(batch.size());
    p.batch = walk_of<Attention::kItem + 1>(StridedWalk(batch, strides));
    p.batches = narrow(Shape(batch).element_count());
    p.queries = narrow(stacks[kResult].rows);
    p.keys = narrow(stacks[kValue].rows);
    p.depth = narrow(stacks[kKey].rows);
    p.columns = narrow(stacks[kResult].columns);
    p.inner_width = std::max(narrow(stacks[kInnerMask].columns), 1);
    attend(launch, p);
  }

  std::array<Ints, scaled_attention::kRoles> perms;
  Attention fixed = unmasked();
};

// `mask` is of booleans or of floats, and broadcasts to [batch, heads, queries, its own last size].
void attend_heads(Launch& launch, Attention p, const Heads& queries, const Heads& keys, const Heads& values,
                  const Heads& result, const TensorView* mask = nullptr) {
  p.group = narrow(queries.count / std::max<int64_t>(keys.count, 1));
  std::vector<Ints> strides(Attention::kItem + 1, Ints(2));
  const auto describe = [&](size_t tensor, const void* data, const Ints& own, int64_t group) {
    p.tensors[tensor] = {data, narrow(own[1]), narrow(own[2]), narrow(own[3])};
    strides[tensor] = {own[0], own[1] * group};
  };
  const auto describe_heads = [&](size_t tensor, const Heads& heads, int64_t group) {
    describe(tensor, heads.memory, {heads.batch_stride, heads.head_stride, heads.token_stride, 1}, group);
  };
  describe_heads(Attention::kQuery, queries, p.group);
  describe_heads(Attention::kKey, keys, 1);
  describe_heads(Attention::kValue, values, 1);
  describe_heads(Attention::kResult, result, p.group);
  if (mask != nullptr) {
    const Shape scores{queries.batch, queries.count, queries.length, mask->rank() > 0 ? mask->shape.end()[-1] : 1};
    describe(mask->dtype == DType::Bool ? Attention::kKeep : Attention::kMask, mask->memory,
             broadcast_strides(mask->shape, scores), p.group);
  }
  strides[Attention::kItem] = {1, 0};
  p.batch = walk_of<Attention::kItem + 1>(StridedWalk({queries.batch, keys.count}, strides));
  p.batches = narrow(queries.batch * keys.count);
  p.queries = narrow(queries.length);
  p.depth = narrow(queries.size);
  p.columns = narrow(values.size);
  p.has_half_cache = keys.dtype == DType::Float16;
  p.does_keep_hide = true;
  attend(launch, p);
}

bool is_cache_type(const EdgePtr& keys, const EdgePtr& values) {
  return keys->fact.dtype == values->fact.dtype && (is_float(keys) || keys->fact.dtype == DType::Float16);
}

struct Standard {
  enum Input : size_t { kQueries, kKeys, kValues, kMask, kPastKeys, kPastValues, kKeyCounts };

  static bool takes(const Node& node) {
    const EdgePtr& mask = node.input(kMask);
    return node.outputs().size() <= 3 && !node.input(kKeyCounts) &&
           is_cache_type(node.input(kKeys), node.input(kValues)) &&
           (!mask || is_float(mask) || mask->fact.dtype == DType::Bool);
  }

  explicit Standard(const Node& node)
      : query_heads(node.attributes.get<int64_t>("q_num_heads")),
        key_heads(node.attributes.get<int64_t>("kv_num_heads")),
        pads_mask(node.opset >= 24) {
    const auto reach = [&](std::string_view name) {
      const auto size = node.attributes.get<int64_t>(name);
      return size < 0 || size > INT32_MAX ? INT32_MAX : narrow(size);
    };
    fixed.left_reach = reach("left_window_size");
    fixed.right_reach = node.attributes.flag("is_causal") ? 0 : reach("right_window_size");
    fixed.softcap = node.attributes.get<float>("softcap");
    if (node.attributes.has("scale")) scale = node.attributes.get<float>("scale");
  }

  // The keys or the values after their past. Their present has the input's own position.
  Heads with_past(Launch& launch, Input input, Input past_input) const {
    const Heads recent(launch.input(input), key_heads);
    if (!launch.has_input(past_input) && !launch.has_output(input)) return recent;
    const int64_t past = launch.has_input(past_input) ? launch.input(past_input).shape[2] : 0;
    const Heads all(launch.has_output(input)
                        ? launch.output(input)
                        : launch.scratch(recent.dtype, {recent.batch, recent.count, past + recent.length, recent.size}),
                    0);
    const auto append = [&](const Heads& from, int64_t first) {
      const auto strides = [](const Heads& heads) {
        return Ints{heads.batch_stride, heads.head_stride, heads.token_stride, 1};
      };
      copy_strided(launch, StridedWalk({from.batch, from.count, from.length, from.size}, {strides(from), strides(all)}),
                   element_size(all.dtype), from.memory, all.address(0, 0, first));
    };
    if (past > 0) append({launch.input(past_input), 0}, 0);
    append(recent, past);
    return all;
  }

  void operator()(Launch& launch) const {
    const Heads queries(launch.input(kQueries), query_heads);
    const Heads keys = with_past(launch, kKeys, kPastKeys);
    const Heads values = with_past(launch, kValues, kPastValues);
    const TensorView* mask = launch.has_input(kMask) ? &launch.input(kMask) : nullptr;
    const bool mask_ends_keys = mask != nullptr && mask->rank() > 0 && (pads_mask || mask->shape.end()[-1] != 1);
    Attention p = fixed;
    p.scale = scale.value_or(usual_scale(narrow(queries.size)));
    p.keys = narrow(mask_ends_keys ? std::min(keys.length, mask->shape.end()[-1]) : keys.length);
    p.first_position = narrow(launch.has_input(kPastKeys) ? launch.input(kPastKeys).shape[2] : 0);
    attend_heads(launch, p, queries, keys, values, {launch.output(), query_heads}, mask);
  }

  int64_t query_heads;
  int64_t key_heads;
  bool pads_mask;
  std::optional<float> scale;
  Attention fixed = unmasked();
};

// The present may be the past's own memory, and then only the new tokens are written.
struct Grouped {
  using enum contrib::cached_attention::Input;
  using enum contrib::cached_attention::Output;

  static bool takes(const Node& node) {
    const Attributes& attributes = node.attributes;
    const auto is_given = [](const EdgePtr& input) { return input != nullptr; };
    const auto dims = [&](size_t input) { return node.input(input)->fact.dims.value_or(Dims(3)); };
    const bool has_like_keys =
        !node.input(kKey) || (maybe_equal(dims(kKey), dims(kValue)) && maybe_equal(dims(kKey)[1], dims(kQuery)[1]));
    return node.outputs().size() == 3 && has_like_keys &&
           std::ranges::none_of(node.inputs() | std::views::drop(kPositions), is_given) && attributes.flag("causal") &&
           !attributes.flag("sliding_window_cache") && attributes.get<int64_t>("smooth_softmax") != 1 &&
           is_cache_type(node.output(kPresentKey), node.output(kPresentValue));
  }

  explicit Grouped(const Node& node)
      : heads(narrow(node.attributes.get<int64_t>("num_heads"))),
        key_heads(narrow(node.attributes.get<int64_t>("kv_num_heads"))),
        rotates(node.attributes.flag("do_rotary")),
        is_interleaved(node.attributes.flag("rotary_interleaved")) {
    const auto window = node.attributes.get<int64_t>("local_window_size");
    if (window > 0 && window <= INT32_MAX) fixed.left_reach = narrow(window - 1);
    fixed.right_reach = 0;
    fixed.scale = node.attributes.get<float>("scale");
    fixed.softcap = node.attributes.real("softcap", 0);
  }

  CacheArguments describe(const Launch& launch) const {
    const Shape& query = launch.input(kQuery).shape;
    const Shape& present = launch.output(kPresentKey).shape;
    if (present != launch.output(kPresentValue).shape ||
        (launch.has_input(kKey) && launch.input(kKey).shape[1] != query[1]))
      unsupported("the GPU needs a key and a value of one size for each query, found the queries {} and the keys {}",
                  query, launch.input(kKey).shape);
    CacheArguments c{};
    c.tokens = narrow(query[1]);
    c.heads = heads;
    c.key_heads = key_heads;
    c.rows = narrow(present[2]);
    c.size = narrow(present[3]);
    c.capacity = launch.has_input(kPastKey) ? narrow(launch.input(kPastKey).shape[2]) : 0;
    c.longest = narrow(std::min<int64_t>(c.rows, int64_t{c.capacity} + c.tokens));
    const std::array packed_starts{0, heads * c.size, (heads + key_heads) * c.size};
    for (size_t role = 0; role < 3; ++role) {
      const size_t input = launch.has_input(role) ? role : size_t{kQuery};
      c.sources[role] = launch.in(input) + (input == role ? 0 : packed_starts[role]);
      c.source_strides[role] = narrow(launch.input(input).shape[2]);
    }
    for (size_t side = 0; side < 2; ++side) {
      c.pasts[side] = launch.in<void>(kPastKey + side);
      c.presents[side] = launch.out<void>(kPresentKey + side);
    }
    c.last_positions = launch.in<int>(kLastPositions);
    c.cosines = launch.in(kCosines);
    c.sines = launch.in(kSines);
    c.angles = rotates ? narrow(launch.input(kCosines).shape[0]) : 0;
    c.pairs = rotates ? narrow(launch.input(kCosines).shape[1]) : 0;
    c.is_interleaved = is_interleaved;
    c.is_half = launch.output(kPresentKey).dtype == DType::Float16;
    c.reporter = launch.reporter();
    return c;
  }

  void operator()(Launch& launch) const {
    CacheArguments c = describe(launch);
    const TensorView queries = launch.scratch(DType::Float32, launch.output().shape);
    c.queries = queries.data<float>();
    c.count = narrow(launch.output(kPresentKey).size());
    if (c.pasts[0] != c.presents[0] || c.pasts[1] != c.presents[1]) launch.threads(kernel::keep_cache, c.count, c);
    c.count = narrow(queries.shape[0] * c.tokens * (heads + 2 * int64_t{key_heads}) * c.size);
    launch.threads(kernel::extend_cache, c.count, c);

    Attention p = fixed;
    if (p.scale == 0) p.scale = usual_scale(c.size);
    p.keys = c.longest;
    p.last_positions = c.last_positions;
    attend_heads(launch, p, {queries, heads}, {launch.output(kPresentKey), 0}, {launch.output(kPresentValue), 0},
                 {launch.output(), heads});
  }

  int heads;
  int key_heads;
  bool rotates;
  bool is_interleaved;
  Attention fixed = unmasked();
};

}  // namespace

std::optional<Step> attention_step(const Node& node) {
  if (!is_float(node.input(0))) return std::nullopt;
  if (is_internal(node, "ScaledAttention")) return Step{"attention", Scaled(node)};
  if ((node.is("Attention") || is_internal(node, "NarrowCacheAttention")) && Standard::takes(node))
    return Step{"attention", Standard(node)};
  const bool is_grouped =
      node.is("GroupQueryAttention", kMicrosoftDomain) || is_internal(node, contrib::cached_attention::kName);
  if (is_grouped && Grouped::takes(node)) return Step{"cached attention", Grouped(node)};
  return std::nullopt;
}

}  // namespace ferrule::cuda
