// NegativeLogLikelihoodLoss, and SoftmaxCrossEntropyLoss, which expands into it.
#include "ops/builder.h"
#include "ops/families.h"
#include "ops/nn/checks.h"
#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

class NegativeLogLikelihoodLoss final : public Operator {
 public:
  explicit NegativeLogLikelihoodLoss(const Node& node)
      : reduction_(node.attributes.choice<Reduction>("reduction", {"mean", "sum", "none"})) {
    if (node.attributes.has("ignore_index")) ignored_ = node.attributes.get<int64_t>("ignore_index");
  }

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_same_dtype(types::kFloats, {0, 2}));
    node.check_dtype(1, types::kIndices);
  }

  void infer_shapes(const Inference& node) const override {
    Dims dims = dims_of_rank_at_least(node, 0, 2);
    node.check_dims(2, {dims[1]});
    dims.erase(dims.begin() + 1);
    node.check_dims(1, dims);
    node.set_dims(0, reduction_ == Reduction::None ? dims : Dims());
  }

  void run(const Call& call) const override {
    const TensorView& x = call.input(0);
    const Tensor targets = in_dtype(call.input(1), DType::Int64);
    const int64_t classes = x.shape[1];
    const int64_t inner = x.extent(2, x.rank());
    dispatch(FloatTypes{}, x.dtype, [&]<class T>(T) {
      T* y = call.output().data<T>();
      double total = 0;
      double total_weight = 0;
      for (int64_t index = 0; index < call.input(1).size(); ++index) {
        const int64_t target = targets.data<int64_t>()[index];
        double loss = 0;
        if (target != ignored_) {
          const int64_t label = checked_index(target, classes);
          const double weight = call.has_input(2) ? call.input(2).data<T>()[label] : 1;
          loss = -weight * x.data<T>()[(index / inner * classes + label) * inner + index % inner];
          total_weight += weight;
        }
        total += loss;
        if (reduction_ == Reduction::None) y[index] = static_cast<T>(loss);
      }
      if (reduction_ != Reduction::None)
        *y = static_cast<T>(reduction_ == Reduction::Sum ? total : total / total_weight);
    });
  }

 private:
  enum class Reduction { Mean, Sum, None };

  Reduction reduction_;
  std::optional<int64_t> ignored_;
};

void expand_cross_entropy(Node& node) {
  const Builder add(node);
  const std::vector<EdgePtr> outputs = node.outputs();
  std::vector<EdgePtr> inputs = node.inputs();
  inputs[0] = add("LogSoftmax", {inputs[0]}, {{"axis", int64_t{1}}});
  replace_edge(outputs[0], add("NegativeLogLikelihoodLoss", inputs, node.attributes));
  if (outputs.size() > 1) replace_edge(outputs[1], inputs[0]);
}

}  // namespace

OperatorFamily loss_operators() {
  return {
      {.name = "NegativeLogLikelihoodLoss",
       .since = 12,
       .inputs = {2, 3},
       .traits = kWidenHalves,
       .make = make<NegativeLogLikelihoodLoss>,
       .attributes = {"ignore_index:int reduction:mean|sum|none"}},
      {.name = "SoftmaxCrossEntropyLoss",
       .since = 12,
       .inputs = {2, 3},
       .outputs = {1, 2},
       .expand = expand_cross_entropy,
       .attributes = {"ignore_index:int reduction:mean|sum|none"}},
  };
}

}  // namespace ferrule
