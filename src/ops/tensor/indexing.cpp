#include "ops/tensor/indexing.h"

#include <cstring>

#include "ops/broadcast.h"
#include "ops/tensor/arguments.h"
#include "ops/tensor/elements.h"

namespace ferrule {

namespace {

constexpr int64_t kBlock = 512;

// Calls body(copy), where copy(from, to) copies `length` elements of T.
template <class T, class Body>
void with_row_copy(int64_t length, const Body& body) {
  if (length == 1) return body([](const T* from, T* to) { *to = *from; }, std::integral_constant<int64_t, 1>());
  if constexpr (std::is_trivially_copyable_v<T>) {
    // Short rows are not worth a call each. Their last piece overlaps the one before.
    if (const size_t bytes = static_cast<size_t>(length) * sizeof(T); bytes >= 8 && bytes <= 64) {
      const auto copy_pieces = [bytes](const T* from, T* to) {
        const auto* source = reinterpret_cast<const std::byte*>(from);
        auto* target = reinterpret_cast<std::byte*>(to);
        for (size_t i = 0; i + 8 < bytes; i += 8) std::memcpy(target + i, source + i, 8);
        std::memcpy(target + bytes - 8, source + bytes - 8, 8);
      };
      return body(copy_pieces, length);
    }
  }
  body([length](const T* from, T* to) { std::copy_n(from, length, to); }, length);
}

// As checked_index, with one test for the usual index.
int64_t from_front(int64_t index, int64_t size) {
  return static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(size) ? index : checked_index(index, size);
}

// Where the indices of GatherElements or ScatterElements point.
struct ElementWalk {
  ElementWalk(const TensorView& data, const TensorView& indices, size_t axis)
      : stride(data.extent(axis + 1, data.rank())),
        size(data.shape[axis]),
        walk(indices.shape.to_vector(), {other_strides(data, axis)}) {}

  static Ints other_strides(const TensorView& data, size_t axis) {
    Ints strides = strides_of(data.shape);
    strides[axis] = 0;
    return strides;
  }

  // Sets each to[i] to value(the offset in the data) for index first + i, up to index `last`.
  template <class Index, class T, class Value>
  void map(const Index* indices, int64_t first, int64_t last, T* to, const Value value) const {
    // Copies, which the compiler knows that writing elements does not change.
    const auto [length, step, factor, bound] = std::tuple(walk.row_length(), walk.row_stride(0), stride, size);
    const bool has_rows = walk.sizes().size() > 1;
    const int64_t plane = length * (has_rows ? walk.sizes().end()[-2] : 1);
    const int64_t row_step = has_rows ? walk.strides(0).end()[-2] : 0;
    while (first < last) {
      int64_t row = walk.row_offset(0, first / length);
      int64_t column = first % length;
      for (const int64_t end = std::min(last, first - first % plane + plane); first < end;
           row += row_step, column = 0) {
        const int64_t count = std::min(length - column, end - first);
        const Index* index = indices + first;
        if (step == 0 && factor == 1) {
#pragma GCC unroll 2
          for (int64_t i = 0; i < count; ++i) to[i] = value(row + from_front(index[i], bound));
        } else {
          for (int64_t i = 0; i < count; ++i)
            to[i] = value(row + from_front(index[i], bound) * factor + (column + i) * step);
        }
        first += count;
        to += count;
      }
    }
  }

  int64_t stride;
  int64_t size;
  StridedWalk walk;
};

}  // namespace

void gather_rows(const TensorView& data, std::span<const int64_t> rows, int64_t length, const TensorView& output,
                 RowPlaces places) {
  dispatch_by_size(data.dtype, [&]<class T>(const T&) {
    with_row_copy<T>(length, [&](auto copy, auto size) {
      const auto [from, to, list, at] = std::tuple(elements_of<T>(data), elements_of<T>(output), rows, places);
      for (int64_t slab = 0; slab < at.slabs; ++slab) {
        const T* source = from + (at.from + slab * at.slab_rows) * size;
        T* target = to + (at.to + slab * at.output_slab_rows) * size;
        const size_t count = list.size();
#pragma GCC unroll 4
        for (size_t i = 0; i < count; ++i) copy(source + list[i] * size, target + i * size);
      }
    });
  });
}

void gather_elements(const TensorView& data, const TensorView& indices, int64_t axis, const TensorView& output,
                     Workers& workers) {
  const ElementWalk elements(data, indices, checked_axis(axis, data.rank()));
  workers.for_ranges(indices.size(), 2, [&](int64_t first, int64_t last, int /*worker*/) {
    dispatch_by_size(data.dtype, [&]<class T>(const T&) {
      const auto read = [from = elements_of<T>(data)](int64_t offset) -> const T& { return from[offset]; };
      dispatch(IndexTypes{}, indices.dtype, [&]<class Index>(Index) {
        elements.map(indices.data<Index>(), first, last, elements_of<T>(output) + first, read);
      });
    });
  });
}

void Slices::for_each_block(int64_t first, int64_t last,
                            FunctionRef<void(int64_t, std::span<const int64_t>)> visit) const {
  int64_t rows[kBlock];
  for (; first < last; first += kBlock) {
    const int64_t end = std::min(last, first + kBlock);
    find(first, end, rows);
    visit(first, {rows, static_cast<size_t>(end - first)});
  }
}

void check_element_indices(const Dims& data, const Dims& indices, int64_t axis) {
  bool fits = indices.size() == data.size();
  const size_t indexed = checked_axis(axis, data.size());
  for (size_t other = 0; fits && other < data.size(); ++other) {
    const Dim spare = data[other] - indices[other];
    fits = other == indexed || !spare.is_number() || spare.number() >= 0;
  }
  require(fits, "indices of the shape {} do not fit data of the shape {} outside axis {}", indices, data, indexed);
}

Slices find_elements(const TensorView& data, const TensorView& indices, int64_t axis) {
  const ElementWalk elements(data, indices, checked_axis(axis, data.rank()));
  return {indices.size(), 1, [elements, indices](int64_t first, int64_t last, int64_t* rows) {
            dispatch(IndexTypes{}, indices.dtype, [&]<class T>(T) {
              elements.map(indices.data<T>(), first, last, rows, [](int64_t offset) { return offset; });
            });
          }};
}

std::optional<Dims> dims_of_slices(const Dims& data, const Dims& indices, int64_t batch_rank) {
  require(batch_rank >= 0 && batch_rank < std::min(std::ssize(data), std::ssize(indices)),
          "data and indices must have ranks above {}, found the shapes {} and {}", batch_rank, data, indices);
  Dims slices(indices.begin(), indices.end() - 1);
  for (size_t axis = 0; axis < static_cast<size_t>(batch_rank); ++axis) {
    slices[axis] = unify(slices[axis], data[axis], "the batch sizes of the data and the indices");
  }
  if (!indices.back().is_number()) return std::nullopt;
  const int64_t coordinates = indices.back().number();
  require(coordinates <= std::ssize(data) - batch_rank, "an index may have at most {} coordinates, found {}",
          std::ssize(data) - batch_rank, coordinates);
  slices.insert(slices.end(), data.begin() + batch_rank + coordinates, data.end());
  return slices;
}

Slices find_slices(const TensorView& data, const TensorView& indices, int64_t batch_rank) {
  const auto first_axis = static_cast<size_t>(batch_rank);
  const size_t last_axis = first_axis + static_cast<size_t>(indices.shape[indices.rank() - 1]);
  const int64_t batches = data.extent(0, first_axis);
  const int64_t per_batch = indices.extent(first_axis, indices.rank() - 1);
  Slices found{batches * per_batch, data.extent(last_axis, data.rank())};
  dispatch(IndexTypes{}, indices.dtype, [&]<class T>(T) {
    found.find = [=, all = indices.data<T>(), shape = data.shape](int64_t first, int64_t last, int64_t* rows) {
      const T* coordinate = all + first * static_cast<int64_t>(last_axis - first_axis);
      const std::span sizes(shape.begin() + first_axis, last_axis - first_axis);
      for (int64_t batch = first / per_batch; first < last; ++batch) {
        for (const int64_t end = std::min(last, (batch + 1) * per_batch); first < end; ++first) {
          int64_t row = batch;
          for (const int64_t size : sizes) row = row * size + from_front(*coordinate++, size);
          *rows++ = row;
        }
      }
    };
  });
  return found;
}

void gather_slices(const Slices& slices, const TensorView& data, const TensorView& output, Workers& workers) {
  workers.for_ranges(slices.count, 2 + static_cast<double>(slices.length) / 4, [&](int64_t first, int64_t last, int) {
    slices.for_each_block(first, last, [&](int64_t start, std::span<const int64_t> rows) {
      gather_rows(data, rows, slices.length, output, {.to = start});
    });
  });
}

void replace_slices(const Slices& slices, const TensorView& updates, const TensorView& data) {
  slices.for_each_block(0, slices.count, [&](int64_t start, std::span<const int64_t> rows) {
    dispatch_by_size(data.dtype, [&]<class T>(const T&) {
      with_row_copy<T>(slices.length, [&](auto copy, auto size) {
        const T* next = elements_of<T>(updates) + start * size;
        T* const first = elements_of<T>(data);
        for (const int64_t row : rows) {
          copy(next, first + row * size);
          next += size;
        }
      });
    });
  });
}

void take(const TensorView& data, size_t axis, const TensorView& indices, const TensorView& output, Workers& workers) {
  const AroundAxis around(data, axis);
  const int64_t count = indices.size();
  const auto check = [&](int64_t first, int64_t length, int64_t* rows) {
    dispatch(IndexTypes{}, indices.dtype, [&]<class T>(T) {
      const auto [index, size] = std::pair(indices.data<T>() + first, around.length);
      for (int64_t i = 0; i < length; ++i) rows[i] = from_front(index[i], size);
    });
  };
  if (output.size() == 0) return;
  // A task is one block of the indices in one slab. Long rows make short blocks, so that threads can share them.
  const int64_t block = std::clamp<int64_t>(32 * kBlock / around.inner, 1, 2 * kBlock);
  const int64_t blocks = ceil_divide(count, block);
  const double cost = static_cast<double>(std::min(block, count)) * (1 + static_cast<double>(around.inner) / 4);
  workers.for_ranges(blocks * around.outer, cost, [&](int64_t first, int64_t last, int) {
    int64_t rows[2 * kBlock];
    while (first < last) {
      const int64_t start = first / around.outer * block;
      const int64_t length = std::min(block, count - start);
      check(start, length, rows);
      const int64_t slab = first % around.outer;
      const int64_t slabs = std::min(around.outer - slab, last - first);
      gather_rows(data, {rows, static_cast<size_t>(length)}, around.inner, output,
                  {slab * around.length, slab * count + start, slabs, around.length, count});
      first += slabs;
    }
  });
}

}  // namespace ferrule
