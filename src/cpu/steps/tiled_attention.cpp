#include "cpu/steps/tiled_attention.h"

#include <cmath>

#include "kernels/bytes.h"
#include "kernels/maps.h"
#include "kernels/reductions.h"

namespace ferrule::cpu {
namespace {

using kernels::kMostTileKeys;
using kernels::kScoreStride;
using kernels::QueryState;

// Single rows split the keys into chunks, so that all threads have work. Chunks and tiles start at fixed positions, so
// results do not depend on the threads.
constexpr int64_t kChunkKeys = 256;
constexpr int64_t kSingleTileKeys = 32;
constexpr int64_t kBandRows = 64;

KeyRange overlap(KeyRange a, KeyRange b) {
  return {std::max(a.first, b.first), std::min(a.last, b.last)};
}

KeyRange hull(std::span<const KeyRange> ranges) {
  KeyRange all{INT64_MAX, 0};
  for (const auto& [first, last] : ranges) {
    if (first < last) all = {std::min(all.first, first), std::max(all.last, last)};
  }
  return all.last > 0 ? all : KeyRange{0, 0};
}

// Empty unless those rows are one piece of memory.
std::span<const std::byte> memory_of(const CachedHeads& heads, int64_t item, int64_t head, KeyRange keys) {
  if (keys.first >= keys.last || heads.token_stride != heads.size || heads.beams.origins != nullptr) return {};
  return {heads.address(item, head, keys.first), heads.address(item, head, keys.last)};
}

}  // namespace

// One worker's work on a band of one group's rows.
class TiledAttention::Pass {
 public:
  Pass(const TiledAttention& loops, const AttentionTask& task, const BiasRows& bias, std::byte* scratch, int worker)
      : loops_(loops),
        sizes_(loops.sizes_),
        task_(task),
        bias_(bias),
        scratch_(scratch),
        worker_(worker),
        ranges_(own(loops.ranges_)) {}

  void start(int64_t group, int64_t first_row, VisibleKeys visible) {
    item_ = group / sizes_.key_heads;
    key_head_ = group % sizes_.key_heads;
    first_row_ = first_row;
    rows_ = std::min(loops_.band_rows_, loops_.rows_ - first_row);
    for (int64_t row = 0; row < rows_; ++row) {
      const bool is_new = row == 0 || (first_row + row) % loops_.group_ == 0;
      ranges_[row] = is_new ? bias_.clamped(visible(item_, query_of(row))) : ranges_[row - 1];
    }
  }

  KeyRange seen() const { return seen_by(0, rows_); }

  // Single rows, on the keys of one chunk.
  void attend_chunk(int64_t chunk, float* memory) const {
    float* queries = own(loops_.queries_);
    gather_queries(0, rows_, queries);
    attend_singly(fresh_state(rows_, queries, memory), 0,
                  overlap(seen(), {chunk * kChunkKeys, (chunk + 1) * kChunkKeys}));
  }

  // Joins the states of some chunks, which lie one after another.
  void join_chunks(float* memory, int64_t chunks) const {
    const int64_t stride = loops_.state_size(rows_);
    const QueryState first = state_in(rows_, nullptr, memory);
    float* weights = own(loops_.chunk_weights_);
    float* sums = own(loops_.spare_rows_);
    for (int64_t row = 0; row < rows_; ++row) {
      float largest = std::numeric_limits<float>::lowest();
      for (int64_t chunk = 0; chunk < chunks; ++chunk) largest = std::max(largest, first.largest[chunk * stride + row]);
      float total = 0;
      for (int64_t chunk = 0; chunk < chunks; ++chunk) {
        weights[chunk] = std::exp(first.largest[chunk * stride + row] - largest);
        total += weights[chunk] * first.totals[chunk * stride + row];
      }
      loops_.machine_.reductions.mix(weights, first.sums + row * sizes_.value_size, stride, chunks, sizes_.value_size,
                                     sums);
      store(row, largest, total, sums);
    }
  }

  void attend_in_panels() const {
    const int64_t width = loops_.kernels_.panel_rows;
    float* spare = own(loops_.spare_rows_);
    const auto queries_of = [&](int64_t row) { return own(loops_.queries_) + row * sizes_.depth; };
    const auto memory_at = [&](int64_t row) { return own(loops_.states_) + loops_.state_size(row); };
    for (int64_t row = 0; row < rows_; row += width) {
      const int64_t count = std::min(width, rows_ - row);
      gather_queries(row, count, spare);
      std::fill(spare + count * sizes_.depth, spare + width * sizes_.depth, 0.0F);
      loops_.kernels_.transpose(spare, sizes_.depth, width, sizes_.depth, queries_of(row), width);
      fresh_state(width, nullptr, memory_at(row));
    }
    for_tiles(seen(), kMostTileKeys, [&](kernels::KeyTile whole, KeyRange keys) {
      for (int64_t row = 0; row < rows_; row += width) {
        const int64_t count = std::min(width, rows_ - row);
        const KeyRange own_keys = overlap(keys, seen_by(row, count));
        const std::optional<kernels::Scoring> scoring = scoring_of(row, count, width, own_keys);
        if (!scoring) continue;
        kernels::KeyTile tile = whole;
        tile.keys += (own_keys.first - keys.first) * tile.key_stride;
        tile.values += (own_keys.first - keys.first) * tile.value_stride;
        tile.count = own_keys.last - own_keys.first;
        loops_.kernels_.attend_panel(state_in(width, queries_of(row), memory_at(row)), tile, *scoring,
                                     own(loops_.scores_));
        whole.after_scores = whole.after_sums = {};
      }
    });
    for (int64_t row = 0; row < rows_; row += width) store_panel(row, state_in(width, nullptr, memory_at(row)));
  }

 private:
  template <class T>
  T* own(const ScratchPart<T>& part) const {
    return part.in(scratch_, worker_);
  }
  int64_t query_of(int64_t row) const { return (first_row_ + row) / loops_.group_; }
  int64_t head_of(int64_t row) const { return key_head_ * loops_.group_ + (first_row_ + row) % loops_.group_; }
  KeyRange seen_by(int64_t row, int64_t count) const { return hull({ranges_ + row, static_cast<size_t>(count)}); }

  void gather_queries(int64_t first, int64_t count, float* to) const {
    for (int64_t row = first; row < first + count; ++row)
      to = std::copy_n(task_.queries.matrix<const float>(item_, head_of(row), query_of(row)).data, sizes_.depth, to);
  }

  QueryState state_in(int64_t rows, const float* queries, float* memory) const {
    return {rows, sizes_.depth, sizes_.value_size, queries, memory, memory + rows, memory + 2 * rows};
  }

  QueryState fresh_state(int64_t rows, const float* queries, float* memory) const {
    std::fill_n(memory, rows, std::numeric_limits<float>::lowest());
    std::fill(memory + rows, memory + loops_.state_size(rows), 0.0F);
    return state_in(rows, queries, memory);
  }

  // Gives rows of floats and their stride.
  std::pair<const float*, int64_t> rows_of(const CachedHeads& heads, KeyRange keys, float* buffer) const {
    const auto address = [&](int64_t key) { return heads.address(heads.holder(item_, key), key_head_, key); };
    if (heads.holds(DType::Float32)) return {reinterpret_cast<const float*>(address(keys.first)), heads.token_stride};
    if (heads.dtype == DType::UInt8) {
      heads.read(item_, key_head_, keys.first, keys.last - keys.first, buffer);
      return {buffer, heads.width()};
    }
    const kernels::Isa isa = loops_.machine_.isa;
    const bool is_one_piece = !heads.has_channel_scales && !memory_of(heads, item_, key_head_, keys).empty();
    const int64_t step = is_one_piece ? keys.last - keys.first : 1;
    const kernels::MapKernel cast =
        types::kHalves.contains(heads.dtype) ? find_cast(isa, heads.dtype, DType::Float32) : nullptr;
    for (int64_t key = keys.first; key < keys.last; key += step) {
      float* to = buffer + (key - keys.first) * heads.size;
      if (cast != nullptr) {
        cast({{address(key), address(key), address(key)}}, to, step * heads.size);
      } else if (heads.scales != nullptr) {
        const float* scales = heads.scales + (heads.has_channel_scales ? key_head_ * heads.size : 0);
        byte_kernels(isa).linear(1, true).dequantize(address(key), step * heads.size,
                                                     {scales, nullptr, !heads.has_channel_scales}, to);
      } else {
        copy_elements(DType::Float32, address(key), to, heads.size);
      }
    }
    return {buffer, heads.size};
  }

  template <class Body>
  void for_tiles(KeyRange range, int64_t length, const Body& body) const {
    const bool is_in_place = task_.values.holds(DType::Float32);
    for (KeyRange keys{range.first, range.first}; keys.last < range.last;) {
      keys = {keys.last, std::min(range.last, (keys.last / length + 1) * length)};
      const KeyRange next{keys.last, std::min(keys.last + length, task_.keys.length)};
      const auto [key_rows, key_stride] = rows_of(task_.keys, keys, own(loops_.widened_keys_));
      const auto [value_rows, value_stride] = rows_of(task_.values, keys, own(loops_.widened_values_));
      body({key_rows, key_stride, value_rows, value_stride, keys.last - keys.first,
            memory_of(task_.values, item_, key_head_, is_in_place ? keys : next),
            memory_of(task_.keys, item_, key_head_, next)},
           keys);
    }
  }

  // For `count` rows, padded to `lanes`. Nothing if they see none of these keys.
  std::optional<kernels::Scoring> scoring_of(int64_t first, int64_t count, int64_t lanes, KeyRange keys) const {
    const int64_t length = keys.last - keys.first;
    if (length <= 0) return std::nullopt;
    kernels::Scoring scoring{.scale = static_cast<float>(task_.scale),
                             .softcap = static_cast<float>(task_.softcap),
                             .terms_hide = loops_.meaning_ == Meaning::Standard};
    const auto sees_all = [&](KeyRange range) { return range.first <= keys.first && range.last >= keys.last; };
    if (!std::all_of(ranges_ + first, ranges_ + first + count, sees_all)) {
      std::int32_t* bounds = own(loops_.bounds_);
      const auto inside = [&](int64_t key) {
        return static_cast<std::int32_t>(std::clamp<int64_t>(key - keys.first, 0, length));
      };
      for (int64_t row = 0; row < lanes; ++row) {
        bounds[row] = row < count ? inside(ranges_[first + row].first) : 0;
        bounds[lanes + row] = row < count ? inside(ranges_[first + row].last) : 0;
      }
      scoring.first = bounds;
      scoring.last = bounds + lanes;
    }
    if (task_.bias == nullptr && task_.layouts == nullptr) return scoring;
    bool sees_any = task_.layouts == nullptr;
    scoring.terms = own(loops_.terms_);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      float* terms = own(loops_.terms_) + lane * kScoreStride;
      std::fill_n(terms, length, 0.0F);
      const int64_t row = first + lane;
      const KeyRange shown = lane < count ? overlap(ranges_[row], keys) : KeyRange{0, 0};
      if (shown.first >= shown.last) continue;
      terms += shown.first - keys.first;
      if (task_.bias != nullptr) {
        const float* bias = bias_.row<float>(item_, head_of(row), query_of(row));
        bias_.key_stride() == 0 ? std::fill_n(terms, shown.last - shown.first, *bias)
                                : std::copy(bias + shown.first, bias + shown.last, terms);
      }
      if (task_.layouts != nullptr) sees_any |= task_.layouts->hide(head_of(row), ranges_[row].last - 1, shown, terms);
    }
    return sees_any ? std::optional(scoring) : std::nullopt;
  }

  void attend_singly(const QueryState& state, int64_t first_row, KeyRange range) const {
    for_tiles(range, kSingleTileKeys, [&](const kernels::KeyTile& tile, KeyRange keys) {
      if (const std::optional<kernels::Scoring> scoring = scoring_of(first_row, state.rows, state.rows, keys))
        loops_.kernels_.attend_rows(state, tile, *scoring, own(loops_.scores_));
    });
  }

  void store_panel(int64_t first, const QueryState& state) const {
    const int64_t size = sizes_.value_size;
    const int64_t count = std::min(state.rows, rows_ - first);
    float* sums = own(loops_.spare_rows_);
    loops_.kernels_.transpose(state.sums, state.rows, size, state.rows, sums, size);
    const bool is_finite = std::isfinite(loops_.machine_.reductions.sum(sums, count * size));
    for (int64_t lane = 0; is_finite && lane < count; ++lane)
      store(first + lane, state.largest[lane], state.totals[lane], sums + lane * size);
    // A value that is not finite has spoilt the queries that do not see it too.
    for (int64_t row = first; !is_finite && row < first + count; ++row) {
      const QueryState alone =
          fresh_state(1, task_.queries.matrix<const float>(item_, head_of(row), query_of(row)).data, sums);
      attend_singly(alone, row, ranges_[row]);
      store(row, *alone.largest, *alone.totals, alone.sums);
    }
  }

  void store(int64_t row, float largest, float total, const float* sums) const {
    float* to = task_.output.matrix<float>(item_, head_of(row), query_of(row)).data;
    const bool is_nan = total == 0 || std::isnan(total);
    if (is_nan && loops_.meaning_ == Meaning::SpelledOutWithZeroForNaN) {
      std::fill_n(to, sizes_.value_size, 0.0F);
      return;
    }
    // Every weight is zero. The sums are too, unless a value is not finite.
    const bool sees_nothing = total == 0 && loops_.meaning_ == Meaning::Standard;
    if (task_.sinks != nullptr) total += std::exp(task_.sinks[head_of(row)] - largest);
    const float factor = sees_nothing ? 0 : 1 / total;
    loops_.machine_.elementwise.binary(kernels::Binary::Mul)({sums}, {&factor, 0, true}, {to, 0, 1, sizes_.value_size});
  }

  const TiledAttention& loops_;
  const AttentionSizes& sizes_;
  const AttentionTask& task_;
  const BiasRows& bias_;
  std::byte* scratch_;
  int worker_;
  KeyRange* ranges_;
  int64_t item_ = 0;
  int64_t key_head_ = 0;
  int64_t first_row_ = 0;
  int64_t rows_ = 0;
};

TiledAttention::TiledAttention(const Machine& machine, const AttentionSizes& sizes, int workers, ScratchLayout scratch,
                               Meaning meaning)
    : machine_(machine),
      kernels_(kernels::attention_kernels(machine.isa)),
      sizes_(sizes),
      meaning_(meaning),
      group_(sizes.heads / sizes.key_heads),
      rows_(group_ * sizes.queries),
      band_rows_(rows_ <= kMostSingleRows ? rows_ : kBandRows) {
  const int64_t lanes = std::max(kernels_.panel_rows, kMostSingleRows);
  queries_ = scratch.add(checked_multiply(band_rows_, sizes.depth), workers);
  states_ = scratch.add(state_size(band_rows_), workers);
  spare_rows_ = scratch.add(lanes * std::max(sizes.depth, sizes.value_size + 2), workers);
  widened_keys_ = scratch.add(kMostTileKeys * sizes.depth, workers);
  widened_values_ = scratch.add(kMostTileKeys * sizes.value_size, workers);
  terms_ = scratch.add(lanes * kScoreStride, workers);
  scores_ = scratch.add(2 * lanes * kScoreStride, workers);
  bounds_ = scratch.add<std::int32_t>(2 * lanes, workers);
  ranges_ = scratch.add<KeyRange>(band_rows_, workers);
  if (rows_ > kMostSingleRows) return;
  const int64_t chunks = ceil_divide(sizes.most_keys, kChunkKeys);
  chunk_states_ =
      scratch.add(checked_multiply(checked_multiply(sizes.batch * sizes.key_heads, chunks), state_size(rows_)));
  chunk_weights_ = scratch.add(chunks, workers);
}

void TiledAttention::run(const AttentionTask& task, VisibleKeys visible, Workers& workers, std::byte* scratch) const {
  const BiasRows bias(task);
  const int64_t groups = sizes_.batch * sizes_.key_heads;
  // Calls body(pass, group, part) for the same number of parts of each group.
  const auto for_parts = [&](int64_t parts, int64_t keys, const auto& body) {
    const double cost =
        static_cast<double>((band_rows_ + 4) * keys) * static_cast<double>(sizes_.depth + sizes_.value_size) / 8;
    workers.for_ranges(groups * parts, cost, [&](int64_t first, int64_t last, int worker) {
      Pass pass(*this, task, bias, scratch, worker);
      for (int64_t index = first; index < last; ++index) body(pass, index / parts, index % parts);
    });
  };
  if (rows_ > kMostSingleRows) {
    const int64_t bands = ceil_divide(rows_, band_rows_);
    return for_parts(bands, task.keys.length, [&](Pass& pass, int64_t group, int64_t part) {
      // Under a causal mask the last bands cost the most, so they alternate with the first.
      pass.start(group, (part % 2 == 0 ? part / 2 : bands - 1 - part / 2) * band_rows_, visible);
      pass.attend_in_panels();
    });
  }
  KeyRange seen{0, 0};
  for (int64_t index = 0; index < sizes_.batch * sizes_.queries; ++index)
    seen = hull(std::array{seen, bias.clamped(visible(index / sizes_.queries, index % sizes_.queries))});
  const int64_t first_chunk = seen.first / kChunkKeys;
  const int64_t chunks = std::max<int64_t>(ceil_divide(seen.last, kChunkKeys) - first_chunk, 1);
  const auto states_of = [&](int64_t group) { return chunk_states_.in(scratch) + group * chunks * state_size(rows_); };
  for_parts(chunks, (seen.last - seen.first) / chunks, [&](Pass& pass, int64_t group, int64_t chunk) {
    pass.start(group, 0, visible);
    pass.attend_chunk(first_chunk + chunk, states_of(group) + chunk * state_size(rows_));
  });
  for_parts(1, chunks, [&](Pass& pass, int64_t group, int64_t /*part*/) {
    pass.start(group, 0, visible);
    pass.join_chunks(states_of(group), chunks);
  });
}

}  // namespace ferrule::cpu
