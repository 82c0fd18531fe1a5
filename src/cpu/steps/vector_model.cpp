// Linear models and support vector machines.
#include "ops/ml/vector_model.h"

#include <cmath>

#include "cpu/steps/steps.h"
#include "kernels/similarity.h"

namespace ferrule::cpu {
namespace {

using Kind = VectorSet::Kind;

class TunedVectorModel final : public TunedOperator, private Comparer {
 public:
  TunedVectorModel(const Node& node, const VectorModel& model, kernels::Isa isa)
      : TunedOperator(node), model_(model), vectors_(model.vectors()), kernels_(kernels::similarity_kernels(isa)) {
    const int64_t width = kernels_.panel_width;
    const int64_t length = vectors_.length();
    // Panels would be mostly padding, and a row is long enough to pay for adding up the lanes.
    if (2 * vectors_.count() <= width && length >= 16 * vectors_.count()) return;
    panels_ = Tensor(DType::Float32, {round_up(vectors_.count(), width), length});
    kernels_.pack(vectors_.values().data(), vectors_.count(), length, panels_->data<float>());
  }

  std::unique_ptr<Plan> plan(const CallShapes& /*call*/) const override {
    return make_plan("similarities", 0, [this](const Call& run) { model_.run_with(run, *this); });
  }

 private:
  void compare(const float* rows, int64_t count, float* similarities) const override {
    const auto [kind, gamma, offset, degree] = vectors_.kernel();
    const float* vectors = panels_ ? panels_->data<float>() : vectors_.values().data();
    (panels_ ? kernels_.compare_panels : kernels_.compare_few)(
        {rows, count, vectors, vectors_.count(), vectors_.length(), kind == Kind::Rbf, similarities});
    const int64_t size = count * vectors_.count();
    if (kind == Kind::Rbf) kernels_.exponential(similarities, size, -gamma, 0);
    if (kind == Kind::Sigmoid) kernels_.hyperbolic_tangent(similarities, size, gamma, offset);
    if (kind == Kind::Polynomial) kernels_.power(similarities, size, gamma, offset, static_cast<unsigned>(degree));
  }

  double dot(const float* a, const float* b, int64_t count) const override { return kernels_.dot(a, b, count); }

  // The base class keeps these alive.
  const VectorModel& model_;
  const VectorSet& vectors_;
  const kernels::SimilarityKernels& kernels_;
  std::optional<Tensor> panels_;
};

}  // namespace

Tuned tune_vector_model(const Node& node, const Lowering& lowering) {
  constexpr float kHighestDegree = 64;
  const auto* model = dynamic_cast<const VectorModel*>(node.op.get());
  if (model == nullptr || model->vectors().length() > kDeepestProduct) return nullptr;
  const VectorSet::Kernel& kernel = model->vectors().kernel();
  const bool is_whole =
      kernel.degree >= 0 && kernel.degree <= kHighestDegree && std::floor(kernel.degree) == kernel.degree;
  if (kernel.kind == Kind::Polynomial && !is_whole) return nullptr;
  return std::make_shared<TunedVectorModel>(node, *model, lowering.machine.isa);
}

}  // namespace ferrule::cpu
