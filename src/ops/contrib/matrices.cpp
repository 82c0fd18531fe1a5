#include <cmath>

#include "ops/contrib/expansion.h"
#include "ops/families.h"
#include "ops/nn/scratch.h"

namespace ferrule::contrib {
namespace {

// Sums squared differences. Expanding the square into a product would be faster, but loses near neighbours to rounding.
class Distances final : public Operator {
 public:
  explicit Distances(const Node& node) : takes_root_(node.attributes.get<std::string>("metric") == "euclidean") {}

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_same_dtype({DType::Float32, DType::Float64}));
  }
  void infer_shapes(const Inference& node) const override {
    unify(node.dims(0, 2)[1], node.dims(1, 2)[1], "the lengths of the rows");
    node.set_dims(0, {node.dims(0)[0], node.dims(1)[0]});
  }

  void run(const Call& call) const override {
    dispatch(FloatTypes{}, call.output().dtype, [&]<class T>(T) { measure<T>(call); });
  }

 private:
  template <class T>
  void measure(const Call& call) const {
    constexpr int64_t kLanes = 16;
    const int64_t count = call.input(1).shape[0];
    const int64_t length = call.input(1).shape[1];
    const int64_t panels = ceil_divide(count, kLanes);
    // The second matrix in panels of kLanes rows, so that the sums of a panel go side by side.
    const Scratch<T> packed(panels, length * kLanes);
    const T* b = call.input(1).data<T>();
    for (int64_t row = 0; row < panels * kLanes; ++row) {
      for (int64_t k = 0; k < length; ++k)
        packed.row(row / kLanes)[k * kLanes + row % kLanes] = row < count ? b[row * length + k] : 0;
    }
    const auto cost = static_cast<double>(count) * static_cast<double>(length + 1);
    call.workers().for_ranges(call.output().shape[0], cost, [&](int64_t first, int64_t last, int /*worker*/) {
      for (int64_t panel = 0; panel < panels; ++panel) {
        for (int64_t row = first; row < last; ++row) {
          const T* a = call.input(0).data<T>() + row * length;
          std::array<T, kLanes> sums{};
          for (int64_t k = 0; k < length; ++k) {
            const T* column = packed.row(panel) + k * kLanes;
#pragma GCC unroll 16
            for (size_t lane = 0; lane < kLanes; ++lane) sums[lane] += (a[k] - column[lane]) * (a[k] - column[lane]);
          }
          T* y = call.output().data<T>() + row * count + panel * kLanes;
          std::copy_n(sums.begin(), std::min(kLanes, count - panel * kLanes), y);
        }
      }
      if (!takes_root_) return;
      for (T& y : call.output().span<T>().subspan(first * count, (last - first) * count)) y = std::sqrt(y);
    });
  }

  bool takes_root_;
};

// Gauss-Jordan elimination in doubles, with partial pivoting. A singular matrix gives infinities and NaN.
class Inverse final : public Operator {
 public:
  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_dtype(0, types::kFloats)); }
  void infer_shapes(const Inference& node) const override {
    const Dims& dims = node.dims(0);
    require(dims.size() >= 2 && maybe_equal(dims.back(), dims[dims.size() - 2]), "expected square matrices, found {}",
            dims);
    node.set_dims(0, dims);
  }

  void run(const Call& call) const override {
    Tensor matrices = converted(call.input(0), DType::Float64);
    const int64_t size = call.input(0).shape[call.input(0).rank() - 1];
    const auto cost = std::pow(static_cast<double>(size), 3);
    call.workers().for_ranges(call.input(0).size() / (size * size), cost,
                              [&](int64_t first, int64_t last, int /*worker*/) {
                                for (int64_t index = first; index < last; ++index)
                                  invert(matrices.data<double>() + index * size * size, size);
                              });
    convert(matrices, call.output());
  }

 private:
  static void invert(double* matrix, int64_t size) {
    const auto row = [&](int64_t index) { return matrix + index * size; };
    Ints pivots;
    for (int64_t k = 0; k < size; ++k) {
      int64_t pivot = k;
      for (int64_t other = k + 1; other < size; ++other) {
        if (std::abs(row(other)[k]) > std::abs(row(pivot)[k])) pivot = other;
      }
      pivots.push_back(pivot);
      if (pivot != k) std::swap_ranges(row(k), row(k + 1), row(pivot));
      const double scale = 1 / std::exchange(row(k)[k], 1);
      for (double& value : std::span(row(k), size)) value *= scale;
      for (int64_t other = 0; other < size; ++other) {
        if (other == k) continue;
        const double factor = std::exchange(row(other)[k], 0);
        std::transform(row(other), row(other + 1), row(k), row(other),
                       [&](double a, double b) { return a - factor * b; });
      }
    }
    for (int64_t k = size; k-- > 0;) {
      for (int64_t index = 0; index < size; ++index)
        std::swap(row(index)[k], row(index)[pivots[static_cast<size_t>(k)]]);
    }
  }
};

void product_of_shorts(Node& node) {
  const Expansion add(node);
  const bool is_unsigned = add.input(0)->fact.dtype == DType::UInt16 && add.input(1)->fact.dtype == DType::UInt16;
  const DType sums = is_unsigned ? DType::UInt32 : DType::Int32;
  add.finish({add("MatMul", {add.cast(add.input(0), sums), add.cast(add.input(1), sums)})});
}

// The engine holds sparse tensors dense.
void sparse_product(Node& node) {
  const Expansion add(node);
  add.finish({add("Gemm", node.inputs(), add.attributes({"alpha", "transA", "transB"}))});
}

}  // namespace

OperatorFamily matrix_operators() {
  return {
      {.name = "CDist",
       .domain = kMicrosoftDomain,
       .inputs = {2},
       .make = make<Distances>,
       .attributes = {"metric:sqeuclidean|euclidean"}},
      {.name = "Inverse", .domain = kMicrosoftDomain, .traits = kWidenHalves, .make = make<Inverse>},
      expanded("MatMulInteger16", product_of_shorts, {2}),
      expanded("SparseToDenseMatMul", sparse_product, {2}, {}, {"alpha:float=1 transA:flag=0 transB:flag=0"}),
  };
}

}  // namespace ferrule::contrib
