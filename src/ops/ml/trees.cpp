// The three tree ensembles: their attributes, as a ForestPlan.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/convert.h"
#include "ops/families.h"
#include "ops/ml/forest.h"
#include "ops/ml/lists.h"
#include "ops/ml/predictor.h"

namespace ferrule {
namespace {

// Reads attributes that must have one length.
class ParallelLists {
 public:
  ParallelLists(const Node& node, std::string prefix, const std::string& first)
      : attributes_(node.attributes), prefix_(std::move(prefix)), size_(attributes_.integers(prefix_ + first).size()) {}

  size_t size() const { return size_; }
  Ints integers(const std::string& name) const { return checked(name, attributes_.integers(prefix_ + name)); }
  Ints optional_integers(const std::string& name) const {
    return attributes_.integers(prefix_ + name).empty() ? Ints(size_) : integers(name);
  }
  std::vector<double> reals(const std::string& name) const {
    return checked(name, any_reals(attributes_, prefix_ + name));
  }

  // float64 lists are tensors, in an attribute of their own.
  static std::vector<double> any_reals(const Attributes& attributes, const std::string& name) {
    return to_doubles(find_list(attributes, {name, name + "_as_tensor"}).value_or(Tensor()));
  }

  template <class List>
  List checked(const std::string& name, List list) const {
    require(list.size() == size_, "{}{} must have {} entries, found {}", prefix_, name, size_, list.size());
    return list;
  }

 private:
  const Attributes& attributes_;
  std::string prefix_;
  size_t size_;
};

// Nothing for a leaf.
std::optional<Comparison> comparison_named(std::string_view mode) {
  constexpr std::string_view kNames[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  if (mode == "LEAF") return std::nullopt;
  const auto* found = std::ranges::find(kNames, mode);
  if (found == std::end(kNames)) fail(ErrorCode::InvalidModel, "{} is no mode of a node", quote(mode));
  return static_cast<Comparison>(found - kNames);
}

// The older operators list branches and leaves together, by the numbers of the tree and the node.
ForestPlan read_numbered_nodes(const Node& node, const std::string& vote_prefix) {
  const ParallelLists nodes(node, "nodes_", "treeids");
  const Ints trees = nodes.integers("treeids");
  const Ints numbers = nodes.integers("nodeids");
  const Ints features = nodes.integers("featureids");
  const Ints if_true = nodes.integers("truenodeids");
  const Ints if_false = nodes.integers("falsenodeids");
  const Ints nan_is_true = nodes.optional_integers("missing_value_tracks_true");
  const std::vector<double> thresholds = nodes.reals("values");
  const auto modes = nodes.checked("modes", std::span(node.attributes.get<Strings>("nodes_modes")));

  ForestPlan plan;
  std::unordered_map<int64_t, std::unordered_map<int64_t, ForestPlan::Link>> links;
  std::vector<size_t> branch_entries;
  plan.branches.reserve(nodes.size() / 2);
  for (size_t index = 0; index < nodes.size(); ++index) {
    const std::optional<Comparison> comparison = comparison_named(modes[index]);
    const ForestPlan::Link link{!comparison, comparison ? std::ssize(plan.branches) : plan.leaf_count++};
    auto& tree = links[trees[index]];
    if (tree.empty()) plan.roots.push_back(link);
    require(tree.emplace(numbers[index], link).second, "tree {} has two nodes {}", trees[index], numbers[index]);
    if (!comparison) continue;
    plan.branches.push_back({*comparison, nan_is_true[index] != 0, features[index], thresholds[index]});
    branch_entries.push_back(index);
  }
  const auto link_to = [&](int64_t tree, int64_t number) {
    const auto& members = links[tree];
    const auto found = members.find(number);
    require(found != members.end(), "tree {} has no node {}", tree, number);
    return found->second;
  };
  for (size_t branch = 0; branch < branch_entries.size(); ++branch) {
    const size_t index = branch_entries[branch];
    plan.branches[branch].if_true = link_to(trees[index], if_true[index]);
    plan.branches[branch].if_false = link_to(trees[index], if_false[index]);
  }

  const ParallelLists votes(node, vote_prefix, "treeids");
  const Ints vote_trees = votes.integers("treeids");
  const Ints vote_nodes = votes.integers("nodeids");
  const Ints targets = votes.integers("ids");
  const std::vector<double> weights = votes.reals("weights");
  for (size_t index = 0; index < votes.size(); ++index) {
    // Some converters give weights to branches too, where they have no effect.
    const ForestPlan::Link link = link_to(vote_trees[index], vote_nodes[index]);
    if (link.is_leaf) plan.votes.push_back({link.index, targets[index], weights[index]});
  }
  return plan;
}

class TreeModel : public Predictor {
 protected:
  using Predictor::Predictor;

  void set_base_values(const Node& node) {
    base_values_ = ParallelLists::any_reals(node.attributes, "base_values");
    require(base_values_.size() <= 1 || std::ssize(base_values_) == score_count_,
            "base_values must have {} entries, found {}", score_count_, base_values_.size());
  }

  bool predict(const TensorView& features, const TensorView& scores, const TensorView& /*classes*/,
               Workers& workers) const override {
    forest_.evaluate(features, scores, workers);
    // One base value serves every target.
    const std::span<double> totals = scores.span<double>();
    for (size_t first = 0; !base_values_.empty() && first < totals.size(); first += base_values_.size()) {
      for (size_t index = 0; index < base_values_.size(); ++index) totals[first + index] += base_values_[index];
    }
    return false;
  }

  Forest forest_;
  std::vector<double> base_values_;

 private:
  void check_features(int64_t count) const final {
    require(count >= forest_.least_features(), "expected at least {} features, found {}", forest_.least_features(),
            count);
  }
};

class TreeEnsembleRegressor final : public TreeModel {
 public:
  explicit TreeEnsembleRegressor(const Node& node) : TreeModel(node) {
    ForestPlan plan = read_numbered_nodes(node, "target_");
    plan.target_count = score_count_ = node.attributes.get<int64_t>("n_targets");
    if (node.attributes.has("aggregate_function")) {
      plan.aggregate = node.attributes.choice<Aggregate>("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"});
    }
    forest_ = Forest(plan);
    set_base_values(node);
  }
};

// With two classes, converters give votes to one only, and mean their sum as the score of the second class.
class TreeEnsembleClassifier final : public TreeModel {
 public:
  explicit TreeEnsembleClassifier(const Node& node) : TreeModel(node) {
    ForestPlan plan = read_numbered_nodes(node, "class_");
    plan.target_count = score_count_ = class_count();
    set_base_values(node);
    const int64_t voted = plan.votes.empty() ? -1 : plan.votes.front().target;
    has_one_sum_ = class_count() == 2 && (voted == 0 || voted == 1) &&
                   std::ranges::all_of(plan.votes, [&](const auto& vote) { return vote.target == voted; });
    if (has_one_sum_) {
      is_probability_ = (transform_ == PostTransform::None || transform_ == PostTransform::Probit) &&
                        std::ranges::all_of(plan.votes, [](const auto& vote) { return vote.weight >= 0; });
      for (ForestPlan::Vote& vote : plan.votes) vote.target = 0;
      plan.target_count = 1;
      if (base_values_.size() == 2) base_values_ = {base_values_[static_cast<size_t>(voted)]};
    }
    forest_ = Forest(plan);
  }

 private:
  bool predict(const TensorView& features, const TensorView& scores, const TensorView& classes,
               Workers& workers) const override {
    TreeModel::predict(features, scores, classes, workers);
    const std::span<double> pairs = scores.span<double>();
    for (size_t first = 0; has_one_sum_ && first < pairs.size(); first += 2) {
      pairs[first + 1] = static_cast<float>(pairs[first]);
      pairs[first] = (is_probability_ ? 1 : 0) - pairs[first + 1];
    }
    return false;
  }

  bool has_one_sum_ = false;
  bool is_probability_ = false;
};

template <class Enum>
Enum enumerator(int64_t number, Enum last, std::string_view name) {
  require(number >= 0 && number <= static_cast<int64_t>(last), "{} must be 0 to {}, found {}", name,
          static_cast<int>(last), number);
  return static_cast<Enum>(number);
}

class TreeEnsemble final : public TreeModel {
 public:
  explicit TreeEnsemble(const Node& node) : TreeModel(node) {
    const Attributes& attributes = node.attributes;
    transform_ = enumerator(attributes.get<int64_t>("post_transform"), PostTransform::Probit, "post_transform");
    ForestPlan plan;
    plan.aggregate = enumerator(attributes.get<int64_t>("aggregate_function"), Aggregate::Max, "aggregate_function");
    plan.target_count = score_count_ = attributes.get<int64_t>("n_targets");
    for (const int64_t root : attributes.get<Ints>("tree_roots")) plan.roots.push_back({false, root});
    plan.branches = read_branches(node);
    const ParallelLists leaves(node, "leaf_", "targetids");
    const std::vector<double> weights = leaves.reals("weights");
    for (const int64_t target : leaves.integers("targetids")) {
      plan.votes.push_back({plan.leaf_count++, target, weights[plan.votes.size()]});
    }
    forest_ = Forest(plan);
  }

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_dtype(0, {DType::Float32, DType::Float64, DType::Float16}));
  }

 private:
  static std::vector<ForestPlan::Branch> read_branches(const Node& node) {
    const ParallelLists nodes(node, "nodes_", "featureids");
    const Ints features = nodes.integers("featureids");
    const Ints modes = nodes.checked("modes", to_integers(node.attributes.get<Tensor>("nodes_modes")));
    const Ints nan_is_true = nodes.optional_integers("missing_value_tracks_true");
    const std::vector<double> thresholds = nodes.reals("splits");
    const Ints if_true = nodes.integers("truenodeids");
    const Ints if_false = nodes.integers("falsenodeids");
    const Ints true_is_leaf = nodes.integers("trueleafs");
    const Ints false_is_leaf = nodes.integers("falseleafs");
    // The sets follow one another, each ended by NaN.
    const std::vector<double> members = ParallelLists::any_reals(node.attributes, "membership_values");
    auto member = members.begin();

    std::vector<ForestPlan::Branch> branches;
    for (size_t index = 0; index < nodes.size(); ++index) {
      ForestPlan::Branch branch{enumerator(modes[index], Comparison::Member, "a node's mode"), nan_is_true[index] != 0,
                                features[index], thresholds[index]};
      branch.if_true = {true_is_leaf[index] != 0, if_true[index]};
      branch.if_false = {false_is_leaf[index] != 0, if_false[index]};
      if (branch.comparison == Comparison::Member) {
        require(member != members.end(), "membership_values has too few sets");
        const auto end = std::find_if(member, members.end(), [](double value) { return std::isnan(value); });
        branch.members.assign(member, end);
        member = end == members.end() ? end : end + 1;
      }
      branches.push_back(std::move(branch));
    }
    return branches;
  }
};

}  // namespace

OperatorFamily tree_operators() {
  return {
      {.name = "TreeEnsemble",
       .domain = kMlDomain,
       .since = 5,
       .make = make<TreeEnsemble>,
       .attributes = {"aggregate_function:int=1 leaf_targetids:ints! leaf_weights:tensor!",
                      "membership_values:tensor n_targets:int nodes_falseleafs:ints! nodes_falsenodeids:ints!",
                      "nodes_featureids:ints! nodes_hitrates:tensor nodes_missing_value_tracks_true:ints",
                      "nodes_modes:tensor! nodes_splits:tensor! nodes_trueleafs:ints! nodes_truenodeids:ints!",
                      "post_transform:int=0 tree_roots:ints!"}},
      {.name = "TreeEnsembleClassifier",
       .domain = kMlDomain,
       .outputs = {2},
       .make = make<TreeEnsembleClassifier>,
       .attributes = {"base_values:floats base_values_as_tensor:tensor@3+ class_ids:ints class_nodeids:ints",
                      "class_treeids:ints class_weights:floats class_weights_as_tensor:tensor@3+",
                      "classlabels_int64s:ints classlabels_strings:strings nodes_falsenodeids:ints",
                      "nodes_featureids:ints nodes_hitrates:floats nodes_hitrates_as_tensor:tensor@3+",
                      "nodes_missing_value_tracks_true:ints nodes_modes:strings nodes_nodeids:ints",
                      "nodes_treeids:ints nodes_truenodeids:ints nodes_values:floats",
                      "nodes_values_as_tensor:tensor@3+ post_transform:NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT"}},
      {.name = "TreeEnsembleRegressor",
       .domain = kMlDomain,
       .make = make<TreeEnsembleRegressor>,
       .attributes = {"aggregate_function:SUM|AVERAGE|MIN|MAX base_values:floats base_values_as_tensor:tensor@3+",
                      "n_targets:int nodes_falsenodeids:ints nodes_featureids:ints nodes_hitrates:floats",
                      "nodes_hitrates_as_tensor:tensor@3+ nodes_missing_value_tracks_true:ints",
                      "nodes_modes:strings nodes_nodeids:ints nodes_treeids:ints nodes_truenodeids:ints",
                      "nodes_values:floats nodes_values_as_tensor:tensor@3+",
                      "post_transform:NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT target_ids:ints",
                      "target_nodeids:ints target_treeids:ints target_weights:floats",
                      "target_weights_as_tensor:tensor@3+"}},
  };
}

}  // namespace ferrule
