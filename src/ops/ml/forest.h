// Decision trees in a form that is quick to walk.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/tensor.h"
#include "base/workers.h"

namespace ferrule {

// Both are in the order of TreeEnsemble's numbers.
enum class Comparison { LessOrEqual, Less, GreaterOrEqual, Greater, Equal, NotEqual, Member };
enum class Aggregate { Average, Sum, Min, Max };

// Trees as a model describes them. Several branches may share a child.
struct ForestPlan {
  struct Link {
    bool is_leaf = false;
    int64_t index = 0;
  };
  struct Branch {
    Comparison comparison{};
    bool nan_is_true = false;
    int64_t feature = 0;
    double threshold = 0;
    std::vector<double> members{};
    Link if_true{};
    Link if_false{};
  };
  struct Vote {
    int64_t leaf;
    int64_t target;
    double weight;
  };

  std::vector<Link> roots;
  std::vector<Branch> branches;
  int64_t leaf_count = 0;
  std::vector<Vote> votes;
  int64_t target_count = 0;
  Aggregate aggregate = Aggregate::Sum;
};

class Forest {
 public:
  Forest() = default;
  // Checks every index, and that no branch leads back to itself.
  explicit Forest(const ForestPlan& plan);

  int64_t least_features() const { return least_features_; }

  // Aggregates the votes for each row of `features` into the start of that row of the float64 `scores`, and zeroes
  // the rest. One thread adds up a row, in the order of the trees, so results do not depend on the thread count.
  void evaluate(const TensorView& features, const TensorView& scores, Workers& workers) const;

 private:
  // Trees that are walked in step, so that their loads overlap.
  static constexpr size_t kLanes = 8;
  // In Step::column: the test is sets_[column - kSetFlag].
  static constexpr std::uint32_t kSetFlag = 1U << 31U;

  // Goes to `next` if row[column] <= threshold, and otherwise to next + 1, with no branch to mispredict. Every ordered
  // comparison takes this form, on the feature or its negation. A leaf tests column 0, which is NaN, and so goes to
  // itself; its `threshold` is the sum of its weights.
  struct Step {
    double threshold;
    std::uint32_t column;
    std::uint32_t next;
  };
  struct Column {
    int64_t feature;
    double sign;
  };
  struct Set {
    std::uint32_t column;
    bool holds_nan;
    std::vector<double> members;  // sorted

    bool holds(const double* row) const;
  };
  struct Vote {
    int64_t target;
    double weight;
  };
  struct VoteRange {
    std::uint32_t first = 0;
    std::uint32_t last = 0;
  };
  using Places = std::array<std::uint32_t, kLanes>;
  class Compiler;

  bool adds() const { return aggregate_ == Aggregate::Sum || aggregate_ == Aggregate::Average; }
  template <bool kHasSets>
  Places walk(size_t group, const double* row) const;
  void add_votes(Places leaves, double* scores) const;
  template <bool kHasSets>
  void evaluate_block(const double* columns, int64_t rows, double* scores, int64_t score_stride) const;

  // The roots come first, padded to whole groups with leaves that have no votes.
  std::vector<Step> steps_;
  std::vector<VoteRange> votes_of_step_;
  std::vector<Vote> votes_;
  std::vector<int> group_depths_;
  std::vector<Column> columns_;  // from column 1 on
  std::vector<Set> sets_;
  int64_t tree_count_ = 0;
  int64_t target_count_ = 0;
  int64_t least_features_ = 0;
  Aggregate aggregate_ = Aggregate::Sum;
};

}  // namespace ferrule
