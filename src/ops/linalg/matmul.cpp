// MatMul and Gemm.
#include "ops/linalg/matmul.h"

#include <cmath>
#include <cstring>

#include "ops/broadcast.h"
#include "ops/families.h"
#include "ops/linalg/matrix.h"

namespace ferrule {
namespace {

using enum DType;
constexpr DTypeSet kProductTypes = types::kFloats | DTypeSet{Int32, Int64, UInt32, UInt64};

// The axes before the last two.
Dims batch_dims(const Dims& dims) {
  return {dims.begin(), dims.end() - std::min<int64_t>(2, std::ssize(dims))};
}

Shape leading_axes(const Shape& shape, size_t count) {
  return Shape(std::span(shape.begin(), count));
}

// A stack of matrices. A vector counts as one row on the left, and as one column on the right.
struct Stack {
  Stack(const TensorView& view, bool is_left, bool is_transposed)
      : batch(leading_axes(view.shape, std::max<size_t>(view.rank(), 2) - 2)),
        rows(view.rank() == 1 && is_left ? 1 : view.shape[batch.rank()]),
        columns(view.rank() == 1 && !is_left ? 1 : view.shape[view.rank() - 1]),
        row_stride(columns),
        memory(view.memory) {
    if (is_transposed && view.rank() > 1) {
      std::swap(rows, columns);
      std::swap(row_stride, column_stride);
    }
  }

  template <class T>
  Matrix<const T> matrix(int64_t index) const {
    return {static_cast<const T*>(memory) + index * rows * columns, row_stride, column_stride};
  }

  Shape batch;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride = 1;
  const void* memory;
};

void multiply_stacks(const Stack& a, const Stack& b, const TensorView& y, Workers& workers) {
  if (y.size() == 0) return;
  std::memset(y.memory, 0, y.byte_size());
  const Shape batches[] = {a.batch, b.batch};
  const auto walk = StridedWalk::broadcasting(batches, leading_axes(y.shape, std::max(a.batch.rank(), b.batch.rank())));
  const int64_t count = walk.row_count() * walk.row_length();
  const ProductSizes sizes{a.rows, b.columns, a.columns};
  const DType computed = y.dtype == Int32 ? UInt32 : y.dtype == Int64 ? UInt64 : y.dtype;
  dispatch(TypeList<float, double, std::uint32_t, std::uint64_t>{}, computed, [&]<class T>(T) {
    const auto multiply = [&](int64_t first, int64_t last, Workers& team) {
      for (int64_t index = first; index < last; ++index) {
        multiply_add<T>(sizes, a.matrix<T>(walk.offset(0, index)), b.matrix<T>(walk.offset(1, index)),
                        {static_cast<T*>(y.memory) + index * sizes.rows * sizes.columns, sizes.columns}, team);
      }
    };
    if (count < workers.count()) return multiply(0, count, workers);
    const double cost = static_cast<double>(sizes.rows * sizes.columns) * static_cast<double>(sizes.depth);
    workers.for_ranges(count, cost, [&](int64_t first, int64_t last, int /*worker*/) {
      Workers alone;
      multiply(first, last, alone);
    });
  });
}

class MatMul final : public Operator {
 public:
  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_same_dtype(kProductTypes)); }
  void infer_shapes(const Inference& node) const override { node.set_dims(0, matmul_dims(node.dims(0), node.dims(1))); }
  void run(const Call& call) const override { matmul(call.input(0), call.input(1), call.output(), call.workers()); }
};

// alpha * product + beta * addend. Integers stay exact, and wrap, where both factors are whole.
template <class T>
T combine(float alpha, T product, float beta, T addend) {
  if constexpr (std::is_floating_point_v<T>) {
    return alpha * product + beta * addend;
  } else if (std::trunc(alpha) == alpha && std::trunc(beta) == beta) {
    const auto times = [](float factor, T value) {
      return static_cast<std::uint64_t>(saturate_to<int64_t>(factor)) * static_cast<std::uint64_t>(value);
    };
    return static_cast<T>(times(alpha, product) + times(beta, addend));
  } else {
    return saturate_to<T>(alpha * static_cast<double>(product) + beta * static_cast<double>(addend));
  }
}

class Gemm final : public Operator {
 public:
  explicit Gemm(const Node& node)
      : alpha_(node.attributes.get<float>("alpha")),
        beta_(node.attributes.get<float>("beta")),
        transposes_a_(node.attributes.flag("transA")),
        transposes_b_(node.attributes.flag("transB")),
        takes_any_rank_(node.opset >= 29) {}

  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_same_dtype(kProductTypes)); }

  void infer_shapes(const Inference& node) const override {
    if (!takes_any_rank_) node.set_dims(0, Dims(2));
    if (!node.has_ranks()) return;
    Dims a = takes_any_rank_ || node.dims(0).size() == 1 ? node.dims(0) : node.dims(0, 2);
    if (is_row(a.size())) a.insert(a.begin(), 1);
    Dims b = node.dims(1, 2);
    if (transposes_a_ && a.size() > 1) std::swap(a[a.size() - 2], a.back());
    if (transposes_b_) std::swap(b[0], b[1]);
    Dims y = matmul_dims(a, b);
    if (node.has_input(2)) check_broadcasts_to(node.dims(2), y, "C");
    node.set_dims(0, std::move(y));
  }

  void run(const Call& call) const override {
    const TensorView& y = call.output();
    TensorView a = call.input(0);
    if (is_row(a.rank())) a.shape = {1, a.shape[0]};
    multiply_stacks({a, true, transposes_a_}, {call.input(1), false, transposes_b_}, y, call.workers());
    // With a beta of 0, even a NaN in C has no effect.
    const bool adds = call.has_input(2) && beta_ != 0;
    if (!adds && alpha_ == 1) return;
    const Tensor zero(y.dtype, {});
    const TensorView c = adds ? call.input(2) : TensorView(zero);
    const float beta = adds ? beta_ : 0;
    const auto walk = StridedWalk::broadcasting({&c.shape, 1}, y.shape);
    dispatch(TypeList<float, double, std::int32_t, int64_t, std::uint32_t, std::uint64_t>{}, y.dtype, [&]<class T>(T) {
      T* out = y.data<T>();
      for (int64_t row = 0; row < walk.row_count(); ++row) {
        const T* addend = c.data<T>() + walk.row_offset(0, row);
        for (int64_t i = 0; i < walk.row_length(); ++i, ++out) {
          *out = combine(alpha_, *out, beta, addend[i * walk.row_stride(0)]);
        }
      }
    });
  }

 private:
  // Before opset 29 the specification has only matrices, but ONNX Runtime takes a vector A as one row.
  bool is_row(size_t rank_of_a) const { return rank_of_a == 1 && !takes_any_rank_; }

  float alpha_;
  float beta_;
  bool transposes_a_;
  bool transposes_b_;
  bool takes_any_rank_;
};

}  // namespace

OperatorFamily matmul_operators() {
  return {
      {.name = "Gemm",
       .inputs = {2, 3},
       .traits = kWidenHalves | kAnyRank,
       .make = make<Gemm>,
       .attributes = {"alpha:float=1 beta:float=1 broadcast:flag=0@1-6 transA:flag=0 transB:flag=0"}},
      {.name = "MatMul", .inputs = {2}, .traits = kWidenHalves, .make = make<MatMul>},
  };
}

Dims matmul_dims(const Dims& a, const Dims& b) {
  require(!a.empty() && !b.empty(), "cannot multiply scalars as matrices: found the shapes {} and {}", a, b);
  require(maybe_equal(a.back(), b[b.size() > 1 ? b.size() - 2 : 0]),
          "cannot multiply matrices of the shapes {} and {}: their inner sizes differ", a, b);
  Dims y = broadcast(batch_dims(a), batch_dims(b));
  if (a.size() > 1) y.push_back(a[a.size() - 2]);
  if (b.size() > 1) y.push_back(b.back());
  return y;
}

void matmul(const TensorView& a, const TensorView& b, const TensorView& y, Workers& workers) {
  require(a.dtype == y.dtype && b.dtype == y.dtype, "cannot multiply {} and {} into {}", a, b, y);
  multiply_stacks({a, true, false}, {b, false, false}, y, workers);
}

}  // namespace ferrule
