// Operators that only move elements. Their copies are planned once for each shape, or become views.
#include "ops/movement.h"

#include <cstring>

#include "cpu/steps/steps.h"
#include "kernels/rows.h"

namespace ferrule::cpu {
namespace {

// A plane of elements. Strides are in bytes.
struct Plane {
  int64_t rows;
  int64_t columns;
  int64_t from_row;
  int64_t from_column;
  int64_t to_row;
  int64_t to_column;
};

template <size_t kWidth>
void copy_each(const std::byte* from, std::byte* to, Plane plane) {
  for (int64_t row = 0; row < plane.rows; ++row) {
    for (int64_t column = 0; column < plane.columns; ++column) {
      std::memcpy(to + row * plane.to_row + column * plane.to_column,
                  from + row * plane.from_row + column * plane.from_column, kWidth);
    }
  }
}

// Where the output's innermost axis is not the input's, brings the input's next to it, so that each plane is a
// transposition and both sides are read and written in whole cache lines.
StridedWalk walk_of(const Region& region) {
  StridedWalk walk(region.sizes, {region.from.strides, region.to.strides});
  Ints sizes = walk.sizes();
  std::vector<Ints> strides{walk.strides(0), walk.strides(1)};
  const auto dense = static_cast<size_t>(std::ranges::find(strides[0], 1) - strides[0].begin());
  if (dense + 2 >= sizes.size()) return walk;
  for (Ints* list : {&sizes, &strides[0], &strides[1]}) std::swap((*list)[dense], list->end()[-2]);
  return {sizes, strides};
}

class Copy {
 public:
  Copy(const Region& region, size_t width)
      : from_(region.from), to_(region.to), walk_(walk_of(region)), width_(static_cast<int64_t>(width)) {
    const bool has_rows = walk_.sizes().size() > 1;
    const auto row_stride = [&](size_t side) { return has_rows ? walk_.strides(side).end()[-2] * width_ : 0; };
    plane_ = {has_rows ? walk_.sizes().end()[-2] : 1, walk_.row_length(), row_stride(0),
              walk_.row_stride(0) * width_,           row_stride(1),      walk_.row_stride(1) * width_};
  }

  // Where the output starts in the first input, if it is just a stretch of that.
  std::optional<size_t> view_offset(const CallShapes& call) const {
    const bool is_stretch = from_.tensor == 0 && is_dense() && plane_.columns == call.output(to_.tensor).size();
    return is_stretch ? std::optional(static_cast<size_t>(from_.offset * width_)) : std::nullopt;
  }
  size_t output() const { return to_.tensor; }

  void run(const Call& call, const kernels::RowKernels& kernels) const {
    static constexpr std::array<std::byte, 16> kZeros{};
    const std::byte* from = from_.tensor == Region::kZeros ? kZeros.data() : call.input(from_.tensor).bytes();
    std::byte* to = call.output(to_.tensor).bytes();
    const auto copy_rows = [&](int64_t first, int64_t last, int /*worker*/) {
      Plane part = plane_;
      for (int64_t row = first; row < last; row += part.rows) {
        part.rows = std::min(plane_.rows - row % plane_.rows, last - row);
        copy_plane(from + (from_.offset + walk_.row_offset(0, row)) * width_,
                   to + (to_.offset + walk_.row_offset(1, row)) * width_, part, kernels);
      }
    };
    call.workers().for_ranges(walk_.row_count(), static_cast<double>(plane_.columns) / 4, copy_rows);
  }

 private:
  bool is_dense() const { return plane_.from_column == width_ && plane_.to_column == width_; }

  void copy_plane(const std::byte* from, std::byte* to, const Plane& plane, const kernels::RowKernels& kernels) const {
    // Short rows are not worth a call each.
    if (is_dense() && width_ == 4 && plane.columns < 256) {
      kernels.copy(reinterpret_cast<const float*>(from), plane.from_row / 4, plane.rows, plane.columns,
                   reinterpret_cast<float*>(to), plane.to_row / 4);
    } else if (is_dense() && plane.columns > 4) {
      for (int64_t row = 0; row < plane.rows; ++row) {
        std::memcpy(to + row * plane.to_row, from + row * plane.from_row, static_cast<size_t>(plane.columns * width_));
      }
    } else if (width_ == 4 && plane.from_row == 4 && plane.to_column == 4 && (plane.columns > 3 || plane.rows >= 16)) {
      kernels.transpose(reinterpret_cast<const float*>(from), plane.from_column / 4, plane.columns, plane.rows,
                        reinterpret_cast<float*>(to), plane.to_row / 4);
    } else {
      (width_ == 1   ? copy_each<1>
       : width_ == 2 ? copy_each<2>
       : width_ == 4 ? copy_each<4>
       : width_ == 8 ? copy_each<8>
                     : copy_each<16>)(from, to, plane);
    }
  }

  Placement from_;
  Placement to_;
  StridedWalk walk_;
  int64_t width_;
  Plane plane_{};
};

class Movement final : public TunedOperator {
 public:
  Movement(const Node& node, const Machine& machine) : TunedOperator(node), kernels_(machine.rows) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    // Reflecting a small tensor many times over takes a region each time, and those are not worth keeping.
    const size_t most = 1024 + call.input_count() + call.output_count();
    std::vector<Copy> copies;
    static_cast<const MovementOperator&>(plain()).for_each_region(call, [&](const Region& region) {
      check_region(region, call);
      if (copies.size() > most || std::ranges::find(region.sizes, 0) != region.sizes.end()) return;
      copies.emplace_back(region, element_size(call.output().dtype));
    });
    if (copies.size() > most) return nullptr;

    std::vector<size_t> offsets(call.output_count());
    bool gives_views = true;
    for (const Copy& copy : copies) {
      const std::optional<size_t> offset = copy.view_offset(call);
      gives_views &= offset.has_value();
      offsets[copy.output()] = offset.value_or(0);
    }
    auto plan = make_plan("copy", 0, [this, copies = std::move(copies)](const Call& run) {
      for (const Copy& copy : copies) copy.run(run, kernels_);
    });
    if (gives_views) plan->view_offsets = std::move(offsets);
    return plan;
  }

 private:
  const kernels::RowKernels& kernels_;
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
    const int64_t outer = data.extent(0, axis);
    const int64_t length = data.shape[axis];
    const int64_t bytes = data.extent(axis + 1, data.rank()) * static_cast<int64_t>(element_size(data.dtype));
    // The plain kernel is better at single elements.
    const bool is_view = index_ && outer == 1;
    if (bytes <= 8 && !is_view) return nullptr;
    auto plan = make_plan("gather", 0, [outer, length, bytes](const Call& run) {
      dispatch(IndexTypes{}, run.input(1).dtype, [&]<class T>(T) {
        std::byte* to = run.output().bytes();
        for (int64_t slab = 0; slab < outer; ++slab) {
          for (const T index : run.input(1).span<T>()) {
            to = std::copy_n(run.input(0).bytes() + (slab * length + checked_index(index, length)) * bytes, bytes, to);
          }
        }
      });
    });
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
