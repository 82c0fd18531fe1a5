#include "cpu/steps/reducer.h"

namespace ferrule::cpu {
namespace {

// About the least work that pays for a task.
constexpr int64_t kTileElements = 32768;
// With fewer tiles than this, lines are cut too, so that threads have enough to share.
constexpr int64_t kEnoughTiles = 32;

struct Axis {
  int64_t size;
  bool is_reduced;
};

void append(std::vector<Axis>& axes, Axis axis) {
  if (axis.size == 1) return;
  if (axes.empty() || axes.back().is_reduced != axis.is_reduced) return axes.push_back(axis);
  axes.back().size *= axis.size;
}

}  // namespace

LineTiles::LineTiles(int64_t outer, int64_t length, int64_t inner)
    : outer_(outer),
      length_(length),
      inner_(inner),
      strips_(ceil_divide(inner, kMostLines)),
      columns_(std::min(inner, round_up(ceil_divide(inner, strips_), 64))),
      groups_(std::clamp<int64_t>(std::min(kTileElements / length, kMostLines) / inner, 1, outer)) {
  strips_ = ceil_divide(inner, columns_);
}

LineTiles::Tile LineTiles::operator[](int64_t index) const {
  const int64_t outer = index / strips_ * groups_;
  const int64_t column = index % strips_ * columns_;
  return {{std::min(groups_, outer_ - outer), length_ * inner_, length_, inner_, std::min(columns_, inner_ - column)},
          outer * length_ * inner_ + column,
          outer,
          column};
}

void LineTiles::for_each(Workers& workers, FunctionRef<void(const Tile&)> visit) const {
  workers.for_ranges(count(), static_cast<double>(tile_size()) / 2, [&](int64_t first, int64_t last, int /*worker*/) {
    for (int64_t index = first; index < last; ++index) visit((*this)[index]);
  });
}

Reducer::Reducer(const kernels::TotalKernels& kernels, const TensorInfo& x, const AxisSet& reduced,
                 ScratchLayout scratch)
    : kernels_(kernels), width_(static_cast<int64_t>(element_size(x.dtype))) {
  std::vector<Axis> axes;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    append(axes, {x.shape[axis], reduced[axis]});
    if (reduced[axis]) length_ *= x.shape[axis];
  }
  if (length_ == 1) axes.insert(axes.begin(), {1, true});
  for (int64_t size = x.size();;) {
    const auto longest = std::ranges::max_element(axes, {}, [](Axis axis) { return axis.is_reduced ? axis.size : 0; });
    const int64_t length = longest->size;
    int64_t inner = 1;
    for (auto axis = longest + 1; axis != axes.end(); ++axis) inner *= axis->size;
    const LineTiles tiles(size / length / inner, length, inner);
    const int64_t most_parts = std::min({kEnoughTiles / tiles.count(), tiles.tile_size() / kTileElements, length / 64});
    const int64_t part_length = most_parts > 1 ? round_up(ceil_divide(length, most_parts), 64) : length;
    passes_.push_back({tiles, part_length, ceil_divide(length, part_length)});

    longest->size = passes_.back().parts;
    size = size / length * longest->size;
    std::vector<Axis> left;
    for (const Axis axis : axes) append(left, axis);
    if (std::ranges::none_of(left, &Axis::is_reduced)) return;
    axes = std::move(left);
    passes_.back().totals = scratch.add<std::byte>(checked_multiply(size, kernels.total_bytes));
  }
}

void Reducer::run(const void* x, const kernels::Finish& finish, void* y, Workers& workers, std::byte* scratch) const {
  const auto* from = static_cast<const std::byte*>(x);
  for (const Pass& pass : passes_) {
    const bool is_first = &pass == &passes_.front();
    const auto total = is_first ? kernels_.total : kernels_.merge;
    const int64_t width = is_first ? width_ : kernels_.total_bytes;
    std::byte* const totals = pass.totals.in(scratch);
    const auto run_parts = [&](int64_t first, int64_t last, int /*worker*/) {
      alignas(kAlignment) std::byte last_totals[LineTiles::kMostLines * 16];
      for (int64_t index = first; index < last; ++index) {
        // A tile that is cut into parts has one group.
        auto [lines, offset, outer, column] = pass.tiles[index / pass.parts];
        const int64_t part = index % pass.parts;
        lines.length = std::min(pass.part_length, lines.length - part * pass.part_length);
        const std::byte* start = from + (offset + part * pass.part_length * lines.stride) * width;
        const int64_t place = (outer * pass.parts + part) * lines.stride + column;
        if (&pass != &passes_.back()) {
          total(start, lines, totals + place * kernels_.total_bytes);
        } else {
          total(start, lines, last_totals);
          kernels_.finish(last_totals, lines.groups * lines.columns, finish,
                          static_cast<std::byte*>(y) + place * width_);
        }
      }
    };
    workers.for_ranges(pass.tiles.count() * pass.parts,
                       static_cast<double>(ceil_divide(pass.tiles.tile_size(), pass.parts)) / 4, run_parts);
    from = totals;
  }
}

}  // namespace ferrule::cpu
