// ArgMax, ArgMin, Hardmax and TopK.
#include "kernels/ranking.h"

#include <cstring>

#include "cpu/steps/reducer.h"
#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

static_assert(LineTiles::kMostLines <= kernels::kMostRankedColumns);

int64_t width_of(const TensorInfo& x) {
  return static_cast<int64_t>(element_size(x.dtype));
}

// Nothing where the plain kernel has a scalar or an error to deal with.
std::optional<AroundAxis> lines_of(const TensorInfo& x, int64_t axis) {
  if (x.rank() == 0 || x.size() == 0) return std::nullopt;
  const AroundAxis around(x, checked_axis(axis, x.rank()));
  return around.length <= kernels::kLongestRankedLine ? std::optional(around) : std::nullopt;
}

class ArgExtreme final : public TunedOperator {
 public:
  ArgExtreme(const Node& node, kernels::ExtremeKernel search)
      : TunedOperator(node),
        search_(search),
        axis_(node.attributes.get<int64_t>("axis")),
        prefers_last_(node.attributes.flag("select_last_index")) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const std::optional<AroundAxis> around = lines_of(call.input(0), axis_);
    if (!around) return nullptr;
    return make_plan("search", 0, [this, tiles = LineTiles(*around)](const Call& run) {
      const TensorView& x = run.input(0);
      tiles.for_each(run.workers(), [&](const LineTiles::Tile& tile) {
        search_(x.bytes() + tile.offset * width_of(x), tile.lines, prefers_last_,
                run.output().data<int64_t>() + tile.outer * tile.lines.stride + tile.column);
      });
    });
  }

 private:
  kernels::ExtremeKernel search_;
  int64_t axis_;
  bool prefers_last_;
};

class Hardmax final : public TunedOperator {
 public:
  // Before opset 13 the axes from `axis` on count as one.
  Hardmax(const Node& node, kernels::ExtremeKernel search)
      : TunedOperator(node), search_(search), axis_(node.attributes.get<int64_t>("axis")), flattens_(node.opset < 13) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    std::optional<AroundAxis> around = lines_of(call.input(0), axis_);
    if (around && flattens_) around->length *= std::exchange(around->inner, 1);
    if (!around || around->length > kernels::kLongestRankedLine) return nullptr;
    return make_plan("search", 0, [this, tiles = LineTiles(*around)](const Call& run) {
      tiles.for_each(run.workers(), [&](const LineTiles::Tile& tile) {
        dispatch(FloatTypes(), run.output().dtype, [&]<class T>(T) {
          mark(run.input(0).data<T>() + tile.offset, tile.lines, run.output().data<T>() + tile.offset);
        });
      });
    });
  }

 private:
  template <class T>
  void mark(const T* x, const kernels::LineGroups& lines, T* y) const {
    std::array<int64_t, LineTiles::kMostLines> positions;
    search_(x, lines, false, positions.data());
    if (lines.columns == lines.stride) {
      std::fill_n(y, lines.groups * lines.group_stride, 0);
    } else {
      for (int64_t row = 0; row < lines.length; ++row) std::fill_n(y + row * lines.stride, lines.columns, 0);
    }
    const int64_t* position = positions.data();
    for (int64_t group = 0; group < lines.groups; ++group) {
      for (int64_t i = 0; i < lines.columns; ++i) y[group * lines.group_stride + *position++ * lines.stride + i] = 1;
    }
  }

  kernels::ExtremeKernel search_;
  int64_t axis_;
  bool flattens_;
};

class TopPlan final : public Plan {
 public:
  TopPlan(kernels::TopKernel search, const AroundAxis& from, const AroundAxis& to, bool finds_largest,
          const CallShapes& call)
      : Plan("top"),
        search_(search),
        from_(from),
        to_(to),
        line_{from.length, from.inner, to.length, finds_largest},
        // A lone line stays with the caller.
        room_(ScratchLayout(*this).add<std::byte>(from.length * kernels::top_scratch_bytes(width_of(call.input(0))),
                                                  from.line_count() > 1 ? call.worker_count() : 1)) {}

  void run(const Call& call, std::byte* scratch) const override {
    const int64_t width = width_of(call.input(0));
    const auto cost = static_cast<double>(from_.length + 32 * to_.length);
    call.workers().for_ranges(from_.line_count(), cost, [&](int64_t first, int64_t last, int worker) {
      for (int64_t line = first; line < last; ++line) {
        const int64_t start = to_.line_start(line);
        search_(call.input(0).bytes() + from_.line_start(line) * width, line_, room_.in(scratch, worker),
                call.output().bytes() + start * width,
                call.has_output(1) ? call.output(1).data<int64_t>() + start : nullptr);
      }
    });
  }

 private:
  kernels::TopKernel search_;
  AroundAxis from_;
  AroundAxis to_;
  kernels::TopLine line_;
  ScratchPart<std::byte> room_;
};

class TopK final : public TunedOperator {
 public:
  TopK(const Node& node, kernels::TopKernel search)
      : TunedOperator(node),
        search_(search),
        axis_(node.attributes.get<int64_t>("axis")),
        finds_largest_(node.attributes.flag("largest")) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const std::optional<AroundAxis> from = lines_of(call.input(0), axis_);
    if (!from) return nullptr;
    return std::make_unique<TopPlan>(search_, *from, *lines_of(call.output(), axis_), finds_largest_, call);
  }

 private:
  kernels::TopKernel search_;
  int64_t axis_;
  bool finds_largest_;
};

}  // namespace

Tuned tune_ranking(const Node& node, const Lowering& lowering) {
  if (!is_one_of(node, {"ArgMax", "ArgMin", "Hardmax", "TopK"})) return nullptr;
  const DType dtype = node.input(0)->fact.dtype;
  if (node.is("TopK")) {
    const kernels::TopKernel search = kernels::find_top_search(lowering.machine.isa, dtype);
    return search != nullptr ? std::make_shared<TopK>(node, search) : nullptr;
  }
  const kernels::ExtremeKernel search = kernels::find_extreme_search(lowering.machine.isa, !node.is("ArgMin"), dtype);
  if (search == nullptr) return nullptr;
  if (node.is("Hardmax")) return std::make_shared<Hardmax>(node, search);
  return std::make_shared<ArgExtreme>(node, search);
}

}  // namespace ferrule::cpu
