// What classifiers and regressors share: they turn rows of features into rows of scores.
#pragma once

#include "ops/table.h"

namespace ferrule {

// What the operators of ai.onnx.ml take as numbers.
constexpr DTypeSet kFeatureTypes{DType::Float32, DType::Float64, DType::Int32, DType::Int64};

// Input 0 is [rows, features], or one row.
struct FeatureDims {
  Dim rows;
  Dim features;
};
FeatureDims feature_dims(const Inference& node, size_t input = 0);

// In the order of TreeEnsemble's numbers.
enum class PostTransform { None, Softmax, Logistic, SoftmaxZero, Probit };

class Predictor : public Operator {
 public:
  void infer_types(const Inference& node) const override;
  void infer_shapes(const Inference& node) const final;
  void run(const Call& call) const final;

 protected:
  // A node with two outputs is a classifier, whose first output is a label for each row.
  explicit Predictor(const Node& node);

  // Fails unless the model can take this many features.
  virtual void check_features(int64_t count) const = 0;
  // Fills `scores`, a float64 [rows, score_count_], from `features`. A classifier may fill `classes` with indices of
  // labels, and then gives true; otherwise the highest score wins.
  virtual bool predict(const TensorView& features, const TensorView& scores, const TensorView& classes,
                       Workers& workers) const = 0;

  // As run, with another function in the place of predict.
  using Predict = FunctionRef<bool(const TensorView& features, const TensorView& scores, const TensorView& classes)>;
  void run_predicting(const Call& call, Predict predict_rows) const;

  int64_t class_count() const { return static_cast<int64_t>(labels_.size()); }

  int64_t score_count_ = 0;
  PostTransform transform_ = PostTransform::None;

 private:
  bool is_classifier_;
  Tensor labels_;
};

}  // namespace ferrule
