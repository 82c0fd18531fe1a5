// MatMul with a second operand that is packed in each run.
#include "cpu/steps/computed_operand.h"
#include "cpu/steps/steps.h"
#include "ops/internal/matrix_stack.h"

namespace ferrule::cpu {
namespace {

kernels::PackedMatrix with_common_panels(kernels::PackedMatrix layout, const Machine& machine) {
  layout.panel_width = std::max(layout.panel_width, machine.gemm.panel_width);
  return layout;
}

class BatchedPlan final : public Plan {
 public:
  BatchedPlan(const Machine& machine, const ComputedStepNames& names, const CallShapes& call, const Ints& perm)
      : Plan({}),
        machine_(machine),
        a_(call.input(0).shape, {}, call.output().rank()),
        b_(call.input(1).shape, perm, call.output().rank()),
        walk_(Ints(call.output().shape.begin(), call.output().shape.end() - 2), {a_.batch_strides, b_.batch_strides}),
        layout_(ComputedOperand::layout(machine, a_.rows, b_.rows, b_.columns)),
        // With a matrix for each thread they are shared out whole; otherwise each is cut up.
        shares_matrices_(walk_.row_count() * walk_.row_length() >= call.worker_count()),
        // Columns are cut at the panels of float32, which a matrix with a NaN falls back to.
        tiling_(a_.rows, with_common_panels(layout_, machine), shares_matrices_ ? 1 : call.worker_count()),
        operand_(machine, {b_.rows, b_.columns, a_.rows, tiling_.most_rows()},
                 shares_matrices_ ? call.worker_count() : 1, call.worker_count(), ScratchLayout(*this)) {
    kernel = names.of(operand_.is_low_precision());
  }

  void run(const Call& call, std::byte* scratch) const override {
    const auto run_range = [&](int64_t first, int64_t last, int worker) {
      kernels::PackedMatrix packed;
      for (int64_t matrix = first; matrix < last; ++matrix) {
        if (matrix == first || walk_.offset(1, matrix) != walk_.offset(1, matrix - 1)) {
          packed = operand_.pack(floats(call.input(1)) + walk_.offset(1, matrix), b_.row_stride, b_.column_stride,
                                 scratch, worker);
        }
        const kernels::Rows rows{a_.rows, floats(call.input(0)) + walk_.offset(0, matrix), a_.columns};
        float* result = floats(call.output()) + matrix * a_.rows * b_.columns;
        tiling_.run(call.workers(), [&](const Tiling::Task& task, int inner_worker) {
          kernels::Product part = part_of({rows, packed, result, b_.columns}, task);
          part.scratch = operand_.product_scratch(scratch, shares_matrices_ ? worker : inner_worker);
          machine_.gemm.multiply(part);
        });
      }
    };
    const int64_t matrices = walk_.row_count() * walk_.row_length();
    if (!shares_matrices_) return run_range(0, matrices, 0);
    call.workers().for_ranges(matrices, static_cast<double>(a_.rows + 8) * static_cast<double>(layout_.size()) / 16,
                              run_range);
  }

 private:
  const Machine& machine_;
  MatrixStack a_;
  MatrixStack b_;
  StridedWalk walk_;
  kernels::PackedMatrix layout_;
  bool shares_matrices_;
  Tiling tiling_;
  ComputedOperand operand_;
};

// Packing reads with any strides, so a Transpose of the second operand costs nothing.
class BatchedMatMul final : public TunedOperator {
 public:
  BatchedMatMul(const Node& node, const Machine& machine)
      : TunedOperator(node),
        perm_(node.is("MatMul") ? Ints() : node.attributes.get<Ints>("b_perm")),
        machine_(machine),
        names_("batched matmul", machine) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    if (call.input(0).size() == 0) {
      return make_plan("zeros", 0,
                       [](const Call& run) { std::fill_n(floats(run.output()), run.output().size(), 0.0F); });
    }
    if (call.input(0).rank() < 2 || call.input(1).rank() < 2 || call.input(0).shape.end()[-1] > kDeepestProduct)
      return nullptr;
    return std::make_unique<BatchedPlan>(machine_, names_, call, perm_);
  }

 private:
  Ints perm_;
  Machine machine_;
  ComputedStepNames names_;
};

}  // namespace

Tuned tune_matmul(const Node& node, const Lowering& lowering) {
  const bool multiplies = node.is("MatMul") || is_internal(node, kTransposedMatMul);
  return multiplies && is_float(node.output()) ? std::make_shared<BatchedMatMul>(node, lowering.machine) : nullptr;
}

}  // namespace ferrule::cpu
