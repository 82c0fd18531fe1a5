// What linear models and support vector machines share: they compare each row of features with a set of vectors.
#pragma once

#include "ops/ml/predictor.h"

namespace ferrule {

// The arithmetic of such a model, which a backend may replace.
class Comparer {
 public:
  // Gives each of `count` rows its similarity to each vector.
  virtual void compare(const float* rows, int64_t count, float* similarities) const = 0;
  virtual double dot(const float* a, const float* b, int64_t count) const = 0;

 protected:
  Comparer() = default;
  Comparer(const Comparer&) = default;
  Comparer& operator=(const Comparer&) = default;
  ~Comparer() = default;
};

// Vectors of one length, with the plain arithmetic.
class VectorSet final : public Comparer {
 public:
  enum class Kind { Linear, Polynomial, Rbf, Sigmoid };
  // That of a support vector machine. The default is the dot product.
  struct Kernel {
    Kind kind = Kind::Linear;
    float gamma = 0;
    float offset = 0;
    float degree = 0;
  };

  VectorSet() = default;
  VectorSet(Floats values, int64_t count);
  void read_kernel(const Attributes& attributes);

  const Floats& values() const { return values_; }
  int64_t count() const { return count_; }
  int64_t length() const { return length_; }
  const Kernel& kernel() const { return kernel_; }

  void compare(const float* rows, int64_t count, float* similarities) const override;
  double dot(const float* a, const float* b, int64_t count) const override;

 private:
  double similarity(const float* row, const float* vector) const;

  Floats values_;
  int64_t count_ = 0;
  int64_t length_ = 0;
  Kernel kernel_;
};

class VectorModel : public Predictor {
 public:
  const VectorSet& vectors() const { return vectors_; }
  // As run, with other arithmetic.
  void run_with(const Call& call, const Comparer& comparer) const;

 protected:
  using Predictor::Predictor;

  struct Row {
    const Comparer& comparer;
    const float* similarities;  // one for each vector
    double* scratch;            // of scratch_size_
    double* scores;
  };
  // Scores `count` rows from `first` on, and fills `classes` if the model chooses its own.
  virtual void score_rows(const Row& first, int64_t count, int64_t* classes) const = 0;
  // The row `steps` further on.
  Row after(const Row& row, int64_t steps) const {
    return {row.comparer, row.similarities + steps * vectors_.count(), row.scratch, row.scores + steps * score_count_};
  }

  VectorSet vectors_;
  int64_t scratch_size_ = 0;
  bool chooses_class_ = false;

 private:
  void check_features(int64_t count) const final;
  bool predict(const TensorView& features, const TensorView& scores, const TensorView& classes,
               Workers& workers) const final;
  bool predict_with(const Comparer& comparer, const TensorView& features, const TensorView& scores,
                    const TensorView& classes, Workers& workers) const;
};

}  // namespace ferrule
