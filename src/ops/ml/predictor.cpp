#include "ops/ml/predictor.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/convert.h"
#include "ops/ml/lists.h"

namespace ferrule {
namespace {

// Winitzki's approximation of the inverse error function, which onnx's evaluator and ONNX Runtime both define it by.
double probit(double probability) {
  constexpr double kA = 0.147;
  const double x = 2 * probability - 1;
  const double logarithm = std::log((1 - x) * (1 + x));
  const double middle = 2 / (std::numbers::pi * kA) + logarithm / 2;
  return std::copysign(std::sqrt(2 * (std::sqrt(middle * middle - logarithm / kA) - middle)), x);
}

void softmax_keeping_zeros(std::span<double> row) {
  const auto is_left_out = [](double score) { return std::abs(score) <= 1e-7; };
  double highest = -HUGE_VAL;
  for (const double score : row) highest = is_left_out(score) ? highest : std::max(highest, score);
  double sum = 0;
  for (double& score : row) sum += score = is_left_out(score) ? 0 : std::exp(score - highest);
  for (double& score : row) score = sum != 0 ? score / sum : 1 / static_cast<double>(row.size());
}

// In passes whose steps do not wait for one another. A float32 result needs no better exp.
void softmax_rows(std::span<double> scores, size_t width) {
  for (size_t first = 0; first < scores.size(); first += width) {
    const std::span<double> row = scores.subspan(first, width);
    double highest = -HUGE_VAL;
    for (const double score : row) highest = std::max(highest, score);
    for (double& score : row) score -= highest;
  }
  for (double& score : scores) score = std::exp(static_cast<float>(score));
  for (size_t first = 0; first < scores.size(); first += width) {
    const std::span<double> row = scores.subspan(first, width);
    const double factor = 1 / std::accumulate(row.begin(), row.end(), 0.0);
    for (double& score : row) score *= factor;
  }
}

void apply(PostTransform transform, std::span<double> scores, size_t width) {
  switch (transform) {
    case PostTransform::None: break;
    case PostTransform::Softmax: softmax_rows(scores, width); break;
    case PostTransform::SoftmaxZero:
      for (size_t first = 0; first < scores.size(); first += width) softmax_keeping_zeros(scores.subspan(first, width));
      break;
    case PostTransform::Logistic:
      for (double& score : scores) score = 1 / (1 + std::exp(-score));
      break;
    case PostTransform::Probit:
      for (double& score : scores) score = probit(score);
      break;
  }
}

// Scores that are equal as float32 tie, and then the first wins. So 250 votes of 1/500 are no majority.
int64_t winner(std::span<const double> row) {
  size_t best = 0;
  auto highest = static_cast<float>(row[0]);
  for (size_t index = 1; index < row.size(); ++index) {
    const auto score = static_cast<float>(row[index]);
    // Arithmetic, since a branch here could not be predicted.
    best += static_cast<size_t>(score > highest) * (index - best);
    highest = std::max(highest, score);
  }
  return static_cast<int64_t>(best);
}

}  // namespace

FeatureDims feature_dims(const Inference& node, size_t input) {
  const Dims& dims = node.dims(input);
  require(dims.size() == 1 || dims.size() == 2, "input {} must be [rows, features] or [features], found {}", input,
          dims);
  return {dims.size() == 2 ? dims[0] : Dim(1), dims.back()};
}

Predictor::Predictor(const Node& node) : is_classifier_(node.outputs().size() == 2) {
  if (node.op_type != "TreeEnsemble") {
    transform_ = node.attributes.choice<PostTransform>("post_transform",
                                                       {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
  }
  if (!is_classifier_) return;
  labels_ = get_list(node.attributes, {"classlabels_strings", "classlabels_ints", "classlabels_int64s"});
  require(labels_.size() > 0, "there are no class labels");
}

void Predictor::infer_types(const Inference& node) const {
  node.check_dtype(0, kFeatureTypes);
  node.set_dtype(0, is_classifier_ ? labels_.dtype() : DType::Float32);
  node.set_dtype(1, DType::Float32);
}

void Predictor::infer_shapes(const Inference& node) const {
  const auto [rows, features] = feature_dims(node);
  if (features.is_number()) check_features(features.number());
  if (is_classifier_) node.set_dims(0, {rows});
  node.set_dims(is_classifier_ ? 1 : 0, {rows, score_count_});
}

void Predictor::run(const Call& call) const {
  run_predicting(call, [&](const TensorView& features, const TensorView& scores, const TensorView& classes) {
    return predict(features, scores, classes, call.workers());
  });
}

void Predictor::run_predicting(const Call& call, Predict predict_rows) const {
  const TensorView& input = call.input(0);
  const TensorView& output = call.output(is_classifier_ ? 1 : 0);
  const int64_t rows = output.shape[0];
  Tensor scores = allocate_tensor(DType::Float64, output.shape);
  Tensor classes = is_classifier_ ? allocate_tensor(DType::Int64, {rows}) : Tensor();
  const TensorView features(input.dtype, {rows, input.shape[input.rank() - 1]}, input.memory);
  const bool needs_winners = !predict_rows(features, scores, classes) && is_classifier_;

  constexpr double kCostOfAScore = 20;
  auto* all_scores = scores.data<double>();
  auto* winners = needs_winners ? classes.data<int64_t>() : nullptr;
  const auto finish = [&](int64_t first, int64_t last, int /*worker*/) {
    const auto width = static_cast<size_t>(score_count_);
    for (int64_t index = first; needs_winners && index < last; ++index) {
      winners[index] = winner({all_scores + index * score_count_, width});
    }
    apply(transform_, {all_scores + first * score_count_, all_scores + last * score_count_}, width);
  };
  if (needs_winners || transform_ != PostTransform::None) {
    call.workers().for_ranges(rows, kCostOfAScore * static_cast<double>(score_count_), finish);
  }
  convert(scores, output);
  if (is_classifier_) pick(labels_, classes, call.output(0));
}

}  // namespace ferrule
