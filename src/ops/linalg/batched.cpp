// Det and GroupedMatMul.
#include <cmath>
#include <numeric>

#include "ops/families.h"
#include "ops/linalg/matrix.h"
#include "ops/nn/checks.h"
#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

// By elimination with partial pivoting, which overwrites the matrix.
double determinant(double* matrix, int64_t size) {
  double result = 1;
  for (int64_t column = 0; column < size; ++column) {
    double* top = matrix + column * size;
    double* pivot = top;
    for (double* row = top; row < matrix + size * size; row += size) {
      if (std::abs(row[column]) > std::abs(pivot[column]) || std::isnan(row[column])) pivot = row;
    }
    if (pivot[column] == 0) return 0;
    if (pivot != top) std::swap_ranges(top, top + size, pivot);
    result *= pivot == top ? top[column] : -top[column];
    for (double* row = top + size; row < matrix + size * size; row += size) {
      const double factor = row[column] / top[column];
      for (int64_t i = column + 1; i < size; ++i) row[i] -= factor * top[i];
    }
  }
  return result;
}

class Det final : public FloatOperator {
 public:
  void infer_shapes(const Inference& node) const override {
    const Dims& x = dims_of_rank_at_least(node, 0, 2);
    require(maybe_equal(x[x.size() - 2], x.back()), "the matrices must be square, found the shape {}", x);
    node.set_dims(0, {x.begin(), x.end() - 2});
  }

  void run(const Call& call) const override {
    const TensorView& x = call.input(0);
    const int64_t size = x.shape[x.rank() - 1];
    Tensor matrices = converted(x, DType::Float64);
    Tensor results = allocate_tensor(DType::Float64, call.output().shape);
    call.workers().for_ranges(
        call.output().size(), std::pow(size, 3), [&](int64_t first, int64_t last, int /*worker*/) {
          for (int64_t i = first; i < last; ++i)
            results.data<double>()[i] = determinant(matrices.data<double>() + i * size * size, size);
        });
    convert(results, call.output());
  }
};

class GroupedMatMul final : public Operator {
 public:
  explicit GroupedMatMul(const Node& node) : transposes_(node.attributes.flag("transB")) {}

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_same_dtype(types::kFloats, {0, 1, 3}));
    node.check_dtype(2, types::kIndices);
  }

  void infer_shapes(const Inference& node) const override {
    const Dims& x = node.dims(0, 2);
    const Dims& weights = node.dims(1, 3);
    const Dims& indices = node.dims(2, 2);
    const Dim& columns = weights[transposes_ ? 1 : 2];
    unify(x[1], weights[transposes_ ? 2 : 1], "the inner sizes");
    node.check_dims(3, {weights[0], columns});
    node.set_dims(0, {unify(x[0], indices[0], "the rows of the input and of group_indices"), indices[1], columns});
  }

  // The selections of each group are gathered, so that its weights are read once.
  void run(const Call& call) const override {
    const Ints groups = to_integers(call.input(2));
    Ints order(groups.size());
    std::iota(order.begin(), order.end(), 0);
    const auto group_of = [&](int64_t selection) { return groups[static_cast<size_t>(selection)]; };
    std::ranges::sort(order, {}, group_of);
    for (auto first = order.begin(); first != order.end();) {
      const int64_t group = checked_offset(group_of(*first), call.input(1).shape[0]);
      const auto last = std::find_if(first, order.end(), [&](int64_t other) { return group_of(other) != group; });
      dispatch(FloatTypes{}, call.output().dtype, [&]<class T>(T) { multiply<T>(call, group, {first, last}); });
      first = last;
    }
  }

 private:
  template <class T>
  void multiply(const Call& call, int64_t group, std::span<const int64_t> selections) const {
    const TensorView& y = call.output();
    const ProductSizes sizes{std::ssize(selections), y.shape[2], call.input(0).shape[1]};
    const Scratch<T> rows(sizes.rows, sizes.depth);
    const Scratch<T> sums(sizes.rows, sizes.columns);
    for (int64_t row = 0; const int64_t selection : selections) {
      std::copy_n(call.input(0).data<T>() + selection / y.shape[1] * sizes.depth, sizes.depth, rows.row(row));
      std::fill_n(sums.row(row), sizes.columns, T{});
      if (call.has_input(3)) std::copy_n(call.input(3).data<T>() + group * sizes.columns, sizes.columns, sums.row(row));
      ++row;
    }
    const T* weights = call.input(1).data<T>() + group * sizes.depth * sizes.columns;
    multiply_add<T>(sizes, {rows.data(), sizes.depth},
                    {weights, transposes_ ? 1 : sizes.columns, transposes_ ? sizes.depth : 1},
                    {sums.data(), sizes.columns}, call.workers());
    for (int64_t row = 0; const int64_t selection : selections) {
      std::copy_n(sums.row(row++), sizes.columns, y.data<T>() + selection * sizes.columns);
    }
  }

  bool transposes_;
};

}  // namespace

OperatorFamily batched_matrix_operators() {
  return {
      {.name = "Det", .since = 11, .make = make<Det>},
      {.name = "GroupedMatMul",
       .since = 29,
       .inputs = {3, 4},
       .traits = kWidenHalves,
       .make = make<GroupedMatMul>,
       .attributes = {"transB:flag=0"}},
  };
}

}  // namespace ferrule
