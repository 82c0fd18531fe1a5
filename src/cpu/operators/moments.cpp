#include "cpu/operators/moments.h"

#include "ops/nn/checks.h"

namespace ferrule::cpu {
namespace {

class NhwcMoments final : public LoweredOperator {
 public:
  explicit NhwcMoments(const Node& node) : groups_(count_attribute(node, "groups")) {}

  void infer_types(const Inference& node) const override {
    LoweredOperator::infer_types(node);
    node.set_dtype(1, DType::Float32);
  }

  void infer_shapes(const Inference& node) const override {
    Dims dims = dims_of_rank_at_least(node, 0, 3);
    split_evenly(dims.back(), groups_, "the number of channels");
    std::fill(dims.begin() + 1, dims.end() - 1, 1);
    node.set_dims(0, dims);
    node.set_dims(1, dims);
  }

 private:
  int64_t groups_;
};

}  // namespace

OperatorFamily moments_operators() {
  return {
      {.name = kNhwcMoments, .outputs = {2}, .make = make<NhwcMoments>, .attributes = {"epsilon:float! groups:int!"}}};
}

}  // namespace ferrule::cpu
