// Sparse tensors in the COO, CSR and block formats.
#include <algorithm>

#include "ort/memory_info.h"
#include "ort/value.h"

namespace ferrule::ort {
namespace {

class SparseOf {
 public:
  explicit SparseOf(const OrtValue* handle) : value_(handle) {
    if (!value_->sparse) refuse("the value is not a sparse tensor", OrtErrorCode::Fail);
  }
  Sparse& operator*() const { return *value_->sparse; }
  Sparse* operator->() const { return value_->sparse.get(); }

 private:
  Locked<ValueObject> value_;
};

// The ABI gives no length with these arrays, so the shape is taken at its word.
Dense borrow(DType dtype, const Shape& shape, const void* memory) {
  return Dense::borrow(dtype, shape, memory, Dense::byte_size(dtype, shape));
}

Dense borrow_indices(const int64_t* indices, size_t count) {
  return borrow(DType::Int64, {static_cast<int64_t>(count)}, indices);
}

[[noreturn]] void refuse_indices(const Sparse& sparse, const std::string& expected, const Dense& found) {
  refuse("for values of shape " + to_string(sparse.values.shape()) + " in " + to_string(sparse.dense_shape) +
             ", expected " + expected + ", found indices of shape " + to_string(found.shape()),
         OrtErrorCode::Fail);
}

// Each of these three sets a format whose indices are still the caller's memory.
void use_coo(Sparse& sparse, const int64_t* indices, size_t count) {
  const int64_t values = sparse.values.shape().element_count();
  const auto rank = static_cast<int64_t>(sparse.dense_shape.rank());
  sparse.indices[0] = borrow_indices(indices, count);
  if (const auto given = static_cast<int64_t>(count); given != values) {
    if (given != values * rank) refuse_indices(sparse, "an offset or coordinates for each value", sparse.indices[0]);
    sparse.indices[0] = borrow(DType::Int64, {values, rank}, indices);
  }
  sparse.format = OrtSparseFormat::Coo;
}

void use_csr(Sparse& sparse, const int64_t* inner, size_t inner_count, const int64_t* outer, size_t outer_count) {
  const auto values = static_cast<size_t>(sparse.values.shape().element_count());
  sparse.indices = {borrow_indices(inner, inner_count), borrow_indices(outer, outer_count)};
  if (sparse.dense_shape.rank() != 2) refuse_indices(sparse, "a matrix", sparse.indices[0]);
  if (inner_count != values) refuse_indices(sparse, "a column for each value", sparse.indices[0]);
  if (outer_count != static_cast<size_t>(sparse.dense_shape[0]) + 1 && (outer_count != 0 || values != 0)) {
    refuse_indices(sparse, "one more row offset than rows", sparse.indices[1]);
  }
  sparse.format = OrtSparseFormat::Csr;
}

// The values are [block height, block width, blocks...], and the indices are [2, blocks].
void use_blocks(Sparse& sparse, const int64_t* sizes, size_t rank, const int32_t* indices) {
  const Shape shape = shape_from(sizes, rank);
  const Shape& values = sparse.values.shape();
  sparse.indices[0] = borrow(DType::Int32, shape, indices);
  const bool fits = values.element_count() == 0
                        ? shape.element_count() == 0
                        : values.rank() >= 3 && shape == Shape{2, values.element_count() / values[0] / values[1]};
  if (!fits) refuse_indices(sparse, "values of rank 3 or more and 2 indices for each block", sparse.indices[0]);
  sparse.format = OrtSparseFormat::BlockSparse;
}

// Works on a copy, so that a failure changes nothing.
template <class Change>
void set_format(OrtValue* value, bool has_allocator, const Change& change) {
  const SparseOf stored(value);
  if (stored->format != OrtSparseFormat::Undefined) refuse("the sparse tensor is already filled", OrtErrorCode::Fail);
  if ((stored->allocator != nullptr) != has_allocator) {
    refuse(
        "a sparse tensor that has an allocator is filled; one that has the caller's values uses the caller's indices",
        OrtErrorCode::Fail);
  }
  Sparse sparse = *stored;
  change(sparse);
  *stored = sparse;
}

template <class UseIndices>
void fill(OrtValue* value, const OrtMemoryInfo* memory, const Shape& shape, const void* values, const UseIndices& use) {
  check_host_memory(memory);
  set_format(value, true, [&](Sparse& sparse) {
    const Allocator allocator(sparse.allocator);
    if (sparse.dtype == DType::String) {
      const auto texts = array(static_cast<const char* const*>(values), shape.element_count(), "the array of strings");
      sparse.values = Dense(sparse.dtype, shape, allocator);
      std::ranges::transform(texts, sparse.values.strings().items.begin(),
                             [](const char* text) { return required(text, "a string"); });
    } else {
      sparse.values = borrow(sparse.dtype, shape, values).clone(allocator);
    }
    use(sparse);
    for (Dense& indices : sparse.indices) indices = indices.clone(allocator);
  });
}

const Dense& indices_of(const Sparse& sparse, OrtSparseIndicesFormat wanted) {
  using enum OrtSparseIndicesFormat;
  if (sparse.format == OrtSparseFormat::Csr && wanted == CsrOuter) return sparse.indices[1];
  const bool matches = (sparse.format == OrtSparseFormat::Csr && wanted == CsrInner) ||
                       (sparse.format == OrtSparseFormat::Coo && wanted == Coo) ||
                       (sparse.format == OrtSparseFormat::BlockSparse && wanted == BlockSparse);
  if (!matches) refuse("the sparse tensor has no indices of that format", OrtErrorCode::Fail);
  return sparse.indices[0];
}

void scatter_coo(const Tensor& values, const Tensor& indices, Tensor& dense) {
  const Shape shape = indices.shape().rank() == 1 ? Shape{static_cast<int64_t>(dense.size())} : dense.shape();
  const int64_t* next = indices.data<int64_t>();
  for (size_t i = 0; i < values.size(); ++i) {
    size_t offset = 0;
    for (const int64_t size : shape) {
      const int64_t index = *next++;
      check_index(index, size);
      offset = offset * size + index;
    }
    copy_element(values, i, dense, offset);
  }
}

void scatter_csr(const Tensor& values, const Tensor& columns, const Tensor& row_starts, Tensor& dense) {
  const int64_t width = dense.shape()[1];
  size_t i = 0;
  for (size_t row = 0; row + 1 < row_starts.size(); ++row) {
    const int64_t end = row_starts.data<int64_t>()[row + 1];
    check_index(end, values.size() + 1);
    if (row_starts.data<int64_t>()[row] != static_cast<int64_t>(i)) refuse("the row offsets must rise from 0");
    for (; i < static_cast<size_t>(end); ++i) {
      const int64_t column = columns.data<int64_t>()[i];
      check_index(column, width);
      copy_element(values, i, dense, row * width + column);
    }
  }
  if (i != values.size()) refuse("the last row offset must be the number of values");
}

bool is_zero(const Tensor& tensor, size_t index) {
  if (tensor.dtype() == DType::String) return tensor.data<std::string>()[index].empty();
  const size_t size = element_size(tensor.dtype());
  const auto* first = static_cast<const char*>(tensor.raw_data()) + index * size;
  return std::all_of(first, first + size, [](char byte) { return byte == 0; });
}

}  // namespace

Sparse Sparse::from(const Tensor& dense) {
  std::vector<int64_t> offsets;
  for (size_t i = 0; i < dense.size(); ++i) {
    if (!is_zero(dense, i)) offsets.push_back(static_cast<int64_t>(i));
  }
  Tensor values(dense.dtype(), {static_cast<int64_t>(offsets.size())});
  for (size_t i = 0; i < offsets.size(); ++i) copy_element(dense, offsets[i], values, i);
  return {.dtype = dense.dtype(),
          .dense_shape = dense.shape(),
          .format = OrtSparseFormat::Coo,
          .values = Dense(values),
          .indices = {Dense(Tensor::from(values.shape(), offsets))}};
}

Tensor Sparse::to_dense() const {
  if (format == OrtSparseFormat::Undefined) refuse("the sparse tensor has no indices yet");
  if (format == OrtSparseFormat::BlockSparse) {
    refuse("a model takes sparse tensors in the COO or CSR format, found blocks", OrtErrorCode::NotImplemented);
  }
  Tensor dense(dtype, dense_shape);
  if (format == OrtSparseFormat::Coo) scatter_coo(values.tensor(), indices[0].tensor(), dense);
  if (format == OrtSparseFormat::Csr) scatter_csr(values.tensor(), indices[0].tensor(), indices[1].tensor(), dense);
  return dense;
}

void CreateSparseTensorAsOrtValue(OrtAllocator* allocator, const int64_t* sizes, size_t rank,
                                  ONNXTensorElementDataType type, OrtValue** out) {
  const OrtMemoryInfo* memory = Allocator(allocator).host_memory();
  Sparse sparse{.dtype = dtype_from(type), .dense_shape = shape_from(sizes, rank), .allocator = allocator};
  sparse.values = Dense(Tensor(sparse.dtype, {0}));
  publish(out, std::make_shared<ValueObject>(sparse, memory));
}

void CreateSparseTensorWithValuesAsOrtValue(const OrtMemoryInfo* memory, void* values, const int64_t* sizes,
                                            size_t rank, const int64_t* value_sizes, size_t value_rank,
                                            ONNXTensorElementDataType type, OrtValue** out) {
  check_host_memory(memory);
  Sparse sparse{.dtype = dtype_from(type), .dense_shape = shape_from(sizes, rank)};
  sparse.values = borrow(sparse.dtype, shape_from(value_sizes, value_rank), values);
  publish(out, std::make_shared<ValueObject>(sparse, memory));
}

void FillSparseTensorCoo(OrtValue* value, const OrtMemoryInfo* memory, const int64_t* sizes, size_t rank,
                         const void* values, const int64_t* indices, size_t count) {
  fill(value, memory, shape_from(sizes, rank), values, [&](Sparse& sparse) { use_coo(sparse, indices, count); });
}

void FillSparseTensorCsr(OrtValue* value, const OrtMemoryInfo* memory, const int64_t* sizes, size_t rank,
                         const void* values, const int64_t* inner, size_t inner_count, const int64_t* outer,
                         size_t outer_count) {
  fill(value, memory, shape_from(sizes, rank), values,
       [&](Sparse& sparse) { use_csr(sparse, inner, inner_count, outer, outer_count); });
}

void FillSparseTensorBlockSparse(OrtValue* value, const OrtMemoryInfo* memory, const int64_t* sizes, size_t rank,
                                 const void* values, const int64_t* index_sizes, size_t index_rank,
                                 const int32_t* indices) {
  fill(value, memory, shape_from(sizes, rank), values,
       [&](Sparse& sparse) { use_blocks(sparse, index_sizes, index_rank, indices); });
}

void UseCooIndices(OrtValue* value, int64_t* indices, size_t count) {
  set_format(value, false, [&](Sparse& sparse) { use_coo(sparse, indices, count); });
}

void UseCsrIndices(OrtValue* value, int64_t* inner, size_t inner_count, int64_t* outer, size_t outer_count) {
  set_format(value, false, [&](Sparse& sparse) { use_csr(sparse, inner, inner_count, outer, outer_count); });
}

void UseBlockSparseIndices(OrtValue* value, const int64_t* sizes, size_t rank, int32_t* indices) {
  set_format(value, false, [&](Sparse& sparse) { use_blocks(sparse, sizes, rank, indices); });
}

void GetSparseTensorFormat(const OrtValue* value, OrtSparseFormat* out) {
  result(out) = SparseOf(value)->format;
}

void GetSparseTensorValuesTypeAndShape(const OrtValue* value, OrtTensorTypeAndShapeInfo** out) {
  const SparseOf sparse(value);
  publish_shape_info(sparse->dtype, sparse->values.shape(), out);
}

void GetSparseTensorValues(const OrtValue* value, const void** out) {
  const SparseOf sparse(value);
  if (sparse->dtype == DType::String) refuse("strings are read with GetStringTensorContent");
  result(out) = sparse->values.data();
}

void GetSparseTensorIndicesTypeShape(const OrtValue* value, OrtSparseIndicesFormat format,
                                     OrtTensorTypeAndShapeInfo** out) {
  const Dense indices = indices_of(*SparseOf(value), format);
  publish_shape_info(indices.dtype(), indices.shape(), out);
}

void GetSparseTensorIndices(const OrtValue* value, OrtSparseIndicesFormat format, size_t* count, const void** out) {
  const Dense indices = indices_of(*SparseOf(value), format);
  result(count) = indices.shape().element_count();
  result(out) = indices.data();
}

}  // namespace ferrule::ort
