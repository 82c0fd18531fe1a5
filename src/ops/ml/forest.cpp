#include "ops/ml/forest.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/dispatch.h"
#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

using Link = ForestPlan::Link;
using Branch = ForestPlan::Branch;

size_t checked_position(int64_t index, size_t count, std::string_view what) {
  require(index >= 0 && index < static_cast<int64_t>(count), "there is no {} {}; there are {}", what, index, count);
  return static_cast<size_t>(index);
}

// The most tests on any way from each branch to a leaf.
std::vector<int> depths_of(const std::vector<Branch>& branches) {
  const auto for_each_child = [&](size_t branch, const auto& visit) {
    for (const Link link : {branches[branch].if_true, branches[branch].if_false}) {
      if (!link.is_leaf) visit(checked_position(link.index, branches.size(), "branch"));
    }
  };
  std::vector<int> parents(branches.size());
  for (size_t branch = 0; branch < branches.size(); ++branch)
    for_each_child(branch, [&](size_t child) { ++parents[child]; });
  std::vector<size_t> order;
  for (size_t branch = 0; branch < branches.size(); ++branch) {
    if (parents[branch] == 0) order.push_back(branch);
  }
  for (size_t done = 0; done < order.size(); ++done) {
    for_each_child(order[done], [&](size_t child) {
      if (--parents[child] == 0) order.push_back(child);
    });
  }
  require(order.size() == branches.size(), "a tree has a cycle");
  std::vector<int> depths(branches.size(), 1);
  for (auto branch = order.rbegin(); branch != order.rend(); ++branch) {
    for_each_child(*branch, [&](size_t child) { depths[*branch] = std::max(depths[*branch], depths[child] + 1); });
  }
  return depths;
}

// x < bound is x <= this.
double just_below(double bound) {
  return bound == -HUGE_VAL ? NAN : std::nextafter(bound, -HUGE_VAL);
}

}  // namespace

// Each branch owns two neighbouring steps, which hold copies of its children's tests.
class Forest::Compiler {
 public:
  Compiler(const ForestPlan& plan, Forest& forest) : plan_(plan), forest_(forest) {}

  void compile() {
    const std::vector<int> depths = depths_of(plan_.branches);
    const auto first_pair = static_cast<size_t>(round_up(std::ssize(plan_.roots), kLanes));
    const size_t step_count = first_pair + 2 * plan_.branches.size();
    if (std::max(step_count, plan_.votes.size()) >= kSetFlag)
      fail(ErrorCode::LimitExceeded, "the trees have over 2^31 nodes");
    forest_.steps_.resize(step_count);
    forest_.votes_of_step_.resize(step_count);
    forest_.group_depths_.resize(first_pair / kLanes);
    gather_votes();

    std::vector<bool> is_true_first;
    for (const Branch& branch : plan_.branches) {
      tests_.push_back({0, 0, static_cast<std::uint32_t>(first_pair + 2 * tests_.size())});
      is_true_first.push_back(restate(branch, tests_.back()));
    }
    for (size_t index = 0; index < tests_.size(); ++index) {
      place(plan_.branches[index].if_true, tests_[index].next + (is_true_first[index] ? 0 : 1));
      place(plan_.branches[index].if_false, tests_[index].next + (is_true_first[index] ? 1 : 0));
    }
    for (std::uint32_t tree = 0; tree < first_pair; ++tree) {
      forest_.steps_[tree] = {0, 0, tree - 1};
      if (tree >= plan_.roots.size()) continue;
      const Link root = plan_.roots[tree];
      place(root, tree);
      int& depth = forest_.group_depths_[tree / kLanes];
      if (!root.is_leaf) depth = std::max(depth, depths[static_cast<size_t>(root.index)]);
    }
  }

 private:
  void gather_votes() {
    std::vector<ForestPlan::Vote> votes = plan_.votes;
    std::ranges::stable_sort(votes, {}, &ForestPlan::Vote::leaf);
    forest_.votes_.reserve(votes.size());
    leaves_.resize(static_cast<size_t>(plan_.leaf_count));
    for (const ForestPlan::Vote& vote : votes) {
      checked_position(vote.target, static_cast<size_t>(plan_.target_count), "target or class");
      Leaf& leaf = leaves_[checked_position(vote.leaf, leaves_.size(), "leaf")];
      if (leaf.votes.last == 0) leaf.votes.first = static_cast<std::uint32_t>(forest_.votes_.size());
      forest_.votes_.push_back({vote.target, vote.weight});
      leaf.votes.last = static_cast<std::uint32_t>(forest_.votes_.size());
      leaf.sum += vote.weight;
    }
  }

  // Gives whether the branch is true where the step's test is.
  bool restate(const Branch& branch, Step& step) {
    using enum Comparison;
    const Comparison comparison = branch.comparison;
    if (comparison == Equal || comparison == NotEqual || comparison == Member) {
      Set set{column_for(branch.feature, 1), branch.nan_is_true != (comparison == NotEqual),
              comparison == Member ? branch.members : std::vector{branch.threshold}};
      std::erase_if(set.members, [](double member) { return std::isnan(member); });
      std::ranges::sort(set.members);
      step.column = kSetFlag + static_cast<std::uint32_t>(forest_.sets_.size());
      forest_.sets_.push_back(std::move(set));
      return comparison != NotEqual;
    }
    // NaN fails a step's test, so a branch where NaN is true is stated as its opposite.
    const bool is_opposite = branch.nan_is_true;
    const bool is_less = (comparison == LessOrEqual || comparison == Less) != is_opposite;
    const bool is_strict = (comparison == Less || comparison == Greater) != is_opposite;
    const double sign = is_less ? 1 : -1;
    step.column = column_for(branch.feature, sign);
    step.threshold = is_strict ? just_below(sign * branch.threshold) : sign * branch.threshold;
    // No number passes a comparison with NaN, so every number passes its opposite.
    if (is_opposite && std::isnan(branch.threshold)) step.threshold = HUGE_VAL;
    return !is_opposite;
  }

  std::uint32_t column_for(int64_t feature, double sign) {
    require(feature >= 0, "a feature's index must not be negative, found {}", feature);
    forest_.least_features_ = std::max(forest_.least_features_, checked_add(feature, 1));
    const auto [entry, is_new] =
        column_numbers_.try_emplace(sign > 0 ? feature : ~feature, forest_.columns_.size() + 1);
    if (is_new) forest_.columns_.push_back({feature, sign});
    return entry->second;
  }

  void place(Link link, std::uint32_t position) {
    if (!link.is_leaf) {
      forest_.steps_[position] = tests_[checked_position(link.index, tests_.size(), "branch")];
      return;
    }
    const Leaf& leaf = leaves_[checked_position(link.index, leaves_.size(), "leaf")];
    forest_.steps_[position] = {leaf.sum, 0, position - 1};
    forest_.votes_of_step_[position] = leaf.votes;
  }

  struct Leaf {
    VoteRange votes;
    double sum = 0;
  };

  const ForestPlan& plan_;
  Forest& forest_;
  std::vector<Step> tests_;  // of each branch
  std::vector<Leaf> leaves_;
  std::unordered_map<int64_t, std::uint32_t> column_numbers_;  // by feature, or its complement if negated
};

Forest::Forest(const ForestPlan& plan)
    : tree_count_(std::ssize(plan.roots)), target_count_(plan.target_count), aggregate_(plan.aggregate) {
  require(target_count_ > 0, "the number of targets must be positive, found {}", target_count_);
  Compiler(plan, *this).compile();
}

template <bool kHasSets>
[[gnu::always_inline]] inline Forest::Places Forest::walk(size_t group, const double* row) const {
  Places places;
  const Step* steps = steps_.data();
#pragma GCC unroll 8
  for (size_t lane = 0; lane < kLanes; ++lane) places[lane] = static_cast<std::uint32_t>(group * kLanes + lane);
  // Most ways through a lopsided tree are far shorter than its depth. `columns` is 0 once all lanes are at leaves.
  std::uint32_t columns = 1;
  for (int depth = group_depths_[group]; depth > 0 && columns != 0; --depth) {
    columns = 0;
#pragma GCC unroll 8
    for (std::uint32_t& place : places) {
      const Step& step = steps[place];
      columns |= step.column;
      const bool passes = kHasSets && step.column >= kSetFlag ? sets_[step.column - kSetFlag].holds(row)
                                                              : row[step.column] <= step.threshold;
      place = step.next + (passes ? 0 : 1);
    }
  }
  return places;
}

bool Forest::Set::holds(const double* row) const {
  const double value = row[column];
  if (std::isnan(value)) return holds_nan;
  return members.size() == 1 ? value == members.front() : std::ranges::binary_search(members, value);
}

// For Min and Max a score is NaN until its first vote.
void Forest::add_votes(Places leaves, double* scores) const {
  for (const std::uint32_t leaf : leaves) {
    const VoteRange range = votes_of_step_[leaf];
    for (std::uint32_t index = range.first; index < range.last; ++index) {
      const auto [target, weight] = votes_[index];
      double& score = scores[target];
      score = adds()                         ? score + weight
              : aggregate_ == Aggregate::Min ? std::fmin(score, weight)
                                             : std::fmax(score, weight);
    }
  }
}

// A group of trees stays in the cache while the block's rows pass through it.
template <bool kHasSets>
void Forest::evaluate_block(const double* columns, int64_t rows, double* scores, int64_t score_stride) const {
  const bool is_one_sum = target_count_ == 1 && adds();
  const int64_t width = std::ssize(columns_) + 1;
  for (size_t group = 0; group < group_depths_.size(); ++group) {
    for (int64_t row = 0; row < rows; ++row) {
      const Places leaves = walk<kHasSets>(group, columns + row * width);
      if (is_one_sum) {
        double sum = 0;
#pragma GCC unroll 8
        for (const std::uint32_t leaf : leaves) sum += steps_[leaf].threshold;
        scores[row * score_stride] += sum;
      } else {
        add_votes(leaves, scores + row * score_stride);
      }
    }
  }
}

void Forest::evaluate(const TensorView& features, const TensorView& scores, Workers& workers) const {
  const Tensor input = in_dtype(features, features.dtype == DType::Float32 ? DType::Float32 : DType::Float64);
  const int64_t rows = features.shape[0];
  const int64_t stride = scores.shape[1];
  const int64_t width = std::ssize(columns_) + 1;
  // A block's columns take 256 KiB, to stay in the second-level cache.
  const int64_t block = std::min(rows, std::clamp<int64_t>(32768 / width, 4, 512));
  const Scratch<double> scratch(workers.count(), block * width);

  constexpr double kCostOfATree = 32;
  workers.for_ranges(
      rows, kCostOfATree * static_cast<double>(tree_count_), [&](int64_t first, int64_t last, int worker) {
        for (; first < last; first += block) {
          const int64_t count = std::min(block, last - first);
          dispatch(FloatTypes{}, input.dtype(), [&]<class T>(T) {
            double* to = scratch.row(worker);
            for (int64_t row = first; row < first + count; ++row) {
              const T* from = input.data<T>() + row * features.shape[1];
              *to++ = NAN;
              for (const Column& column : columns_) *to++ = column.sign * from[column.feature];
            }
          });
          const std::span totals(scores.data<double>() + first * stride, static_cast<size_t>(count * stride));
          std::ranges::fill(totals, adds() ? 0 : NAN);
          if (sets_.empty()) {
            evaluate_block<false>(scratch.row(worker), count, totals.data(), stride);
          } else {
            evaluate_block<true>(scratch.row(worker), count, totals.data(), stride);
          }
          for (double& total : totals) {
            if (aggregate_ == Aggregate::Average && tree_count_ > 0) total /= static_cast<double>(tree_count_);
            if (!adds() && std::isnan(total)) total = 0;
          }
        }
      });
}

}  // namespace ferrule
