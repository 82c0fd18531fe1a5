// MatMul and Gemm on operands as they lie: for float64 and integers, and for float32 where packing would not pay.
#include <cmath>

#include "cpu/steps/steps.h"
#include "kernels/matrices.h"
#include "ops/broadcast.h"
#include "ops/internal/matrix_stack.h"

namespace ferrule::cpu {
namespace {

// With no more rows or columns than this, a product's time goes to reading the other operand once.
constexpr int64_t kFewLines = 3;

struct Factors {
  // A vector counts as one row on the left, and as one column on the right.
  Factors(const CallShapes& call, const Ints& a_perm, const Ints& b_perm) {
    const Shape& left = call.input(0).shape;
    const Shape& right = call.input(1).shape;
    const size_t rank = std::max({left.rank(), right.rank(), size_t{2}});
    a = {left, a_perm, rank};
    b = {right.rank() == 1 ? Shape{right[0], 1} : right, b_perm, rank};
    batch.assign(call.output().shape.begin(), call.output().shape.begin() + rank - 2);
    // A stack that meets one matrix is one tall matrix.
    if (a_perm.empty() && right.element_count() == b.rows * b.columns) {
      a.rows = left.element_count() / a.columns;
      a.row_stride = a.columns;
      batch.assign(batch.size(), 1);
    }
  }

  MatrixStack a;
  MatrixStack b;
  Ints batch;
};

// What Gemm does to the product.
struct Scaling {
  float alpha = 1;
  float beta = 0;
};

class StridedPlan final : public Plan {
 public:
  StridedPlan(kernels::Isa isa, const CallShapes& call, const Factors& factors, Scaling scaling)
      : Plan("batched matmul"),
        walk_(factors.batch, {factors.a.batch_strides, factors.b.batch_strides}),
        width_(static_cast<int64_t>(element_size(call.output().dtype))),
        product_{.rows = factors.a.rows,
                 .columns = factors.b.columns,
                 .depth = factors.a.columns,
                 .a = {nullptr, factors.a.row_stride, factors.a.column_stride},
                 .b = {nullptr, factors.b.row_stride, factors.b.column_stride},
                 .c_stride = factors.b.columns,
                 .copy = kernels::plane_copy(isa, element_size(call.output().dtype))},
        scaling_(scaling) {
    const kernels::MatrixKernels& kernels = *kernels::matrix_kernels(isa, call.output().dtype);
    const bool takes_dots = std::min(product_.rows, product_.columns) <= kFewLines && product_.depth * width_ >= 128 &&
                            product_.a.column_stride == 1 && product_.b.row_stride == 1;
    multiply_ = takes_dots ? kernels.multiply_by_dots : kernels.multiply;
    // The processor foresees the reads of only so many rows at once.
    if (product_.rows <= kFewLines && product_.columns > 256 && product_.depth <= 1 << 13) product_.block_depth = 8;
    if (matrices() < 2 * int64_t{call.worker_count()} && call.worker_count() > 1) {
      const int64_t wanted = ceil_divide(2 * int64_t{call.worker_count()}, matrices());
      column_blocks_ = product_.columns > product_.rows ? std::min(wanted, ceil_divide(product_.columns, kPanel)) : 1;
      row_blocks_ = std::min(ceil_divide(wanted, column_blocks_), ceil_divide(product_.rows, 12));
    }
    if (scaling.beta != 0) addend_ = StridedWalk::broadcasting({&call.input(2).shape, 1}, call.output().shape);
  }

  void run(const Call& call, std::byte* /*scratch*/) const override {
    const int64_t blocks = row_blocks_ * column_blocks_;
    const double cost = static_cast<double>(product_.rows + 4) * static_cast<double>(product_.columns + 4) *
                        static_cast<double>(product_.depth) / static_cast<double>(16 * blocks);
    call.workers().for_ranges(matrices() * blocks, cost, [&](int64_t first, int64_t last, int /*worker*/) {
      for (int64_t task = first; task < last; ++task) multiply_(part(call, task / blocks, task % blocks));
    });
    if (scaling_.alpha == 1 && !addend_) return;
    dispatch(TypeList<float, double, std::uint32_t, std::uint64_t>{},
             types::kFloats.contains(call.output().dtype) ? call.output().dtype
             : width_ == 4                                ? DType::UInt32
                                                          : DType::UInt64,
             [&]<class T>(T) { scale<T>(call); });
  }

 private:
  static constexpr int64_t kPanel = 64;

  int64_t matrices() const { return walk_.row_count() * walk_.row_length(); }

  kernels::StridedProduct part(const Call& call, int64_t matrix, int64_t block) const {
    kernels::StridedProduct part = product_;
    int64_t top = 0;
    int64_t left = 0;
    if (row_blocks_ * column_blocks_ > 1) {
      const auto row = [&](int64_t index) { return product_.rows * index / row_blocks_; };
      const auto column = [&](int64_t index) {
        return std::min(product_.columns, ceil_divide(product_.columns, kPanel) * index / column_blocks_ * kPanel);
      };
      top = row(block % row_blocks_);
      left = column(block / row_blocks_);
      part.rows = row(block % row_blocks_ + 1) - top;
      part.columns = column(block / row_blocks_ + 1) - left;
    }
    part.a.data = call.input(0).bytes() + (walk_.offset(0, matrix) + top * part.a.row_stride) * width_;
    part.b.data = call.input(1).bytes() + (walk_.offset(1, matrix) + left * part.b.column_stride) * width_;
    part.c = call.output().bytes() + ((matrix * product_.rows + top) * product_.columns + left) * width_;
    return part;
  }

  template <class T>
  void scale(const Call& call) const {
    const auto alpha = static_cast<T>(scaling_.alpha);
    const auto beta = static_cast<T>(scaling_.beta);
    T* y = static_cast<T*>(call.output().memory);
    for (int64_t i = 0, count = addend_ ? 0 : call.output().size(); i < count; ++i) y[i] *= alpha;
    for (int64_t row = 0; addend_ && row < addend_->row_count(); ++row) {
      const T* c = static_cast<const T*>(call.input(2).memory) + addend_->row_offset(0, row);
      const int64_t step = addend_->row_stride(0);
      for (const T* end = y + addend_->row_length(); y < end; ++y, c += step) *y = alpha * *y + beta * *c;
    }
  }

  StridedWalk walk_;
  int64_t width_;
  kernels::StridedProduct product_;
  Scaling scaling_;
  void (*multiply_)(const kernels::StridedProduct&);
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
  std::optional<StridedWalk> addend_;
};

class StridedMatMul final : public TunedOperator {
 public:
  StridedMatMul(const Node& node, const Lowering& lowering)
      : TunedOperator(node), isa_(lowering.machine.isa), packing_(tune_matmul(node, lowering)) {
    if (is_internal(node, kTransposedMatMul)) b_perm_ = node.attributes.get<Ints>("b_perm");
    if (!node.is("Gemm")) return;
    transposes_a_ = node.attributes.flag("transA");
    if (node.attributes.flag("transB")) b_perm_ = {1, 0};
    scaling_ = {node.attributes.get<float>("alpha"), node.input(2) ? node.attributes.get<float>("beta") : 0};
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& a = call.input(0);
    if (a.size() == 0) return packing_ ? packing_->plan(call) : nullptr;
    if (kernels::matrix_kernels(isa_, a.dtype) == nullptr || (transposes_a_ && a.rank() != 2)) return nullptr;
    const auto is_count = [](float factor) { return factor >= 0 && factor < 0x1p31F && std::trunc(factor) == factor; };
    if (types::kIntegers.contains(a.dtype) && !(is_count(scaling_.alpha) && is_count(scaling_.beta))) return nullptr;
    const Factors factors(call, transposes_a_ ? Ints{1, 0} : Ints(), b_perm_);
    if (a.dtype == DType::Float32 && factors.a.columns > kDeepestProduct) return nullptr;
    if (packing_ && std::min(factors.a.rows, factors.b.columns) > kFewLines) {
      if (std::unique_ptr<Plan> plan = packing_->plan(call)) return plan;
    }
    return std::make_unique<StridedPlan>(isa_, call, factors, scaling_);
  }

 private:
  kernels::Isa isa_;
  Tuned packing_;  // null unless it is a float32 MatMul
  bool transposes_a_ = false;
  Ints b_perm_;
  Scaling scaling_;
};

}  // namespace

Tuned tune_strided_product(const Node& node, const Lowering& lowering) {
  const bool multiplies = is_one_of(node, {"Gemm", "MatMul"}) || is_internal(node, kTransposedMatMul);
  return multiplies ? std::make_shared<StridedMatMul>(node, lowering) : nullptr;
}

}  // namespace ferrule::cpu
