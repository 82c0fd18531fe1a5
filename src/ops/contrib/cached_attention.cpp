// A step checks all its inputs before it writes, so that a refused one leaves a shared cache whole.
#include "ops/contrib/cached_attention.h"

#include <cmath>

#include "ops/broadcast.h"
#include "ops/contrib/cache_step.h"
#include "ops/families.h"
#include "ops/nn/checks.h"
#include "ops/nn/rotary.h"
#include "ops/nn/scratch.h"

namespace ferrule::contrib {
namespace {

using namespace cached_attention;
using Steps = std::vector<SequenceStep>;

constexpr DTypeSet kSingleOrLess = types::kHalves | DType::Float32;

enum class Scaling { None, PerTensor, PerChannel };

// What the keys and the values each have.
struct Side {
  Input update;
  Input past;
  Input scale;
  Output present;
  std::string_view name;
  std::string_view scaling_attribute;
};
constexpr std::array<Side, 2> kSides{{{kKey, kPastKey, kKeyScale, kPresentKey, "key", "k_quant_type"},
                                      {kValue, kPastValue, kValueScale, kPresentValue, "value", "v_quant_type"}}};

class CachedAttention final : public AttendingOperator {
 public:
  explicit CachedAttention(const Node& node)
      : heads_(count_attribute(node, "num_heads")),
        key_heads_(count_attribute(node, "kv_num_heads")),
        window_(node.attributes.get<int64_t>("local_window_size")),
        block_size_(node.input(kBlockRows) ? count_attribute(node, "sparse_block_size") : 0),
        cache_bits_(node.attributes.integer("kv_cache_bit_width", 8)),
        scale_(node.attributes.get<float>("scale")),
        softcap_(node.attributes.real("softcap", 0)),
        is_causal_(node.attributes.flag("causal")),
        is_windowed_(node.attributes.flag("sliding_window_cache")),
        rotates_(node.attributes.flag("do_rotary")),
        is_interleaved_(node.attributes.flag("rotary_interleaved")),
        is_smooth_(node.attributes.get<int64_t>("smooth_softmax") == 1),
        gives_probabilities_(node.attributes.get<int64_t>("qk_output") == 2) {
    const auto has = [&](Input input) { return node.input(input) != nullptr; };
    split_evenly(heads_, key_heads_, "num_heads");
    require(has(kLastPositions) && has(kTotal), "seqlens_k and total_sequence_length are needed");
    require(has(kKey) == has(kValue), "key and value must come together");
    require(has(kPastKey) == has(kPastValue), "past_key and past_value must come together");
    require(has(kQueryNorm) == has(kKeyNorm), "q_norm_weight and k_norm_weight must come together");
    require(has(kBlockRows) == has(kBlockColumns), "block_row_indices and block_col_indices must come together");
    require(!rotates_ || (has(kCosines) && has(kSines)), "do_rotary needs cos_cache and sin_cache");
    require(window_ == -1 || (window_ > 0 && is_causal_),
            "local_window_size must be -1, or positive with causal=1, found {}", window_);
    require(!is_windowed_ || (window_ > 0 && has(kPastKey)), "sliding_window_cache needs local_window_size and a past");
    require(!has(kQueryLengths) || is_causal_, "query_seqlens needs causal=1");
    if (is_windowed_ && node.outputs().size() > kScores) unsupported("a windowed cache gives no output_qk");
    const float epsilon = node.attributes.get<float>("qk_norm_epsilon");
    epsilons_ = {node.attributes.real("q_norm_epsilon", epsilon), node.attributes.real("k_norm_epsilon", epsilon)};
    for (size_t index = 0; index < kSides.size(); ++index) {
      const Side& side = kSides[index];
      scalings_[index] = node.attributes.choice<Scaling>(side.scaling_attribute, {"NONE", "PER_TENSOR", "PER_CHANNEL"});
      const bool is_quantized = scalings_[index] != Scaling::None;
      require(has(side.scale) == is_quantized, "the {}'s scale must be given with {}, and only then", side.name,
              side.scaling_attribute);
      require(!is_quantized || cache_bits_ == 4 || cache_bits_ == 8, "kv_cache_bit_width must be 4 or 8, found {}",
              cache_bits_);
    }
  }

  void infer_types(const Inference& node) const override {
    const DType dtype = node.check_same_dtype(
        kSingleOrLess, {kQuery, kKey, kValue, kCosines, kSines, kBias, kSinks, kQueryNorm, kKeyNorm});
    node.check_same_dtype(DType::Int32, {kLastPositions, kTotal, kQueryLengths, kBlockRows, kBlockColumns, kBeams});
    node.check_dtype(kPositions, DType::Int64);
    for (const Output output : {kResult, kScores}) node.set_dtype(output, dtype);
    for (size_t index = 0; index < kSides.size(); ++index) {
      const Side& side = kSides[index];
      const bool has_codes = scalings_[index] != Scaling::None;
      const DType codes = cache_bits_ == 4 ? DType::UInt8 : DType::Int8;
      const DType past = node.check_dtype(side.past, has_codes ? codes : kSingleOrLess);
      node.check_dtype(side.scale, DType::Float32);
      node.set_dtype(side.present, has_codes ? codes : node.has_input(side.past) ? past : dtype);
    }
  }

  void infer_shapes(const Inference& node) const override {
    const Dims q = node.dims_or_unknown(kQuery, 3);
    const bool is_packed = !node.has_input(kKey);
    const Dim depth = split_evenly(q[2], is_packed ? heads_ + 2 * key_heads_ : heads_, "the query's last size");
    Dim value_size = depth;
    if (!is_packed) {
      const Dims v = node.dims_or_unknown(kValue, 3);
      value_size = split_evenly(v[2], key_heads_, "the value's last size");
      expect(node, kValue, "value", {q[0], v[1], v[2]});
      expect(node, kKey, "key", {q[0], v[1], depth * key_heads_});
    }
    expect(node, kLastPositions, "seqlens_k", {q[0]}, true);
    expect(node, kQueryLengths, "query_seqlens", {q[0]});
    expect(node, kTotal, "total_sequence_length", {1}, true);
    const Dim total = node.input(kTotal).dims ? size_input(node, kTotal, 0, "total_sequence_length") : Dim();
    const Dim capacity = node.has_input(kPastKey) ? node.dims_or_unknown(kPastKey, 4)[2] : 0;
    require(!is_windowed_ || !capacity.is_number() || capacity.number() >= window_,
            "a windowed cache must hold the window of {} tokens, found room for {}", window_, capacity);
    const bool has_numbers = total.is_number() && capacity.is_number();
    const Dim rows = is_windowed_ ? capacity : has_numbers ? std::max(total.number(), capacity.number()) : Dim();
    for (size_t index = 0; index < kSides.size(); ++index) {
      const Side& side = kSides[index];
      const Dim& width = index == 0 ? depth : value_size;
      const bool has_nibbles = scalings_[index] != Scaling::None && cache_bits_ == 4;
      const Dim stored = has_nibbles ? split_evenly(width, 2, "the size of a head of 4-bit codes") : width;
      expect(node, side.past, index == 0 ? "past_key" : "past_value", {q[0], key_heads_, capacity, stored});
      expect(node, side.scale, "the cache's scale", {scalings_[index] == Scaling::PerChannel ? width * key_heads_ : 1},
             true);
      node.set_dims(side.present, {q[0], key_heads_, rows, stored});
    }
    if (node.has_ranks()) check_options(node, q, depth);
    node.set_dims(kResult, {q[0], q[1], value_size * heads_});
    node.set_dims(kScores, {q[0], heads_, q[1], total});
  }

  std::optional<size_t> updated_input(size_t output) const override {
    if (output != kPresentKey && output != kPresentValue) return std::nullopt;
    return output == kPresentKey ? kPastKey : kPastValue;
  }

  AttentionSizes sizes(const CallShapes& call) const override {
    const Shape& q = call.input(kQuery).shape;
    const bool is_packed = !call.has_input(kKey);
    const int64_t capacity = call.has_input(kPastKey) ? call.input(kPastKey).shape[2] : 0;
    return {q[0],
            heads_,
            key_heads_,
            q[1],
            capacity + (is_packed ? q[1] : call.input(kKey).shape[1]),
            q[2] / (is_packed ? heads_ + 2 * key_heads_ : heads_),
            call.output().shape[2] / heads_};
  }

  void run_with(const Call& call, FunctionRef<decltype(attend)> kernel) const override {
    const auto [given_queries, new_keys, new_values] = split(call);
    const Steps steps = steps_of(call, given_queries.length, new_keys.length);
    const Ints positions = rotates_ ? positions_of(call, steps, given_queries.length) : Ints();
    const std::optional<BlockLayouts> layouts = layouts_of(call, steps);
    const bool reads_dropped_rows = is_windowed_ && std::ranges::any_of(steps, [&](const SequenceStep& step) {
                                      return std::max<int64_t>(step.first_query - window_ + 1, 0) < step.start_after;
                                    });
    const CacheStep keys = cache_step(call, 0, new_keys, steps, reads_dropped_rows);
    const CacheStep values = cache_step(call, 1, new_values, steps, reads_dropped_rows);
    const bool changes_queries = rotates_ || call.has_input(kQueryNorm);
    const Tensor changed = allocate_tensor(
        DType::Float32, {changes_queries ? given_queries.batch : 0, given_queries.length, heads_ * given_queries.size});
    const Heads queries = changes_queries ? Heads(changed, heads_) : given_queries;
    const Scratch<float> rows(call.workers().count(), 2 * queries.size);

    // The heads of one group: their queries, their past, and their new keys and values.
    const auto prepare = [&, &given = given_queries, &k = new_keys, &v = new_values](int64_t index, float* row) {
      const int64_t item = index / key_heads_;
      const int64_t head = index % key_heads_;
      const int64_t group = heads_ / key_heads_;
      const SequenceStep& step = steps[static_cast<size_t>(item)];
      const auto change = [&](const Heads& from, int64_t own_head, int64_t token, Input norm, float* to) {
        const int64_t position = rotates_ ? positions[static_cast<size_t>(item * given.length + token)] : 0;
        return changed_head(call, from.matrix<const float>(item, own_head, token).data, from.size, norm, position,
                            row + from.size, to);
      };
      for (int64_t token = 0; changes_queries && token < given.length; ++token) {
        for (int64_t reader = head * group; reader < (head + 1) * group; ++reader)
          change(given, reader, token, kQueryNorm, queries.matrix<float>(item, reader, token).data);
      }
      keys.keep_past(item, head);
      values.keep_past(item, head);
      for (int64_t token = 0; token < step.added; ++token) {
        const int64_t place = step.held + token - keys.start(item);
        keys.rows().write(item, head, place, change(k, head, token, kKeyNorm, row));
        values.rows().write(item, head, place, v.matrix<const float>(item, head, token).data);
      }
    };
    const double cost = (keys.moved_bytes() + values.moved_bytes()) / 8 +
                        static_cast<double>(queries.length * queries.size * (2 + ceil_divide(heads_, key_heads_)));
    call.workers().for_ranges(queries.batch * key_heads_, cost, [&](int64_t first, int64_t last, int worker) {
      for (int64_t index = first; index < last; ++index) prepare(index, rows.row(worker));
    });
    attend_to(call, queries, keys, values, steps, layouts ? &*layouts : nullptr, kernel);
    keys.finish();
    values.finish();
  }

 private:
  // With `is_flat` only the count of the elements matters.
  static void expect(const Inference& node, Input input, std::string_view name, const Dims& dims,
                     bool is_flat = false) {
    if (!node.has_input(input) || !node.input(input).dims) return;
    const Dims& found = node.dims(input);
    require(maybe_equal(is_flat ? Dims{product(found)} : found, dims), "{} must have the shape {}, found {}", name,
            dims, found);
  }

  void check_options(const Inference& node, const Dims& q, const Dim& depth) const {
    expect(node, kSinks, "head_sink", {heads_});
    expect(node, kQueryNorm, "q_norm_weight", {depth});
    expect(node, kKeyNorm, "k_norm_weight", {depth});
    if (rotates_) {
      const Dim& pairs = node.dims(kCosines, 2)[1];
      expect(node, kSines, "sin_cache", node.dims(kCosines));
      require(!pairs.is_number() || !depth.is_number() || 2 * pairs.number() <= depth.number(),
              "cos_cache has {} angles, but a head has {} elements", pairs, depth);
    }
    if (node.has_input(kBias)) {
      const Dim& keys = dims_of_rank_at_least(node, kBias, 1).back();
      check_broadcasts_to(node.dims(kBias), {q[0], heads_, q[1], keys}, "attention_bias");
    }
    if (node.has_input(kBlockRows)) {
      const Dim& layouts = node.dims(kBlockRows, 2)[0];
      require(!layouts.is(0), "there must be a layout of blocks");
      expect(node, kBlockColumns, "block_col_indices", {layouts, Dim()});
    }
    if (node.has_input(kBeams)) {
      require(maybe_equal(product(node.dims(kBeams, 3), 0, 2), q[0]),
              "cache_indirection must have a row for each of {} sequences, found the shape {}", q[0],
              node.dims(kBeams));
    }
  }

  // The queries, the keys and the values, which may lie side by side in one input.
  std::array<Heads, 3> split(const Call& call) const {
    if (call.has_input(kKey)) {
      return {Heads(call.input(kQuery), heads_), Heads(call.input(kKey), key_heads_),
              Heads(call.input(kValue), key_heads_)};
    }
    const auto part = [packed = Heads(call.input(kQuery), heads_ + 2 * key_heads_)](int64_t first, int64_t count) {
      Heads heads = packed;
      heads.memory = packed.address(0, first, 0);
      heads.count = count;
      return heads;
    };
    return {part(0, heads_), part(heads_, key_heads_), part(heads_ + key_heads_, key_heads_)};
  }

  static int64_t total_of(const Call& call) { return *call.input(kTotal).data<std::int32_t>(); }

  Steps steps_of(const Call& call, int64_t queries, int64_t keys) const {
    const int64_t capacity = call.has_input(kPastKey) ? call.input(kPastKey).shape[2] : 0;
    const int64_t total = total_of(call);
    const bool has_one_length = rotates_ || is_windowed_ || call.has_input(kQueryLengths);
    require(keys == queries || keys == 0 || !has_one_length, "expected {} keys or none, found {}", queries, keys);
    Steps steps;
    for (const std::int32_t last : call.input(kLastPositions).span<std::int32_t>()) {
      const int64_t unpadded = int64_t{last} + 1;
      // A first prompt may be padded on the right. A full cache then stores it whole.
      int64_t used = is_windowed_ ? std::clamp<int64_t>(unpadded, 0, queries) : queries;
      if (call.has_input(kQueryLengths)) {
        used = call.input(kQueryLengths).data<std::int32_t>()[steps.size()];
        require(used >= 0 && used <= std::min(queries, unpadded), "query_seqlens must lie in [0, {}], found {}",
                std::min(queries, unpadded), used);
      }
      const int64_t length = std::max(unpadded, used);
      const int64_t added = keys == queries ? used : keys;
      int64_t longest = is_windowed_ ? total : std::min(std::max(capacity, total), capacity + added);
      if (call.has_output(kScores)) longest = std::min(longest, total);
      require(length >= added && length <= longest, "seqlens_k + 1 must lie in [{}, {}], found {}", added, longest,
              length);
      if (const TensorView* bias = call.find_input(kBias)) {
        require(bias->shape.end()[-1] >= length, "attention_bias must cover {} keys, found {}", length, *bias);
      }
      const auto start = [&](int64_t tokens) { return is_windowed_ ? windowed_start(tokens, capacity, window_) : 0; };
      steps.push_back({length - added, added, length - used, used, unpadded, start(length - added), start(length)});
    }
    return steps;
  }

  // Of each query of each sequence. A first prompt counts up from the first of any that are given.
  static Ints positions_of(const Call& call, const Steps& steps, int64_t queries) {
    const TensorView* given = call.find_input(kPositions);
    const bool counts_up = queries == total_of(call) && !call.has_input(kQueryLengths);
    const int64_t count = std::ssize(steps) * queries;
    if (given != nullptr && count > 0) {
      require(counts_up ? given->size() > 0 : given->size() == count || given->size() == queries,
              "position_ids must have the shape [{}, {}], found {}", steps.size(), queries, given->shape);
    }
    Ints positions(static_cast<size_t>(count));
    const int64_t angles = call.input(kCosines).shape[0];
    for (int64_t index = 0; index < count; ++index) {
      const SequenceStep& step = steps[static_cast<size_t>(index / queries)];
      const int64_t token = index % queries < step.queries ? index % queries : 0;
      const int64_t position = given == nullptr ? (step.queries > 0 ? step.first_query + token : 0)
                               : counts_up ? checked_add(given->data<int64_t>()[0], token)
                                           : given->data<int64_t>()[(index - index % queries + token) % given->size()];
      if (position < 0 || position >= angles) {
        fail(ErrorCode::OutOfRange, "position {} is outside cos_cache, which has {} rows", position, angles);
      }
      positions[static_cast<size_t>(index)] = position;
    }
    return positions;
  }

  std::optional<BlockLayouts> layouts_of(const Call& call, const Steps& steps) const {
    if (!call.has_input(kBlockRows)) return std::nullopt;
    const TensorView& rows = call.input(kBlockRows);
    const TensorView& columns = call.input(kBlockColumns);
    const BlockLayouts layouts{block_size_,
                               rows.shape[0],
                               {rows.data<std::int32_t>(), rows.shape[1]},
                               {columns.data<std::int32_t>(), columns.shape[1]}};
    for (const SequenceStep& step : steps) {
      const int64_t end = ceil_divide(step.length(), block_size_);
      require(end < rows.shape[1], "block_row_indices of shape {} does not cover {} tokens", rows.shape, step.length());
      for (int64_t layout = 0; layout < layouts.count; ++layout) {
        for (int64_t row = step.first_query / block_size_; row < end; ++row) {
          const std::int32_t* starts = &layouts.row_starts.at(layout, row);
          require(starts[0] >= 0 && starts[0] <= starts[1] && starts[1] <= columns.shape[1],
                  "block_row_indices must rise within [0, {}], found {} and then {}", columns.shape[1], starts[0],
                  starts[1]);
        }
      }
    }
    return layouts;
  }

  static CachedHeads::Beams beams_of(const Call& call, const Steps& steps) {
    // Several queries are a prompt, which the beams have in common.
    if (!call.has_input(kBeams) || steps.empty() || steps[0].added != 1) return {};
    const TensorView& table = call.input(kBeams);
    const CachedHeads::Beams beams{table.data<std::int32_t>(), table.shape[2], table.shape[1], steps[0].held};
    require(beams.tokens <= beams.stride, "cache_indirection must cover {} tokens, found {}", beams.tokens, table);
    for (int64_t item = 0; item < std::ssize(steps); ++item) {
      for (int64_t token = 0; token < beams.tokens; ++token)
        checked_offset(beams.origins[item * beams.stride + token], beams.width);
    }
    return beams;
  }

  CacheStep cache_step(const Call& call, size_t index, const Heads& update, const Steps& steps,
                       bool reads_dropped_rows) const {
    const Side& side = kSides[index];
    const TensorView* past = call.find_input(side.past);
    CachedHeads form = past != nullptr ? Heads(*past, 0) : update;
    if (scalings_[index] != Scaling::None) {
      form.dtype = cache_bits_ == 4 ? DType::UInt8 : DType::Int8;
      form.size = update.size * cache_bits_ / 8;
      form.scales = call.input(side.scale).data<float>();
      form.has_channel_scales = scalings_[index] == Scaling::PerChannel;
    }
    form.beams = beams_of(call, steps);
    return {form, past, call.has_output(side.present) ? &call.output(side.present) : nullptr, steps,
            reads_dropped_rows};
  }

  // Normalises and rotates a query or a key. It gives `to`, or `from` if there is nothing to do.
  const float* changed_head(const Call& call, const float* from, int64_t size, Input norm, int64_t position,
                            float* spare, float* to) const {
    if (call.has_input(norm)) {
      double squares = 0;
      for (int64_t i = 0; i < size; ++i) squares += double{from[i]} * from[i];
      const double factor = 1 / std::sqrt(squares / static_cast<double>(size) + epsilons_[norm - kQueryNorm]);
      const float* gains = call.input(norm).data<float>();
      float* normalized = rotates_ ? spare : to;
      for (int64_t i = 0; i < size; ++i) normalized[i] = static_cast<float>(from[i] * factor) * gains[i];
      from = normalized;
    }
    if (!rotates_) return from;
    const int64_t pairs = call.input(kCosines).shape[1];
    const auto angles = [&](Input table) { return call.input(table).data<float>() + position * pairs; };
    Rotation{angles(kCosines), angles(kSines), pairs, is_interleaved_}.apply(from, size, to);
    return to;
  }

  void attend_to(const Call& call, const Heads& queries, const CacheStep& keys, const CacheStep& values,
                 const Steps& steps, const BlockLayouts* layouts, FunctionRef<decltype(attend)> kernel) const {
    Ints starts;
    int64_t rows = call.has_output(kScores) ? total_of(call) : 0;
    for (const SequenceStep& step : steps) {
      starts.push_back(keys.start(std::ssize(starts)));
      rows = std::max(rows, step.length() - starts.back());
    }
    const Floats zeros(is_smooth_ ? static_cast<size_t>(heads_) : 0);
    const TensorView* scores = call.has_output(kScores) ? &call.output(kScores) : nullptr;
    const AttentionTask task{
        .queries = queries,
        .keys = keys.rows().first(rows),
        .values = values.rows().first(rows),
        .output = {call.output(), heads_},
        .scale = scale_ != 0 ? scale_ : 1 / std::sqrt(static_cast<double>(std::max<int64_t>(queries.size, 1))),
        .softcap = softcap_,
        .bias = call.find_input(kBias),
        .pads_bias = true,
        .first_bias_columns = starts,
        .sinks = call.has_input(kSinks) ? call.input(kSinks).data<float>()
                 : is_smooth_           ? zeros.data()
                                        : nullptr,
        .layouts = layouts,
        .scores = scores,
        .stage = gives_probabilities_ ? ScoreStage::Normalized : ScoreStage::Biased,
    };
    const auto visible = [&](int64_t item, int64_t query) -> KeyRange {
      const SequenceStep& step = steps[static_cast<size_t>(item)];
      if (query >= step.queries) return {0, 0};
      if (!is_causal_) return {0, std::min(step.unpadded, step.length())};
      const int64_t last = step.first_query + query + 1 - keys.start(item);
      return {window_ > 0 && window_ < last ? last - window_ : 0, last};
    };
    kernel(task, visible, call.workers());
    if (scores != nullptr) std::ranges::replace(scores->span<float>(), -std::numeric_limits<float>::infinity(), 0.0F);
  }

  int64_t heads_;
  int64_t key_heads_;
  int64_t window_;
  int64_t block_size_;
  int64_t cache_bits_;
  float scale_;
  float softcap_;
  bool is_causal_;
  bool is_windowed_;
  bool rotates_;
  bool is_interleaved_;
  bool is_smooth_;
  bool gives_probabilities_;
  std::array<float, 2> epsilons_{};  // of the queries' norm and the keys'
  std::array<Scaling, 2> scalings_{};
};

}  // namespace

OperatorFamily cached_attention_operators() {
  constexpr std::string_view kAttributes =
      "causal:flag=1 do_rotary:flag k_norm_epsilon:float k_quant_type:string=NONE kv_cache_bit_width:int "
      "kv_num_heads:int! local_window_size:int=-1 num_heads:int! q_norm_epsilon:float qk_norm_epsilon:float=1e-06 "
      "qk_output:int=0 rotary_interleaved:flag scale:float=0 sliding_window_cache:flag=0 smooth_softmax:int=-1 "
      "softcap:float v_quant_type:string=NONE";
  const OperatorSpec grouped{.name = "GroupQueryAttention",
                             .domain = kMicrosoftDomain,
                             .inputs = {1, kBlockRows},
                             .outputs = {1, 4},
                             .shape_inputs = inputs_at(kTotal),
                             .traits = kWidenHalves | kKeepsCaches | kAnyRank,
                             .make = make<CachedAttention>,
                             .attributes = {kAttributes}};
  OperatorSpec general = grouped;
  general.name = kName;
  general.domain = kInternalDomain;
  general.inputs = {1, kInputCount};
  general.attributes = {kAttributes, "sparse_block_size:int"};
  return {grouped, general};
}

}  // namespace ferrule::contrib
