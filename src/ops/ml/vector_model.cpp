#include "ops/ml/vector_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

// Several partial sums let the compiler use vectors.
template <class Term>
double sum_terms(const float* a, const float* b, int64_t count, Term term) {
  constexpr int kLanes = 8;
  // The partial sums move to a double now and then, so that a long row does not drift.
  constexpr int64_t kRun = 1024;
  double total = 0;
  int64_t index = 0;
  while (index + kLanes <= count) {
    std::array<float, kLanes> sums{};
    for (const int64_t end = std::min(count, index + kRun); index + kLanes <= end; index += kLanes) {
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane) sums[lane] += term(a[index + lane], b[index + lane]);
    }
    total = std::accumulate(sums.begin(), sums.end(), total);
  }
  for (; index < count; ++index) total += term(a[index], b[index]);
  return total;
}

}  // namespace

VectorSet::VectorSet(Floats values, int64_t count) : values_(std::move(values)), count_(count) {
  require(count > 0 && !values_.empty() && std::ssize(values_) % count == 0, "{} numbers do not make {} vectors",
          values_.size(), count);
  length_ = std::ssize(values_) / count;
}

void VectorSet::read_kernel(const Attributes& attributes) {
  const auto kind = attributes.choice<Kind>("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  const Floats parameters = attributes.reals("kernel_params");
  require(parameters.empty() || parameters.size() == 3, "kernel_params must have 3 entries, found {}",
          parameters.size());
  kernel_ = parameters.empty() ? Kernel{kind} : Kernel{kind, parameters[0], parameters[1], parameters[2]};
}

double VectorSet::similarity(const float* row, const float* vector) const {
  const auto [kind, gamma, offset, degree] = kernel_;
  if (kind == Kind::Rbf) {
    return std::exp(-gamma * sum_terms(row, vector, length_, [](float a, float b) { return (a - b) * (a - b); }));
  }
  const double product = sum_terms(row, vector, length_, [](float a, float b) { return a * b; });
  if (kind == Kind::Polynomial) return std::pow(gamma * product + offset, degree);
  return kind == Kind::Sigmoid ? std::tanh(gamma * product + offset) : product;
}

void VectorSet::compare(const float* rows, int64_t count, float* similarities) const {
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t index = 0; index < count_; ++index) {
      *similarities++ = static_cast<float>(similarity(rows + row * length_, values_.data() + index * length_));
    }
  }
}

double VectorSet::dot(const float* a, const float* b, int64_t count) const {
  return std::inner_product(a, a + count, b, 0.0, std::plus(), [](double x, double y) { return x * y; });
}

void VectorModel::check_features(int64_t count) const {
  require(count == vectors_.length(), "expected {} features, found {}", vectors_.length(), count);
}

void VectorModel::run_with(const Call& call, const Comparer& comparer) const {
  run_predicting(call, [&](const TensorView& features, const TensorView& scores, const TensorView& classes) {
    return predict_with(comparer, features, scores, classes, call.workers());
  });
}

bool VectorModel::predict(const TensorView& features, const TensorView& scores, const TensorView& classes,
                          Workers& workers) const {
  return predict_with(vectors_, features, scores, classes, workers);
}

bool VectorModel::predict_with(const Comparer& comparer, const TensorView& features, const TensorView& scores,
                               const TensorView& classes, Workers& workers) const {
  // Enough rows to share the loads of the vectors, and few enough for their similarities to stay in the cache.
  constexpr int64_t kBlock = 16;
  const int64_t rows = features.shape[0];
  const Tensor input = in_dtype(features, DType::Float32);
  const Scratch<float> blocks(workers.count(), std::min(rows, kBlock) * vectors_.count());
  const Scratch<double> scratch(workers.count(), scratch_size_);
  const auto* values = input.data<float>();
  auto* all_scores = scores.data<double>();
  auto* chosen = chooses_class_ ? classes.data<int64_t>() : nullptr;
  const auto cost = static_cast<double>(vectors_.count() * (vectors_.length() + 8)) / 8;
  workers.for_ranges(rows, cost, [&](int64_t first, int64_t last, int worker) {
    for (; first < last; first += kBlock) {
      const int64_t count = std::min(kBlock, last - first);
      comparer.compare(values + first * vectors_.length(), count, blocks.row(worker));
      const Row row{comparer, blocks.row(worker), scratch.row(worker), all_scores + first * score_count_};
      score_rows(row, count, chosen != nullptr ? chosen + first : nullptr);
    }
  });
  return chooses_class_;
}

}  // namespace ferrule
