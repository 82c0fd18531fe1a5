// Operators whose output sizes depend on the data.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/convert.h"
#include "ops/families.h"
#include "ops/nn/scratch.h"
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

Tensor differs_from_zero(const TensorView& numbers) {
  Tensor truths = allocate_tensor(DType::Bool, numbers.shape);
  dispatch(NumberTypes{}, numbers.dtype, [&]<class T>(T) {
    // Pieces of a fixed length become vector code.
    constexpr int64_t kPiece = 64;
    const auto [from, to, count] =
        std::tuple(numbers.data<T>(), TensorView(truths).data<std::uint8_t>(), numbers.size());
    int64_t first = 0;
    for (; first + kPiece <= count; first += kPiece) {
      std::uint8_t piece[kPiece];
      for (int64_t i = 0; i < kPiece; ++i) piece[i] = from[first + i] != 0 ? 1 : 0;
      std::memcpy(to + first, piece, kPiece);
    }
    for (; first < count; ++first) to[first] = from[first] != 0 ? 1 : 0;
  });
  return truths;
}

// One boolean for each element. Any byte but zero is true.
Tensor is_nonzero(const TensorView& view) {
  const TensorView parts = real_parts(view);
  if (view.dtype == DType::String) {
    Tensor truths = allocate_tensor(DType::Bool, view.shape);
    std::ranges::transform(view.span<std::string>(), truths.data<bool>(),
                           [](const auto& text) { return !text.empty(); });
    return truths;
  }
  if (view.dtype == DType::Bool || types::kBytes.contains(view.dtype))
    return in_dtype({DType::Bool, view.shape, view.memory}, DType::Bool);
  Tensor of_parts = types::kNumbers.contains(parts.dtype) && !types::kHalves.contains(parts.dtype)
                        ? differs_from_zero(parts)
                        : converted(parts, DType::Bool);
  if (parts.dtype == view.dtype) return of_parts;
  // Read as one 16-bit number, a pair of booleans is nonzero if either is.
  return converted({DType::UInt16, view.shape, of_parts.raw_data()}, DType::Bool);
}

int64_t count_true(std::span<const std::uint8_t> truths) {
  constexpr size_t kPiece = 128;
  int64_t count = 0;
  for (; truths.size() >= kPiece; truths = truths.subspan(kPiece)) {
    std::uint8_t in_piece = 0;
    for (size_t i = 0; i < kPiece; ++i) in_piece += truths[i] != 0 ? 1 : 0;
    count += in_piece;
  }
  return count + std::ssize(truths) - std::ranges::count(truths, 0);
}

// Writes the positions of the true ones up to `end`, and gives where it stopped. It has no branch on a single truth.
int64_t* list_true(const std::uint8_t* truths, int64_t count, int64_t* next, const int64_t* end) {
  constexpr int64_t kPiece = 8;
  int64_t first = 0;
  for (; first + kPiece <= count && end - next >= kPiece; first += kPiece) {
    std::uint64_t piece = 0;
    std::memcpy(&piece, truths + first, kPiece);
    if (piece == 0) continue;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kPiece; ++i) {
      *next = first + i;
      next += truths[first + i] != 0 ? 1 : 0;
    }
  }
  for (; first < count && next < end; ++first) {
    *next = first;
    next += truths[first] != 0 ? 1 : 0;
  }
  return next;
}

Tensor positions_of_true(const TensorView& booleans) {
  Tensor positions = index_list(count_true(booleans.span<std::uint8_t>()));
  const std::span<int64_t> list = entries(positions);
  list_true(booleans.data<std::uint8_t>(), booleans.size(), list.data(), list.data() + list.size());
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
    const Tensor booleans = is_nonzero(call.input(0));
    const std::span<const std::uint8_t> truths = TensorView(booleans).span<std::uint8_t>();
    const int64_t count = count_true(truths);
    const auto rank = static_cast<int64_t>(shape.rank());
    Tensor coordinates = allocate_tensor(DType::Int64, {rank, count});
    if (rank == 0 || count == 0) return call.set_output(0, coordinates);
    // A row at a time, since its elements share all coordinates but the last.
    int64_t* const last_axis = coordinates.data<int64_t>() + (rank - 1) * count;
    const int64_t length = shape.end()[-1];
    std::array<int64_t, Shape::kMaxRank> row{};
    for (int64_t start = 0, done = 0; done < count && start < std::ssize(truths); start += length) {
      const int64_t found = list_true(&truths[start], length, last_axis + done, last_axis + count) - last_axis - done;
      for (int64_t axis = 0; axis + 1 < rank; ++axis)
        std::fill_n(last_axis - (rank - 1 - axis) * count + done, found, row[axis]);
      for (size_t axis = shape.rank() - 1; axis-- > 0;) {
        if (++row[axis] < shape[axis]) break;
        row[axis] = 0;
      }
      done += found;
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
    const Tensor positions = positions_of_true(call.input(1));
    if (positions.size() > 0) checked_index(entries(positions).back(), data.shape[axis_of(data)]);
    give_selection(call, positions);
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

// An unsigned number that orders as compare_runs does.
template <class T>
std::uint64_t sort_key(T value) {
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63U;
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<std::uint64_t>(static_cast<double>(std::abs(value)));
    return std::isnan(value) ? UINT64_MAX : value < 0 ? kSign - bits : kSign + bits;
  } else {
    return static_cast<std::uint64_t>(value) + (std::is_signed_v<T> ? kSign : 0);
  }
}

// Sorts both lists by the keys, a digit at a time from the lowest that differs, and keeps the order of equal ones.
void radix_sort(std::span<std::uint64_t> keys, std::span<int64_t> items) {
  constexpr int kBits = 10;
  constexpr std::uint64_t kMask = (1U << kBits) - 1;
  const std::uint64_t least = std::ranges::min(keys);
  std::uint64_t differing = 0;
  for (std::uint64_t& key : keys) differing |= key -= least;
  const Scratch<std::uint64_t> spare_keys(std::ssize(keys));
  const Scratch<int64_t> spare_items(std::ssize(keys));
  for (int shift = std::countr_zero(differing); shift < 64 && differing >> shift != 0; shift += kBits) {
    std::array<int64_t, kMask + 1> places{};
    for (const std::uint64_t key : keys) ++places[key >> shift & kMask];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), int64_t{0});
    for (size_t i = 0; i < keys.size(); ++i) {
      const int64_t place = places[keys[i] >> shift & kMask]++;
      spare_keys.data()[place] = keys[i];
      spare_items.data()[place] = items[i];
    }
    std::copy_n(spare_keys.data(), keys.size(), keys.begin());
    std::copy_n(spare_items.data(), keys.size(), items.begin());
  }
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

  // Sorts the slices' numbers, which rise at first, and gives a key for each place that is the same for equal slices.
  Scratch<std::uint64_t> sort(std::span<int64_t> slices) const {
    const Scratch<std::uint64_t> keys(std::ssize(slices));
    if (around_.outer == 1 && around_.inner == 1 && elements_.dtype != DType::String && slices.size() > 64) {
      dispatch(NumberTypes{}, elements_.dtype,
               [&]<class T>(T) { std::ranges::transform(elements_.span<T>(), keys.data(), sort_key<T>); });
      radix_sort({keys.data(), slices.size()}, slices);
      return keys;
    }
    std::sort(slices.begin(), slices.end(), [&](int64_t a, int64_t b) {
      const int sign = compare(a, b);
      return sign != 0 ? sign < 0 : a < b;
    });
    for (size_t i = 0; i < slices.size(); ++i) {
      keys.data()[i] = i > 0 && compare(slices[i - 1], slices[i]) == 0 ? keys.data()[i - 1] : i;
    }
    return keys;
  }

 private:
  int compare(int64_t a, int64_t b) const {
    int order = 0;
    for (int64_t block = 0; order == 0 && block < around_.outer; ++block) {
      const int64_t first = block * around_.length;
      order = compare_runs_(elements_.memory, (first + a) * around_.inner, (first + b) * around_.inner, around_.inner);
    }
    return order;
  }

  AroundAxis around_;
  TensorView elements_;
  Tensor zeros_and_ones_;
  int (*compare_runs_)(const void*, int64_t, int64_t, int64_t) = compare_runs<std::string>;
};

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
    std::iota(sorted.begin(), sorted.end(), 0);
    const Scratch<std::uint64_t> keys = order.sort(sorted);

    // Each slice's leader is the first slice that equals it.
    const Tensor leader_list = index_list(std::ssize(sorted));
    const std::span<int64_t> leaders = entries(leader_list);
    int64_t group_count = 0;
    for (size_t i = 0; i < sorted.size(); ++i) {
      const bool leads = i == 0 || keys.data()[i] != keys.data()[i - 1];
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
