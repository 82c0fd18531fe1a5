// Operators whose output sizes depend on the data.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/convert.h"
#include "ops/families.h"
#include "ops/tensor/arguments.h"
#include "ops/tensor/indexing.h"

namespace ferrule {
namespace {

Tensor index_list(int64_t count) {
  return allocate_tensor(DType::Int64, {count});
}

std::span<int64_t> entries(const Tensor& list) {
  return TensorView(list).span<int64_t>();
}

// A complex tensor as a list of its real and imaginary parts. Any other stays as it is.
TensorView real_parts(const TensorView& view) {
  if (view.dtype != DType::Complex64 && view.dtype != DType::Complex128) return view;
  return {view.dtype == DType::Complex64 ? DType::Float32 : DType::Float64, {2 * view.size()}, view.memory};
}

// One boolean for each element.
Tensor is_nonzero(const TensorView& view) {
  const TensorView parts = real_parts(view);
  if (view.dtype == DType::String) {
    Tensor truths = allocate_tensor(DType::Bool, view.shape);
    std::ranges::transform(view.span<std::string>(), truths.data<bool>(),
                           [](const auto& text) { return !text.empty(); });
    return truths;
  }
  Tensor of_parts = converted(parts, DType::Bool);
  if (parts.dtype == view.dtype) return of_parts;
  // Read as one 16-bit number, a pair of booleans is nonzero if either is.
  return converted({DType::UInt16, view.shape, of_parts.raw_data()}, DType::Bool);
}

Tensor positions_of_true(const TensorView& booleans) {
  const std::span<const std::uint8_t> truths = booleans.span<std::uint8_t>();
  Tensor positions = index_list(booleans.size() - std::ranges::count(truths, 0));
  auto* next = positions.data<int64_t>();
  // Each position is written, and kept only if it is true, since a branch could not be predicted.
  const int64_t* end = next + positions.size();
  for (size_t i = 0; next != end; ++i) {
    *next = static_cast<int64_t>(i);
    next += truths[i] != 0 ? 1 : 0;
  }
  return positions;
}

class NonZero final : public Operator {
 public:
  void infer_types(const Inference& node) const override { node.set_dtype(0, DType::Int64); }

  void infer_shapes(const Inference& node) const override {
    node.set_dims(0, {node.input(0).dims ? std::ssize(node.dims(0)) : Dim(), Dim()});
  }

  void run(const Call& call) const override {
    const Shape& shape = call.input(0).shape;
    const Tensor positions = positions_of_true(is_nonzero(call.input(0)));
    const int64_t count = std::ssize(entries(positions));
    Tensor coordinates = allocate_tensor(DType::Int64, {static_cast<int64_t>(shape.rank()), count});
    for (size_t axis = shape.rank(); axis-- > 0;) {
      int64_t* coordinate = coordinates.data<int64_t>() + axis * count;
      const int64_t size = shape[axis];
      // The positions ascend, so most are in the line of the one before, and need no division.
      int64_t line = 0;
      for (int64_t& position : entries(positions)) {
        if (position - line * size >= size) line = position / size;
        *coordinate++ = position - line * size;
        position = line;
      }
    }
    call.set_output(0, coordinates);
  }
};

// Keeps some positions along an axis, or without one, along the flattened input.
class Selecting : public Operator {
 public:
  explicit Selecting(const Node& node) {
    if (const auto* axis = node.attributes.find<int64_t>("axis")) axis_ = *axis;
  }

 protected:
  void infer_selection(const Inference& node) const {
    if (!axis_) return set_rank(node, 0, 1);
    if (!node.input(0).dims) return;
    Dims dims = node.dims(0);
    dims[checked_axis(*axis_, dims.size())] = Dim();
    node.set_dims(0, std::move(dims));
  }

  TensorView data_of(const Call& call) const {
    const TensorView& input = call.input(0);
    return axis_ ? input : TensorView(input.dtype, {input.size()}, input.memory);
  }
  size_t axis_of(const TensorView& data) const { return checked_axis(axis_.value_or(0), data.rank()); }

  void give_selection(const Call& call, const TensorView& positions) const {
    const TensorView data = data_of(call);
    Ints sizes = data.shape.to_vector();
    sizes[axis_of(data)] = positions.size();
    const Tensor output = allocate_tensor(data.dtype, sizes);
    take(data, axis_of(data), positions, output, call.workers());
    call.set_output(0, output);
  }

 private:
  std::optional<int64_t> axis_;
};

class Compress final : public Selecting {
 public:
  using Selecting::Selecting;

  void infer_types(const Inference& node) const override {
    node.check_dtype(1, DType::Bool);
    node.set_dtype(0, node.dtype(0));
  }

  void infer_shapes(const Inference& node) const override {
    if (node.input(1).dims) node.dims(1, 1);
    infer_selection(node);
  }

  void run(const Call& call) const override {
    const TensorView data = data_of(call);
    give_selection(call, checked_indices(positions_of_true(call.input(1)), data.shape[axis_of(data)]));
  }
};

// Negative, zero or positive, as `a` sorts before, with or after `b`. NaNs are equal, and come last.
template <class T>
int compare_runs(const void* elements, int64_t a, int64_t b, int64_t length) {
  const T* x = static_cast<const T*>(elements) + a;
  const T* y = static_cast<const T*>(elements) + b;
  for (int64_t i = 0; i < length; ++i) {
    if (x[i] < y[i]) return -1;
    if (y[i] < x[i]) return 1;
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(x[i]) != std::isnan(y[i])) return std::isnan(x[i]) ? 1 : -1;
    }
  }
  return 0;
}

// Orders the slices along an axis by their elements.
class SliceOrder {
 public:
  SliceOrder(const TensorView& data, size_t axis) : around_(data, axis), elements_(real_parts(data)) {
    if (elements_.dtype != data.dtype) around_.inner *= 2;
    if (data.size() == 0) around_.outer = 0;
    if (data.dtype == DType::Bool) {
      zeros_and_ones_ = converted(data, DType::UInt8);
      elements_ = zeros_and_ones_;
    }
    if (data.dtype == DType::String) return;
    dispatch(NumberTypes{}, elements_.dtype, [&]<class T>(T) { compare_runs_ = compare_runs<T>; });
  }

  int compare(int64_t a, int64_t b) const {
    int order = 0;
    for (int64_t block = 0; order == 0 && block < around_.outer; ++block) {
      const int64_t first = block * around_.length;
      order = compare_runs_(elements_.memory, (first + a) * around_.inner, (first + b) * around_.inner, around_.inner);
    }
    return order;
  }

 private:
  AroundAxis around_;
  TensorView elements_;
  Tensor zeros_and_ones_;
  int (*compare_runs_)(const void*, int64_t, int64_t, int64_t) = compare_runs<std::string>;
};

// Orders the positions of integers whose range is not much larger than their count, as labels are. False for others.
bool sort_by_counting(const TensorView& data, std::span<int64_t> sorted) {
  if (!types::kIntegers.contains(data.dtype) || data.dtype == DType::UInt64 || sorted.empty()) return false;
  const Tensor list = converted(data, DType::Int64);
  const std::span<const int64_t> values = entries(list);
  const auto [least, most] = std::ranges::minmax(values);
  if (static_cast<std::uint64_t>(most) - static_cast<std::uint64_t>(least) > 4 * values.size()) return false;
  const Tensor start_list(DType::Int64, {most - least + 2});
  const std::span<int64_t> starts = entries(start_list);
  for (const int64_t value : values) ++starts[value - least + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (size_t i = 0; i < values.size(); ++i) sorted[starts[values[i] - least]++] = static_cast<int64_t>(i);
  return true;
}

class Unique final : public Selecting {
 public:
  explicit Unique(const Node& node) : Selecting(node), is_sorted_(node.attributes.flag("sorted")) {}

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.dtype(0));
    for (size_t index = 1; index < 4; ++index) node.set_dtype(index, DType::Int64);
  }

  void infer_shapes(const Inference& node) const override {
    infer_selection(node);
    for (size_t index = 1; index < 4; ++index) set_rank(node, index, 1);
  }

  void run(const Call& call) const override {
    const TensorView data = data_of(call);
    const SliceOrder order(data, axis_of(data));
    const Tensor sorted_list = index_list(data.shape[axis_of(data)]);
    const std::span<int64_t> sorted = entries(sorted_list);
    if (data.size() != std::ssize(sorted) || !sort_by_counting(data, sorted)) {
      std::iota(sorted.begin(), sorted.end(), 0);
      std::sort(sorted.begin(), sorted.end(), [&](int64_t a, int64_t b) {
        const int sign = order.compare(a, b);
        return sign != 0 ? sign < 0 : a < b;
      });
    }

    // Each slice's leader is the first slice that equals it.
    const Tensor leader_list = index_list(std::ssize(sorted));
    const std::span<int64_t> leaders = entries(leader_list);
    int64_t group_count = 0;
    for (size_t i = 0; i < sorted.size(); ++i) {
      const bool leads = i == 0 || order.compare(sorted[i - 1], sorted[i]) != 0;
      leaders[sorted[i]] = leads ? sorted[i] : leaders[sorted[i - 1]];
      group_count += leads ? 1 : 0;
    }
    if (!is_sorted_) std::iota(sorted.begin(), sorted.end(), 0);
    give_groups(call, sorted, leaders, group_count);
  }

 private:
  // Groups are numbered as their leaders come in `slices`, where each comes before its followers.
  void give_groups(const Call& call, std::span<const int64_t> slices, std::span<const int64_t> leaders,
                   int64_t group_count) const {
    Tensor firsts = index_list(group_count);
    Tensor inverse = index_list(std::ssize(slices));
    Tensor counts(DType::Int64, {group_count});
    auto* group_of = inverse.data<int64_t>();
    int64_t next_group = 0;
    for (const int64_t slice : slices) {
      if (leaders[slice] == slice) {
        firsts.data<int64_t>()[next_group] = slice;
        group_of[slice] = next_group++;
      }
      group_of[slice] = group_of[leaders[slice]];
      ++counts.data<int64_t>()[group_of[slice]];
    }
    give_selection(call, firsts);
    call.set_output(1, firsts);
    call.set_output(2, inverse);
    call.set_output(3, counts);
  }

  bool is_sorted_;
};

}  // namespace

OperatorFamily select_operators() {
  return {
      {.name = "NonZero", .since = 9, .traits = kAnyRank, .make = make<NonZero>},
      {.name = "Compress",
       .since = 9,
       .inputs = {2},
       .traits = kAnyRank,
       .make = make<Compress>,
       .attributes = {"axis:int"}},
      {.name = "Unique",
       .since = 11,
       .outputs = {1, 4},
       .traits = kWidenHalves | kAnyRank,
       .make = make<Unique>,
       .attributes = {"axis:int sorted:flag=1"}},
  };
}

}  // namespace ferrule
