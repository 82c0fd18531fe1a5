// LinearAttention keeps a matrix for each head, to which each token adds the product of its key and its value.
#pragma once

#include "ops/linalg/matrix.h"
#include "ops/operator.h"

namespace ferrule {

// One head, over all tokens. Each matrix has a row for each token.
struct Recurrence {
  int64_t tokens;
  int64_t key_size;
  int64_t value_size;
  Matrix<const float> keys;
  Matrix<const float> values;
  Matrix<const float> decays;  // factors for the rows of the state; its data may be null, and its column stride 0
  Matrix<const float> betas;   // one column; with its data, a token adds only what the state does not predict
  // Those of the first reader. The others' follow in the same rows.
  Matrix<const float> queries;
  Matrix<float> outputs;
  int64_t readers;
  float scale;
  float* state;  // [key_size, value_size]
};

// An operator that leaves its arithmetic to the plain loops, or to a tuned kernel that stands in for them.
class RecurringOperator : public Operator {
 public:
  virtual void run_with(const Call& call, FunctionRef<void(const Recurrence&)> kernel) const = 0;
};

}  // namespace ferrule
