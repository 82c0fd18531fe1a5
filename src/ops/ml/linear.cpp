// Linear models and support vector machines.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/families.h"
#include "ops/ml/vector_model.h"

namespace ferrule {
namespace {

// Early converters could declare fewer features than the model was trained on, as in ONNX Runtime's own
// logreg_iris.onnx. It then reads the first coefficients as shorter rows. A width that only a run shows stays an error.
Floats used_coefficients(const Node& node, int64_t planes) {
  Floats coefficients = node.attributes.reals("coefficients");
  const Fact& input = node.input(0)->fact;
  if (planes <= 0 || !input.has_rank(2) || !input.dims->back().is_number()) return coefficients;
  const int64_t features = input.dims->back().number();
  const bool is_whole = std::ssize(coefficients) % planes == 0;
  if (is_whole && features > 0 && features < std::ssize(coefficients) / planes) {
    coefficients.resize(static_cast<size_t>(features * planes));
  }
  return coefficients;
}

// LinearClassifier and LinearRegressor.
class Linear final : public VectorModel {
 public:
  explicit Linear(const Node& node) : VectorModel(node), intercepts_(node.attributes.reals("intercepts")) {
    const bool is_classifier = class_count() > 0;
    score_count_ = is_classifier ? class_count() : node.attributes.get<int64_t>("targets");
    // One hyperplane may part two classes.
    const int64_t planes = is_classifier && class_count() == 2 && intercepts_.size() == 1 ? 1 : score_count_;
    vectors_ = VectorSet(used_coefficients(node, planes), planes);
    require(intercepts_.empty() || std::ssize(intercepts_) == planes, "expected {} intercepts, found {}", planes,
            intercepts_.size());
    intercepts_.resize(static_cast<size_t>(planes));
  }

 private:
  void score_rows(const Row& first, int64_t count, int64_t* /*classes*/) const override {
    for (int64_t plane = 0; plane < vectors_.count(); ++plane) {
      const double intercept = intercepts_[static_cast<size_t>(plane)];
      for (int64_t row = 0; row < count; ++row)
        after(first, row).scores[plane] = after(first, row).similarities[plane] + intercept;
    }
    for (int64_t row = 0; vectors_.count() < score_count_ && row < count; ++row) {
      double* scores = after(first, row).scores;
      scores[0] = -(scores[1] = scores[0]);
    }
  }

  Floats intercepts_;
};

Floats sized_list(const Node& node, std::string_view name, int64_t count) {
  Floats values = node.attributes.reals(name);
  require(std::ssize(values) >= count, "{} must have {} entries, found {}", name, count, values.size());
  return values;
}

class SvmRegressor final : public VectorModel {
 public:
  explicit SvmRegressor(const Node& node)
      : VectorModel(node), rho_(sized_list(node, "rho", 1).front()), is_one_class_(node.attributes.flag("one_class")) {
    score_count_ = 1;
    const int64_t supports = node.attributes.get<int64_t>("n_supports");
    vectors_ = VectorSet(node.attributes.reals(supports != 0 ? "support_vectors" : "coefficients"),
                         supports != 0 ? supports : 1);
    if (supports != 0) vectors_.read_kernel(node.attributes);
    weights_ = supports != 0 ? sized_list(node, "coefficients", supports) : Floats{1};
  }

 private:
  void score_rows(const Row& first, int64_t count, int64_t* /*classes*/) const override {
    for (int64_t index = 0; index < count; ++index) {
      const Row row = after(first, index);
      const double sum = row.comparer.dot(row.similarities, weights_.data(), vectors_.count()) + rho_;
      *row.scores = !is_one_class_ ? sum : sum > 0 ? 1 : -1;
    }
  }

  double rho_;
  bool is_one_class_;
  Floats weights_;
};

// Class probabilities from the square matrix of pairwise ones, by the second method of Wu, Lin and Weng (2004): the p
// that sums to 1 and minimises p'Qp. The stopping rule is libsvm's, which the models were calibrated with.
void couple_probabilities(int64_t classes, const double* pairwise, double* q, double* p) {
  for (int64_t i = 0; i < classes; ++i) {
    double diagonal = 0;
    for (int64_t j = 0; j < classes; ++j) {
      if (j == i) continue;
      diagonal += pairwise[j * classes + i] * pairwise[j * classes + i];
      q[i * classes + j] = -pairwise[j * classes + i] * pairwise[i * classes + j];
    }
    q[i * classes + i] = diagonal;
  }
  const auto count = static_cast<double>(classes);
  std::fill_n(p, classes, 1 / count);
  const auto gradient = [&](int64_t i) { return std::inner_product(p, p + classes, q + i * classes, 0.0); };
  for (int sweep = 0; sweep < 100; ++sweep) {
    double objective = 0;
    for (int64_t i = 0; i < classes; ++i) objective += p[i] * gradient(i);
    bool has_converged = true;
    for (int64_t i = 0; i < classes; ++i) has_converged &= std::abs(gradient(i) - objective) < 0.005 / count;
    if (has_converged) return;
    for (int64_t i = 0; i < classes; ++i) {
      const double slope = gradient(i);
      const double step = (objective - slope) / q[i * classes + i];
      objective = (objective + step * (step * q[i * classes + i] + 2 * slope)) / ((1 + step) * (1 + step));
      p[i] += step;
      for (int64_t j = 0; j < classes; ++j) p[j] /= 1 + step;
    }
  }
}

// With support vectors, each pair of classes has a machine, and they vote. Without, each class has a hyperplane.
class SvmClassifier final : public VectorModel {
 public:
  explicit SvmClassifier(const Node& node) : VectorModel(node), rho_(sized_list(node, "rho", 1)) {
    const int64_t classes = score_count_ = class_count();
    for (const int64_t count : node.attributes.integers("vectors_per_class")) {
      require(count >= 0, "vectors_per_class must not be negative, found {}", count);
      starts_.push_back(checked_add(starts_.back(), count));
    }
    chooses_class_ = starts_.back() > 0;
    if (!chooses_class_) {
      vectors_ = VectorSet(node.attributes.reals("coefficients"), classes);
      return;
    }
    require(classes >= 2 && std::ssize(starts_) == classes + 1,
            "vectors_per_class must have an entry for each of at least two classes");
    vectors_ = VectorSet(node.attributes.reals("support_vectors"), starts_.back());
    vectors_.read_kernel(node.attributes);
    const int64_t pairs = classes * (classes - 1) / 2;
    rho_ = sized_list(node, "rho", pairs);
    weights_ = sized_list(node, "coefficients", (classes - 1) * vectors_.count());
    if (node.attributes.reals("prob_a").empty()) {
      score_count_ = std::max<int64_t>(pairs, 2);
    } else {
      slopes_ = sized_list(node, "prob_a", pairs);
      offsets_ = sized_list(node, "prob_b", pairs);
    }
    scratch_size_ = classes + 2 * classes * classes;
  }

 private:
  void score_rows(const Row& first, int64_t count, int64_t* classes) const override {
    for (int64_t index = 0; index < count; ++index) {
      const int64_t winner = score(after(first, index));
      if (chooses_class_) classes[index] = winner;
    }
  }

  int64_t score(const Row& row) const {
    double* scores = row.scores;
    const int64_t classes = class_count();
    if (!chooses_class_) {
      for (int64_t index = 0; index < classes; ++index) scores[index] = double{row.similarities[index]} + rho_.front();
      return 0;
    }
    double* votes = row.scratch;
    double* pairwise = std::fill_n(votes, classes, 0);
    size_t pair = 0;
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j, ++pair) {
        const double margin = weigh(row, i, j - 1) + weigh(row, j, i) + rho_[pair];
        ++votes[margin > 0 ? i : j];
        if (slopes_.empty()) {
          scores[pair] = margin;
        } else {
          const double probability = 1 / (1 + std::exp(slopes_[pair] * margin + offsets_[pair]));
          pairwise[i * classes + j] = std::clamp(probability, 1e-7, 1 - 1e-7);
          pairwise[j * classes + i] = 1 - pairwise[i * classes + j];
        }
      }
    }
    if (!slopes_.empty()) couple_probabilities(classes, pairwise, pairwise + classes * classes, scores);
    if (slopes_.empty() && classes == 2) scores[0] = -(scores[1] = scores[0]);
    return std::max_element(votes, votes + classes) - votes;
  }

  // A class's vectors have a row of weights against each other class.
  double weigh(const Row& row, int64_t of_class, int64_t against) const {
    const int64_t first = starts_[static_cast<size_t>(of_class)];
    const int64_t last = starts_[static_cast<size_t>(of_class) + 1];
    return row.comparer.dot(row.similarities + first, weights_.data() + against * vectors_.count() + first,
                            last - first);
  }

  Floats rho_;
  Ints starts_{0};  // of each class's vectors
  Floats weights_;
  Floats slopes_;
  Floats offsets_;
};

}  // namespace

OperatorFamily linear_model_operators() {
  return {
      {.name = "LinearClassifier",
       .domain = kMlDomain,
       .outputs = {2},
       .make = make<Linear>,
       .attributes = {"classlabels_ints:ints classlabels_strings:strings coefficients:floats! intercepts:floats",
                      "multi_class:flag=0 post_transform:NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT"}},
      {.name = "LinearRegressor",
       .domain = kMlDomain,
       .make = make<Linear>,
       .attributes = {"coefficients:floats intercepts:floats",
                      "post_transform:NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT targets:int=1"}},
      {.name = "SVMClassifier",
       .domain = kMlDomain,
       .outputs = {2},
       .make = make<SvmClassifier>,
       .attributes = {"classlabels_ints:ints classlabels_strings:strings coefficients:floats",
                      "kernel_params:floats kernel_type:LINEAR|POLY|RBF|SIGMOID",
                      "post_transform:NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT prob_a:floats prob_b:floats",
                      "rho:floats support_vectors:floats vectors_per_class:ints"}},
      {.name = "SVMRegressor",
       .domain = kMlDomain,
       .make = make<SvmRegressor>,
       .attributes = {"coefficients:floats kernel_params:floats kernel_type:LINEAR|POLY|RBF|SIGMOID",
                      "n_supports:int=0 one_class:flag=0",
                      "post_transform:NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT rho:floats", "support_vectors:floats"}},
  };
}

}  // namespace ferrule
