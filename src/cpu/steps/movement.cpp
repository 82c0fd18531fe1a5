// Operators that only move elements. Their copies are planned once for each shape, or become views.
#include "ops/movement.h"

#include <bit>
#include <numeric>

#include "cpu/steps/steps.h"
#include "kernels/moves.h"
#include "ops/broadcast.h"
#include "ops/tensor/indexing.h"

namespace ferrule::cpu {
namespace {

// A region's axes in the output's order. The walk's two innermost axes are the planes that a kernel copies.
StridedWalk walk_of(const Ints& sizes, const Ints& from, const Ints& to) {
  Ints order = identity_permutation(sizes.size());
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t axis) { return std::abs(to[static_cast<size_t>(axis)]); });
  return {permuted(sizes, order), {permuted(from, order), permuted(to, order)}};
}

// Where the output's innermost axis is not the input's, brings the input's next to it, so that each plane is a
// transposition and both sides are read and written in whole cache lines.
StridedWalk with_transposed_planes(const StridedWalk& walk) {
  Ints sizes = walk.sizes();
  std::vector<Ints> strides{walk.strides(0), walk.strides(1)};
  const auto dense = std::ranges::find(strides[0], 1) - strides[0].begin();
  if (dense + 2 >= std::ssize(sizes)) return walk;
  for (Ints* list : {&sizes, &strides[0], &strides[1]}) {
    std::rotate(list->begin() + dense, list->begin() + dense + 1, list->end() - 1);
  }
  return {sizes, strides};
}

class Copy {
 public:
  Copy(const Region& region, size_t width, kernels::Isa isa)
      : from_(region.from.tensor),
        to_(region.to.tensor),
        width_(static_cast<int64_t>(width)),
        from_offset_(region.from.offset * width_),
        to_offset_(region.to.offset * width_),
        walk_(walk_of(region.sizes, region.from.strides, region.to.strides)) {
    join_short_rows();
    walk_ = with_transposed_planes(walk_);
    copy_ = kernels::plane_copy(isa, static_cast<size_t>(width_));
    const bool has_rows = walk_.sizes().size() > 1;
    const auto row_stride = [&](size_t side) { return has_rows ? walk_.strides(side).end()[-2] : 0; };
    plane_ = {has_rows ? walk_.sizes().end()[-2] : 1,
              walk_.row_length(),
              row_stride(0),
              walk_.row_stride(0),
              row_stride(1),
              walk_.row_stride(1)};
  }

  // Where the output starts in the first input, if it is just a stretch of that.
  std::optional<size_t> view_offset(const CallShapes& call) const {
    const bool is_stretch =
        from_ == 0 && is_dense() && static_cast<size_t>(plane_.columns * width_) == call.output(to_).byte_size();
    return is_stretch ? std::optional(static_cast<size_t>(from_offset_)) : std::nullopt;
  }

  size_t output() const { return to_; }

  void run(const Call& call) const {
    alignas(16) static constexpr std::array<std::byte, 16> kZeros{};
    const std::byte* from = (from_ == Region::kZeros ? kZeros.data() : call.input(from_).bytes()) + from_offset_;
    std::byte* to = call.output(to_).bytes() + to_offset_;
    const double cost = static_cast<double>(width_) / 16;
    // Threads share the rows, unless there is one plane and it has few.
    if (walk_.row_count() == plane_.rows && plane_.rows < std::min<int64_t>(plane_.columns, 64)) {
      const auto copy_columns = [&](int64_t first, int64_t last, int /*worker*/) {
        kernels::Plane part = plane_;
        part.columns = last - first;
        copy_(from + first * part.from_column * width_, to + first * part.to_column * width_, part);
      };
      return call.workers().for_ranges(plane_.columns, cost * static_cast<double>(plane_.rows), copy_columns);
    }
    call.workers().for_ranges(walk_.row_count(), cost * static_cast<double>(plane_.columns),
                              [&](int64_t first, int64_t last, int /*worker*/) { copy_rows(from, to, first, last); });
  }

 private:
  bool is_dense() const { return walk_.row_stride(0) == 1 && walk_.row_stride(1) == 1; }

  // A dense row of a few bytes moves as one element.
  void join_short_rows() {
    const int64_t length = walk_.row_length();
    const int64_t bytes = length * width_;
    if (!is_dense() || walk_.sizes().size() < 2 || bytes > 16 || !std::has_single_bit(static_cast<size_t>(bytes)))
      return;
    std::vector<Ints> strides{walk_.strides(0), walk_.strides(1)};
    for (Ints& list : strides) {
      list.pop_back();
      if (std::ranges::any_of(list, [&](int64_t stride) { return stride % length != 0; })) return;
      for (int64_t& stride : list) stride /= length;
    }
    walk_ = {Ints(walk_.sizes().begin(), walk_.sizes().end() - 1), strides};
    width_ = bytes;
  }

  // Finding a row takes divisions, so the planes along the next axis out follow it by steps.
  void copy_rows(const std::byte* from, std::byte* to, int64_t row, int64_t last) const {
    const bool has_planes = walk_.sizes().size() > 2;
    const int64_t stack = plane_.rows * (has_planes ? walk_.sizes().end()[-3] : 1);
    const int64_t from_step = has_planes ? walk_.strides(0).end()[-3] : 0;
    const int64_t to_step = has_planes ? walk_.strides(1).end()[-3] : 0;
    while (row < last) {
      int64_t source = walk_.row_offset(0, row);
      int64_t target = walk_.row_offset(1, row);
      const int64_t skipped = row % plane_.rows;
      const int64_t end = std::min(last, skipped > 0 ? row - skipped + plane_.rows : row - row % stack + stack);
      for (kernels::Plane part = plane_; row < end; row += part.rows, source += from_step, target += to_step) {
        part.rows = std::min(plane_.rows, end - row);
        copy_(from + source * width_, to + target * width_, part);
      }
    }
  }

  size_t from_;
  size_t to_;
  int64_t width_;
  int64_t from_offset_;  // in bytes
  int64_t to_offset_;
  StridedWalk walk_;
  kernels::PlaneCopy copy_;
  kernels::Plane plane_{};
};

class Movement final : public TunedOperator {
 public:
  Movement(const Node& node, const Machine& machine) : TunedOperator(node), isa_(machine.isa) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    // Reflecting a small tensor many times over takes a region each time, and those are not worth keeping.
    const size_t most = 1024 + call.input_count() + call.output_count();
    std::vector<Copy> copies;
    static_cast<const MovementOperator&>(plain()).for_each_region(call, [&](const Region& region) {
      check_region(region, call);
      if (copies.size() > most || std::ranges::find(region.sizes, 0) != region.sizes.end()) return;
      copies.emplace_back(region, element_size(call.output().dtype), isa_);
    });
    if (copies.size() > most) return nullptr;

    std::vector<size_t> offsets(call.output_count());
    bool gives_views = true;
    for (const Copy& copy : copies) {
      const std::optional<size_t> offset = copy.view_offset(call);
      gives_views &= offset.has_value();
      offsets[copy.output()] = offset.value_or(0);
    }
    auto plan = make_plan("copy", 0, [copies = std::move(copies)](const Call& run) {
      for (const Copy& copy : copies) copy.run(run);
    });
    if (gives_views) plan->view_offsets = std::move(offsets);
    return plan;
  }

 private:
  kernels::Isa isa_;
};

class Gather final : public TunedOperator {
 public:
  explicit Gather(const Node& node) : TunedOperator(node), axis_(node.attributes.get<int64_t>("axis")) {
    if (node.input(1)->fact.shape() == Shape() || node.input(1)->fact.shape() == Shape{1})
      index_ = integers_of(node.input(1));
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& data = call.input(0);
    const size_t axis = checked_axis(axis_, data.rank());
    const int64_t length = data.shape[axis];
    const int64_t bytes = data.extent(axis + 1, data.rank()) * static_cast<int64_t>(element_size(data.dtype));
    const bool is_view = index_ && data.extent(0, axis) == 1;
    auto plan = make_plan(
        "gather", 0, [axis](const Call& run) { take(run.input(0), axis, run.input(1), run.output(), run.workers()); });
    if (is_view) plan->view_offsets = {static_cast<size_t>(checked_index(index_->front(), length) * bytes)};
    return plan;
  }

 private:
  int64_t axis_;
  std::optional<Ints> index_;  // where it is one constant
};

// Lists of sizes are worked out once for a shape, so planning would only add to their cost.
bool is_worth_planning(const Fact& output) {
  const bool is_sizes = output.dtype == DType::Int64 && output.dims && output.dims->size() <= 1;
  return output.is_tensor() && output.dtype != DType::String && !is_sizes;
}

}  // namespace

Tuned tune_movement(const Node& node, const Lowering& lowering) {
  if (dynamic_cast<const MovementOperator*>(node.op.get()) == nullptr || !is_worth_planning(node.output()->fact))
    return nullptr;
  return std::make_shared<Movement>(node, lowering.machine);
}

Tuned tune_gather(const Node& node, const Lowering& /*lowering*/) {
  return node.is("Gather") && is_worth_planning(node.output()->fact) ? std::make_shared<Gather>(node) : nullptr;
}

}  // namespace ferrule::cpu
