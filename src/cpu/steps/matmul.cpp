// MatMul, with weights that are packed at load, and with a second operand that is packed in each run.
#include "ops/linalg/matmul.h"
#include "cpu/steps/steps.h"
#include "ops/internal/matrix_stack.h"

namespace ferrule::cpu {
namespace {

class Dense final : public ProductOperator {
 public:
  Dense(Node& node, const EdgePtr& weights, bool is_transposed, const Fusion& fusion, Lowering& lowering)
      : ProductOperator(node, "matmul", fusion, lowering) {
    const Tensor& tensor = *weights->constant();
    const int64_t depth = tensor.shape()[is_transposed ? 1 : 0];
    const int64_t columns = tensor.shape()[is_transposed ? 0 : 1];
    weights_ = machine_.packed(depth, columns);
    const std::string form = format_text("dense {} {}", is_transposed, fusion.scale);
    memory_ = lowering.weights.pack_once(weights, form, weights_.size(), [&](float* packed) {
      weights_.data = packed;
      machine_.gemm.pack(tensor.data<float>(), is_transposed ? 1 : columns, is_transposed ? depth : 1, weights_);
      if (fusion.scale == 1) return;
      machine_.elementwise.binary(kernels::Binary::Mul)({packed}, {&fusion.scale, 0, true},
                                                        {packed, 0, 1, weights_.size()});
    });
    weights_.data = memory_.get();
    absorb(node, 1);
  }

 private:
  Shape product_shape(const Shape& input) const override { return with_columns(input, weights_.columns); }

  std::unique_ptr<ProductLoops> loops(const Shape& /*input*/, const Shape& output, int workers,
                                      ScratchLayout scratch) const override {
    return std::make_unique<DenseLoops>(machine_, weights_, output.element_count() / weights_.columns, workers,
                                        scratch);
  }

  kernels::PackedMatrix weights_;
  std::shared_ptr<float> memory_;
};

class BatchedPlan final : public Plan {
 public:
  BatchedPlan(const Machine& machine, const CallShapes& call, const Ints& perm)
      : Plan("batched matmul"),
        machine_(machine),
        a_(call.input(0).shape, {}, call.output().rank()),
        b_(call.input(1).shape, perm, call.output().rank()),
        walk_(Ints(call.output().shape.begin(), call.output().shape.end() - 2), {a_.batch_strides, b_.batch_strides}),
        packed_(machine.packed(b_.rows, b_.columns)),
        // With a matrix for each thread they are shared out whole; otherwise each is cut up.
        shares_matrices_(walk_.row_count() * walk_.row_length() >= call.worker_count()),
        tiling_(a_.rows, packed_, shares_matrices_ ? 1 : call.worker_count()),
        panels_(ScratchLayout(*this).add(packed_.size(), shares_matrices_ ? call.worker_count() : 1)) {}

  void run(const Call& call, std::byte* scratch) const override {
    const auto run_range = [&](int64_t first, int64_t last, int worker) {
      kernels::PackedMatrix packed = packed_;
      packed.data = panels_.in(scratch, worker);
      for (int64_t matrix = first; matrix < last; ++matrix) {
        if (matrix == first || walk_.offset(1, matrix) != walk_.offset(1, matrix - 1)) {
          machine_.gemm.pack(floats(call.input(1)) + walk_.offset(1, matrix), b_.row_stride, b_.column_stride, packed);
        }
        const kernels::Rows rows{a_.rows, floats(call.input(0)) + walk_.offset(0, matrix), a_.columns};
        float* result = floats(call.output()) + matrix * a_.rows * b_.columns;
        multiply(machine_, tiling_, {rows, packed, result, b_.columns}, call.workers());
      }
    };
    const int64_t matrices = walk_.row_count() * walk_.row_length();
    if (!shares_matrices_) return run_range(0, matrices, 0);
    call.workers().for_ranges(matrices, static_cast<double>(a_.rows + 8) * static_cast<double>(packed_.size()) / 16,
                              run_range);
  }

 private:
  const Machine& machine_;
  MatrixStack a_;
  MatrixStack b_;
  StridedWalk walk_;
  kernels::PackedMatrix packed_;
  bool shares_matrices_;
  Tiling tiling_;
  ScratchPart<> panels_;
};

// Packing reads with any strides, so a Transpose of the second operand costs nothing.
class BatchedMatMul final : public TunedOperator {
 public:
  BatchedMatMul(const Node& node, Ints perm, const Machine& machine)
      : TunedOperator(node), perm_(std::move(perm)), machine_(machine) {}

  void infer_shapes(const Inference& node) const override {
    node.set_dims(0, matmul_dims(node.dims(0), permuted(node.dims(1), perm_)));
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    if (call.input(0).size() == 0) {
      return make_plan("zeros", 0,
                       [](const Call& run) { std::fill_n(floats(run.output()), run.output().size(), 0.0F); });
    }
    if (call.input(0).rank() < 2 || call.input(1).rank() < 2) return nullptr;
    return std::make_unique<BatchedPlan>(machine_, call, perm_);
  }

 private:
  Ints perm_;
  Machine machine_;
};

}  // namespace

Tuned make_dense(Node& node, const EdgePtr& weights, bool is_transposed, const Fusion& fusion, Lowering& lowering) {
  return std::make_shared<Dense>(node, weights, is_transposed, fusion, lowering);
}

Tuned tune_matmul(Node& node, Lowering& lowering) {
  if (!node.is("MatMul") || !is_float(node.output())) return nullptr;
  // A vector operand goes to the plain kernel, which needs the Transpose.
  Node* transpose = rank_of(node.input(0)) >= 2U ? producer_of(node.input(1), "Transpose") : nullptr;
  const Ints perm = transpose != nullptr ? permutation_of(*transpose).value_or(Ints()) : Ints();
  if (perm.size() < 2) return std::make_shared<BatchedMatMul>(node, Ints(), lowering.machine);
  node.set_input(1, transpose->input(0));
  return std::make_shared<BatchedMatMul>(node, perm, lowering.machine);
}

}  // namespace ferrule::cpu
