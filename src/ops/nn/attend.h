// Scaled dot-product attention, for every operator that is a form of it.
#pragma once

#include "ops/nn/heads.h"
#include "ops/operator.h"

namespace ferrule {

// The keys [first, last) that a query may see. The range may be empty, and may reach past the keys.
struct KeyRange {
  int64_t first = 0;
  int64_t last = INT64_MAX;
};

// The values of the attribute qk_matmul_output_mode.
enum class ScoreStage { Scaled, Capped, Biased, Normalized };

// All tensors have one type, float32 or float64, and sizes that the caller's rule has checked. Consecutive heads of
// the queries share one head of the keys and values.
struct AttentionTask {
  Heads queries;
  Heads keys;
  Heads values;
  Heads output;
  double scale;
  double softcap = 0;  // none unless it is positive
  // Added to the scores, as broadcast to [batch, heads, queries, keys]. Keys past its last size are masked, unless that
  // size is 1 and `pads_bias` is false.
  const TensorView* bias = nullptr;
  bool pads_bias = false;
  // Receives the scores at `stage`, in the same shape.
  const TensorView* scores = nullptr;
  ScoreStage stage = ScoreStage::Scaled;
};

// A query that may see no key gives zeros. The memory that it takes grows with the keys, not with their square.
void attend(const AttentionTask& task, FunctionRef<KeyRange(int64_t item, int64_t query)> visible, Workers& workers);

// An operator that leaves its arithmetic to `attend`, or to a tuned kernel that stands in for it.
class AttendingOperator : public Operator {
 public:
  virtual void run_with(const Call& call, FunctionRef<decltype(attend)> kernel) const = 0;
  void run(const Call& call) const final {
    run_with(call, [](const AttentionTask& task, auto visible, Workers& workers) { attend(task, visible, workers); });
  }
};

// A mask as a bias of that type: true is 0, false is minus infinity, and numbers stay. It may borrow the elements.
Tensor bias_from_mask(const TensorView& mask, DType dtype);

}  // namespace ferrule
