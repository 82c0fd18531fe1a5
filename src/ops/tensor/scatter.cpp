// Copies of a tensor with some elements changed. Updates apply in order, so a repeated index has one outcome.
#include <complex>
#include <cstring>

#include "base/convert.h"
#include "base/memory.h"
#include "ops/families.h"
#include "ops/math/binary.h"
#include "ops/math/scalar.h"
#include "ops/tensor/arguments.h"
#include "ops/tensor/elements.h"
#include "ops/tensor/indexing.h"

namespace ferrule {
namespace {

enum class Reduction { None, Add, Mul, Max, Min, Mean };

using CommonTypes = TypeList<float, double, std::int32_t, std::int64_t>;
constexpr DTypeSet kComplex{DType::Complex64, DType::Complex128};

DTypeSet dtypes_for(Reduction reduction) {
  if (reduction == Reduction::Mean) return types::kNumbers;
  const DTypeSet ordered = types::kNumbers | DType::Bool;
  return reduction == Reduction::Add || reduction == Reduction::Mul ? ordered | kComplex : ordered;
}

template <class T>
RowKernel complex_kernel(Reduction reduction) {
  if (reduction == Reduction::Add) return combine_row<std::plus<>, std::complex<T>>;
  return combine_row<std::multiplies<>, std::complex<T>>;
}

RowKernel kernel_for(Reduction reduction, DType dtype) {
  if (dtype == DType::Complex64) return complex_kernel<float>(reduction);
  if (dtype == DType::Complex128) return complex_kernel<double>(reduction);
  // For booleans, adding is "or" and multiplying is "and".
  switch (reduction) {
    case Reduction::Add: return (dtype == DType::Bool ? kMax : kAdd).kernel_for(dtype);
    case Reduction::Mul: return (dtype == DType::Bool ? kMin : kMul).kernel_for(dtype);
    default: return (reduction == Reduction::Max ? kMax : kMin).kernel_for(dtype);
  }
}

void reduce(RowKernel kernel, const Slices& slices, const TensorView& updates, const TensorView& data) {
  Row row{.length = slices.length, .strides = {1, 1, 1}};
  slices.for_each_block(0, slices.count, [&](int64_t /*first*/, std::span<const int64_t> positions) {
    for (const int64_t position : positions) {
      row.starts[0] = row.starts[2] = position * slices.length;
      kernel(data.memory, updates.memory, data.memory, row);
      row.starts[1] += slices.length;
    }
  });
}

// The common types need no call for each slice.
template <class T>
void reduce_numbers(Reduction reduction, const Slices& slices, const T* updates, T* data) {
  slices.for_each_block(0, slices.count, [&](int64_t first, std::span<const int64_t> positions) {
    const auto combine = [&, values = data](auto function) {
      // A loop of a fixed length on copies becomes vector code.
      constexpr int64_t kPiece = 16 / sizeof(T);
      const int64_t length = slices.length;
      const T* update = updates + first * length;
      for (const int64_t position : positions) {
        T* row = values + position * length;
        int64_t done = 0;
        for (; done + kPiece <= length; done += kPiece) {
          T piece[kPiece];
          T others[kPiece];
          std::memcpy(piece, row + done, sizeof(piece));
          std::memcpy(others, update + done, sizeof(others));
          for (int64_t i = 0; i < kPiece; ++i) piece[i] = function(piece[i], others[i]);
          std::memcpy(row + done, piece, sizeof(piece));
        }
        for (; done < length; ++done) row[done] = function(row[done], update[done]);
        update += length;
      }
    };
    if (reduction == Reduction::Add) combine(scalar::kAdd);
    if (reduction == Reduction::Mul) combine(scalar::kMultiply);
    if (reduction == Reduction::Max) combine(scalar::kMax);
    if (reduction == Reduction::Min) combine(scalar::kMin);
  });
}

// Totals are wide enough never to overflow. Integers round down.
template <class T>
void average(const Slices& slices, const TensorView& updates, const TensorView& data) {
  struct Group {
    std::conditional_t<std::is_integral_v<T>, __int128, long double> total;
    int64_t count;
  };
  const std::shared_ptr<void> memory = allocate_buffer(data.size() * sizeof(Group));
  auto* groups = static_cast<Group*>(memory.get());
  T* values = data.data<T>();
  for (int64_t i = 0; i < data.size(); ++i) groups[i] = {values[i], 1};
  const T* update = updates.data<T>();
  slices.for_each_block(0, slices.count, [&](int64_t /*first*/, std::span<const int64_t> positions) {
    for (const int64_t position : positions) {
      for (Group& group : std::span(groups + position * slices.length, slices.length)) {
        group = {group.total + *update++, group.count + 1};
      }
    }
  });
  for (int64_t i = 0; i < data.size(); ++i) {
    auto [total, count] = groups[i];
    if (std::is_integral_v<T> && total < 0) total -= count - 1;
    values[i] = static_cast<T>(total / count);
  }
}

class Scattering : public Operator {
 public:
  explicit Scattering(const Node& node)
      : reduction_(node.attributes.choice<Reduction>("reduction", {"none", "add", "mul", "max", "min", "mean"})) {}

  void infer_types(const Inference& node) const final {
    node.check_dtype(1, types::kIndices);
    const DTypeSet allowed = reduction_ == Reduction::None ? node.dtype(0) : dtypes_for(reduction_);
    node.set_dtype(0, node.check_same_dtype(allowed, {0, 2}));
  }

  void infer_shapes(const Inference& node) const final {
    if (!node.input(0).dims) return;
    if (node.input(1).dims && node.input(2).dims) check_shapes(node);
    node.set_dims(0, node.dims(0));
  }

  std::optional<size_t> updated_input(size_t /*output*/) const final { return 0; }

  void run(const Call& call) const final {
    const Slices slices = find(call.input(0), call.input(1));
    // Not kWidenHalves: replacing a little of a large cache should not convert all of it.
    if (reduction_ != Reduction::None && types::kHalves.contains(call.output().dtype)) {
      const Tensor widened = converted(call.input(0), DType::Float32);
      apply(slices, converted(call.input(2), DType::Float32), widened);
      return convert(widened, call.output());
    }
    // Every index is checked before the first write where the output is the input, which may be the caller's cache.
    if (call.input(0).memory == call.output().memory)
      slices.for_each_block(0, slices.count, [](int64_t, std::span<const int64_t>) {});
    copy_all(call.input(0), call.output());
    apply(slices, call.input(2), call.output());
  }

 private:
  virtual void check_shapes(const Inference& node) const = 0;
  virtual Slices find(const TensorView& data, const TensorView& indices) const = 0;

  void apply(const Slices& slices, const TensorView& updates, const TensorView& data) const {
    if (reduction_ == Reduction::None) return replace_slices(slices, updates, data);
    if (reduction_ != Reduction::Mean && dtypes_of(CommonTypes{}).contains(data.dtype)) {
      return dispatch(CommonTypes{}, data.dtype,
                      [&]<class T>(T) { reduce_numbers(reduction_, slices, updates.data<T>(), data.data<T>()); });
    }
    if (reduction_ != Reduction::Mean) return reduce(kernel_for(reduction_, data.dtype), slices, updates, data);
    dispatch(NumberTypes{}, data.dtype, [&]<class T>(T) { average<T>(slices, updates, data); });
  }

  Reduction reduction_;
};

class ScatterElements final : public Scattering {
 public:
  explicit ScatterElements(const Node& node) : Scattering(node), axis_(node.attributes.get<int64_t>("axis")) {}

 private:
  void check_shapes(const Inference& node) const override {
    check_element_indices(node.dims(0), node.dims(1), axis_);
    node.check_dims(2, node.dims(1));
  }

  Slices find(const TensorView& data, const TensorView& indices) const override {
    return find_elements(data, indices, axis_);
  }

  int64_t axis_;
};

class ScatterND final : public Scattering {
 public:
  using Scattering::Scattering;

 private:
  void check_shapes(const Inference& node) const override {
    if (const std::optional<Dims> updates = dims_of_slices(node.dims(0), node.dims(1), 0)) node.check_dims(2, *updates);
  }

  Slices find(const TensorView& data, const TensorView& indices) const override {
    return find_slices(data, indices, 0);
  }
};

// Writes a stretch of a cache, at a position for each item of the batch.
class TensorScatter final : public Operator {
 public:
  explicit TensorScatter(const Node& node)
      : axis_(node.attributes.get<int64_t>("axis")),
        is_circular_(node.attributes.choice<bool>("mode", {"linear", "circular"})) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(2, DType::Int64);
    node.set_dtype(0, node.check_dtype(1, node.dtype(0)));
  }

  void infer_shapes(const Inference& node) const override {
    const Dims& cache = node.dims(0);
    const size_t axis = checked_axis(axis_, cache.size());
    require(axis > 0, "the axis must not be the batch axis");
    Dims update = cache;
    update[axis] = node.dims(1, cache.size())[axis];
    node.check_dims(1, update);
    const Dim spare = cache[axis] - update[axis];
    require(!spare.is_number() || spare.number() >= 0, "the update {} is longer than the cache {}", update, cache);
    node.check_dims(2, {cache[0]});
    node.set_dims(0, cache);
  }

  std::optional<size_t> updated_input(size_t /*output*/) const override { return 0; }

  void run(const Call& call) const override {
    const TensorView& cache = call.output();
    const TensorView& update = call.input(1);
    const size_t axis = checked_axis(axis_, cache.rank());
    const AroundAxis around(cache, axis);
    const int64_t length = update.shape[axis];
    const int64_t blocks_per_item = cache.extent(1, axis);
    // Every index is checked before the first write, since the output may be the caller's cache.
    if (!is_circular_ && call.has_input(2)) check_starts(call.input(2), around.length - length);
    copy_all(call.input(0), cache);
    for (int64_t block = 0; block < around.outer; ++block) {
      const int64_t given = call.has_input(2) ? call.input(2).data<int64_t>()[block / blocks_per_item] : 0;
      const int64_t start = is_circular_ ? (given % around.length + around.length) % around.length : given;
      const auto write = [&](int64_t from, int64_t to, int64_t count) {
        copy_range(update, (block * length + from) * around.inner, cache, (block * around.length + to) * around.inner,
                   count * around.inner);
      };
      const int64_t before_wrap = std::min(length, around.length - start);
      write(0, start, before_wrap);
      write(before_wrap, 0, length - before_wrap);
    }
  }

 private:
  static void check_starts(const TensorView& starts, int64_t last) {
    for (const int64_t start : starts.span<int64_t>()) {
      if (start >= 0 && start <= last) continue;
      fail(ErrorCode::OutOfRange, "write index {} is out of bounds: expected the range [0, {}]", start, last);
    }
  }

  int64_t axis_;
  bool is_circular_;
};

}  // namespace

OperatorFamily scatter_operators() {
  return {
      {.name = "Scatter",
       .since = 9,
       .inputs = {3},
       .traits = kAnyRank,
       .make = make<ScatterElements>,
       .attributes = {"axis:int=0"}},
      {.name = "ScatterElements",
       .since = 11,
       .inputs = {3},
       .traits = kAnyRank,
       .make = make<ScatterElements>,
       .attributes = {"axis:int=0 reduction:none|add|mul|max|min|mean@16+"}},
      {.name = "ScatterND",
       .since = 11,
       .inputs = {3},
       .traits = kAnyRank,
       .make = make<ScatterND>,
       .attributes = {"reduction:none|add|mul|max|min|mean@16+"}},
      {.name = "TensorScatter",
       .since = 24,
       .inputs = {2, 3},
       .make = make<TensorScatter>,
       .attributes = {"axis:int=-2 mode:linear|circular"}},
  };
}

}  // namespace ferrule
