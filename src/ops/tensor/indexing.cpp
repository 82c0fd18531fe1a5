#include "ops/tensor/indexing.h"

#include "base/convert.h"
#include "ops/math/rows.h"
#include "ops/tensor/arguments.h"
#include "ops/tensor/elements.h"

namespace ferrule {

Tensor checked_indices(const TensorView& indices, int64_t size) {
  Tensor checked = converted(indices, DType::Int64);
  for (int64_t& index : TensorView(checked).span<int64_t>()) index = checked_index(index, size);
  return checked;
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
  const size_t indexed = checked_axis(axis, data.rank());
  Slices found{checked_indices(indices, data.shape[indexed])};
  auto* position = found.positions.data<int64_t>();
  Ints strides = strides_of(data.shape);
  const int64_t stride = std::exchange(strides[indexed], 0);
  for_each_row(StridedWalk(indices.shape.to_vector(), {strides}), 1, 0, indices.size(), [&](Row row) {
    for (int64_t i = 0; i < row.length; ++i, ++position) *position = *position * stride + row.at(0, i);
  });
  return found;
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
  const Tensor coordinates = converted(indices, DType::Int64);
  const auto* coordinate = coordinates.data<int64_t>();
  Slices found{allocate_tensor(DType::Int64, {batches, per_batch}), data.extent(last_axis, data.rank())};
  auto* position = found.positions.data<int64_t>();
  for (int64_t batch = 0; batch < batches && per_batch > 0; ++batch) {
    for (int64_t i = 0; i < per_batch; ++i) {
      int64_t slice = batch;
      for (size_t axis = first_axis; axis < last_axis; ++axis) {
        slice = slice * data.shape[axis] + checked_index(*coordinate++, data.shape[axis]);
      }
      *position++ = slice;
    }
  }
  return found;
}

void take(const TensorView& data, size_t axis, const TensorView& indices, const TensorView& output, Workers& workers) {
  if (output.size() == 0) return;
  const AroundAxis around(data, axis);
  const std::span<const int64_t> positions = indices.span<int64_t>();
  const int64_t count = indices.size();
  dispatch_by_size(data.dtype, [&]<class T>(const T&) {
    workers.for_ranges(around.outer * count, static_cast<double>(around.inner), [&](int64_t first, int64_t last, int) {
      const int64_t inner = around.inner;
      const T* source = elements_of<T>(data) + first / count * around.length * inner;
      T* target = elements_of<T>(output);
      auto index = positions.begin() + first % count;
      for (int64_t run = first; run < last; ++run) {
        if (inner == 1) {
          target[run] = source[*index];
        } else {
          std::copy_n(source + *index * inner, inner, target + run * inner);
        }
        if (++index != positions.end()) continue;
        index = positions.begin();
        source += around.length * inner;
      }
    });
  });
}

}  // namespace ferrule
