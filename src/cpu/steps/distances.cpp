// CDist: the distance between each row of one matrix and each of another.
#include <cmath>

#include "cpu/steps/step.h"
#include "cpu/steps/steps.h"
#include "kernels/similarity.h"

namespace ferrule::cpu {
namespace {

class DistancePlan final : public Plan {
 public:
  DistancePlan(const kernels::SimilarityKernels& kernels, bool takes_root, const CallShapes& call)
      : Plan("distances"),
        kernels_(kernels),
        takes_root_(takes_root),
        rows_(call.input(0).shape[0]),
        count_(call.input(1).shape[0]),
        length_(call.input(1).shape[1]),
        packs_(rows_ >= kFewestRowsToPack),
        panels_(ScratchLayout(*this).add(packs_ ? round_up(count_, kernels.panel_width) * length_ : 0)) {}

  void run(const Call& call, std::byte* scratch) const override {
    const float* vectors = floats(call.input(1));
    if (packs_) {
      kernels_.pack(vectors, count_, length_, panels_.in(scratch));
      vectors = panels_.in(scratch);
    }
    const double cost = kBlockRows * static_cast<double>(count_) * static_cast<double>(length_ + 1) / 8;
    call.workers().for_ranges(ceil_divide(rows_, kBlockRows), cost, [&](int64_t first, int64_t last, int /*worker*/) {
      for (int64_t row = first * kBlockRows; row < std::min(rows_, last * kBlockRows); row += kBlockRows) {
        const int64_t rows = std::min(kBlockRows, rows_ - row);
        const std::span results(floats(call.output()) + row * count_, static_cast<size_t>(rows * count_));
        if (length_ == 0) std::ranges::fill(results, 0);
        (packs_ ? kernels_.compare_panels : kernels_.compare_few)(
            {floats(call.input(0)) + row * length_, rows, vectors, count_, length_, true, results.data()});
        if (!takes_root_) continue;
        for (float& result : results) result = std::sqrt(result);
      }
    });
  }

 private:
  static constexpr int64_t kFewestRowsToPack = 4;
  static constexpr int64_t kBlockRows = 32;

  const kernels::SimilarityKernels& kernels_;
  bool takes_root_;
  int64_t rows_;
  int64_t count_;
  int64_t length_;
  bool packs_;
  ScratchPart<> panels_;
};

class TunedDistances final : public TunedOperator {
 public:
  TunedDistances(const Node& node, kernels::Isa isa)
      : TunedOperator(node),
        kernels_(kernels::similarity_kernels(isa)),
        takes_root_(node.attributes.get<std::string>("metric") == "euclidean") {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    return std::make_unique<DistancePlan>(kernels_, takes_root_, call);
  }

 private:
  const kernels::SimilarityKernels& kernels_;
  bool takes_root_;
};

}  // namespace

Tuned tune_distances(const Node& node, const Lowering& lowering) {
  if (!node.is("CDist", kMicrosoftDomain) || !is_float(node.input(0))) return nullptr;
  return std::make_shared<TunedDistances>(node, lowering.machine.isa);
}

}  // namespace ferrule::cpu
